//! The storage that one container needs. Checking a file and working out a node's capacity see only
//! this, and so work alike for measured and for observed results.

use units::{Bytes, Overflow};

use super::Measurement;
use super::empty_dirs::{MountedEmptyDir, mounted_empty_dirs};
use super::scheduling::most_that_a_node_allocates;
use super::warnings::diagnose;
use crate::diagnostic::Diagnostic;
use crate::record::{ObservedContainer, Policy, Record, Role, ServicePolicy};

/// The storage that one container needs, according to one result.
#[derive(Clone, Debug)]
pub struct Need {
    /// The position, among the results given, of the one that these sizes come from. A report uses
    /// it to show the evidence.
    pub result_index: usize,
    /// The position of the container among the services of the result that these sizes come from.
    pub service_index: usize,
    pub pod_index: Option<usize>,
    pub workload: String,
    pub service: String,
    /// Whether the container was only found running, and no workload file, measurement or `--key`
    /// names it. It is no error if the checked file lacks such a container.
    pub is_unnamed: bool,
    pub observed: Option<ObservedContainer>,
    pub pod: String,
    pub role: Role,
    pub image: String,
    pub image_id: String,
    pub policy: Policy,
    pub service_policy: ServicePolicy,
    /// The container's ordinary peak plus its rare extra work. Both this and `request` are `None`
    /// if measuring the service failed.
    pub worst_case: Option<Bytes>,
    pub request: Option<Bytes>,
    /// The ephemeral storage that one node can allocate, if the result knows any node.
    pub allocatable: Option<Bytes>,
    pub inodes: Option<u64>,
    /// What each of the container's emptyDirs needs. It is `None` if the result does not record a
    /// separate peak for each.
    pub empty_dirs: Option<Vec<MountedEmptyDir>>,
    pub doubts: Vec<Diagnostic>,
}

impl Need {
    /// Returns the evidence for this need. `records` must be the list that gave it.
    pub fn measurement<'a>(&self, records: &'a [Record]) -> Measurement<'a> {
        let record = &records[self.result_index];
        Measurement {
            record,
            service: &record.services[self.service_index],
            pod_index: self.pod_index,
        }
    }

    /// Returns how the container was observed, if it is this service and not just of its image.
    pub fn observed_itself(&self) -> Option<&ObservedContainer> {
        self.observed.as_ref().filter(|seen| !seen.shares_only_the_image)
    }

    /// For a container that shares only its image with its service, returns its need under its own
    /// names, since a file may hold it as well.
    pub fn under_its_own_names(&self, records: &[Record]) -> Option<Self> {
        let seen = self.observed.clone().filter(|seen| seen.shares_only_the_image)?;
        Some(Self {
            service: self.measurement(records).service.name.clone(),
            service_policy: seen.own_policy(),
            is_unnamed: true,
            observed: Some(ObservedContainer { shares_only_the_image: false, ..seen }),
            ..self.clone()
        })
    }

    /// Lets `doubt` be accepted for this service.
    pub fn affected_by(&self, doubt: Diagnostic) -> Diagnostic {
        doubt.affecting(&self.service, &self.service_policy.accept)
    }
}

/// Works out the storage that each service needs, separately for each result that has it.
pub fn needs_of(records: &[Record]) -> Result<Vec<Need>, Overflow> {
    let mut needs = Vec::new();
    for (result_index, record) in records.iter().enumerate() {
        let allocatable = most_that_a_node_allocates(record);
        for (service_index, measurement) in Measurement::all_in(record).enumerate() {
            let service = measurement.service;
            let mut doubts = diagnose(measurement, records, allocatable)?;
            doubts.retain(Diagnostic::is_doubt);
            needs.push(Need {
                result_index,
                service_index,
                pod_index: measurement.pod_index,
                workload: record.workload.clone(),
                service: service.sized_as().to_owned(),
                is_unnamed: !service.policy.is_key_given
                    && service.observed.as_ref().is_some_and(|seen| seen.stands_for.is_none()),
                pod: service.pod_name().to_owned(),
                role: service.role,
                image: service.image.clone(),
                image_id: service.image_id.clone(),
                policy: record.policy,
                service_policy: service.policy.clone(),
                worst_case: service.worst_case,
                request: service.request_bytes,
                inodes: service.most_inodes(),
                empty_dirs: mounted_empty_dirs(measurement)?,
                doubts,
                observed: service.observed.clone(),
                allocatable,
            });
        }
    }
    Ok(needs)
}
