//! Finds the warnings that a set of results calls for.

use super::growth::still_growing;
use super::{Capacity, Notice, Sizing, Source, Warning};
use crate::record::{Caveats, Figure, Record};
use crate::units::{Bytes, Overflow, Span};

/// Longer than this between two readings, and a build's scratch files could come and go unseen.
const LONGEST_SAFE_GAP: Span = Span::seconds(2);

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
        of_engine(record).into_iter().for_each(|warning| add(None, warning));
        for name in &record.omitted_services {
            if records.iter().all(|other| other.service(name).is_none()) {
                add(Some(name.clone()), Warning::NotMeasured);
            }
        }
    }
    if let Some(Capacity { node, measured_images_bytes: measured, services, .. }) =
        Capacity::of(records)?
    {
        for pod in services.into_iter().filter(|pod| pod.is_short_of_inodes) {
            let (inodes, pods) = (pod.inodes, pod.pods_at_full_use);
            add(Some(pod.service), Warning::Inodes { inodes, pods, on_node: node.inode_count() });
        }
        if measured > node.images {
            add(None, Warning::ImagesOutgrowNode { measured, assumed: node.images });
        }
        if records.iter().filter_map(|record| record.node).any(|other| other != node) {
            add(None, Warning::NodesDiffer);
        }
    }
    Ok(notices)
}

/// The warnings that say that this source's figure may be too low.
pub fn doubts_about(source: Source) -> Result<Vec<Notice>, Overflow> {
    let all = of_service(source)?.into_iter().chain(of_engine(source.record));
    let notice = |warning| Notice { subject: Some(source.service.name.clone()), warning };
    Ok(all.filter(|warning| warning.doubt().is_some()).map(notice).collect())
}

fn of_engine(record: &Record) -> Option<Warning> {
    let driver = record.engine.storage_driver.clone();
    if matches!(driver.as_str(), "overlay2" | "overlay" | "overlayfs") {
        let was_seen = record.services.iter().any(|service| service.caveats.metacopy);
        (record.engine.metacopy || was_seen).then_some(Warning::Metacopy)
    } else {
        Some(Warning::UnlikeDriver { driver })
    }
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
    if let Some((stored, today)) = service.stored_request.zip(request(service.basis)?) {
        found.push(Warning::RequestDiffers { stored, today: today.plus(service.top_up)? });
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
    found.extend(still_growing(service));
    found.extend(service.kubelet.filter(|figure| !figure.agrees()).map(Warning::KubeletDiffers));
    let is_gvisor = service.runtime.contains("runsc") || service.runtime.contains("gvisor");
    if is_gvisor && service.node.is_none() {
        found.push(Warning::Gvisor);
    }
    found.extend(of_caveats(service.caveats.clone()));
    let gap = service.sampling.get(service.basis).map(|sampling| sampling.longest_gap_ms);
    found.extend(gap.filter(|gap| *gap > LONGEST_SAFE_GAP).map(|gap| Warning::LongGap { gap }));
    for figure in [Figure::OnDisk, Figure::SizeRw] {
        // Of the other figure, only its loss altogether is worth a word.
        let matters = figure == service.basis || service.usage(figure).is_none();
        if let Some(sampling) = service.sampling.get(figure).filter(|_| matters)
            && let Some(last) = sampling.last_loss.clone()
        {
            let (lost, taken) = (sampling.lost, sampling.readings);
            found.push(Warning::LostReadings { figure, lost, taken, last });
        }
    }
    Ok(found)
}

fn of_caveats(caveats: Caveats) -> impl Iterator<Item = Warning> {
    let found = [
        caveats.outlived_step.map(|what| Warning::OutlivedStep { what }),
        caveats.tmp_in_memory.then_some(Warning::TmpInMemory),
        caveats.oom_unwatched.then_some(Warning::OomUnwatched),
        caveats.unwatched_start.then_some(Warning::UnwatchedStart),
        caveats.compressed_filesystem.map(|name| Warning::CompressedFilesystem { name }),
        caveats.removed_but_open.map(|bytes| Warning::RemovedButOpen { bytes }),
    ];
    found.into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::super::samples::{record, service, size};
    use super::*;
    use crate::record::Sampling;

    #[test]
    fn each_weakness_has_its_warning_and_a_sound_result_has_none() {
        let kinds = |change: fn(&mut Record)| {
            let mut record = record(vec![service("s", "1Gi", vec![])]);
            change(&mut record);
            warnings(&[record]).unwrap().iter().map(|n| n.warning.kind()).collect::<Vec<_>>()
        };
        assert!(kinds(|_| {}).is_empty());
        assert_eq!(kinds(|r| r.services[0].runtime = "runsc".into()), ["gvisor"]);
        assert_eq!(kinds(|r| r.engine.storage_driver = "vfs".into()), ["storage_driver"]);
        assert_eq!(
            kinds(|r| {
                let (layer, ours) = (size("1GB"), size("980MB"));
                r.services[0].kubelet = Some(crate::record::KubeletFigure { layer, ours });
            }),
            ["kubelet_differs"]
        );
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
                    fell_back_to_walking: None,
                    series: vec![],
                });
            }),
            ["long_gap", "lost_readings"]
        );
    }
}
