//! What one container needs. A plan and a node's capacity see only this, and so work alike for
//! measurements and observations.

use indexmap::IndexMap;
use units::{Bytes, Overflow};

use super::Measurement;
use super::empty_dirs::{MountedEmptyDir, mounted_empty_dirs};
use super::keys::{Keys, named_groups};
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
    /// The service's own policy, with the keys that the flags give it.
    pub service_policy: ServicePolicy,
    /// Whether `--key` gave its `values_key`, which then names its container in manifests too.
    pub is_key_given: bool,
    /// The `--also` keys that the file must hold. It may lack those of a workload, which serves
    /// several files.
    pub demanded_keys: Vec<String>,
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
            is_key_given: false,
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
pub fn needs_of(records: &[Record], keys: &Keys) -> Result<Vec<Need>, Overflow> {
    let named_groups = named_groups(records);
    let mut needs = Vec::new();
    for (result_index, record) in records.iter().enumerate() {
        let allocatable = most_that_a_node_allocates(record);
        for (service_index, measurement) in Measurement::all_in(record).enumerate() {
            let service = measurement.service;
            let mut doubts = diagnose(measurement, records, allocatable)?;
            doubts.retain(Diagnostic::is_doubt);
            let names = [service.sized_as(), &service.name];
            let is_key_given = keys.own_of(&names).is_some();
            needs.push(Need {
                result_index,
                service_index,
                pod_index: measurement.pod_index,
                workload: record.workload.clone(),
                service: service.sized_as().to_owned(),
                is_unnamed: !is_key_given
                    && service.observed().is_some_and(|seen| seen.stands_for.is_none()),
                pod: service.pod_name().to_owned(),
                role: service.role,
                image: service.evidence.image.clone(),
                image_id: service
                    .measured()
                    .map(|measured| measured.image_id.clone())
                    .unwrap_or_default(),
                policy: record.policy,
                service_policy: keys.added_to(&service.policy, &names),
                is_key_given,
                demanded_keys: keys
                    .also_of(&names)
                    .filter(|key| !named_groups.contains(key))
                    .cloned()
                    .collect(),
                worst_case: service.request.worst_case,
                request: service.request.bytes,
                inodes: service.evidence.most_inodes(),
                empty_dirs: mounted_empty_dirs(measurement)?,
                doubts,
                observed: service.observed().cloned(),
                allocatable,
            });
        }
    }
    Ok(needs)
}

/// The storage that one container needs according to each of the results that have it, of which
/// there is at least one.
#[derive(Debug)]
pub struct Largest {
    needs: Vec<Need>,
    index_of_largest: usize,
}

impl Largest {
    /// Picks the largest of `needs`, which are one container's storage requirements according to
    /// different results. Returns `None` if there are none.
    pub fn of(needs: Vec<Need>) -> Option<Self> {
        // A service that failed ranks highest, because it may have been the largest.
        let rank = |need: &Need| (need.request.is_none(), need.request, need.worst_case);
        // The search runs backwards, so that the first of several results with equal sizes wins.
        let index_of_largest = (0..needs.len()).rev().max_by_key(|index| rank(&needs[*index]))?;
        Some(Self { needs, index_of_largest })
    }

    /// Groups `needs`, each a container's storage requirement from one result, by the service's
    /// name, in the order of first appearance.
    pub fn by_service(needs: &[Need]) -> Vec<Self> {
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for need in needs {
            groups.entry(&need.service).or_default().push(need.clone());
        }
        groups.into_values().filter_map(Self::of).collect()
    }

    /// Returns the requirement from the result that sets the container's request. That is the
    /// largest, or one in which the service failed.
    pub fn set_by(&self) -> &Need {
        &self.needs[self.index_of_largest]
    }

    pub fn all(&self) -> &[Need] {
        &self.needs
    }

    /// Returns the largest request, or `None` if the service failed in any result.
    pub fn request(&self) -> Option<Bytes> {
        self.set_by().request
    }

    pub fn worst_case(&self) -> Option<Bytes> {
        if self.request().is_some() {
            self.needs.iter().filter_map(|need| need.worst_case).max()
        } else {
            None
        }
    }

    pub fn doubts(&self) -> impl Iterator<Item = &Diagnostic> {
        self.needs.iter().flat_map(|need| &need.doubts)
    }

    /// Returns the largest limit that any result's policy puts on `request`.
    pub fn limit_for(&self, request: Bytes) -> Result<Option<Bytes>, Overflow> {
        let mut largest = None;
        for need in &self.needs {
            largest = largest.max(need.policy.limit_for(request)?);
        }
        Ok(largest)
    }
}
