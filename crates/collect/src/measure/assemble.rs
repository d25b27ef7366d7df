//! Turns what was learned while measuring into the records of the result file, and hides the
//! secrets in them. No other place does either.

use model::record::{
    self, Breakdown, EmptyDirRate, EmptyDirRecord, Evidence, Failure, FailureKind, Figure,
    KubeletFigure, LogRecord, LogRotation, Measured, MeasuredRun, Method, Part, PodRecord, Record,
    Request, ServiceRecord, TailRecord,
};
use workload::{Mount, Pod, Service, Tail, Workload};

use super::execution::Executed;
use super::recorder::Recorded;
use super::redactor::Redactor;
use super::settings::Run;
use super::trees::Trees;
use crate::backend::{Backend, ImageFacts};
use crate::sampling::{Phase, PodUsage};

/// What each stage of one service's measurement returned, up to the stage that failed.
#[derive(Default)]
pub struct Learned {
    pub trees: Trees,
    pub kubelet: Option<KubeletFigure>,
    pub executed: Executed,
    pub failure: Option<Failure>,
}

pub type MeasuredPod = (PodRecord, Vec<ServiceRecord>);

pub fn record(
    workload: &Workload,
    backend: &impl Backend,
    measured_at: jiff::Timestamp,
    pods: Vec<MeasuredPod>,
) -> Record {
    let (pods, services): (_, Vec<_>) = pods.into_iter().unzip();
    let mut services = services.concat();
    services.sort_by_key(|record| workload.services.iter().position(|s| s.name == record.name));
    let run = MeasuredRun {
        workload_hash: workload.hash.clone(),
        pin: workload.pin.clone(),
        variables: workload.variables.clone(),
        given_variables: workload.given_variables.clone(),
        engine: backend.engine(),
    };
    Record {
        background: workload.background.clone(),
        measured_at: measured_at.round(jiff::Unit::Second).unwrap_or(measured_at),
        node: workload.node.clone().or(backend.node()),
        omitted_services: workload.omitted_services.clone(),
        services,
        pods,
        ..Record::new(&workload.name, record::Run::Measured(run), workload.policy)
    }
}

/// Makes a pod's record. If one service has failed, all of them are marked as failed, since a pod
/// gets requests only as a whole.
pub fn pod(pod: &Pod, mut services: Vec<ServiceRecord>, pod_usage: &PodUsage) -> MeasuredPod {
    if let Some(failed) = services.iter().find(|service| service.evidence.failure().is_some()) {
        let failure = Failure::of_neighbour(&failed.name);
        for measured in services.iter_mut().filter_map(|service| service.evidence.measured_mut()) {
            measured.failure.get_or_insert(failure.clone());
        }
    }
    let names = services.iter().map(|service| service.name.clone()).collect();
    let blank = PodRecord { name: pod.name.to_owned(), services: names, ..PodRecord::default() };
    let record = match &services[..] {
        [only] => only.as_a_pod(),
        all if all.iter().all(|service| service.evidence.basis == Figure::OnDisk) => {
            pod_usage.fill(blank)
        }
        _ => blank,
    };
    (record, services)
}

pub fn service(
    service: &Service,
    image: ImageFacts,
    learned: Learned,
    pod_usage: &PodUsage,
    run: Run,
) -> ServiceRecord {
    let Learned { trees, kubelet, mut executed, failure } = learned;
    let Recorded { probe, conditions, steps, unfinished_step } =
        std::mem::take(&mut executed.recorded);

    let basis = if matches!(probe, Some(Err(_))) { Figure::SizeRw } else { Figure::OnDisk };
    // A VOLUME of the image does not matter where the pod mounts something else at its path.
    executed.volumes.retain(|volume| service.mount_at(&volume.path).is_none());
    for trend in &mut executed.trends {
        trend.may_go_on &= !executed.entrypoint_ended && !service.runs_to_end();
        let rates = std::mem::take(&mut trend.empty_dirs);
        trend.empty_dirs = (rates.iter())
            .flat_map(|rate| {
                mounts_of(service, &rate.path)
                    .map(|mount| EmptyDirRate { path: mount.path.clone(), ..*rate })
            })
            .collect();
    }
    let ordinary = executed.ordinary.as_ref();
    let usage = ordinary.map(|phase| phase.usage.clone()).unwrap_or_default();
    let tails = service.tails.iter().map(|one| tail(service, one, &trees, &executed)).collect();
    let has_failed = failure.is_some();
    let measured = Measured {
        image_id: image.id,
        image_bytes: image.bytes,
        image_layers: image.layers,
        platform: image.platform,
        runtime: image.runtime,
        node: image.node,
        kubelet,
        steps_hash: service.steps_hash.clone(),
        probe: probe.clone().and_then(Result::ok),
        basis_reason: probe.and_then(Result::err),
        peak_inodes: ordinary.and_then(|phase| phase.peak_inodes),
        failure: failure.map(|failure| Failure { step: unfinished_step, ..failure }),
        entrypoint_ended: executed.entrypoint_ended,
        only_watched: run.workload.only_watches(service),
        not_carried: service.not_carried.clone(),
        conditions,
        steps,
        logs: logs(&executed, image.log_rotation),
        trends: executed.trends,
        sampling: executed.sampling,
    };
    let mut evidence = Evidence {
        image: service.image.clone(),
        basis,
        size_rw: usage.size_rw,
        on_disk: usage.on_disk,
        empty_dirs: usage
            .on_disk
            .and(ordinary)
            .map(|phase| empty_dirs(service, phase, Some(pod_usage))),
        breakdown: ordinary.and_then(|phase| phase.breakdown.clone()),
        tails,
        volumes: executed.volumes,
        method: Method::Measured(Box::new(measured)),
    };
    if !has_failed
        && let Err(cause) = evidence.project_tails()
        && let Some(measured) = evidence.measured_mut()
    {
        measured.failure = Some(Failure::new(FailureKind::NoRate, cause.to_string()));
    }
    redact(&mut evidence, run.redactor);
    ServiceRecord {
        name: service.name.clone(),
        pod: service.pod.clone(),
        role: service.role,
        action: run.redactor.redact(&service.action),
        policy: service.policy.clone(),
        evidence,
        request: Request::default(),
    }
}

