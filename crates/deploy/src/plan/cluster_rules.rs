//! Finds what in a cluster would refuse a pod, or keep its request from taking effect.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use model::diagnostic::{Code, Diagnostic};
use model::pod::{Injection, Quota};
use model::record::Record;
use model::sizing::{Measurement, ScheduledPods, Unscheduled, larger_than_a_node, unscheduled};
use units::{Bytes, Quantity};

use super::entry::{ObservedWorkload, RequestEntry};
use super::placement::Placement;
use crate::sources::DeclaredPod;

/// The ephemeral storage that all the pods under one ResourceQuota count towards its cap.
#[derive(Clone, Default)]
struct QuotaUse {
    steady: Bytes,
    /// The most storage that the extra pods of any one object's rollout add to `steady`.
    surge: Bytes,
    /// What the running pods that these replace count today.
    replaced: Bytes,
    pod_positions: Vec<usize>,
}

impl Placement<'_> {
    /// Warns of what in the cluster would undo or refuse the requests. `pods` are `self.pods`, with
    /// their sizes before or after an edit.
    pub fn cluster_warnings(&self, pods: &[DeclaredPod]) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        let measured: IndexSet<_> = self.entries.iter().map(|entry| entry.container.pod).collect();
        for position in measured {
            let pod = &pods[position];
            let found = settings_in_the_way(pod).into_iter();
            warnings.extend(found.map(|one| self.affecting_pods(one, &[position])));
            let standing = self.standing_limits(position, pod).into_iter();
            warnings.extend(standing.map(|one| self.affecting_pods(one, &[position])));
            warnings.extend(self.injections(position, pod.total_limit().is_some()));
            warnings.extend(self.outgrows_the_node(position, pod));
        }
        warnings.extend(self.unschedulable(pods));
        let quotas = self.quota_uses(pods).into_iter();
        warnings.extend(quotas.filter_map(|(quota, used)| self.quota_warning(quota, &used)));
        warnings
    }

    /// Returns the open doubts for which the cluster would not run all the `edited` pods.
    pub fn obstacles_to(&self, edited: &[DeclaredPod]) -> Vec<Diagnostic> {
        let before = self.quota_uses(&self.pods);
        let mut raised = self.quota_uses(edited);
        raised.retain(|quota, after| after.steady > before[quota].steady);
        let warnings = raised.iter().filter_map(|(quota, used)| self.quota_warning(quota, used));
        let is_raised =
            |(old, new): (&DeclaredPod, &DeclaredPod)| new.total_request() > old.total_request();
        let raises_any = self.pods.iter().zip(edited).any(is_raised);
        let unschedulable = if raises_any { self.unschedulable(edited) } else { Vec::new() };
        warnings.chain(unschedulable).filter(|one| self.is_open(one)).collect()
    }

    /// Returns a doubt if the pod would not fit on a node once each container has at least what it
    /// needs. If the needs alone do not fit, the results have that doubt already.
    pub fn outgrows_the_node(&self, position: usize, pod: &DeclaredPod) -> Option<Diagnostic> {
        let is_known =
            |entry: &RequestEntry| entry.doubts.iter().any(|one| one.code == Code::DoesNotFit);
        if self.entries_in(position).any(is_known) {
            return None;
        }
        let needs = self.entries_in(position).flat_map(|entry| entry.largest.all());
        let allocatable = needs.filter_map(|need| need.allocatable).min()?;
        let request =
            pod.total(|index| self.request_at_least_recommended(position, index, Some(pod)))?;
        let doubt = larger_than_a_node(request, allocatable)?.about(pod.title());
        Some(self.affecting_pods(doubt, &[position]))
    }

    /// Returns a diagnostic for each webhook that adds containers to a pod. `has_limit` says whether
    /// any container that the file shows has a limit, or is about to get one.
    pub fn injections(&self, position: usize, has_limit: bool) -> Vec<Diagnostic> {
        let pod = &self.pods[position];
        let found = pod.injections.iter().map(|one| injection(one, has_limit).about(pod.title()));
        found.map(|one| self.affecting_pods(one, &[position])).collect()
    }

    fn quota_uses<'p>(&self, pods: &'p [DeclaredPod]) -> IndexMap<&'p Quota, QuotaUse> {
        let mut uses = IndexMap::<_, QuotaUse>::new();
        for (position, pod) in pods.iter().enumerate() {
            for quota in &pod.quotas {
                let times = |each: Option<Bytes>, count: u64| {
                    Bytes(each.unwrap_or_default().0.saturating_mul(count))
                };
                let each =
                    if quota.counts_limits { pod.total_limit() } else { pod.total_request() };
                let used = uses.entry(quota).or_default();
                used.steady =
                    Bytes::saturating_total([used.steady, times(each, pod.replicas.steady)]);
                used.surge = used.surge.max(times(each, pod.replicas.surge));
                used.pod_positions.push(position);
                let replaced =
                    self.running_as(position).map(|ObservedWorkload { seen, .. }| {
                        let each = if quota.counts_limits {
                            seen.limit_bytes
                        } else {
                            seen.requested_bytes
                        };
                        times(each, seen.running())
                    });
                used.replaced = Bytes::saturating_total(replaced.chain([used.replaced]));
            }
        }
        for (quota, used) in &mut uses {
            let by_other_pods = quota.used.unwrap_or_default().above(used.replaced);
            used.steady = Bytes::saturating_total([used.steady, by_other_pods]);
        }
        uses
    }

    fn quota_warning(&self, quota: &Quota, used: &QuotaUse) -> Option<Diagnostic> {
        let cap = format!("its {} is {}", quota.spelling, Quantity(quota.hard));
        let in_a_rollout = Bytes::saturating_total([used.steady, used.surge]);
        let warning = if used.steady > quota.hard {
            let message = format!(
                "all the replicas together come to {}, and {cap}, so some pods would not start",
                Quantity(used.steady)
            );
            Diagnostic::new(Code::OverQuota, message)
        } else if in_a_rollout > quota.hard {
            let message = format!(
                "the replicas fit, but with a rollout's surge they come to {}, and {cap}, so a \
                 rollout may stall",
                Quantity(in_a_rollout)
            );
            Diagnostic::new(Code::SurgeOverQuota, message)
        } else {
            return None;
        };
        let warning = warning.about(format!("ResourceQuota/{}", quota.name));
        Some(self.affecting_pods(warning, &used.pod_positions))
    }

    /// Returns a doubt for each observed cluster that lacks the room for `pods`, once each of their
    /// containers has at least what it needs.
    pub fn unschedulable(&self, pods: &[DeclaredPod]) -> Vec<Diagnostic> {
        self.inputs
            .records
            .iter()
            .filter_map(|record| self.unschedulable_in(record, pods))
            .collect()
    }

    fn unschedulable_in(&self, record: &Record, pods: &[DeclaredPod]) -> Option<Diagnostic> {
        let nodes = &record.observation()?.cluster.nodes;
        let largest_node = nodes.values().map(|node| node.allocatable_bytes).max()?;
        let mut in_file = Vec::new();
        let mut names_in_file = HashSet::new();
        let mut raised = Vec::new();
        for position in self.observed.keys().copied() {
            let pod = &pods[position];
            let request =
                pod.total(|index| self.request_at_least_recommended(position, index, Some(pod)));
            let workloads =
                self.running_as(position).filter(|one| std::ptr::eq(one.record, record));
            let is_only_workload = workloads.clone().count() == 1;
            for workload in workloads.filter(|one| names_in_file.insert(&one.pod.name)) {
                let is_bound =
                    workload.origin.owner().is_some_and(|owner| owner.is_kind("DaemonSet"));
                let count =
                    if is_only_workload { pod.replicas.steady } else { workload.seen.running() };
                let replicas =
                    ScheduledPods { seen: workload.seen, count, request: request?, is_bound };
                // A pod that no node can take has a doubt of its own, and is not raised.
                if replicas.request <= largest_node || record.node.is_some() {
                    raised.extend((replicas.increase() > 0).then_some(position));
                    in_file.push(replicas);
                }
            }
        }
        let increase = in_file.iter().fold(0, |sum: u64, one| sum.saturating_add(one.increase()));
        if increase == 0 {
            return None;
        }
        // One observation mends many files in turn, and each edit sees the cluster as it was. Counting
        // the other workloads' smaller raises makes all the edits that pass fit together.
        let mut others = other_workloads(record, &names_in_file);
        others
            .retain(|one| (1..=increase).contains(&one.increase()) && one.request <= largest_node);
        let lack_with =
            |own: Vec<ScheduledPods>| unscheduled(nodes, &[own, others.clone()].concat());
        let before = lack_with(in_file.iter().map(|replicas| replicas.as_they_are()).collect());
        let Unscheduled { pods: count, lacking } = lack_with(in_file);
        if lacking <= before.lacking {
            return None;
        }
        let beside = if others.is_empty() {
            ""
        } else {
            ", and the smaller ones that other observed workloads need,"
        };
        let message = format!(
            "With these requests{beside} the observed nodes have {} too little to allocate, so {count} \
             of the pods would stay Pending",
            Bytes::in_binary_units(lacking)
        );
        let help = "Add nodes or disk, or lower the --margin. A cluster that adds nodes by itself can accept this.";
        Some(
            self.affecting_pods(
                Diagnostic::new(Code::DoesNotFit, message).with_help(help),
                &raised,
            ),
        )
    }

    fn affecting_pods(&self, doubt: Diagnostic, positions: &[usize]) -> Diagnostic {
        let entries = positions.iter().flat_map(|position| self.entries_in(*position));
        entries.fold(doubt, |doubt, entry| entry.largest.set_by().affected_by(doubt))
    }
}

