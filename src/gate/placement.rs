//! Matches each measured container with its counterpart among the pods that a file deploys.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::GateError;
use super::destination::Destination;
use super::entry::RequestEntry;
use super::in_file::{Finder, RequestPlace};
use super::matching::{ContainerId, runs_image};
use super::rendering::{Renderer, Rendering};
use super::tracer::{Located, Tracer};
use super::trust::Trust;
use crate::sizing::{Largest, Need, Severity, Warning, WarningKind};
use crate::targets::{Slot, Target, TargetError, TargetPod, ValuePath};
use crate::units::Bytes;

/// The services (measured containers), each matched with its container in one file and with the
/// spot where that file holds its request.
pub struct Placement<'a> {
    pub(super) target: &'a Target,
    pub(super) trust: Trust,
    pub(super) finder: Finder<'a>,
    pub(super) rendering: Option<Rendering<'a>>,
    /// The pods that `--render` printed. Without `--render`, these are all the pods of a manifest
    /// file, or just the measured pods of any other kind of file.
    pub(super) pods: Vec<TargetPod>,
    /// One entry for each container that gets a request. A service whose measurement failed has
    /// none.
    pub(super) entries: Vec<RequestEntry>,
    /// The position in `entries` of the entry for each container.
    entry_positions: HashMap<ContainerId, usize>,
    /// The pairs of a measured service's name and a container in the file, where the container
    /// counts as one of that service's pods when the namespace's quota is worked out.
    pub(super) counted_places: HashSet<(String, ContainerId)>,
    /// The pairs of a measured service's name and one of its `also` keys (which give its request to
    /// further containers), where the key names a container that is counted already. Such a key
    /// adds no pod to the quota.
    pub(super) repeated_keys: HashSet<(String, String)>,
    /// A message for the user about each measured service or container that is left out of the
    /// check.
    pub skipped: IndexSet<String>,
    /// A message for the user about each key that was found by searching the Helm values.
    pub found_keys: IndexSet<String>,
}

fn is_unnamed_and_absent(destination: Destination, error: &GateError) -> bool {
    let GateError::OfService { cause, .. } = error else { return false };
    let is_absent = cause.is_a_missing_place() || matches!(**cause, GateError::NoNames { .. });
    is_absent && destination.need.is_unnamed && destination.also_key.is_none()
}

