//! What a reader should know before trusting a request, each with its remedy.

use std::fmt;

use super::{Capacity, Sizing, Source};
use crate::record::{Figure, Record, ServiceRecord};
use crate::units::{Bytes, Overflow, Quantity, Span};

/// Longer than this between two readings, and a build's scratch files could come and go unseen.
const LONGEST_SAFE_GAP: Span = Span::seconds(2);

#[derive(Debug, PartialEq)]
pub enum Warning {
    SizedOnSizeRw { reason: String },
    FiguresDiffer { on_disk: Bytes, size_rw: Bytes },
    WroteToVolume { path: String, written: Bytes },
    UnwatchedVolume { path: String },
    EntrypointEnded,
    StillGrowing { per_hour: Bytes },
    Gvisor,
    UnlikeDriver { driver: String },
    Metacopy,
    LongGap { gap: Span },
    LostReadings { figure: Figure, lost: u64, taken: u64, last: String },
    NotMeasured,
    ImagesOutgrowNode { measured: Bytes, assumed: Bytes },
    NodesDiffer,
}

/// A warning, and the service that it is about, if one.
#[derive(Debug, PartialEq)]
pub struct Notice {
    pub subject: Option<String>,
    pub warning: Warning,
}

pub fn warnings(records: &[Record]) -> Result<Vec<Notice>, Overflow> {
    let mut notices = Vec::new();
    let mut add = |subject: Option<String>, warning| {
        let notice = Notice { subject, warning };
        if !notices.contains(&notice) {
            notices.push(notice);
        }
    };
    for source in Source::all(records) {
        let subject = match records {
            [_] => source.service.name.clone(),
            _ => format!("{} ({})", source.service.name, source.record.label_among(records)),
        };
        of_service(source)?.into_iter().for_each(|warning| add(Some(subject.clone()), warning));
    }
    for record in records {
        let driver = record.engine.storage_driver.clone();
        if !matches!(driver.as_str(), "overlay2" | "overlay" | "overlayfs") {
            add(None, Warning::UnlikeDriver { driver });
        } else if record.engine.metacopy {
            add(None, Warning::Metacopy);
        }
        for name in &record.omitted_services {
            if records.iter().all(|other| other.service(name).is_none()) {
                add(Some(name.clone()), Warning::NotMeasured);
            }
        }
    }
    if let Some(Capacity { node, measured_images_bytes: measured, .. }) = Capacity::of(records)? {
        if measured > node.images {
            add(None, Warning::ImagesOutgrowNode { measured, assumed: node.images });
        }
        if records.iter().filter_map(|record| record.node).any(|other| other != node) {
            add(None, Warning::NodesDiffer);
        }
    }
    Ok(notices)
}

fn of_service(Source { record, service }: Source) -> Result<Vec<Warning>, Overflow> {
    let mut found = Vec::new();
    if let Some(reason) = service.basis_reason.clone() {
        found.push(Warning::SizedOnSizeRw { reason });
    }
    let request =
        |figure| Ok(Sizing::in_figure(service, record.policy, figure)?.map(|s| s.request));
    if let (Some(on_disk), Some(size_rw)) = (request(Figure::OnDisk)?, request(Figure::SizeRw)?)
        && on_disk != size_rw
    {
        found.push(Warning::FiguresDiffer { on_disk, size_rw });
    }
    for volume in &service.volumes {
        let path = volume.path.clone();
        match volume.written {
            Some(Bytes::ZERO) => {}
            Some(written) => found.push(Warning::WroteToVolume { path, written }),
            None if service.failure.is_some() => {}
            None => found.push(Warning::UnwatchedVolume { path }),
        }
    }
    if service.entrypoint_ended {
        found.push(Warning::EntrypointEnded);
    }
    if let Some(per_hour) = final_growth_rate(service).filter(|_| !service.entrypoint_ended) {
        found.push(Warning::StillGrowing { per_hour });
    }
    if service.runtime.contains("runsc") || service.runtime.contains("gvisor") {
        found.push(Warning::Gvisor);
    }
    if let Some(sampling) = service.sampling.get(service.basis) {
        if sampling.longest_gap_ms > LONGEST_SAFE_GAP {
            found.push(Warning::LongGap { gap: sampling.longest_gap_ms });
        }
        if let Some(last) = sampling.last_loss.clone() {
            let (lost, taken) = (sampling.lost, sampling.readings);
            found.push(Warning::LostReadings { figure: service.basis, lost, taken, last });
        }
    }
    Ok(found)
}

/// Bytes an hour over the last quarter of a closing `wait`, if growth had not tailed off by then.
fn final_growth_rate(service: &ServiceRecord) -> Option<Bytes> {
    let step = service.steps.iter().rfind(|step| step.tail.is_none()).filter(|step| step.waited)?;
    let (usage, quarter) = (step.usage.get(service.basis)?, step.duration_ms.0 / 4);
    let from = Span(step.started_at_ms.0.saturating_add(quarter * 3));
    let series = &service.sampling.get(service.basis)?.series;
    let late = usage.r#final.above(series.iter().rfind(|point| point.0 <= from)?.1);
    let is_growing = late > Bytes::ZERO && i128::from(late.0) * 8 >= usage.growth.0;
    Some(Bytes(late.0.saturating_mul(3_600_000).checked_div(quarter)?)).filter(|_| is_growing)
}

