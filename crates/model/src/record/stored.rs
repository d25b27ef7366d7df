//! Format 1 of the result file. Its keys are a promise to programs, so a new one needs a default.
//!
//! An observation has every key that a measurement must have, with an empty value.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize, Serializer};
use units::{Bytes, Pin};

use super::{
    Breakdown, EmptyDirRecord, EngineRecord, Evidence, Failure, Figure, KubeletFigure, Layers,
    LogRecord, Measured, MeasuredRun, Method, Node, NodeFacts, ObservationRecord,
    ObservedContainer, PerFigure, PodRecord, Policy, ProbeKind, Record, Request, Run,
    RunConditions, Sampling, ServicePolicy, ServiceRecord, StepRecord, TailRecord, Trend, Usage,
    VolumeRecord,
};
use crate::pod::Role;

/// The newest result format that this release reads, and the one that it writes.
pub const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct StoredResult {
    pub format: u32,
    pub workload: String,
    pub workload_hash: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload_file: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub background: Option<String>,
    pub pin: Option<Pin>,
    pub variables: BTreeMap<String, String>,
    #[serde(default)]
    pub given_variables: BTreeSet<String>,
    pub complete: bool,
    pub measured_at: jiff::Timestamp,
    pub layersize_version: String,
    pub engine: EngineRecord,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observation: Option<ObservationRecord>,
    pub policy: Policy,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<Node>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub omitted_services: Vec<String>,
    pub services: Vec<StoredService>,
    #[serde(default)]
    pub pods: Vec<PodRecord>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredService {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    #[serde(default, skip_serializing_if = "Role::is_main")]
    pub role: Role,
    pub action: String,
    pub image: String,
    pub image_id: String,
    pub image_bytes: Bytes,
    pub image_layers: Layers,
    pub platform: String,
    pub runtime: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeFacts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubelet: Option<KubeletFigure>,
    pub steps_hash: String,
    pub policy: ServicePolicy,
    pub basis: Figure,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub basis_reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe: Option<ProbeKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_rw: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_disk: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_inodes: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub empty_dirs: Option<Vec<EmptyDirRecord>>,
    #[serde(rename = "tail_bytes", skip_serializing_if = "Option::is_none")]
    pub worst_case: Option<Bytes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_bytes: Option<Bytes>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit_bytes: Option<Bytes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub entrypoint_ended: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only_watched: Option<bool>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_carried: Vec<String>,
    #[serde(rename = "caveats", default, skip_serializing_if = "RunConditions::is_empty")]
    pub conditions: RunConditions,
    pub steps: Vec<StepRecord>,
    pub tails: Vec<TailRecord>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trends: Vec<Trend>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub logs: Option<LogRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub breakdown: Option<Breakdown>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<VolumeRecord>,
    pub sampling: PerFigure<Sampling>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed: Option<ObservedContainer>,
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        StoredResult::from(self.clone()).serialize(serializer)
    }
}

impl Serialize for ServiceRecord {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        StoredService::from(self.clone()).serialize(serializer)
    }
}

impl From<Record> for StoredResult {
    fn from(record: Record) -> Self {
        let complete = record.is_complete();
        let (run, observation) = match record.run {
            Run::Measured(run) => (run, None),
            Run::Observed(observation) => {
                let engine = EngineRecord { name: Some("Kubernetes".into()), ..Default::default() };
                (MeasuredRun { engine, ..Default::default() }, Some(observation))
            }
        };
        Self {
            format: FORMAT,
            workload_hash: run.workload_hash,
            pin: run.pin,
            variables: run.variables,
            given_variables: run.given_variables,
            engine: run.engine,
            complete,
            observation,
            workload: record.workload,
            workload_file: record.workload_file,
            background: record.background,
            measured_at: record.measured_at,
            layersize_version: record.layersize_version,
            policy: record.policy,
            node: record.node,
            omitted_services: record.omitted_services,
            pods: record.pods,
            services: record.services.into_iter().map(StoredService::from).collect(),
        }
    }
}

