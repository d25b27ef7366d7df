//! Finds what in a cluster would refuse a pod, or keep its request from taking effect.

use indexmap::IndexSet;
use model::diagnostic::{Code, Diagnostic};
use model::pod::Injection;
use model::sizing::larger_than_a_node;

use super::entry::RequestEntry;
use super::placement::Placement;
use crate::sources::DeclaredPod;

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
        warnings.extend(self.lack_of_room(pods));
        warnings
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

    pub fn affecting_pods(&self, doubt: Diagnostic, positions: &[usize]) -> Diagnostic {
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
