//! Finds out whether the observed cluster could schedule a file's pods.

use std::collections::HashSet;

use model::diagnostic::{Code, Diagnostic};
use model::record::Record;
use model::sizing::{Measurement, Replicas, Unscheduled, unscheduled};
use units::Bytes;

use super::placement::Placement;
use crate::sources::TargetPod;

impl Placement<'_> {
    /// Returns a doubt for each observed cluster that lacks the room for `pods`, once each of their
    /// containers has at least what it needs.
    pub(super) fn unschedulable(&self, pods: &[TargetPod]) -> Vec<Diagnostic> {
        self.inputs
            .records
            .iter()
            .filter_map(|record| self.unschedulable_in(record, pods))
            .collect()
    }

    fn unschedulable_in(&self, record: &Record, pods: &[TargetPod]) -> Option<Diagnostic> {
        let nodes = &record.observation.as_ref()?.cluster.nodes;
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
                let replicas = Replicas { seen: workload.seen, count, request: request?, is_bound };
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
        let lack_with = |own: Vec<Replicas>| unscheduled(nodes, &[own, others.clone()].concat());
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
}

/// Returns the observed workloads that are not `in_file`, with the requests that they need.
fn other_workloads<'a>(record: &'a Record, in_file: &HashSet<&String>) -> Vec<Replicas<'a>> {
    let replicas_of = |measurement: Measurement<'a>| {
        let names = measurement.service.observed.as_ref().filter(|seen| seen.is_principal)?;
        let pod = measurement.pod().filter(|pod| !in_file.contains(&pod.name))?;
        let seen = pod.observed.as_ref()?;
        let is_bound = names.origin.owner().is_some_and(|owner| owner.is_kind("DaemonSet"));
        Some(Replicas { seen, count: seen.running(), request: pod.request_bytes?, is_bound })
    };
    Measurement::all_in(record).filter_map(replicas_of).collect()
}
