//! What a plan is made from, beside its files.

use model::diagnostic::Trust;
use model::record::{Record, ServicePolicy};
use model::sizing::{Keys, Need, needs_of};
use units::Overflow;

use crate::sources::DeclaredPod;

pub struct PlanInputs<'a> {
    pub records: &'a [Record],
    /// A need for each service of each result.
    pub needs: Vec<Need>,
    /// The needs, under their own names, of the containers that share only an image with a service.
    pub(super) twins: Vec<Need>,
    pub left_out: &'a [LeftOutService],
    pub trust: Trust,
    /// Whether every pod with no request fails, as with `--all-pods`.
    pub judges_all_pods: bool,
    /// Whether a request that is enough may yet be edited, so that its place must be known.
    pub may_lower: bool,
}

impl<'a> PlanInputs<'a> {
    /// Returns what a command with no flags but `keys` would give.
    pub fn new(records: &'a [Record], keys: &Keys) -> Result<Self, Overflow> {
        let needs = needs_of(records, keys)?;
        let twins = needs.iter().filter_map(|need| need.under_its_own_names(records)).collect();
        Ok(Self {
            records,
            needs,
            twins,
            left_out: &[],
            trust: Trust::default(),
            judges_all_pods: false,
            may_lower: false,
        })
    }

    pub(super) fn all_needs(&self) -> impl Iterator<Item = &Need> + Clone {
        self.needs.iter().chain(&self.twins)
    }
}

/// A service that `--service` or `--except` left out.
pub struct LeftOutService {
    pub name: String,
    pub policy: ServicePolicy,
}

impl LeftOutService {
    /// Says whether `pod` has one of the names by which this service's place would be found.
    pub fn owns(&self, pod: &DeclaredPod) -> bool {
        let ServicePolicy { container, object, values_key, also, .. } = &self.policy;
        if let Some((wanted, owner)) = object.as_ref().zip(pod.object.as_ref()) {
            return owner.is_named(wanted);
        }
        let mut names = [&self.name].into_iter().chain(container).chain(values_key).chain(also);
        names.any(|name| match &pod.object {
            Some(owner) => {
                owner.is_named(name) || pod.containers.iter().any(|one| one.name == *name)
            }
            None => pod.path.last_key() == Some(name),
        })
    }
}
