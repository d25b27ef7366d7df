//! Finds each service's container among the pods of one source.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use model::diagnostic::{Code, Diagnostic};
use model::pod::Quota;
use model::sizing::{Largest, Need};
use units::Bytes;

use super::absence::Absence;
use super::entry::{ObservedWorkload, RequestEntry};
use super::error::PlanError;
use super::images::{other_image, runs_a_measured_image, twin_under_another_name};
use super::inputs::PlanInputs;
use super::shared_rules::Rule;
use crate::sources::{
    ContainerId, DeclaredPod, Destination, Located, Locations, Position, Source, SourceError,
    SourceFile, ValuePath, listed,
};

/// What the plan's other files mean for one of them.
#[derive(Clone)]
pub struct Surroundings<'a> {
    /// The needs that the file may hold.
    pub needs: Vec<&'a Need>,
    pub rules: Vec<Rule<'a>>,
    /// Whether the file is one of several. It may then hold nothing, and what fails in it costs only
    /// the pod that it is about.
    pub has_company: bool,
}

impl<'a> Surroundings<'a> {
    /// Returns each destination, with all the needs that lead there, so that it is looked up only once.
    pub fn destinations(&self) -> (Vec<Destination<'a>>, Vec<Vec<&'a Need>>) {
        let mut alike = IndexMap::<_, Vec<&Need>>::new();
        for need in &self.needs {
            let seen = need
                .observed
                .as_ref()
                .map(|seen| (&seen.origin.namespace, seen.shares_only_the_image));
            alike.entry((&need.service, &need.service_policy, seen)).or_default().push(need);
        }
        let mut all = Vec::new();
        for needs in alike.values() {
            all.extend(Destination::all_of(needs[0]).map(|one| (one, needs.clone())));
        }
        // Every service's own container is found first, so that an `also` key which names one of
        // those containers again is recognised as a repeat.
        all.sort_by_key(|(destination, _)| destination.also_key.is_some());
        all.into_iter().unzip()
    }
}

pub struct Placement<'a> {
    pub inputs: &'a PlanInputs<'a>,
    pub file: &'a SourceFile,
    pub surroundings: Surroundings<'a>,
    /// What the pods of other files count towards each quota, once they have what they need.
    pub quota_used_elsewhere: HashMap<Quota, Bytes>,
    pub source: &'a dyn Source,
    pub pods: Vec<DeclaredPod>,
    /// One for each container that gets a request. A service that failed has none.
    pub entries: Vec<RequestEntry>,
    pub entry_positions: HashMap<ContainerId, usize>,
    /// The observed workloads that each of `pods` deploys, under the pod's position.
    pub observed: IndexMap<usize, Vec<ObservedWorkload<'a>>>,
    /// How each destination was found, in the order of the search.
    pub arrivals: Vec<Arrival<'a>>,
    pub absences: Vec<Absence<'a>>,
    pub warnings: Vec<Diagnostic>,
    /// A sentence for each key that a search of the values found.
    pub found_keys: IndexSet<String>,
}

pub struct Arrival<'a> {
    pub destination: Destination<'a>,
    pub container: ContainerId,
}

fn of_service(need: &Need, cause: SourceError) -> PlanError {
    let Need { service, workload, .. } = need;
    PlanError::OfService {
        service: service.clone(),
        workload: workload.clone(),
        cause: Box::new(cause.into()),
    }
}

impl<'a> Placement<'a> {
    /// `locations` are what `source` gives for the destinations of `surroundings`.
    pub fn new(
        inputs: &'a PlanInputs<'a>,
        file: &'a SourceFile,
        source: &'a dyn Source,
        surroundings: &Surroundings<'a>,
        locations: Locations,
    ) -> Result<Self, PlanError> {
        let mut placement = Self {
            inputs,
            file,
            surroundings: surroundings.clone(),
            quota_used_elsewhere: HashMap::new(),
            source,
            pods: Vec::new(),
            entries: Vec::new(),
            entry_positions: HashMap::new(),
            observed: IndexMap::new(),
            arrivals: Vec::new(),
            absences: Vec::new(),
            warnings: Vec::new(),
            found_keys: IndexSet::new(),
        };
        let by_container = placement.take_in(locations)?;
        placement.adopt_observed_workloads(by_container.values())?;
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
        placement.note_unreached_namesakes();
        if inputs.judges_all_pods && !(file.was_found() && source.pods().is_empty()) {
            placement.require_every_pod_shown()?;
        }
        Ok(placement)
    }

