//! Finds the warnings that a set of results calls for.

use std::collections::HashSet;

use super::growth::still_growing;
use super::load::had_no_load;
use super::observed::{observation_warnings, was_observed};
use super::{Measurement, Sizing, Warning, WarningKind};
use crate::record::{Figure, KubeletFigure, Record, RunConditions};
use crate::units::{Bytes, Overflow, Span};

/// The longest gap between two readings that raises no warning. In a longer one, a build's scratch
/// files could come and go unseen.
const LONGEST_SAFE_GAP: Span = Span::seconds(2);

/// Gives each warning about `records` once.
pub fn warnings(records: &[Record]) -> Result<Vec<Warning>, Overflow> {
    let mut warnings = Vec::new();
    let mut sentences = HashSet::new();
    let mut add = |warning: Warning| {
        if sentences.insert(warning.to_string()) {
            warnings.push(warning);
        }
    };
    for measurement in Measurement::all(records) {
        let Measurement { record, service } = measurement;
        let subject = match records {
            [_] => service.name.clone(),
            _ => format!("{} ({})", service.name, record.label_among(records)),
        };
        for kind in service_warnings(measurement, records)? {
            add(Warning::about(&subject, kind));
        }
    }
    for record in records {
        pods_above_maximum(record).for_each(&mut add);
        if let Some(kind) = engine_warning(record) {
            add(Warning { subject: None, kind });
        }
        for gap in record.observation.iter().flat_map(|observation| &observation.gaps) {
            add(Warning { subject: None, kind: WarningKind::NotObserved { gap: gap.clone() } });
        }
        for name in &record.omitted_services {
            if records.iter().all(|other| other.service(name).is_none()) {
                add(Warning::about(name, WarningKind::NotMeasured));
            }
        }
    }
    Ok(warnings)
}

/// Gives the warnings which say that this measured size may be too low. `records` are all the
/// results, since one may clear a warning about another.
pub fn doubts_about(
    measurement: Measurement,
    records: &[Record],
) -> Result<Vec<Warning>, Overflow> {
    let kinds = service_warnings(measurement, records)?
        .into_iter()
        .chain(engine_warning(measurement.record));
    let warnings = kinds.map(|kind| Warning::about(&measurement.service.name, kind));
    Ok(warnings.filter(|warning| warning.doubt().is_some()).collect())
}

/// Gives a warning for each pod that needs more than the policy lets a pod request.
pub fn pods_above_maximum(record: &Record) -> impl Iterator<Item = Warning> {
    record.pods.iter().filter_map(|pod| {
        let request = pod.request_bytes?;
        let maximum = record.policy.maximum.filter(|maximum| request > *maximum)?;
        Some(Warning::about(&pod.name, WarningKind::AboveMaximum { request, maximum }))
    })
}

fn engine_warning(record: &Record) -> Option<WarningKind> {
    if record.is_observed() {
        return None;
    }
    let driver = record.engine.storage_driver.clone();
    if matches!(driver.as_str(), "overlay2" | "overlay" | "overlayfs") {
        let was_seen = record.services.iter().any(|service| service.conditions.metacopy);
        (record.engine.metacopy || was_seen).then_some(WarningKind::Metacopy)
    } else {
        Some(WarningKind::UnlikeDriver { driver })
    }
}

