//! Finds whether the quotas and the observed nodes have room for the pods.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use model::diagnostic::{Code, Diagnostic};
use model::identity::ContainerRef;
use model::pod::Quota;
use model::record::{Origin, Record};
use model::sizing::{Measurement, ScheduledPods, Unscheduled, unscheduled};
use units::{Bytes, Quantity};

use super::entry::ObservedWorkload;
use super::placement::Placement;
use crate::sources::DeclaredPod;

const BESIDE_OTHERS: &str = ", and the smaller raises that other observed workloads need,";

/// The ephemeral storage that all the pods under one ResourceQuota count towards its cap.
#[derive(Clone, Default)]
struct QuotaUse {
    steady: Bytes,
    /// The most storage that the extra pods of any one object's rollout add to `steady`.
    surge: Bytes,
    /// What the running pods that these replace count today.
    replaced: Bytes,
    /// The part of `steady` that the needs of observed workloads outside the file add.
    of_other_raises: Bytes,
    pod_positions: Vec<usize>,
}

impl Placement<'_> {
    pub fn lack_of_room(&self, pods: &[DeclaredPod]) -> Vec<Diagnostic> {
        let quotas = self.quota_uses(pods).into_iter();
        let over_quotas = quotas.filter_map(|(quota, used)| self.quota_warning(quota, &used));
        self.unschedulable(pods).into_iter().chain(over_quotas).collect()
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
            used.of_other_raises = self.other_raises_under(quota, used);
            let elsewhere = self.quota_used_elsewhere.get(*quota).copied().unwrap_or_default();
            used.steady = Bytes::saturating_total([
                used.steady,
                by_other_pods,
                used.of_other_raises,
                elsewhere,
            ]);
        }
        // A quota that several files share is a matter only for those that get a request under it.
        uses.retain(|quota, used| {
            let has_an_entry = |position: &usize| self.entries_in(*position).next().is_some();
            !self.quota_used_elsewhere.contains_key(*quota)
                || used.pod_positions.iter().any(has_an_entry)
        });
        uses
    }

    /// Returns what each workload counts towards each quota that a file states, once it has what it needs.
    fn shares_of_quotas(&self) -> impl Iterator<Item = (&Quota, Option<&ContainerRef>, Bytes)> {
        self.pods.iter().enumerate().flat_map(move |(position, pod)| {
            let stated =
                pod.quotas.iter().filter(|quota| quota.used.is_none() && quota.namespace.is_some());
            stated.map(move |quota| {
                let needed = || {
                    pod.total(|index| self.request_at_least_recommended(position, index, Some(pod)))
                };
                let each = if quota.counts_limits { pod.total_limit() } else { needed() };
                (
                    quota,
                    pod.object.as_ref(),
                    Bytes(each.unwrap_or_default().0.saturating_mul(pod.replicas.steady)),
                )
            })
        })
    }

    /// Tells each placement what the others count towards its quotas. A workload that several of them
    /// deploy counts once.
    pub fn share_quotas(placements: &mut [&mut Self]) {
        let mut shares = HashMap::<_, Bytes>::new();
        for (quota, object, share) in placements.iter().flat_map(|one| one.shares_of_quotas()) {
            let largest = shares.entry((quota.clone(), object.cloned())).or_default();
            *largest = share.max(*largest);
        }
        let mut totals = HashMap::<_, Bytes>::new();
        for ((quota, _), share) in &shares {
            let total = totals.entry(quota).or_default();
            *total = Bytes::saturating_total([*total, *share]);
        }
        for placement in placements {
            let mut elsewhere = HashMap::new();
            for (quota, object, _) in placement.shares_of_quotas() {
                let rest = elsewhere.entry(quota.clone()).or_insert(totals[quota]);
                *rest = rest.above(shares[&(quota.clone(), object.cloned())]);
            }
            placement.quota_used_elsewhere = elsewhere;
        }
    }

    fn other_raises_under(&self, quota: &Quota, own: &QuotaUse) -> Bytes {
        let workloads = own.pod_positions.iter().flat_map(|position| self.running_as(*position));
        let newest =
            workloads.clone().map(|one| one.record).max_by_key(|record| record.measured_at);
        let Some(record) = newest.filter(|_| quota.used.is_some() && !quota.counts_limits) else {
            return Bytes::ZERO;
        };
        let in_file = workloads.map(|one| &one.pod.name).collect();
        let others = smaller_raises(record, &in_file, own.steady.above(own.replaced).0);
        let neighbours = others.filter(|(origin, _)| origin.namespace == quota.namespace);
        Bytes::saturating_total(neighbours.map(|(_, replicas)| Bytes(replicas.increase())))
    }

    fn quota_warning(&self, quota: &Quota, used: &QuotaUse) -> Option<Diagnostic> {
        let cap = format!("its {} is {}", quota.spelling, Quantity(quota.hard));
        let in_a_rollout = Bytes::saturating_total([used.steady, used.surge]);
        let beside = if used.of_other_raises > Bytes::ZERO { BESIDE_OTHERS } else { "" };
        let warning = if used.steady > quota.hard {
            let message = format!(
                "all the replicas together{beside} come to {}, and {cap}, so some pods would not start",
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
    fn unschedulable(&self, pods: &[DeclaredPod]) -> Vec<Diagnostic> {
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
        let mut in_a_rollout = Vec::new();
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
                    let surge = if is_bound { 0 } else { pod.replicas.surge };
                    in_a_rollout
                        .push(ScheduledPods { count: count.saturating_add(surge), ..replicas });
                }
            }
        }
        let increase = in_file.iter().fold(0, |sum: u64, one| sum.saturating_add(one.increase()));
        if increase == 0 {
            return None;
        }
        let others = smaller_raises(record, &names_in_file, increase).map(|(_, replicas)| replicas);
        let others: Vec<_> = others.filter(|one| one.request <= largest_node).collect();
        let lack_with =
            |own: Vec<ScheduledPods>| unscheduled(nodes, &[own, others.clone()].concat());
        let before = lack_with(in_file.iter().map(|replicas| replicas.as_they_are()).collect());
        let Unscheduled { pods: count, lacking } = lack_with(in_file);
        let beside = if others.is_empty() { "" } else { BESIDE_OTHERS };
        if lacking <= before.lacking {
            let message = format!(
                "With these requests{beside} the replicas fit on the observed nodes, but a rollout's surge does not, so a \
                 rollout may stall"
            );
            let warning = Diagnostic::new(Code::DoesNotFit, message).only_a_warning_if(true);
            return (lack_with(in_a_rollout).lacking > before.lacking).then_some(warning);
        }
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
}

/// Returns the observed workloads that are not `in_file`, and whose needs add at most `increase`.
///
/// One observation mends many files in turn, and each edit sees the cluster as it was. Counting the
/// other workloads' smaller raises makes all the edits that pass fit together.
fn smaller_raises<'a>(
    record: &'a Record,
    in_file: &HashSet<&String>,
    increase: u64,
) -> impl Iterator<Item = (&'a Origin, ScheduledPods<'a>)> {
    let replicas_of = |measurement: Measurement<'a>| {
        let origin = &measurement.service.observed().filter(|seen| seen.is_principal)?.origin;
        let pod = measurement.pod().filter(|pod| !in_file.contains(&pod.name))?;
        let seen = pod.observed.as_ref()?;
        let is_bound = origin.owner().is_some_and(|owner| owner.is_kind("DaemonSet"));
        Some((
            origin,
            ScheduledPods { seen, count: seen.running(), request: pod.request_bytes?, is_bound },
        ))
    };
    let others = Measurement::all_in(record).filter_map(replicas_of);
    others.filter(move |(_, replicas)| (1..=increase).contains(&replicas.increase()))
}