    /// Groups the needs by the container that each was found to be for.
    fn take_in(
        &mut self,
        locations: Locations,
    ) -> Result<IndexMap<ContainerId, (Located, Vec<Need>)>, PlanError> {
        let has_company = self.surroundings.has_company;
        let (destinations, needs) = self.surroundings.destinations();
        let mut by_container = IndexMap::<_, (Located, Vec<Need>)>::new();
        let mut first_absence = None;
        self.pods = locations.pods;
        for pod in &mut self.pods {
            self.surroundings
                .rules
                .iter()
                .try_for_each(|rule| rule.apply_from_another_file(pod))?;
        }
        for ((destination, needs), outcome) in
            destinations.into_iter().zip(needs).zip(locations.outcomes)
        {
            let located = match outcome {
                Ok(Some(located)) => located,
                Ok(None) if destination.is_demanded() && !has_company => {
                    return Err(destination.does_nothing().into());
                }
                Ok(None) => {
                    let cause = self.source.why_unnamed();
                    self.absences.extend(
                        destination.also_key.is_none().then_some(Absence { destination, cause }),
                    );
                    continue;
                }
                Err(cause)
                    if destination.may_be_absent_for(&cause)
                        || (has_company && cause.is_a_missing_place()) =>
                {
                    self.absences.push(Absence { destination, cause: cause.to_string() });
                    first_absence.get_or_insert(of_service(destination.need, cause));
                    continue;
                }
                Err(cause) if has_company => {
                    let doubt = Diagnostic::new(Code::Unplaced, cause.to_string())
                        .about(&destination.need.service);
                    self.warnings.push(destination.need.affected_by(doubt));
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
                return Err(PlanError::UnitsDiffer(earlier.name.clone()));
            }
            self.arrivals.push(Arrival { destination, container: located.container });
            let (_, known) = by_container.entry(located.container).or_insert((located, vec![]));
            known.extend(needs.into_iter().cloned());
        }
        if by_container.is_empty() && !self.surroundings.needs.is_empty() && !has_company {
            self.require_no_unread_workload()?;
            let cause = self
                .why_no_workload_is_here()
                .or_else(|| {
                    self.surroundings.needs.iter().find_map(|need| self.other_name_of(need))
                })
                .or(first_absence)
                .unwrap_or_else(|| self.source.holds_no_service().into());
            return Err(PlanError::NothingPlaced { cause: cause.into() });
        }
        Ok(by_container)
    }

    /// Says so if a rendering has the observed container, but in an object of another name.
    pub fn other_name_of(&self, need: &Need) -> Option<PlanError> {
        let found = twin_under_another_name(need, &self.pods)
            .filter(|_| self.source.command().is_some())?;
        Some(PlanError::OtherName { wanted: need.service_policy.object.clone()?, found })
    }

    /// Of many observed workloads, the first is no more to blame than any other.
    fn why_no_workload_is_here(&self) -> Option<PlanError> {
        let needs = &self.inputs.needs;
        let names: IndexSet<_> = needs.iter().map(|need| &need.pod).collect();
        let is_a_whole_observation = names.len() > 1 && needs.iter().all(|need| need.is_unnamed);
        is_a_whole_observation
            .then(|| PlanError::NoObservedWorkload(listed(names.into_iter().cloned().collect())))
    }

    fn add_entry(&mut self, located: Located, needs: Vec<Need>) -> Result<(), PlanError> {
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
        let shows_measured_image = runs_a_measured_image(container.get(&self.pods), &largest);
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
            place,
            container,
            sharers,
            largest,
            shows_measured_image,
            doubts: doubts.into(),
        });
        Ok(())
    }

    /// Returns where the entry's request is written, or would be.
    pub fn position_of(&self, entry: &RequestEntry) -> Position {
        let place = entry.place.as_ref().ok().map(|place| &place.container().resources);
        self.position(&entry.container.get(&self.pods).resources, place, entry.line())
    }

    /// `line` is in the source's own text, and serves only if that is a file's.
    pub fn position(
        &self,
        container: &ValuePath,
        place: Option<&ValuePath>,
        line: usize,
    ) -> Position {
        match &self.file.home {
            Some(home) => home.repository.position(home.index, container, place),
            None => Position { file: self.file.name.clone(), line },
        }
    }

    pub fn placed_needs(&self) -> impl Iterator<Item = &Need> + Clone {
        self.entries.iter().flat_map(|entry| entry.largest.all())
    }

    pub fn is_open(&self, doubt: &Diagnostic) -> bool {
        self.inputs.trust.is_open(&doubt.clone().in_file(&self.file.name))
    }

    pub fn image_doubt(&self, id: ContainerId, largest: &Largest) -> Option<Diagnostic> {
        other_image(id.get(&self.pods), &id.title(&self.pods), largest)
    }

    pub fn why_it_needs_rendering(&self) -> Option<&'static str> {
        let sized: Vec<_> =
            self.entries.iter().map(|entry| &self.pods[entry.container.pod]).collect();
        let other = if self.inputs.judges_all_pods { &self.pods[..] } else { &[] };
        self.source.why_it_needs_rendering(&sized, other)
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
    fn note_unreached_namesakes(&mut self) {
        let reached: IndexSet<_> = self.entries.iter().flat_map(RequestEntry::reached).collect();
        for need in self.surroundings.needs.iter().filter(|need| need.request.is_some()) {
            for id in self.source.namesakes(Destination { need, also_key: None }) {
                if !reached.contains(&id) {
                    let message =
                        format!("is not judged: the request of {} does not reach it", need.service);
                    self.warnings.push(
                        Diagnostic::new(Code::NotJudged, message).about(id.title(&self.pods)),
                    );
                }
            }
        }
    }

    /// Returns the request that a container must have: the recommended one, or else its own. With
    /// `sized`, which is its pod before or after an edit, a larger request there counts too.
    pub fn request_at_least_recommended(
        &self,
        pod: usize,
        index: usize,
        sized: Option<&DeclaredPod>,
    ) -> Option<Bytes> {
        let request_in = |pod: &DeclaredPod| Some(pod.effective_request(index)?.bytes);
        let recommended = self.entry_of(ContainerId { pod, index }).map(|entry| entry.recommended);
        recommended.or_else(|| request_in(&self.pods[pod])).max(sized.and_then(request_in))
    }

    pub fn entries_in(&self, pod: usize) -> impl Iterator<Item = &RequestEntry> {
        let indices = 0..self.pods[pod].containers.len();
        indices.filter_map(move |index| self.entry_of(ContainerId { pod, index }))
    }

    pub fn entry_of(&self, container: ContainerId) -> Option<&RequestEntry> {
        self.entry_positions.get(&container).map(|position| &self.entries[*position])
    }
}
