//! The one place where what was learned becomes a record, and loses its secrets.

use super::execution::Executed;
use super::redactor::Redactor;
use super::trees::Trees;
use crate::backend::ImageFacts;
use crate::record::{
    Breakdown, Caveats, EngineRecord, FORMAT, Failure, Figure, ProbeKind, Record, ServiceRecord,
    TailRecord,
};
use crate::sampling::Phase;
use crate::workload::{Service, Tail, Workload};

/// What each stage returned, up to the one that failed.
#[derive(Default)]
pub struct Learned {
    pub trees: Trees,
    pub probe: Option<Result<ProbeKind, String>>,
    pub caveats: Caveats,
    pub executed: Option<Executed>,
    pub failure: Option<Failure>,
}

pub fn record(
    workload: &Workload,
    engine: EngineRecord,
    measured_at: jiff::Timestamp,
    services: Vec<ServiceRecord>,
) -> Record {
    Record {
        format: FORMAT,
        workload: workload.name.clone(),
        workload_hash: workload.hash.clone(),
        pin: workload.pin.clone(),
        variables: workload.variables.clone(),
        given_variables: Some(workload.given_variables.clone()),
        complete: false,
        measured_at: measured_at.round(jiff::Unit::Second).unwrap_or(measured_at),
        layersize_version: env!("CARGO_PKG_VERSION").to_owned(),
        engine,
        policy: workload.policy,
        node: workload.node,
        omitted_services: workload.omitted_services.clone(),
        services,
    }
}

pub fn service(
    service: &Service,
    image: ImageFacts,
    learned: Learned,
    redactor: &Redactor,
) -> ServiceRecord {
    let Learned { trees, probe, caveats, executed, failure } = learned;
    let mut executed = executed.unwrap_or_default();

    let basis = if matches!(probe, Some(Err(_))) { Figure::SizeRw } else { Figure::OnDisk };
    // An emptyDir at a VOLUME's path takes its place, and is counted.
    executed.volumes.retain(|v| basis == Figure::SizeRw || !service.has_empty_dir(&v.path));
    let ordinary = executed.ordinary.as_ref();
    let usage = ordinary.map(|phase| phase.usage.clone()).unwrap_or_default();
    let mut record = ServiceRecord {
        name: service.name.clone(),
        action: service.action.clone(),
        image: service.image.clone(),
        image_id: image.id,
        image_bytes: image.bytes,
        image_layers: image.layers,
        platform: image.platform,
        runtime: image.runtime,
        steps_hash: service.steps_hash.clone(),
        policy: service.policy.clone(),
        basis,
        probe: probe.clone().and_then(Result::ok),
        basis_reason: probe.and_then(Result::err),
        size_rw: usage.size_rw,
        on_disk: usage.on_disk,
        peak_inodes: ordinary.and_then(|phase| phase.peak_inodes),
        empty_dirs: usage.on_disk.and(ordinary).map(|phase| phase.empty_dirs.clone()),
        breakdown: ordinary.and_then(|phase| phase.breakdown.clone()),
        tails: service.tails.iter().map(|one| tail(one, &trees, &executed)).collect(),
        failure: failure.map(|failure| Failure { step: executed.unfinished_step, ..failure }),
        entrypoint_ended: executed.entrypoint_ended,
        caveats: Caveats {
            outlived_step: executed.outlived_step,
            oom_unwatched: executed.oom_unwatched,
            ..caveats
        },
        steps: executed.steps,
        volumes: executed.volumes,
        sampling: executed.sampling,
        ..ServiceRecord::default()
    };
    redact(&mut record, redactor);
    record
}

fn tail(tail: &Tail, trees: &Trees, executed: &Executed) -> TailRecord {
    let blank = tail.blank_record();
    match (trees.get(&tail.name).cloned(), executed.tails.get(&tail.name).cloned()) {
        (Some(Some(tree)), _) => TailRecord { path: Some(tree.path), bytes: tree.cost, ..blank },
        (_, Some(Some(Phase { rise, breakdown, empty_dirs, .. }))) => {
            TailRecord { bytes: rise, breakdown, empty_dirs, ..blank }
        }
        (Some(None), _) | (_, Some(None)) => TailRecord { absent: true, ..blank },
        (None, None) => blank,
    }
}

/// Every text that came from a container, or from a command line, may repeat a secret.
fn redact(record: &mut ServiceRecord, redactor: &Redactor) {
    let of_tails = record.tails.iter_mut().flat_map(|tail| &mut tail.breakdown);
    let breakdowns = of_tails.chain(&mut record.breakdown);
    let directories = breakdowns.flat_map(|Breakdown { directories, .. }| directories);
    let samplings =
        [&mut record.sampling.on_disk, &mut record.sampling.size_rw].into_iter().flatten();
    let texts = (directories.map(|directory| &mut directory.path))
        .chain(samplings.flat_map(|sampling| &mut sampling.last_loss))
        .chain(record.failure.iter_mut().map(|failure| &mut failure.message))
        .chain(&mut record.basis_reason)
        .chain(&mut record.caveats.outlived_step)
        .chain([&mut record.action]);
    texts.for_each(|text| *text = redactor.redact(text));
}