impl From<StoredResult> for Record {
    fn from(stored: StoredResult) -> Self {
        let measured = MeasuredRun {
            workload_hash: stored.workload_hash,
            pin: stored.pin,
            variables: stored.variables,
            given_variables: stored.given_variables,
            engine: stored.engine,
        };
        Self {
            run: stored.observation.map_or(Run::Measured(measured), Run::Observed),
            workload: stored.workload,
            workload_file: stored.workload_file,
            background: stored.background,
            measured_at: stored.measured_at,
            layersize_version: stored.layersize_version,
            policy: stored.policy,
            node: stored.node,
            omitted_services: stored.omitted_services,
            pods: stored.pods,
            services: stored.services.into_iter().map(ServiceRecord::from).collect(),
            stale_because: None,
        }
    }
}

impl From<ServiceRecord> for StoredService {
    fn from(service: ServiceRecord) -> Self {
        let ServiceRecord { name, pod, role, action, policy, evidence, request } = service;
        let (measured, observed) = match evidence.method {
            Method::Measured(measured) => (*measured, None),
            Method::Observed(observed) => (Measured::default(), Some(observed)),
        };
        Self {
            name,
            pod,
            role,
            action,
            policy,
            worst_case: request.worst_case,
            request_bytes: request.bytes,
            limit_bytes: request.limit,
            image: evidence.image,
            basis: evidence.basis,
            size_rw: evidence.size_rw,
            on_disk: evidence.on_disk,
            empty_dirs: evidence.empty_dirs,
            tails: evidence.tails,
            breakdown: evidence.breakdown,
            volumes: evidence.volumes,
            image_id: measured.image_id,
            image_bytes: measured.image_bytes,
            image_layers: measured.image_layers,
            platform: measured.platform,
            runtime: measured.runtime,
            node: measured.node,
            kubelet: measured.kubelet,
            steps_hash: measured.steps_hash,
            basis_reason: measured.basis_reason,
            probe: measured.probe,
            peak_inodes: measured.peak_inodes,
            failure: measured.failure,
            entrypoint_ended: measured.entrypoint_ended,
            not_carried: measured.not_carried,
            conditions: measured.conditions,
            steps: measured.steps,
            trends: measured.trends,
            logs: measured.logs,
            sampling: measured.sampling,
            only_watched: observed.is_none().then_some(measured.only_watched),
            observed,
        }
    }
}

impl From<StoredService> for ServiceRecord {
    fn from(stored: StoredService) -> Self {
        let measured = Measured {
            image_id: stored.image_id,
            image_bytes: stored.image_bytes,
            image_layers: stored.image_layers,
            platform: stored.platform,
            runtime: stored.runtime,
            node: stored.node,
            kubelet: stored.kubelet,
            steps_hash: stored.steps_hash,
            basis_reason: stored.basis_reason,
            probe: stored.probe,
            peak_inodes: stored.peak_inodes,
            failure: stored.failure,
            entrypoint_ended: stored.entrypoint_ended,
            not_carried: stored.not_carried,
            conditions: stored.conditions,
            steps: stored.steps,
            trends: stored.trends,
            logs: stored.logs,
            sampling: stored.sampling,
            only_watched: stored.only_watched.unwrap_or_default(),
        };
        let evidence = Evidence {
            image: stored.image,
            basis: stored.basis,
            size_rw: stored.size_rw,
            on_disk: stored.on_disk,
            empty_dirs: stored.empty_dirs,
            tails: stored.tails,
            breakdown: stored.breakdown,
            volumes: stored.volumes,
            method: stored.observed.map_or(Method::Measured(Box::new(measured)), Method::Observed),
        };
        let request = Request {
            worst_case: stored.worst_case,
            bytes: stored.request_bytes,
            limit: stored.limit_bytes,
            ..Request::default()
        };
        let StoredService { name, pod, role, action, policy, .. } = stored;
        Self { name, pod, role, action, policy, evidence, request }
    }
}
