//! Matches each measured container with its counterpart among the pods that a file deploys.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use model::diagnostic::{Code, Diagnostic};
use model::sizing::{Largest, Need};
use units::Bytes;

use super::GateError;
use super::absence::Absence;
use super::destination::Destination;
use super::entry::{ObservedWorkload, RequestEntry};
use super::images::{other_image, runs_a_measured_image};
use super::in_file::{Finder, RequestPlace};
use super::matching::ContainerId;
use super::plan_inputs::PlanInputs;
use super::rendering::Rendering;
use super::tracer::{Located, Tracer};
use crate::sources::{
    Slot, Target, TargetContainer, TargetError, TargetPod, ValuePath, is_among_a_charts_values,
};

/// The services (measured containers), each matched with its container in one file and with the
/// spot where that file holds its request.
pub struct Placement<'a> {
    pub(super) target: &'a Target,
    pub(super) inputs: &'a PlanInputs<'a>,
    pub(super) finder: Finder<'a>,
    pub(super) rendering: Option<Rendering<'a>>,
    /// The pods that `--render` printed. Without `--render`, these are all the pods of a manifest
    /// file, or just the measured pods of any other kind of file.
    pub(super) pods: Vec<TargetPod>,
    /// One entry for each container that gets a request. A service whose measurement failed has
    /// none.
    pub(super) entries: Vec<RequestEntry>,
    /// The position in `entries` of the entry for each container.
    pub(super) entry_positions: HashMap<ContainerId, usize>,
    /// The pairs of a measured service's name and a container in the file, where the container
    /// counts as one of that service's pods when the namespace's quota is worked out.
    pub(super) counted_places: HashSet<(String, ContainerId)>,
    /// The pairs of a measured service's name and one of its `also` keys (which give its request to
    /// further containers), where the key names a container that is counted already. Such a key
    /// adds no pod to the quota.
    pub(super) repeated_keys: HashSet<(String, String)>,
    /// The observed workloads that each of `pods` deploys, under the pod's position.
    pub(super) observed: IndexMap<usize, Vec<ObservedWorkload<'a>>>,
    /// The doubts and warnings about what has no place, and so is not judged.
    pub(super) unplaced: Vec<Diagnostic>,
    /// A message for the user about each key that was found by searching the Helm values.
    pub(super) found_keys: IndexSet<String>,
}

fn of_service(need: &Need, cause: GateError) -> GateError {
    let Need { service, workload, .. } = need;
    GateError::OfService {
        service: service.clone(),
        workload: workload.clone(),
        cause: cause.into(),
    }
}

impl<'a> Placement<'a> {
    pub fn new(
        needs: &[Need],
        inputs: &'a PlanInputs<'a>,
        rendering: Option<Rendering<'a>>,
    ) -> Result<Self, GateError> {
        let target = inputs.target;
        let finder = Finder::new(target, rendering.is_some())?;
        let mut placement = Self {
            target,
            inputs,
            pods: rendering.as_ref().map_or(&finder.pods, |found| &found.pods).to_vec(),
            finder,
            rendering,
            entries: Vec::new(),
            entry_positions: HashMap::new(),
            counted_places: HashSet::new(),
            repeated_keys: HashSet::new(),
            observed: IndexMap::new(),
            unplaced: Vec::new(),
            found_keys: IndexSet::new(),
        };
        let by_container = placement.locate_all(needs)?;
        placement.adopt_observed_workloads(by_container.values(), needs)?;
        let mut reached = HashSet::new();
        for (located, needs) in by_container.into_values() {
            // An `also` key that is meant for YAML has nowhere to be written in a Python file. It
            // is dropped if the service's own constant already sets that container's request.
            if located.place.is_ok() || !reached.contains(&located.container) {
                reached.extend(located.sharers.iter().copied());
                placement.add_entry(located, needs)?;
            }
        }
        placement.cover_observed_pods()?;
        placement.share_doubts_within_pods();
        placement.level_shared_places();
        placement.note_unreached_namesakes(needs);
        if inputs.judges_all_pods {
            placement.require_every_pod_shown()?;
        }
        Ok(placement)
    }