fn settings_in_the_way(pod: &DeclaredPod) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    if pod.has_own_resources {
        let message = "has pod-level `resources`, so under disk pressure the kubelet ranks it as if \
            it had no storage request";
        found.push(Diagnostic::new(Code::PodLevelResources, message).about(pod.title()));
    }
    for key in &pod.overrides {
        let message = format!(
            "its operator puts `{key}` in place of a container's own request, and layersize does \
             not read that"
        );
        found.push(Diagnostic::new(Code::OverriddenRequest, message).about(pod.title()));
    }
    for (index, container) in pod.containers.iter().enumerate() {
        if let Some(key) = &container.misspelled_key {
            let message = format!("has `{key}`, which Kubernetes refuses or ignores");
            found.push(
                Diagnostic::new(Code::MisspelledResource, message).about(pod.title_of(index)),
            );
        }
    }
    found
}

fn injection(Injection { injector, limit }: &Injection, has_limit: bool) -> Diagnostic {
    let code = Code::InjectedContainers;
    if let Some(limit) = limit {
        let message = format!(
            "{injector} adds a container with an ephemeral-storage limit of {limit}, and the \
             kubelet holds the whole pod to the sum of its limits"
        );
        Diagnostic::new(code, message)
            .with_help("Remove that annotation, or give every container a limit.")
    } else if has_limit {
        let message = format!(
            "{injector} adds containers that were not measured, and what they write counts \
             towards the sum of the others' limits"
        );
        Diagnostic::new(code, message)
    } else {
        let message = format!(
            "{injector} adds containers that this file does not show. If one has an \
             ephemeral-storage limit, that caps the whole pod"
        );
        Diagnostic::new(code, message)
            .with_help("Look at a running pod's limits.")
            .only_a_warning_if(true)
    }
}

/// Returns the observed workloads that are not `in_file`, with the requests that they need.
fn other_workloads<'a>(record: &'a Record, in_file: &HashSet<&String>) -> Vec<ScheduledPods<'a>> {
    let replicas_of = |measurement: Measurement<'a>| {
        let names = measurement.service.observed().filter(|seen| seen.is_principal)?;
        let pod = measurement.pod().filter(|pod| !in_file.contains(&pod.name))?;
        let seen = pod.observed.as_ref()?;
        let is_bound = names.origin.owner().is_some_and(|owner| owner.is_kind("DaemonSet"));
        Some(ScheduledPods { seen, count: seen.running(), request: pod.request_bytes?, is_bound })
    };
    Measurement::all_in(record).filter_map(replicas_of).collect()
}
