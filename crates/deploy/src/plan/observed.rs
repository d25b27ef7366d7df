//! Holds a source's pods to what an observation knows of them, and of their cluster.

use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::IndexSet;
use model::diagnostic::{Code, Diagnostic};
use model::identity::{ContainerRef, may_be_the_same};
use model::pod::most_at_once;
use model::record::{Limited, ObservedContainer, Record, StorageLimit, UnreadWorkload};
use model::sizing::Need;
use units::{Bytes, Overflow, Quantity};

use super::entry::ObservedWorkload;
use super::error::PlanError;
use super::inputs::LeftOutService;
use super::placement::Placement;
use super::shared_rules::Rule;
use crate::sources::{DeclaredPod, Located, SourceError, Yaml, listed};

impl<'a> Placement<'a> {
    /// Finds the observed workloads that each pod deploys, and gives it the rules of their namespace.
    pub fn adopt_observed_workloads<'n>(
        &mut self,
        placed: impl Iterator<Item = &'n (Located, Vec<Need>)>,
    ) -> Result<(), PlanError> {
        let mut chosen_containers = HashMap::<_, Vec<_>>::new();
        for need in &self.inputs.needs {
            let size = (need.role, need.worst_case.unwrap_or_default().0);
            chosen_containers.entry((need.result_index, need.pod_index)).or_default().push(size);
        }
        let mut known = HashSet::new();
        for (Located { container, .. }, needs) in placed {
            for need in needs {
                let measurement = need.measurement(self.inputs.records);
                let Some((names, pod)) = need.observed.as_ref().zip(measurement.pod()) else {
                    continue;
                };
                let Some(seen) = &pod.observed else { continue };
                let key = (need.result_index, need.pod_index);
                if !known.insert((container.pod, key, names.shares_only_the_image)) {
                    continue;
                }
                let chosen = &chosen_containers[&key];
                let of_whole_pod =
                    pod.worst_case_bytes.filter(|_| chosen.len() == pod.services.len());
                self.observed.entry(container.pod).or_default().push(ObservedWorkload {
                    record: measurement.record,
                    pod,
                    seen,
                    origin: names.origin.clone(),
                    worst_case: of_whole_pod.unwrap_or(Bytes(most_at_once(chosen.iter().copied()))),
                    is_another_pod: names.shares_only_the_image,
                });
            }
        }
        for position in Vec::from_iter(self.observed.keys().copied()) {
            self.require_one_namespace(position)?;
            self.adopt_replicas(position);
        }
        Ok(self.adopt_the_clusters_rules()?)
    }

    /// Returns the observed workloads that the pod at `position` is.
    pub fn running_as(
        &self,
        position: usize,
    ) -> impl Iterator<Item = &ObservedWorkload<'a>> + Clone {
        self.observed.get(&position).into_iter().flatten().filter(|one| !one.is_another_pod)
    }

    fn require_one_namespace(&self, position: usize) -> Result<(), PlanError> {
        let pod = &self.pods[position];
        let is_its_owner = |workload: &&ObservedWorkload| {
            workload.origin.owner().zip(pod.object.as_ref()).is_some_and(|(a, b)| a.name == b.name)
        };
        let namesakes = self.running_as(position).filter(is_its_owner);
        let by_namespace: BTreeMap<_, _> = namesakes
            .filter_map(|one| Some((one.origin.namespace.clone()?, &one.pod.name)))
            .collect();
        if pod.namespace.is_some() || by_namespace.len() < 2 {
            return Ok(());
        }
        let flags: IndexSet<_> =
            by_namespace.values().map(|name| format!("--service {name}")).collect();
        let choice = match flags.len() {
            1 => "the result that you pass".to_owned(),
            _ => Vec::from_iter(flags).join(" or "),
        };
        let namespaces = listed(by_namespace.into_keys().collect());
        Err(PlanError::SeveralNamespaces { pod: pod.title(), namespaces, choice })
    }

    /// A file does not show a DaemonSet's nodes, or an autoscaler that is in another file.
    fn adopt_replicas(&mut self, position: usize) {
        let mut by_workload = HashMap::new();
        for workload in self.running_as(position) {
            let most = by_workload.entry(&workload.origin).or_insert(0);
            *most = workload.seen.running().max(*most);
        }
        let running = by_workload.into_values().fold(1, u64::max);
        let replicas = &mut self.pods[position].replicas;
        replicas.steady = replicas.steady.max(running);
    }

    fn adopt_the_clusters_rules(&mut self) -> Result<(), SourceError> {
        // A rule that the file holds is about to replace the cluster's.
        let own_rules = self.rules_in_the_files();
        let mut by_namespace = HashMap::new();
        for (position, workloads) in &self.observed {
            let pod = &mut self.pods[*position];
            let newest = workloads.iter().filter(|one| !one.is_another_pod);
            let Some(workload) = newest.max_by_key(|one| one.record.measured_at) else { continue };
            let namespace = pod.namespace.clone().or(workload.origin.namespace.clone());
            let key = (workload.record.measured_at, namespace.clone());
            if !by_namespace.contains_key(&key) {
                let all = workload
                    .record
                    .observation()
                    .into_iter()
                    .flat_map(|about| &about.cluster.rules);
                let applying = all.filter(|rule| {
                    let name = ContainerRef::of_object(rule);
                    name.namespace == namespace && !own_rules.iter().any(|own| own.selects(&name))
                });
                let text: String = applying.map(|rule| format!("---\n{rule}\n")).collect();
                by_namespace.insert(key.clone(), Yaml::parse(text)?);
            }
            Rule::all_in(&by_namespace[&key]).try_for_each(|rule| rule.apply_to(pod))?;
        }
        Ok(())
    }

    fn rules_in_the_files(&self) -> Vec<ContainerRef> {
        let own = self.source.manifests().into_iter().flat_map(Rule::all_in);
        own.chain(self.surroundings.rules.iter().cloned()).map(|rule| rule.name).collect()
    }

    /// The kubelet ranks a pod by its total. So where the file lacks a container that was observed,
    /// such as an injected one, the pod's largest request takes on its share.
    pub fn cover_observed_pods(&mut self) -> Result<(), Overflow> {
        for (position, workloads) in &self.observed {
            let pod = &self.pods[*position];
            let mut needed = Bytes::ZERO;
            for workload in workloads {
                needed = needed.max(workload.record.policy.request(workload.worst_case, None)?);
            }
            let request_of = |index| self.request_at_least_recommended(*position, index, None);
            if pod.total(request_of).unwrap_or_default() >= needed {
                continue;
            }
            let is_lasting = |index: &usize| pod.containers[*index].role.is_long_running();
            let lasting = (0..pod.containers.len()).filter(is_lasting);
            let shortfall = needed.above(Bytes::total(lasting.filter_map(request_of))?);
            let largest = self
                .entries_in(*position)
                .filter(|entry| is_lasting(&entry.container.index))
                .max_by_key(|entry| entry.recommended);
            let Some(largest) = largest else { continue };
            let raised = largest.recommended.plus(shortfall)?.round_up_to(largest.unit())?;
            let message = format!(
                "needs {}, so that its pod covers what the containers that this file lacks have used",
                Quantity(raised)
            );
            let warning = Diagnostic::new(Code::NotInFile, message).about(&largest.name);
            let index = self.entry_positions[&largest.container];
            self.warnings.push(warning.with_help("If one was renamed, name its place with --key."));
            self.entries[index].recommended = raised;
        }
        Ok(())
    }

    /// Returns a doubt for each limit that evicted the pod at `position`, and that `pod` does not show.
    /// One that it shows is below the recommended request, and so fails already.
    pub fn standing_limits(&self, position: usize, pod: &DeclaredPod) -> Vec<Diagnostic> {
        let is_shown = |limit: &&StorageLimit| match &limit.on {
            Limited::Pod => pod.total_limit().is_some(),
            Limited::Container(name) => (0..pod.containers.len()).any(|index| {
                let is_alone = pod.object.is_none() && pod.containers.len() == 1;
                (is_alone || pod.containers[index].name == *name)
                    && pod.effective_limit(index).is_some()
            }),
            Limited::EmptyDir(name) => {
                pod.empty_dirs.iter().any(|dir| dir.name == *name && dir.size_limit.is_some())
            }
        };
        let passed = self.running_as(position).flat_map(|workload| &workload.seen.passed_limits);
        let doubt = |StorageLimit { on, bytes }: &StorageLimit| {
            let message = format!(
                "{on}, {}, evicted a pod and still stands, and this file does not hold it",
                Quantity(*bytes)
            );
            Diagnostic::new(Code::LimitStands, message).about(pod.title())
        };
        passed.filter(|limit| !is_shown(limit)).map(doubt).collect()
    }

    /// Returns the workloads in this file of which no pod could be read.
    pub fn unread_workloads(&self) -> Vec<&'a UnreadWorkload> {
        let observations = self.inputs.records.iter().filter_map(Record::observation);
        let mut unread: Vec<_> = observations.flat_map(|about| &about.unread).collect();
        let pods = if unread.is_empty() { Vec::new() } else { self.source.pods() };
        unread.retain(|UnreadWorkload { name, origin, .. }| {
            let names = ObservedContainer {
                origin: origin.clone(),
                is_principal: true,
                ..Default::default()
            };
            let service = LeftOutService { name: name.clone(), policy: names.own_policy() };
            let mut pods = pods.iter().flatten();
            pods.any(|pod| may_be_the_same(&origin.namespace, &pod.namespace) && service.owns(pod))
        });
        unread
    }

    pub fn require_no_unread_workload(&self) -> Result<(), PlanError> {
        match self.unread_workloads().first() {
            Some(unread) => Err(PlanError::Unread {
                workload: unread.name.clone(),
                why: unread.missed.join("; and "),
            }),
            None => Ok(()),
        }
    }
}