    /// Finds the container in the file that each measured need is for, and groups the needs by
    /// container. If several measured services map to one container, it takes the largest need.
    fn locate_all(
        &mut self,
        needs: &[Need],
    ) -> Result<IndexMap<ContainerId, (Located, Vec<Need>)>, GateError> {
        // Results that give a service the same names lead to the same spot in the file, so that
        // spot is looked up only once.
        let mut alike = IndexMap::<_, Vec<&Need>>::new();
        for need in needs {
            let seen = need
                .observed
                .as_ref()
                .map(|seen| (&seen.origin.namespace, seen.shares_only_the_image));
            alike.entry((&need.service, &need.service_policy, seen)).or_default().push(need);
        }
        let mut by_container = IndexMap::<_, (Located, Vec<Need>)>::new();
        let mut destinations = Vec::new();
        for needs in alike.values() {
            destinations.extend(Destination::all_of(needs[0]).map(|one| (one, needs)));
        }
        // Every service's own container is found first, so that an `also` key which names one of
        // those containers again is recognised as a repeat.
        destinations.sort_by_key(|(destination, _)| destination.also_key.is_some());
        let mut first_key_to_reach = HashMap::new();
        let mut first_absence = None;
        let mut absences = Vec::new();
        let outcomes = self.locate(&Vec::from_iter(destinations.iter().map(|(one, _)| *one)))?;
        for ((destination, needs), outcome) in destinations.into_iter().zip(outcomes) {
            let located = match outcome {
                Ok(Some(located)) => located,
                Ok(None) if destination.is_demanded() => return Err(destination.does_nothing()),
                Ok(None) => {
                    absences.extend(self.has_no_name(destination));
                    continue;
                }
                Err(cause) if destination.may_be_absent_for(&cause) => {
                    absences.push(Absence { destination, cause: cause.to_string() });
                    first_absence.get_or_insert(of_service(destination.need, cause));
                    continue;
                }
                Err(cause) => return Err(of_service(destination.need, cause)),
            };
            self.found_keys.extend(located.found_key.clone());
            if let Some((earlier, _)) = by_container.get(&located.container)
                && let Ok(earlier) = &earlier.place
                && let Ok(place) = &located.place
                && earlier.slot.unit() != place.slot.unit()
            {
                return Err(GateError::UnitsDiffer(earlier.name.clone()));
            }
            let service = &destination.need.service;
            let this = (service, destination.also_key);
            let first = *first_key_to_reach.entry(located.container).or_insert(this);
            if let Some(key) = destination.also_key
                && first != this
            {
                self.repeated_keys.insert((service.clone(), key.to_owned()));
            } else {
                self.counted_places.insert((service.clone(), located.container));
            }
            let (_, known) = by_container.entry(located.container).or_insert((located, vec![]));
            known.extend(needs.iter().copied().cloned());
        }
        if by_container.is_empty() && !needs.is_empty() {
            self.require_no_unread_workload()?;
            let cause = first_absence.unwrap_or_else(|| self.nothing_placed());
            return Err(GateError::NothingPlaced { cause: cause.into() });
        }
        let placed = by_container.values().flat_map(|(_, needs)| needs);
        self.unplaced = Absence::diagnose(&absences, placed, self.inputs.records);
        Ok(by_container)
    }

    /// Says whether the Helm values are searched for the key that sets each container's request, so
    /// that the user need not name it.
    fn searches(&self) -> bool {
        self.rendering.is_some() && matches!(self.target, Target::Values(_))
    }

    fn nothing_placed(&self) -> GateError {
        match &self.rendering {
            Some(rendering) if self.searches() => GateError::NoContainer {
                wanted: "rendered container with a service's name or its image".to_owned(),
                found: rendering.pods.titles(),
            },
            _ => self.finder.no_names(),
        }
    }

