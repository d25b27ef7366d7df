//! A result: the evidence for each service, the policy, and the requests that follow from those.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use units::{Bytes, Pin};

use super::{
    EngineRecord, Evidence, Measured, Node, ObservationRecord, ObservedContainer, PodRecord,
    Policy, ServicePolicy,
};
use crate::pod::Role;

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub workload: String,
    /// The path of the workload file, from the directory of this result's own file.
    pub workload_file: Option<PathBuf>,
    /// The text that opens a pull request's description.
    pub background: Option<String>,
    pub measured_at: jiff::Timestamp,
    pub layersize_version: String,
    pub run: Run,
    pub policy: Policy,
    pub node: Option<Node>,
    /// The names of the workload's services that have no figures here.
    pub omitted_services: Vec<String>,
    pub services: Vec<ServiceRecord>,
    pub pods: Vec<PodRecord>,
    /// Why the result is out of date, as was found when it was loaded.
    pub stale_because: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Run {
    Measured(MeasuredRun),
    Observed(ObservationRecord),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MeasuredRun {
    pub workload_hash: String,
    /// The pin, with as many digits as are known.
    pub pin: Option<Pin>,
    pub variables: BTreeMap<String, String>,
    /// The names of the variables whose values came from `--set` or the environment.
    pub given_variables: BTreeSet<String>,
    pub engine: EngineRecord,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServiceRecord {
    pub name: String,
    /// The name of the service's pod. It is `None` if the service has a pod of its own.
    pub pod: Option<String>,
    pub role: Role,
    pub action: String,
    pub policy: ServicePolicy,
    pub evidence: Evidence,
    pub request: Request,
}

/// What follows from a service's evidence and the policy. A service that failed has no sizes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Request {
    pub worst_case: Option<Bytes>,
    pub bytes: Option<Bytes>,
    pub limit: Option<Bytes>,
    /// The part of `bytes` that was added so that the pod's request covers the pod's worst case.
    pub top_up: Bytes,
    /// The request that the result's file held, if the sizing rule gives another.
    pub stored: Option<Bytes>,
}

impl ServiceRecord {
    /// Returns the name under which this service's request is compared with those in other results.
    /// Names are unique in a result, but several observed containers may all be one service.
    pub fn sized_as(&self) -> &str {
        self.observed().and_then(|seen| seen.stands_for.as_deref()).unwrap_or(&self.name)
    }

    pub fn pod_name(&self) -> &str {
        self.pod.as_ref().unwrap_or(&self.name)
    }

    pub fn measured(&self) -> Option<&Measured> {
        self.evidence.measured()
    }

    pub fn observed(&self) -> Option<&ObservedContainer> {
        self.evidence.observed()
    }

    /// Returns the record of a pod that holds only this service.
    pub fn as_a_pod(&self) -> PodRecord {
        PodRecord {
            name: self.pod_name().to_owned(),
            services: vec![self.name.clone()],
            on_disk: self.evidence.on_disk,
            ..PodRecord::default()
        }
    }
}

impl Record {
    /// Starts a result that this release makes now.
    pub fn new(workload: &str, run: Run, policy: Policy) -> Self {
        let now = jiff::Timestamp::now();
        Self {
            workload: workload.to_owned(),
            workload_file: None,
            background: None,
            measured_at: now.round(jiff::Unit::Second).unwrap_or(now),
            layersize_version: env!("CARGO_PKG_VERSION").to_owned(),
            run,
            policy,
            node: None,
            omitted_services: Vec::new(),
            services: Vec::new(),
            pods: Vec::new(),
            stale_because: None,
        }
    }

    pub fn measured(&self) -> Option<&MeasuredRun> {
        if let Run::Measured(run) = &self.run { Some(run) } else { None }
    }

    pub fn observation(&self) -> Option<&ObservationRecord> {
        if let Run::Observed(observation) = &self.run { Some(observation) } else { None }
    }

    pub fn is_observed(&self) -> bool {
        self.observation().is_some()
    }

    pub fn pin(&self) -> Option<&Pin> {
        self.measured()?.pin.as_ref()
    }

    pub fn variables(&self) -> impl Iterator<Item = (&String, &String)> {
        self.measured().into_iter().flat_map(|run| &run.variables)
    }

    pub fn variable(&self, name: &str) -> Option<&String> {
        self.measured()?.variables.get(name)
    }

    /// Says whether every service has a request.
    pub fn is_complete(&self) -> bool {
        self.services.iter().all(|service| service.request.bytes.is_some())
    }

    /// Says whether any container of this result counts towards the service `name`.
    pub fn has_figures_for(&self, name: &str) -> bool {
        self.services.iter().any(|service| service.sized_as() == name)
    }

    pub fn service(&self, name: &str) -> Option<&ServiceRecord> {
        self.services.iter().find(|service| service.name == name)
    }

    /// Returns a label made of the workload's name, the pin, and the
    /// variables, as far as they are needed to tell this result from the rest of `all`.
    pub fn label_among(&self, all: &[Self]) -> String {
        let all = all.iter().filter(|other| other.is_observed() == self.is_observed());
        if self.is_observed() {
            let time = self.measured_at.strftime(" %F %T").to_string();
            return format!("observed{}", if all.count() > 1 { &time } else { "" });
        }
        let mut parts = Vec::new();
        if all.clone().any(|other| other.workload != self.workload) {
            parts.push(self.workload.clone());
        }
        parts.extend(self.pin().map(|pin| pin.short().to_owned()));
        for (name, value) in self.variables() {
            if all.clone().any(|other| other.variable(name) != Some(value)) {
                parts.push(format!("{name}={value}"));
            }
        }
        if parts.is_empty() { self.workload.clone() } else { parts.join(" ") }
    }
}