fn service_warnings(
    Measurement { record, service }: Measurement,
    records: &[Record],
) -> Result<Vec<WarningKind>, Overflow> {
    let mut found = Vec::new();
    if record.is_observed() {
        found = observation_warnings(Measurement { record, service }, records);
    }
    if let Some(reason) = service.basis_reason.clone() {
        found.push(WarningKind::SizedOnSizeRw { reason });
    }
    let request = |figure| {
        let sizing = Sizing::in_figure(service, record.policy, figure)?;
        Ok(sizing.map(|sizing| sizing.request))
    };
    let on_disk = request(Figure::OnDisk)?;
    let size_rw = request(Figure::SizeRw)?;
    if let Some(on_disk) = on_disk
        && let Some(size_rw) = size_rw
        && on_disk != size_rw
    {
        found.push(WarningKind::FiguresDiffer { on_disk, size_rw });
    }
    if let Some((stored, today)) = service.stored_request.zip(request(service.basis)?) {
        found.push(WarningKind::RequestDiffers { stored, today: today.plus(service.top_up)? });
    }
    for volume in &service.volumes {
        let path = volume.path.clone();
        match volume.written {
            Some(Bytes::ZERO) => {}
            Some(written) => found.push(WarningKind::WroteToVolume { path, written }),
            None if service.failure.is_some() => {}
            None => found.push(WarningKind::UnwatchedVolume { path }),
        }
    }
    if service.entrypoint_ended {
        found.push(WarningKind::EntrypointEnded);
    }
    if had_no_load(Measurement { record, service }) && !was_observed(&service.name, records) {
        found.push(WarningKind::NoLoad);
    }
    if !service.not_carried.is_empty() {
        found.push(WarningKind::NotCarried { omissions: service.not_carried.clone() });
    }
    found.extend(still_growing(service));
    if let Some(figure) = service.kubelet
        && !agrees_with_kubelet(figure)
    {
        found.push(WarningKind::KubeletDiffers(figure));
    }
    let is_gvisor = service.runtime.contains("runsc") || service.runtime.contains("gvisor");
    if is_gvisor && service.node.is_none() {
        found.push(WarningKind::Gvisor);
    }
    found.extend(caveat_warnings(service.conditions.clone()));
    let gap = service.sampling.get(service.basis).map(|sampling| sampling.longest_gap_ms);
    if let Some(gap) = gap
        && gap > LONGEST_SAFE_GAP
    {
        found.push(WarningKind::LongGap { gap });
    }
    for figure in [Figure::OnDisk, Figure::SizeRw] {
        // The request is worked out from one kind of size. Lost readings of the other kind matter
        // only if they leave it with no value at all.
        let matters = figure == service.basis || service.usage(figure).is_none();
        if matters
            && let Some(sampling) = service.sampling.get(figure)
            && let Some(last) = sampling.last_loss.clone()
        {
            let lost = sampling.lost;
            let taken = sampling.readings;
            found.push(WarningKind::LostReadings { figure, lost, taken, last });
        }
    }
    Ok(found)
}

fn caveat_warnings(conditions: RunConditions) -> impl Iterator<Item = WarningKind> {
    let found = [
        conditions.outlived_step.map(|what| WarningKind::OutlivedStep { what }),
        conditions.tmp_in_memory.then_some(WarningKind::TmpInMemory),
        conditions.oom_unwatched.then_some(WarningKind::OomUnwatched),
        conditions.unwatched_start.then_some(WarningKind::UnwatchedStart),
        conditions.compressed_filesystem.map(|name| WarningKind::CompressedFilesystem { name }),
        conditions.removed_but_open.map(|bytes| WarningKind::RemovedButOpen { bytes }),
    ];
    found.into_iter().flatten()
}

/// Says whether the layer's size as we read it is within 1% or 128 KiB of what the kubelet
/// reported.
pub fn agrees_with_kubelet(figure: KubeletFigure) -> bool {
    let tolerance = (figure.layer.0 / 100).max(128 << 10);
    figure.layer.0.abs_diff(figure.ours.0) <= tolerance
}

#[cfg(test)]
mod tests {
    use super::super::samples::{record, service, size};
    use super::*;
    use crate::record::Sampling;
    use crate::sizing::Capacity;

    #[test]
    fn each_weakness_has_its_warning_and_a_sound_result_has_none() {
        let kinds = |change: fn(&mut Record)| {
            let mut record = record(vec![service("s", "1Gi", vec![])]);
            change(&mut record);
            let records = [record];
            let capacity = Capacity::of(&records, &Default::default()).unwrap().unwrap();
            let all = [warnings(&records).unwrap(), capacity.warnings(&records)].concat();
            all.iter().map(|warning| warning.kind.name()).collect::<Vec<_>>()
        };
        assert!(kinds(|_| {}).is_empty());
        assert_eq!(kinds(|r| r.services[0].runtime = "runsc".into()), ["gvisor"]);
        assert_eq!(kinds(|r| r.engine.storage_driver = "vfs".into()), ["storage_driver"]);
        assert_eq!(
            kinds(|r| {
                let layer = size("1GB");
                let ours = size("980MB");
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