    fn has_no_name<'n>(&self, destination: Destination<'n>) -> Option<Absence<'n>> {
        let mut cause = format!("its workload gives it no `{}`", self.finder.key());
        if self.searches() {
            cause += ", and no rendered container has its name or its image";
        }
        destination.also_key.is_none().then_some(Absence { destination, cause })
    }

    /// Finds each destination's container, and where the file holds its request. An outcome is
    /// `None` if the destination has no name for this kind of file.
    fn locate(
        &mut self,
        destinations: &[Destination],
    ) -> Result<Vec<Result<Option<Located>, GateError>>, GateError> {
        if let Some(rendering) = &self.rendering {
            return Tracer { finder: &self.finder, rendering }.locate(destinations);
        }
        let paths = self.pods.iter().map(|pod| pod.path.clone());
        let mut pod_positions: HashMap<ValuePath, usize> = paths.zip(0..).collect();
        let mut adopt = |place: RequestPlace| {
            let pod = *pod_positions.entry(place.pod.path.clone()).or_insert(self.pods.len());
            let own = &place.pod.containers[place.index];
            if pod == self.pods.len() {
                self.pods.push(place.pod.clone());
            }
            // Two keys may show one pod differently, so the container is identified by the path of
            // its `resources`.
            let containers = &mut self.pods[pod].containers;
            let index = containers.iter().position(|known| known.resources == own.resources);
            let index = index.unwrap_or_else(|| {
                containers.push(own.clone());
                containers.len() - 1
            });
            let container = ContainerId { pod, index };
            Located { place: Ok(place), container, sharers: Vec::new(), found_key: None }
        };
        let places = destinations.iter().map(|destination| self.finder.find(*destination));
        Ok(places.map(|place| Ok(place?.map(&mut adopt))).collect())
    }

    fn add_entry(&mut self, located: Located, needs: Vec<Need>) -> Result<(), GateError> {
        let Located { place, container, sharers, .. } = located;
        let Some(largest) = Largest::of(needs) else { return Ok(()) };
        let Some(request) = largest.request() else { return Ok(()) };
        let rules = &mut self.pods[container.pod].rules;
        let maxima = largest.all().iter().filter_map(|need| need.policy.maximum);
        rules.maximum = maxima.chain(rules.maximum).min();
        let unit = place.as_ref().map_or(Bytes::MIB, |place| place.slot.unit());
        let least = rules.least_request();
        let mut doubts = Vec::from_iter(self.image_doubt(container, &largest));
        doubts.extend(largest.doubts().cloned());
        doubts.retain(|doubt| self.is_open(doubt));
        let known = self.with_a_known_image(container);
        let shows_measured_image = known.is_some_and(|one| runs_a_measured_image(one, &largest));
        self.entry_positions.insert(container, self.entries.len());
        self.entries.push(RequestEntry {
            name: match &place {
                Ok(place) => place.name.clone(),
                Err(_) => container.title(&self.pods),
            },
            recommended: request.max(least).round_up_to(unit)?,
            requested_in_the_cluster: largest
                .all()
                .iter()
                .filter_map(|need| need.observed_itself()?.requested_bytes)
                .max(),
            is_unread: self.is_unread(place.as_ref().ok())?,
            place,
            container,
            sharers,
            largest,
            shows_measured_image,
            doubts: doubts.into(),
        });
        Ok(())
    }

    /// Says whether `place` is a Python constant that nothing else in its file reads. With
    /// `--render` the answer is always no, since a constant is then used only if its value was seen
    /// to reach a container.
    fn is_unread(&self, place: Option<&RequestPlace>) -> Result<bool, GateError> {
        match (self.target, place.map(|place| &place.slot), &self.rendering) {
            (Target::Python(file), Some(Slot::Constant { name, .. }), None) => {
                let is_read = file.is_read(name).map_err(TargetError::from)?;
                Ok(!is_read)
            }
            _ => Ok(false),
        }
    }

    pub(super) fn is_open(&self, doubt: &Diagnostic) -> bool {
        self.inputs.trust.is_open(&doubt.clone().in_file(self.inputs.file_name))
    }

    /// Returns the container, unless its `image` may be only a part of the real one. A chart may put
    /// that together from several values.
    fn with_a_known_image(&self, id: ContainerId) -> Option<&TargetContainer> {
        let is_whole = self.pods[id.pod].object.is_some() || self.finder.is_for_agent_env;
        is_whole.then(|| id.get(&self.pods))
    }

    pub(super) fn image_doubt(&self, id: ContainerId, largest: &Largest) -> Option<Diagnostic> {
        other_image(self.with_a_known_image(id)?, &id.title(&self.pods), largest)
    }

    /// Says why the requests in this Kubernetes object cannot be judged without a rendering.
    pub(super) fn hidden_by_the_file(&self) -> Option<&'static str> {
        let measured = || self.entries.iter().map(|entry| &self.pods[entry.container.pod]);
        let others = self.pods.iter().filter(|_| self.inputs.judges_all_pods);
        if measured().chain(others).any(|pod| pod.is_patch) {
            Some("it looks like a patch, and no kustomization in its directory or above names it")
        } else if measured().any(|pod| is_among_a_charts_values(&pod.path)) {
            Some("it holds the values of a chart")
        } else {
            None
        }
    }

    /// Extends each doubt about a container to the other containers in its
    /// pod. The kubelet ranks and limits a pod by its total, so lowering any one request takes
    /// protection from all.
    fn share_doubts_within_pods(&mut self) {
        let mut by_pod = IndexMap::<_, Vec<&mut RequestEntry>>::new();
        for entry in &mut self.entries {
            by_pod.entry(entry.container.pod).or_default().push(entry);
        }
        by_pod.values_mut().for_each(|neighbours| RequestEntry::share_doubts(neighbours));
    }

    /// Gives containers that take their resources from one spot in the file the largest of their
    /// recommended requests, and all their `doubts`, since that spot holds only one value.
    fn level_shared_places(&mut self) {
        let mut by_slot = IndexMap::<_, Vec<&mut RequestEntry>>::new();
        for entry in &mut self.entries {
            if let Ok(place) = &entry.place {
                by_slot.entry(place.slot.clone()).or_default().push(entry);
            }
        }
        for mut sharing in by_slot.into_values() {
            RequestEntry::share_doubts(&mut sharing);
            let recommended =
                sharing.iter().map(|entry| entry.recommended).max().unwrap_or_default();
            for entry in sharing {
                entry.recommended = recommended;
            }
        }
    }

    /// Warns of each rendered container that has the name of a measured service, but
    /// takes its request from none of the values that are checked.
    fn note_unreached_namesakes(&mut self, needs: &[Need]) {
        let Some(rendering) = &self.rendering else { return };
        let reached: IndexSet<_> = self.entries.iter().flat_map(RequestEntry::reached).collect();
        for need in needs.iter().filter(|need| need.request.is_some()) {
            for id in rendering.pods.named(Destination { need, also_key: None }) {
                if !reached.contains(&id) {
                    let message =
                        format!("is not judged: the request of {} does not reach it", need.service);
                    self.unplaced.push(
                        Diagnostic::new(Code::NotJudged, message).about(id.title(&self.pods)),
                    );
                }
            }
        }
    }

    /// Returns the request that a container must have: the recommended one, or else its own. With
    /// `sized`, which is its pod before or after an edit, a larger request there counts too.
    pub(super) fn request_at_least_recommended(
        &self,
        pod: usize,
        index: usize,
        sized: Option<&TargetPod>,
    ) -> Option<Bytes> {
        let request_in = |pod: &TargetPod| Some(pod.effective_request(index)?.bytes);
        let recommended = self.entry_of(ContainerId { pod, index }).map(|entry| entry.recommended);
        recommended.or_else(|| request_in(&self.pods[pod])).max(sized.and_then(request_in))
    }

    pub(super) fn entries_in(&self, pod: usize) -> impl Iterator<Item = &RequestEntry> {
        let indices = 0..self.pods[pod].containers.len();
        indices.filter_map(move |index| self.entry_of(ContainerId { pod, index }))
    }

    pub(super) fn entry_of(&self, container: ContainerId) -> Option<&RequestEntry> {
        self.entry_positions.get(&container).map(|position| &self.entries[*position])
    }
}