/// Returns the record of the container's log, or `None` if the log was empty and its rotation is
/// the kubelet's default.
fn logs(executed: &Executed, of_kubelet: Option<LogRotation>) -> Option<LogRecord> {
    let mut history = executed.log_history.clone().unwrap_or_default();
    if history.iter().all(|point| point.written.plain == 0) {
        history.clear();
    }
    let logs = LogRecord { rotation: executed.log_rotation, of_kubelet, history };
    (logs != LogRecord::default()).then_some(logs)
}

/// Returns each of the service's mounts of the emptyDir that is read under `watched_path`.
fn mounts_of<'a>(
    service: &'a Service,
    watched_path: &str,
) -> impl Iterator<Item = &'a Mount> + use<'a> {
    let volume = service.watched.iter().find(|dir| dir.path == watched_path).map(|dir| &dir.volume);
    service.mounts.iter().filter(move |mount| Some(&mount.volume) == volume)
}

/// Gives an emptyDir's peak for each path at which the service mounts one. `pod_usage` adds what
/// the directory held before this service began.
fn empty_dirs(
    service: &Service,
    phase: &Phase,
    pod_usage: Option<&PodUsage>,
) -> Vec<EmptyDirRecord> {
    let records = phase.empty_dirs.iter().flat_map(|dir| {
        mounts_of(service, &dir.path).map(move |Mount { volume, path, .. }| {
            let in_pod = pod_usage
                .and_then(|pod_usage| pod_usage.peak_of(&Part::EmptyDir(volume.name.clone())));
            let peak = dir.peak.max(in_pod.unwrap_or_default());
            EmptyDirRecord { path: path.clone(), name: volume.shared_name().cloned(), peak }
        })
    });
    records.collect()
}

fn tail(service: &Service, tail: &Tail, trees: &Trees, executed: &Executed) -> TailRecord {
    let blank = tail.blank_record();
    match (trees.get(&tail.name).cloned(), executed.tails.get(&tail.name).cloned()) {
        (Some(Some(tree)), _) => TailRecord { path: Some(tree.path), bytes: tree.cost, ..blank },
        (_, Some(Some(phase))) => {
            let empty_dirs = empty_dirs(service, &phase, None);
            TailRecord { bytes: phase.rise, breakdown: phase.breakdown, empty_dirs, ..blank }
        }
        (Some(None), _) | (_, Some(None)) => TailRecord { absent: true, ..blank },
        (None, None) => blank,
    }
}

/// Hides secrets in every text that came from a container or from a command line.
fn redact(evidence: &mut Evidence, redactor: &Redactor) {
    let Method::Measured(measured) = &mut evidence.method else { return };
    let Measured { sampling, failure, trends, basis_reason, conditions, .. } = &mut **measured;
    let of_tails = evidence.tails.iter_mut().flat_map(|tail| &mut tail.breakdown);
    let breakdowns = of_tails.chain(&mut evidence.breakdown);
    let directories = breakdowns.flat_map(|Breakdown { directories, .. }| directories);
    let samplings = [&mut sampling.on_disk, &mut sampling.size_rw].into_iter().flatten();
    let texts = (directories.map(|directory| &mut directory.path))
        .chain(samplings.flat_map(|sampling| &mut sampling.last_loss))
        .chain(failure.iter_mut().map(|failure| &mut failure.message))
        .chain(trends.iter_mut().flat_map(|trend| &mut trend.directory))
        .chain(basis_reason)
        .chain(&mut conditions.outlived_step);
    texts.for_each(|text| *text = redactor.redact(text));
}
