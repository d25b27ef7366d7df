//! The places that `--key` and `--also` give to services.

use std::collections::HashSet;

use crate::record::{Record, ServicePolicy};

#[derive(Clone, Debug, Default)]
pub struct Keys {
    pub own: Vec<GivenKey>,
    pub also: Vec<GivenKey>,
}

#[derive(Clone, Debug)]
pub struct GivenKey {
    pub service: String,
    pub key: String,
}

impl Keys {
    /// Returns the `--key` of the service that has all these `names`.
    pub fn own_of(&self, names: &[&str]) -> Option<&String> {
        self.own
            .iter()
            .rfind(|given| names.contains(&given.service.as_str()))
            .map(|given| &given.key)
    }

    pub fn also_of<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = &'a String> {
        self.also
            .iter()
            .filter(|given| names.contains(&given.service.as_str()))
            .map(|given| &given.key)
    }

    pub fn added_to(&self, policy: &ServicePolicy, names: &[&str]) -> ServicePolicy {
        let mut policy = policy.clone();
        policy.values_key = self.own_of(names).cloned().or(policy.values_key);
        for key in self.also_of(names) {
            if !policy.also.contains(key) {
                policy.also.push(key.clone());
            }
        }
        // A key that repeats the service's own would count one pod twice.
        policy.also.retain(|key| Some(key) != policy.values_key.as_ref());
        policy
    }
}

/// Returns the observed workloads that are some service. An `--also` that names one of those has done
/// its work, so no file need hold that key too.
pub(super) fn named_groups(records: &[Record]) -> HashSet<&String> {
    let observed =
        records.iter().flat_map(|record| &record.services).filter_map(|one| one.observed());
    observed.filter(|seen| seen.is_the_service().is_some()).map(|seen| &seen.origin.group).collect()
}
