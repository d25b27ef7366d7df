//! Finds the warnings and doubts that a set of results calls for.

use units::{Bytes, Overflow, Quantity, Span};

use super::growth::still_growing;
use super::observed::{observation_warnings, was_observed, what_was_not_seen};
use super::scheduling::most_that_a_node_allocates;
use super::{Measurement, Sizing};
use crate::diagnostic::{Code, Diagnostic, without_repeats};
use crate::record::{
    EngineRecord, Evidence, Figure, KubeletFigure, Measured, ObservationRecord, Record,
    RunConditions, ServiceRecord,
};

/// The kubelet reads a layer this often, so a peak that hides in a shorter gap may hide from it too.
pub const LONGEST_SAFE_GAP: Span = Span::seconds(10);

pub fn warnings(records: &[Record]) -> Result<Vec<Diagnostic>, Overflow> {
    let mut warnings = Vec::new();
    for record in records {
        let allocatable = most_that_a_node_allocates(record);
        let label = (records.len() > 1).then(|| format!(" ({})", record.label_among(records)));
        for measurement in Measurement::all_in(record) {
            let subject = format!("{}{}", measurement.service.name, label.as_deref().unwrap_or(""));
            let found = diagnose(measurement, records, allocatable)?.into_iter();
            warnings.extend(found.map(|one| one.about(&subject)));
        }
    }
    for record in records {
        warnings.extend(pods_above_maximum(record));
        warnings.extend(record.observation().into_iter().flat_map(what_was_not_seen));
        for name in &record.omitted_services {
            if !records.iter().any(|other| other.has_figures_for(name)) {
                let message = "is in the workload but in no result";
                warnings.push(Diagnostic::new(Code::NotMeasured, message).about(name));
            }
        }
    }
    Ok(without_repeats(warnings))
}

/// Returns the warnings and doubts about one service. `records` are all the results, since one may
/// clear a doubt about another.
pub fn diagnose(
    measurement: Measurement,
    records: &[Record],
    allocatable: Option<Bytes>,
) -> Result<Vec<Diagnostic>, Overflow> {
    let Measurement { record, service, .. } = measurement;
    let mut found = Vec::new();
    found.extend(record.stale_because.iter().map(|why| Diagnostic::new(Code::StaleResult, why)));
    found.extend(about_the_request(measurement)?);
    if let Some((request, allocatable)) =
        measurement.pod().and_then(|pod| pod.request_bytes).zip(allocatable)
    {
        found.extend(larger_than_a_node(request, allocatable));
    }
    found.extend(about_the_volumes(&service.evidence));
    if let Some(ObservationRecord { engine: Some(engine), conditions, .. }) = record.observation() {
        found.extend(about_the_engine(engine, conditions.metacopy));
        found.extend(about_the_conditions(conditions));
    }
    if let Some((run, measured)) = record.measured().zip(service.measured()) {
        found.extend(about_the_work(service, measured, records));
        let mut of_others = record.services.iter().filter_map(ServiceRecord::measured);
        found.extend(under_gvisor(measured));
        found.extend(about_the_engine(
            &run.engine,
            of_others.any(|other| other.conditions.metacopy),
        ));
        found.extend(about_the_conditions(&measured.conditions));
        found.extend(about_the_readings(&service.evidence, measured));
    }
    found.extend(observation_warnings(measurement, records));
    let for_service = |one: Diagnostic| {
        one.about(&service.name).affecting(service.sized_as(), &service.policy.accept)
    };
    Ok(found.into_iter().map(for_service).collect())
}

pub fn pods_above_maximum(record: &Record) -> impl Iterator<Item = Diagnostic> {
    record.pods.iter().filter_map(|pod| {
        let request = pod.request_bytes?;
        let maximum = record.policy.maximum.filter(|maximum| request > *maximum)?;
        let message = format!(
            "the pod needs {}, and `maximum` under [policy] is {}",
            Quantity(request),
            Quantity(maximum)
        );
        Some(Diagnostic::new(Code::AboveMaximum, message).about(&pod.name))
    })
}

