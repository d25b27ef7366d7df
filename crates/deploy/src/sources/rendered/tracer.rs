//! Leads each destination to its rendered container, by the key that it has or by a search.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::rendering::{Rendering, Traces};
use super::search::Search;
use crate::sources::destination::Destination;
use crate::sources::error::SourceError;
use crate::sources::matching::{ContainerId, runs_image_of};
use crate::sources::names::listed;
use crate::sources::slot::Slot;
use crate::sources::source::{Located, Place, Reading};
use crate::sources::values::ValuesPlace;
use crate::sources::yaml::Yaml;

/// What is known so far about where one measured request is written, and which rendered container
/// it is for.
struct Trail<'a> {
    destination: Destination<'a>,
    /// Where the file holds the request, or `None` if the destination has no name for this kind of
    /// file.
    place: Result<Option<Place>, SourceError>,
    /// The rendered containers that may be the measured one, going by their names or images.
    meant: Vec<ContainerId>,
    found_key: Option<String>,
}

pub struct Tracer<'a> {
    pub rendering: &'a Rendering,
}

impl Tracer<'_> {
    /// Finds the rendered container of each of `destinations`, and where the file holds its
    /// request. An outcome is `None` for a destination that matches nothing and may be skipped.
    pub fn locate(
        &self,
        destinations: &[Destination],
    ) -> Result<Vec<Result<Option<Located>, SourceError>>, SourceError> {
        let mut trails: Vec<_> = destinations.iter().map(|one| self.start_trail(*one)).collect();
        let mut traces = self.trace(&trails);
        if self.respell_unreached(&mut trails, &traces) {
            traces = self.trace(&trails);
        }
        for trail in &mut trails {
            if let Err(cause) = self.own_container(trail, &traces) {
                trail.place = Err(cause);
            }
        }
        if let Some(file) = self.rendering.file.values()
            && self.search_for_the_rest(&mut trails, file)?
        {
            // The search added keys, so the trial requests are rendered again: only now do they
            // stand exactly where the real requests will.
            traces = self.trace(&trails);
        }
        Ok(trails.into_iter().map(|trail| self.end_trail(trail, &traces)).collect())
    }

    fn start_trail<'a>(&self, destination: Destination<'a>) -> Trail<'a> {
        let Rendering { file, pods, .. } = self.rendering;
        let mut place = file.place_of(destination, Reading::BesideARendering);
        let meant = pods.named(destination);
        if let (Err(SourceError::NoContainer { .. }), [id]) = (&place, &meant[..])
            && let Some(renamed) = file.place_before_renaming(&pods[id.pod], id.index)
        {
            place = Ok(Some(renamed));
        }
        Trail { destination, place, meant, found_key: None }
    }

    fn trace(&self, trails: &[Trail]) -> Traces {
        let places = trails.iter().filter_map(|trail| trail.place.as_ref().ok()?.as_ref());
        self.rendering.trace(places.map(|place| place.slot.clone()))
    }

    /// Switches between `ephemeral-storage` and `ephemeralStorage` wherever a request reaches no
    /// rendered container and the other spelling reaches one. Says whether any was switched.
    fn respell_unreached(&self, trails: &mut [Trail], traces: &Traces) -> bool {
        let mut places: Vec<_> =
            trails.iter_mut().filter_map(|trail| trail.place.as_mut().ok()?.as_mut()).collect();
        places.retain(|place| !reaches_any(&traces[&place.slot]));
        let again = self.rendering.trace(places.iter().filter_map(|place| place.slot.respelled()));
        let mut has_switched = false;
        for place in places {
            if let Some(slot) = place.slot.respelled().filter(|slot| reaches_any(&again[slot])) {
                place.slot = slot;
                has_switched = true;
            }
        }
        has_switched
    }

    /// Picks the measured container among the rendered ones that take their request from
    /// `trail.place`. Returns `None` if the trail has no such spot in the file.
    fn own_container(
        &self,
        trail: &Trail,
        traces: &Traces,
    ) -> Result<Option<ContainerId>, SourceError> {
        let Ok(Some(place)) = &trail.place else { return Ok(None) };
        let pods = &self.rendering.pods;
        let name = place.name.clone();
        let reached = traces[&place.slot].as_ref().map_err(Clone::clone)?;
        if reached.is_empty() {
            return Err(SourceError::NotReached { name, found: pods.titles() });
        }
        let need = trail.destination.need;
        let asked_for = trail.destination.container();
        let mut fitting = reached.clone();
        fitting.retain(|id| trail.destination.may_be_in(&pods[id.pod]));
        if let Some(namespace) =
            trail.destination.observed_namespace().filter(|_| fitting.is_empty())
        {
            let wanted = format!("pod of the namespace {namespace}");
            return Err(SourceError::NoContainer { wanted, found: pods.titles() });
        }
        // A constant is found by its own name, so a key can only say which container it must reach.
        if matches!(&place.slot, Slot::Constant { name, .. } if trail.destination.container_key().is_some_and(|key| key != name))
            && trail.meant.is_empty()
        {
            pods.only_named(trail.destination)?;
        }
        // An operator names the container that a custom resource has settings for, so only a key can
        // say that it is the one.
        let is_left_to_the_key =
            need.is_key_given && fitting.iter().all(|id| id.get(pods).is_nameless);
        if !trail.meant.is_empty() || (asked_for.is_some() && !is_left_to_the_key) {
            fitting.retain(|id| trail.meant.contains(id));
        }
        let unlikeness = |id: &ContainerId| {
            let container = id.get(pods);
            (!runs_image_of(need, container), !container.role.is_main())
        };
        let own = fitting.into_iter().min_by_key(unlikeness);
        let reaches_others = || SourceError::ReachesOthers {
            name,
            reached: ContainerId::titles(reached, pods),
            wanted: asked_for.map_or_else(|| ContainerId::titles(&trail.meant, pods), String::from),
        };
        own.ok_or_else(reaches_others).map(Some)
    }

    /// Searches the Helm values for a key for each of `trails` that has no working one. If the user
    /// chose a key that failed, that stays an error, which now names a key that would work. Says
    /// whether any trail gained a key.
    fn search_for_the_rest(&self, trails: &mut [Trail], file: &Yaml) -> Result<bool, SourceError> {
        let claimed: HashSet<_> = trails.iter().flat_map(|trail| trail.meant.clone()).collect();
        let mut lost: Vec<_> =
            trails.iter_mut().filter(|trail| !matches!(trail.place, Ok(Some(_)))).collect();
        for trail in &mut lost {
            trail.meant = self.likeliest(trail, &claimed);
        }
        lost.retain(|trail| !trail.meant.is_empty());
        let wanted: HashSet<_> = lost.iter().flat_map(|trail| trail.meant.clone()).collect();
        if wanted.is_empty() {
            return Ok(false);
        }
        let search = Search::run(self.rendering, file, &wanted)?;
        let mut has_found_any = false;
        for trail in lost {
            let found = self.only_place(trail, &search, file);
            match (&trail.place, found) {
                (Err(cause), Ok(place)) if trail.destination.has_a_chosen_key() => {
                    let flag = trail.destination.flag_for(&place.slot.key());
                    trail.place =
                        Err(SourceError::AnotherKeyWorks { cause: cause.clone().into(), flag });
                }
                (Err(_), Err(_)) if trail.destination.has_a_chosen_key() => {}
                (_, Ok(place)) => {
                    trail.found_key = Some(self.describe_find(trail, &place, &search));
                    trail.place = Ok(Some(place));
                    has_found_any = true;
                }
                (_, Err(cause)) => trail.place = Err(cause),
            }
        }
        Ok(has_found_any)
    }

    /// Narrows the trail's candidate containers to those that best fit the measured image and role.
    /// If none has the measured container's name, it looks for that image among the containers that
    /// no other measurement has `claimed` by name.
    fn likeliest(&self, trail: &Trail, claimed: &HashSet<ContainerId>) -> Vec<ContainerId> {
        let pods = &self.rendering.pods;
        let destination = trail.destination;
        let need = destination.need;
        let mut found = trail.meant.clone();
        if found.is_empty() && destination.may_be_found_by_image() {
            found = pods.running_image_of(destination);
            found.retain(|id| !claimed.contains(id));
        }
        let unlikeness = |id: &ContainerId| {
            let container = id.get(pods);
            let has_another_role = container.role.is_main() != need.role.is_main();
            (!runs_image_of(need, container), has_another_role)
        };
        let least = found.iter().map(unlikeness).min();
        found.retain(|id| Some(unlikeness(id)) == least);
        found
    }

    fn only_place(
        &self,
        trail: &Trail,
        search: &Search,
        file: &Yaml,
    ) -> Result<Place, SourceError> {
        let pods = &self.rendering.pods;
        let routes = || trail.meant.iter().filter_map(|id| Some((id, search.narrowest(*id)?)));
        let slots: IndexSet<_> = routes().map(|(_, slot)| slot).collect();
        match slots.first() {
            Some(Slot::Resources { path, spelling }) if slots.len() == 1 => {
                ValuesPlace::at(file, path.clone()).place(file, spelling)
            }
            Some(_) => {
                let describe = |(id, slot): (&ContainerId, &Slot)| {
                    format!("{} for {}", trail.destination.flag_for(&slot.key()), id.title(pods))
                };
                Err(SourceError::SeveralPlaces(listed(routes().map(describe).collect())))
            }
            None => {
                let container = ContainerId::titles(&trail.meant, pods);
                Err(SourceError::NoPlace { container, account: search.account() })
            }
        }
    }

    fn describe_find(&self, trail: &Trail, place: &Place, search: &Search) -> String {
        let key = place.slot.key();
        let reached: Vec<_> =
            trail.meant.iter().copied().filter(|id| search.narrowest(*id).is_some()).collect();
        let containers = ContainerId::titles(&reached, &self.rendering.pods);
        let mut others: IndexSet<_> =
            reached.iter().flat_map(|id| search.keys_that_reach(*id)).collect();
        others.shift_remove(&key);
        let mut sentence = format!("Found {} for {containers}", trail.destination.flag_for(&key));
        if !others.is_empty() {
            sentence += &format!("; {} would reach it too", listed(others.into_iter().collect()));
        }
        sentence
    }

    fn end_trail(&self, trail: Trail, traces: &Traces) -> Result<Option<Located>, SourceError> {
        let pods = &self.rendering.pods;
        let own = self.own_container(&trail, traces);
        let Trail { destination, place, meant, found_key } = trail;
        let cause = match (place, own, meant.first()) {
            (Ok(Some(place)), Ok(Some(container)), _) => {
                let mut sharers = traces[&place.slot].clone()?;
                sharers.retain(|id| *id != container);
                return Ok(Some(Located { place: Ok(place), container, sharers, found_key }));
            }
            (Err(SourceError::NoContainer { .. }), _, Some(id)) => {
                SourceError::NotInPatch(id.get(pods).name.clone())
            }
            (Err(cause), ..) | (_, Err(cause), _) => cause,
            (.., None) if destination.names_a_rendered_container() => pods
                .only_named(destination)
                .err()
                .unwrap_or_else(|| self.rendering.file.naming(Reading::BesideARendering).into()),
            (.., None) => return Ok(None),
            (.., Some(_)) => match destination.also_key {
                Some(key) => {
                    let service = destination.need.service.clone();
                    SourceError::NotAConstant { service, key: key.to_owned() }
                }
                None => self.rendering.file.naming(Reading::BesideARendering).into(),
            },
        };
        // The rendered container can still be judged, though there is nowhere to write.
        let [container] = meant[..] else { return Err(cause) };
        Ok(Some(Located { place: Err(cause), container, sharers: Vec::new(), found_key: None }))
    }
}

fn reaches_any(trace: &Result<Vec<ContainerId>, SourceError>) -> bool {
    trace.as_ref().is_ok_and(|reached| !reached.is_empty())
}