impl Warning {
    /// For programs; the message may be reworded.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::SizedOnSizeRw { .. } => "sized_on_size_rw",
            Self::FiguresDiffer { .. } => "figures_differ",
            Self::WroteToVolume { .. } => "wrote_to_volume",
            Self::UnwatchedVolume { .. } => "unwatched_volume",
            Self::EntrypointEnded => "entrypoint_ended",
            Self::StillGrowing { .. } => "still_growing",
            Self::Gvisor => "gvisor",
            Self::UnlikeDriver { .. } => "storage_driver",
            Self::Metacopy => "metacopy",
            Self::LongGap { .. } => "long_gap",
            Self::LostReadings { .. } => "lost_readings",
            Self::NotMeasured => "not_measured",
            Self::ImagesOutgrowNode { .. } => "images_outgrow_node",
            Self::NodesDiffer => "nodes_differ",
        }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SizedOnSizeRw { reason } => write!(
                f,
                "sized on SizeRw, since the on-disk figure could not be had: {reason}. SizeRw leaves \
                 out logs and emptyDirs and can be far too low for small files. Measure on an \
                 overlay engine, with --helper-image if need be."
            ),
            Self::FiguresDiffer { on_disk, size_rw } => write!(
                f,
                "SizeRw, which docker ps -s shows, would give {}, not {}. Keep {1}: the kubelet \
                 charges the on-disk figure.",
                Quantity(*size_rw),
                Quantity(*on_disk)
            ),
            Self::WroteToVolume { path, written } => write!(
                f,
                "wrote {written} to {path}, a VOLUME of the image, which neither figure counts. \
                 Mount an emptyDir there in the pod, and add the path to empty_dirs."
            ),
            Self::UnwatchedVolume { path } => write!(
                f,
                "{path} is a VOLUME of the image, and writes to it were not seen. If there are \
                 any, declare a tail for them."
            ),
            Self::EntrypointEnded => f.write_str(
                "the entrypoint ended before its time was up. If it is meant to be a server, make it \
                 stay in the foreground, and measure again.",
            ),
            Self::StillGrowing { per_hour } => write!(f,
                "still growing, by about {per_hour} an hour, when the watch ended. Watch for \
                 longer, or declare a tail for the pod's whole life."
            ),
            Self::Gvisor => f.write_str(
                "gVisor keeps all writes in one file and an empty /tmp in memory, so both figures \
                 are unreliable. Measure with runtime = \"runc\".",
            ),
            Self::UnlikeDriver { driver } => write!(
                f,
                "the {driver} storage driver does not store directories and hard links as a \
                 node's overlayfs does. For a figure to rely on, use overlay2 or the containerd \
                 image store."
            ),
            Self::Metacopy => f.write_str(
                "this engine's overlay uses metacopy, so chown and chmod copy no data here but may \
                 on a node. Cover such trees with a copy_up tail.",
            ),
            Self::LongGap { gap } => write!(
                f,
                "readings were up to {gap} apart, so a shorter peak could hide. Measure on a \
                 quieter machine, or end a step while the files still exist."
            ),
            Self::LostReadings { figure, lost, taken, last } => write!(
                f,
                "{lost} {} readings were lost beside {taken} taken; the last: {last}. If the peak \
                 looks low, measure again.",
                figure.label()
            ),
            Self::NotMeasured => {
                f.write_str("is in the workload but in no result. Measure it, or add its result.")
            }
            Self::ImagesOutgrowNode { measured, assumed } => write!(
                f,
                "the measured images alone take {measured}, more than the {assumed} of \
                 node.images. Raise node.images."
            ),
            Self::NodesDiffer => f.write_str(
                "the results name different nodes, and capacity is for the first. Pass --workload \
                 to size them all alike.",
            ),
        }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subject {
            Some(subject) => write!(f, "{subject}: {}", self.warning),
            None => self.warning.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::samples::{record, service, size};
    use super::*;
    use crate::record::Sampling;

    #[test]
    fn each_doubt_has_its_warning_and_a_sound_result_has_none() {
        let kinds = |change: fn(&mut Record)| {
            let mut record = record(vec![service("s", "1Gi", vec![])]);
            change(&mut record);
            warnings(&[record]).unwrap().iter().map(|n| n.warning.kind()).collect::<Vec<_>>()
        };
        assert!(kinds(|_| {}).is_empty());
        assert_eq!(kinds(|r| r.services[0].runtime = "runsc".into()), ["gvisor"]);
        assert_eq!(kinds(|r| r.engine.storage_driver = "vfs".into()), ["storage_driver"]);
        assert_eq!(kinds(|r| r.engine.metacopy = true), ["metacopy"]);
        assert_eq!(kinds(|r| r.services[0].image_bytes = size("101GB")), ["images_outgrow_node"]);
        assert_eq!(
            kinds(|r| r.services[0].size_rw.as_mut().unwrap().peak = size("1MB")),
            ["figures_differ"]
        );
        assert_eq!(
            kinds(|r| {
                r.services[0].sampling.on_disk = Some(Sampling {
                    readings: 2,
                    lost: 1,
                    last_loss: Some("denied".into()),
                    longest_gap_ms: Span::seconds(5),
                    series: vec![],
                });
            }),
            ["long_gap", "lost_readings"]
        );
    }
}