/// Returns a doubt if no node with this `allocatable` storage can take a pod with this `request`.
pub fn larger_than_a_node(request: Bytes, allocatable: Bytes) -> Option<Diagnostic> {
    let message = format!(
        "its pod's request comes to {}, and a node has {} to allocate, so the pod would stay Pending",
        Quantity(request),
        allocatable
    );
    (request > allocatable).then(|| Diagnostic::new(Code::DoesNotFit, message))
}

fn about_the_request(measurement: Measurement) -> Result<Vec<Diagnostic>, Overflow> {
    let Measurement { record, service, .. } = measurement;
    let sizing = |figure| Sizing::in_figure(service, record.policy, figure);
    let mut found = Vec::new();
    if let Some((on_disk, size_rw)) = sizing(Figure::OnDisk)?.zip(sizing(Figure::SizeRw)?) {
        found.extend(figures_far_apart(&on_disk, &size_rw));
    }
    let request = sizing(service.evidence.basis)?.map(|sizing| sizing.request);
    if let Some((stored, today)) = service.request.stored.zip(request) {
        let message = format!(
            "the result holds a request of {}, and its measurements now give {}. The larger is used",
            Quantity(stored),
            Quantity(today.plus(service.request.top_up)?)
        );
        found.push(Diagnostic::new(Code::RequestDiffers, message));
    }
    if let Some(node) = &record.node
        && let Some(inodes) =
            service.evidence.most_inodes().filter(|inodes| *inodes > node.usable_inodes())
    {
        let message = format!(
            "takes {inodes} inodes, and a node is under pressure from {} on",
            node.usable_inodes()
        );
        let help = "Have old files removed, or format the disk with more and set node.inodes.";
        found.push(Diagnostic::new(Code::DoesNotFit, message).with_help(help));
    }
    Ok(found)
}

/// Warns a user who would check the request against `docker ps -s`. Figures that are close may round
/// to different requests too, but that asks nothing of anyone.
fn figures_far_apart(on_disk: &Sizing, size_rw: &Sizing) -> Option<Diagnostic> {
    let smaller = on_disk.worst_case.min(size_rw.worst_case);
    let larger = on_disk.worst_case.max(size_rw.worst_case);
    let is_far_apart = larger.0 / 2 >= smaller.0 && on_disk.request != size_rw.request;
    let message = format!(
        "SizeRw, which docker ps -s shows, would give {}, not {}",
        Quantity(size_rw.request),
        Quantity(on_disk.request)
    );
    is_far_apart.then(|| Diagnostic::new(Code::FiguresDiffer, message))
}

fn about_the_volumes(evidence: &Evidence) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for volume in &evidence.volumes {
        let path = &volume.path;
        match volume.written {
            Some(Bytes::ZERO) => {}
            Some(written) => {
                let message = format!(
                    "wrote {written} to {path}, a VOLUME of the image, which neither figure counts, \
                     but which CRI-O charges"
                );
                found.push(Diagnostic::new(Code::WroteToVolume, message));
            }
            None if evidence.failure().is_some() => {}
            None => {
                let message = format!(
                    "{path} is a VOLUME of the image, which CRI-O charges, and writes to it were not seen"
                );
                found.push(Diagnostic::new(Code::UnwatchedVolume, message));
            }
        }
    }
    found
}

fn about_the_work(
    service: &ServiceRecord,
    measured: &Measured,
    records: &[Record],
) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    if measured.entrypoint_ended {
        let message = "the entrypoint ended before its time was up";
        found.push(Diagnostic::new(Code::EntrypointEnded, message));
    }
    // A process that ended may have done all its work, and has a doubt of its own.
    let ran_to_the_last_step = measured.failure.is_none() && !measured.entrypoint_ended;
    if measured.only_watched && ran_to_the_last_step && !was_observed(&service.name, records) {
        let message = "was only watched, so this is what it writes when it has no work";
        found.push(Diagnostic::new(Code::NoLoad, message));
    }
    if !measured.not_carried.is_empty() {
        let omissions = measured.not_carried.join("; ");
        let message = format!("was measured without what the real container has: {omissions}");
        found.push(Diagnostic::new(Code::NotCarried, message));
    }
    found.extend(still_growing(service, measured));
    found
}

