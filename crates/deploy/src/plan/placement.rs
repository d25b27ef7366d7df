//! Finds each service's container among the pods of one source.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use model::diagnostic::{Code, Diagnostic};
use model::sizing::{Largest, Need};
use units::Bytes;

use super::absence::Absence;
use super::entry::{ObservedWorkload, RequestEntry};
use super::error::PlanError;
use super::images::{other_image, runs_a_measured_image};
use super::inputs::PlanInputs;
use crate::sources::{ContainerId, DeclaredPod, Destination, Located, Source, SourceError, listed};

pub struct Placement<'a> {
    pub inputs: &'a PlanInputs<'a>,
    pub file_name: &'a str,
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
    pub fn new(
        inputs: &'a PlanInputs<'a>,
        file_name: &'a str,
        source: &'a dyn Source,
        may_hold_nothing: bool,
    ) -> Result<Self, PlanError> {
        let mut placement = Self {
            inputs,
            file_name,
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
        let by_container = placement.locate_all(may_hold_nothing)?;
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
        if inputs.judges_all_pods {
            placement.require_every_pod_shown()?;
        }
        Ok(placement)
    }

    /// Finds the container that each need is for, and groups the needs by container.
    fn locate_all(
        &mut self,
        may_hold_nothing: bool,
    ) -> Result<IndexMap<ContainerId, (Located, Vec<Need>)>, PlanError> {
        // Needs with the same names lead to the same place, which is looked up only once.
        let mut alike = IndexMap::<_, Vec<&Need>>::new();
        for need in self.inputs.all_needs() {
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
        let mut first_absence = None;
        let locations =
            self.source.locate(&Vec::from_iter(destinations.iter().map(|(one, _)| *one)))?;
        self.pods = locations.pods;
        for ((destination, needs), outcome) in destinations.into_iter().zip(locations.outcomes) {
            let located = match outcome {
                Ok(Some(located)) => located,
                Ok(None) if destination.is_demanded() => {
                    return Err(destination.does_nothing().into());
                }
                Ok(None) => {
                    let cause = self.source.why_unnamed();
                    self.absences.extend(
                        destination.also_key.is_none().then_some(Absence { destination, cause }),
                    );
                    continue;
                }
                Err(cause) if destination.may_be_absent_for(&cause) => {
                    self.absences.push(Absence { destination, cause: cause.to_string() });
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
                return Err(PlanError::UnitsDiffer(earlier.name.clone()));
            }
            self.arrivals.push(Arrival { destination, container: located.container });
            let (_, known) = by_container.entry(located.container).or_insert((located, vec![]));
            known.extend(needs.iter().copied().cloned());
        }
        if by_container.is_empty() && !alike.is_empty() && !may_hold_nothing {
            self.require_no_unread_workload()?;
            let cause = self
                .why_no_workload_is_here()
                .or(first_absence)
                .unwrap_or_else(|| self.source.holds_no_service().into());
            return Err(PlanError::NothingPlaced { cause: cause.into() });
        }
        Ok(by_container)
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

    pub fn placed_needs(&self) -> impl Iterator<Item = &Need> + Clone {
        self.entries.iter().flat_map(|entry| entry.largest.all())
    }

    pub fn is_open(&self, doubt: &Diagnostic) -> bool {
        self.inputs.trust.is_open(&doubt.clone().in_file(self.file_name))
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
        for need in self.inputs.all_needs().filter(|need| need.request.is_some()) {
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
