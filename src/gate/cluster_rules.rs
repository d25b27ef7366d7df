//! Finds what in the manifests would keep a request from taking effect in the cluster.

use indexmap::{IndexMap, IndexSet};

use super::GateError;
use super::placement::Placement;
use crate::sizing::{Warning, WarningKind};
use crate::targets::{Quota, TargetPod};
use crate::units::Bytes;

/// The ephemeral storage that all the pods under one ResourceQuota count towards its cap.
#[derive(Clone, Copy, Default)]
struct QuotaUse {
    steady: Bytes,
    /// The most storage that the extra pods of any one object's rollout add to `steady`.
    surge: Bytes,
}

impl Placement<'_> {
    /// Warns of what in the cluster would undo or refuse the requests: pod-level resources,
    /// overrides, misspelled keys, injected containers and quotas. `pods` are `self.pods`, with their
    /// sizes before or after an edit.
    pub(super) fn cluster_warnings(&self, pods: &[TargetPod]) -> Vec<Warning> {
        let mut warnings = Vec::new();
        let measured: IndexSet<_> = self.entries.iter().map(|entry| entry.container.pod).collect();
        for position in measured {
            let pod = &pods[position];
            if pod.has_own_resources {
                warnings.push(Warning::about(title_of(pod), WarningKind::PodLevelResources));
            }
            for key in pod.overrides.iter().cloned() {
                warnings
                    .push(Warning::about(title_of(pod), WarningKind::OverriddenRequest { key }));
            }
            for (index, container) in pod.containers.iter().enumerate() {
                if let Some(key) = container.misspelled_key.clone() {
                    let kind = WarningKind::MisspelledResource { key };
                    warnings.push(Warning::about(pod.title_of(index), kind));
                }
            }
            warnings.extend(injection_warnings(pod, pod.total_limit().is_some()));
        }
        let quotas = quota_uses(pods).into_iter();
        warnings.extend(quotas.filter_map(|(quota, used)| quota_warning(quota, used)));
        warnings
    }

    /// Refuses an edit that takes a quota past its cap, or further past it.
    pub(super) fn require_room_in_quotas(&self, edited: &[TargetPod]) -> Result<(), GateError> {
        let before = quota_uses(&self.pods);
        let mut raised = quota_uses(edited);
        raised.retain(|quota, after| after.steady > before[quota].steady);
        let warnings: Vec<_> =
            raised.into_iter().filter_map(|(quota, used)| quota_warning(quota, used)).collect();
        self.trust.require_accepted(&warnings, "make the edit")
    }
}

fn title_of(pod: &TargetPod) -> String {
    pod.object.as_ref().map_or_else(|| pod.path.to_string(), ToString::to_string)
}

/// Returns a warning for each webhook that adds containers to `pod`. `has_limit` says whether any
/// container that the file shows has a limit, or is about to get one.
pub fn injection_warnings(pod: &TargetPod, has_limit: bool) -> Vec<Warning> {
    let injections = pod.injections.iter().map(|injection| WarningKind::InjectedContainers {
        injector: injection.injector,
        injected_limit: injection.limit.clone(),
        is_capped: has_limit || injection.limit.is_some(),
    });
    injections.map(|kind| Warning::about(title_of(pod), kind)).collect()
}

fn quota_uses(pods: &[TargetPod]) -> IndexMap<&Quota, QuotaUse> {
    let mut uses = IndexMap::<_, QuotaUse>::new();
    for pod in pods {
        for quota in &pod.quotas {
            let each = if quota.counts_limits { pod.total_limit() } else { pod.total_request() };
            let of_copies = |count: u64| Bytes(each.unwrap_or_default().0.saturating_mul(count));
            let used = uses.entry(quota).or_default();
            used.steady = Bytes::saturating_total([used.steady, of_copies(pod.replicas.steady)]);
            used.surge = used.surge.max(of_copies(pod.replicas.surge));
        }
    }
    uses
}

fn quota_warning(quota: &Quota, used: QuotaUse) -> Option<Warning> {
    let Quota { spelling, hard, .. } = *quota;
    let in_a_rollout = Bytes::saturating_total([used.steady, used.surge]);
    let kind = if used.steady > hard {
        WarningKind::OverQuota { spelling, hard, needed: used.steady }
    } else if in_a_rollout > hard {
        WarningKind::SurgeOverQuota { spelling, hard, needed: in_a_rollout }
    } else {
        return None;
    };
    Some(Warning::about(format!("ResourceQuota/{}", quota.name), kind))
}