fn under_gvisor(measured: &Measured) -> Option<Diagnostic> {
    let message = "gVisor keeps all writes in one file and an empty /tmp in memory, so both \
        figures are unreliable";
    (is_gvisor(&measured.runtime) && measured.node.is_none())
        .then(|| Diagnostic::new(Code::Gvisor, message))
}

pub fn is_gvisor(runtime: &str) -> bool {
    runtime.contains("runsc") || runtime.contains("gvisor")
}

fn about_the_engine(engine: &EngineRecord, was_metacopy_seen: bool) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    let driver = engine.storage_driver.as_str();
    if !matches!(driver, "overlay2" | "overlay" | "overlayfs") {
        let message = format!(
            "the {driver} storage driver does not store directories and hard links as a node's \
             overlayfs does"
        );
        // Only a driver that compresses counts much less than a node would.
        let may_compress = matches!(driver, "zfs" | "btrfs");
        found.push(Diagnostic::new(Code::StorageDriver, message).only_a_warning_if(!may_compress));
    } else if engine.metacopy || was_metacopy_seen {
        let message = "this engine's overlay uses metacopy, so chown and chmod copy no data here \
            but may on a node";
        found.push(Diagnostic::new(Code::Metacopy, message));
    }
    found
}

fn about_the_conditions(conditions: &RunConditions) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    if let Some(what) = &conditions.outlived_step {
        let message = format!("a step's work may have gone on after the last reading ({what})");
        found.push(Diagnostic::new(Code::OutlivedStep, message));
    }
    if conditions.tmp_in_memory {
        let message = "gVisor keeps an empty /tmp in memory, so what is written there counts \
            towards the memory limit and not this figure";
        found.push(Diagnostic::new(Code::TmpInMemory, message));
    }
    if conditions.oom_unwatched {
        let message = "no engine's events could be followed, nor the container's memory counters \
            read, so work that was killed for memory would pass for finished";
        found.push(Diagnostic::new(Code::OomUnwatched, message));
    }
    if conditions.unwatched_start {
        let message =
            "the entrypoint ran before its layer could be read, so a peak at its start could hide";
        found.push(Diagnostic::new(Code::UnwatchedStart, message));
    }
    if let Some(name) = &conditions.compressed_filesystem {
        let message = format!(
            "the engine stores layers on {name}, which may compress them where a node does not"
        );
        found.push(Diagnostic::new(Code::CompressedFilesystem, message));
    }
    if let Some(bytes) = conditions.removed_but_open {
        let message = format!(
            "held at least {bytes} in files that were removed but still open. The kubelet does not \
             charge those, but they fill the node's disk"
        );
        found.push(Diagnostic::new(Code::RemovedButOpen, message));
    }
    found
}