impl<'a> Placement<'a> {
    pub fn new(
        needs: &[Need],
        target: &'a Target,
        renderer: Option<&'a dyn Renderer>,
        trust: Trust,
    ) -> Result<Self, GateError> {
        let rendering = renderer.map(|renderer| Rendering::new(renderer, target)).transpose()?;
        let finder = Finder::new(target, rendering.is_some())?;
        let mut placement = Self {
            target,
            trust,
            pods: rendering.as_ref().map_or(&finder.pods, |found| &found.pods).to_vec(),
            finder,
            rendering,
            entries: Vec::new(),
            entry_positions: HashMap::new(),
            counted_places: HashSet::new(),
            repeated_keys: HashSet::new(),
            skipped: IndexSet::new(),
            found_keys: IndexSet::new(),
        };
        let by_container = placement.locate_all(needs)?;
        if by_container.is_empty() && !needs.is_empty() {
            return Err(placement.nothing_placed());
        }
        let mut reached = HashSet::new();
        for (located, needs) in by_container.into_values() {
            // An `also` key that is meant for YAML has nowhere to be written in a Python file. It
            // is dropped if the service's own constant already sets that container's request.
            if located.place.is_ok() || !reached.contains(&located.container) {
                reached.extend(located.sharers.iter().copied());
                placement.add_entry(located, needs)?;
            }
        }
        placement.share_doubts_within_pods();
        placement.level_shared_places();
        placement.note_unreached_namesakes(needs);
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
            alike.entry((&need.service, &need.service_policy)).or_default().push(need);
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
        let outcomes = self.locate(&Vec::from_iter(destinations.iter().map(|(one, _)| *one)))?;
        for ((destination, needs), outcome) in destinations.into_iter().zip(outcomes) {
            let located = match self.unless_skipped(destination, outcome) {
                // Observing a cluster finds more pods than any one file holds, so an observed
                // container that this file lacks is skipped.
                Err(error) if is_unnamed_and_absent(destination, &error) => {
                    let service = &destination.need.service;
                    self.skipped.insert(format!("{service} is skipped: this file lacks it"));
                    first_absence.get_or_insert(error);
                    continue;
                }
                outcome => outcome?,
            };
            let Some(located) = located else { continue };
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
        match first_absence {
            Some(error) if by_container.is_empty() => Err(error),
            _ => Ok(by_container),
        }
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

    /// Passes `outcome` on, except that a destination which the file is allowed to lack becomes
    /// `None`, with a note in `skipped`. Any other error gains the name of the measured service.
    fn unless_skipped(
        &mut self,
        destination: Destination,
        outcome: Result<Option<Located>, GateError>,
    ) -> Result<Option<Located>, GateError> {
        let Need { service, workload, .. } = destination.need;
        match (outcome, destination.also_key) {
            (Ok(None), None) => {
                let mut reason = format!("its workload gives it no `{}`", self.finder.key());
                if self.searches() {
                    reason += ", and no rendered container has its name or its image";
                }
                self.skipped.insert(format!("{service} is skipped: {reason}"));
                Ok(None)
            }
            (Err(cause), Some(key)) if destination.is_optional() && cause.is_a_missing_place() => {
                self.skipped
                    .insert(format!("{service} also goes to `{key}`, which this file lacks"));
                Ok(None)
            }
            (outcome, _) => outcome.map_err(|cause| GateError::OfService {
                service: service.clone(),
                workload: workload.clone(),
                cause: Box::new(cause),
            }),
        }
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
        let mut doubts = Vec::from_iter(self.other_image(container, &largest));
        doubts.extend(largest.doubts().cloned());
        self.entry_positions.insert(container, self.entries.len());
        self.entries.push(RequestEntry {
            name: match &place {
                Ok(place) => place.name.clone(),
                Err(_) => container.title(&self.pods),
            },
            recommended: request.max(least).round_up_to(unit)?,
            is_unread: self.is_unread(place.as_ref().ok())?,
            place,
            container,
            sharers,
            largest,
            is_in_doubt: self.trust.first_unaccepted(&doubts).is_some(),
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

    /// Returns a warning if the container runs another image than the measured ones. Only an image
    /// in manifests is believed, since a chart may put one together from several values.
    pub(super) fn other_image(&self, id: ContainerId, largest: &Largest) -> Option<Warning> {
        let container = id.get(&self.pods);
        let is_in_manifests = self.pods[id.pod].object.is_some();
        if !is_in_manifests {
            return None;
        }
        let runs = container.image.clone()?;
        if largest.all().iter().any(|need| runs_image(container, &need.image, &need.image_id)) {
            return None;
        }
        // A result that was observed in a cluster may have no image name, since not every source of
        // metrics reports one.
        let mut needs = [largest.set_by()].into_iter().chain(largest.all());
        let need = needs.find(|need| !need.image.is_empty())?;
        let container = id.title(&self.pods);
        let kind = WarningKind::OtherImage { container, runs, measured: need.image.clone() };
        Some(Warning::about(&need.service, kind))
    }

    /// Extends each warning against trusting a container's figure to the other containers in its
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

    /// Refuses results with a warning so grave that passing a check would mean nothing, unless the
    /// user waived it with `--accept`. A strict check refuses every unwaived warning that a
    /// measured size may be too low, or that the cluster would not honour the request.
    pub fn require_fit_to_check(&self, is_strict: bool) -> Result<(), GateError> {
        let is_refused = |warning: &&Warning| match warning.kind.severity() {
            Severity::NoDoubt => false,
            Severity::RefusedIfStrict(_) => is_strict,
            Severity::AlwaysRefused(_) => true,
        };
        let of_cluster = self.cluster_warnings(&self.pods);
        let doubts = self.entries.iter().flat_map(|entry| entry.doubts.iter()).chain(&of_cluster);
        self.trust.require_accepted(doubts.filter(is_refused), "check against it")
    }

    /// Notes in `skipped` each rendered container that has the name of a measured service, but
    /// takes its request from none of the values that are checked.
    fn note_unreached_namesakes(&mut self, needs: &[Need]) {
        let Some(rendering) = &self.rendering else { return };
        let reached: IndexSet<_> = self.entries.iter().flat_map(RequestEntry::reached).collect();
        for need in needs.iter().filter(|need| need.request.is_some()) {
            for id in rendering.pods.named(Destination { need, also_key: None }) {
                if !reached.contains(&id) {
                    let other = id.title(&self.pods);
                    let service = &need.service;
                    self.skipped.insert(format!(
                        "{other} is not judged: the request of {service} does not reach it"
                    ));
                }
            }
        }
    }

    pub(super) fn entry_of(&self, container: ContainerId) -> Option<&RequestEntry> {
        self.entry_positions.get(&container).map(|position| &self.entries[*position])
    }
}