fn about_the_readings(evidence: &Evidence, measured: &Measured) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    if let Some(reason) = &measured.basis_reason {
        let message = format!(
            "sized on SizeRw, since the on-disk figure could not be had: {reason}. SizeRw leaves \
             out logs and emptyDirs and can be far too low for small files"
        );
        found.push(Diagnostic::new(Code::SizedOnSizeRw, message));
    }
    if let Some(figure @ KubeletFigure { layer, ours }) = measured.kubelet
        && !agrees_with_kubelet(figure)
    {
        let message = format!("the kubelet charged {layer} for the layer, where we read {ours}");
        found.push(Diagnostic::new(Code::KubeletDiffers, message).only_a_warning_if(layer < ours));
    }
    if let Some(sampling) = measured.sampling.get(evidence.basis)
        && sampling.longest_gap_ms > LONGEST_SAFE_GAP
    {
        let gap = sampling.longest_gap_ms;
        let message = format!("readings were up to {gap} apart, so a shorter peak could hide");
        found.push(Diagnostic::new(Code::LongGap, message));
    }
    for figure in [Figure::OnDisk, Figure::SizeRw] {
        // Lost readings of the figure that is not the basis matter only if they leave it with no
        // value at all.
        let matters = figure == evidence.basis || evidence.usage(figure).is_none();
        if matters
            && let Some(sampling) = measured.sampling.get(figure)
            && let Some(last) = &sampling.last_loss
        {
            let message = format!(
                "{} {} readings were lost beside {} taken; the last: {last}",
                sampling.lost,
                figure.label(),
                sampling.readings
            );
            found.push(Diagnostic::new(Code::LostReadings, message));
        }
    }
    found
}

/// Says whether the layer's size as we read it is within 1% or 128 KiB of what the kubelet
/// reported.
pub fn agrees_with_kubelet(figure: KubeletFigure) -> bool {
    let tolerance = (figure.layer.0 / 100).max(128 << 10);
    figure.layer.0.abs_diff(figure.ours.0) <= tolerance
}

#[cfg(test)]
mod tests {
    use super::super::samples::{capacity_of, measured, record, service, size};
    use super::*;
    use crate::record::{Run, Sampling};

    fn engine(record: &mut Record) -> &mut EngineRecord {
        let Run::Measured(run) = &mut record.run else { panic!("it is no measurement") };
        &mut run.engine
    }

    #[test]
    fn each_weakness_has_its_warning_and_a_sound_result_has_none() {
        let kinds = |change: fn(&mut Record)| {
            let mut record = record(vec![service("s", "1Gi", vec![])]);
            change(&mut record);
            let records = [record];
            let capacity = capacity_of(&records).unwrap().unwrap();
            let all = [warnings(&records).unwrap(), capacity.warnings(&records)].concat();
            all.iter().map(|warning| warning.code.to_string()).collect::<Vec<_>>()
        };
        assert!(kinds(|_| {}).is_empty());
        assert_eq!(kinds(|r| measured(&mut r.services[0]).runtime = "runsc".into()), ["gvisor"]);
        assert_eq!(kinds(|r| engine(r).storage_driver = "vfs".into()), ["storage_driver"]);
        assert_eq!(
            kinds(|r| {
                let layer = size("1GB");
                let ours = size("980MB");
                measured(&mut r.services[0]).kubelet =
                    Some(crate::record::KubeletFigure { layer, ours });
            }),
            ["kubelet_differs"]
        );
        assert_eq!(
            kinds(|r| measured(&mut r.services[0]).peak_inodes = Some(1 << 30)),
            ["does_not_fit", "inodes"]
        );
        assert_eq!(kinds(|r| engine(r).metacopy = true), ["metacopy"]);
        assert_eq!(
            kinds(|r| measured(&mut r.services[0]).image_bytes = size("101GB")),
            ["images_outgrow_node"]
        );
        assert_eq!(
            kinds(|r| r.services[0].evidence.size_rw.as_mut().unwrap().peak = size("1MB")),
            ["figures_differ"]
        );
        let rounds_otherwise = |r: &mut Record| {
            r.services[0].evidence.on_disk.as_mut().unwrap().peak = size("513Mi");
            r.services[0].evidence.size_rw.as_mut().unwrap().peak = size("511Mi");
        };
        assert!(kinds(rounds_otherwise).is_empty());
        assert_eq!(
            kinds(|r| {
                measured(&mut r.services[0]).sampling.on_disk = Some(Sampling {
                    readings: 2,
                    lost: 1,
                    last_loss: Some("denied".into()),
                    longest_gap_ms: Span::seconds(11),
                    fell_back_to_walking: None,
                    series: vec![],
                });
            }),
            ["long_gap", "lost_readings"]
        );
    }
}
