//! The pods that ship, and which of their containers each service is.

use indexmap::IndexMap;

use super::GateError;
use super::in_file::{Finder, Place};
use super::matching::{ContainerId, named, only_named, runs_image_of};
use super::rendering::{Renderer, Rendering};
use crate::record::Record;
use crate::sizing::{Largest, Notice, Source, Warning, doubts_about};
use crate::targets::{Pod, Slot, Target};
use crate::units::{Bytes, Overflow};

pub struct Placement<'a> {
    pub(super) target: &'a Target,
    pub(super) rendering: Option<Rendering<'a>>,
    /// As rendered; without a rendering, as far as the file shows them.
    pub(super) pods: Vec<Pod>,
    /// Services that failed have none.
    pub(super) entries: Vec<Entry<'a>>,
    /// A sentence for each service or container that is left out.
    pub skipped: Vec<String>,
}

/// One request in the file, and the results behind it.
pub(super) struct Entry<'a> {
    pub name: String,
    /// Where to write it, or why that is not known. A rendered container can be judged even so.
    pub place: Result<Place, GateError>,
    pub container: ContainerId,
    /// The other containers that take their resources from the same place.
    pub sharers: Vec<ContainerId>,
    pub largest: Largest<'a>,
    /// The request, raised to a LimitRange's minimum and to what the place can hold.
    pub recommended: Bytes,
    pub doubts: Vec<Notice>,
}

/// Sources that mean one container.
struct Group<'a> {
    place: Result<Place, GateError>,
    container: ContainerId,
    sharers: Vec<ContainerId>,
    sources: Vec<Source<'a>>,
}

impl<'a> Placement<'a> {
    pub fn new(
        records: &'a [Record],
        target: &'a Target,
        renderer: Option<&'a Renderer<'a>>,
    ) -> Result<Self, GateError> {
        let rendering = renderer.map(|renderer| Rendering::new(renderer, target)).transpose()?;
        let pods = rendering.as_ref().map(|found| found.pods.clone()).unwrap_or_default();
        let finder = Finder::new(target, rendering.is_some())?;
        let mut placement = Self { target, rendering, pods, entries: vec![], skipped: vec![] };
        let mut alike = IndexMap::<_, Vec<_>>::new();
        for source in Source::all(records) {
            alike.entry((&source.service.name, &source.service.policy)).or_default().push(source);
        }
        let mut groups = Vec::new();
        for sources in alike.into_values() {
            let first = sources[0];
            let group =
                placement.locate(&finder, sources).map_err(|cause| of_service(first, cause))?;
            group.map_or(Ok(()), |group| merge(&mut groups, group))?;
        }
        if groups.is_empty() {
            return Err(finder.no_names());
        }
        placement.skipped.dedup();
        groups.into_iter().try_for_each(|group| placement.add(group))?;
        placement.level_shared_places();
        Ok(placement)
    }

    /// The warnings that arise only when results meet this file.
    pub fn notices(&self) -> Vec<Notice> {
        let doubts = self.entries.iter().flat_map(|entry| &entry.doubts);
        doubts.filter(|n| matches!(n.warning, Warning::OtherImage { .. })).cloned().collect()
    }

    /// `None` if the service has no name for this kind of file.
    fn locate(
        &mut self,
        finder: &Finder,
        sources: Vec<Source<'a>>,
    ) -> Result<Option<Group<'a>>, GateError> {
        let service = sources[0].service;
        let namesakes = if self.rendering.is_some() { named(&self.pods, service) } else { vec![] };
        let mut place = match (finder.find(service), namesakes.first()) {
            (Ok(Some(place)), _) => Ok(place),
            (Ok(None), Some(_)) => Err(finder.no_names()),
            (Err(GateError::NoContainer { .. }), Some(id)) => {
                Err(GateError::NotInPatch(id.get(&self.pods).name.clone()))
            }
            (Err(cause), _) => Err(cause),
            (Ok(None), None) => {
                let (name, key) = (&service.name, finder.key());
                self.skipped.push(format!("{name} is skipped: its workload gives it no `{key}`"));
                return Ok(None);
            }
        };
        let Some(rendering) = &self.rendering else {
            let container = self.adopt_pod(place.as_ref().map_err(Clone::clone)?);
            return Ok(Some(Group { place, container, sharers: Vec::new(), sources }));
        };
        let found = place.as_mut().map_err(|cause| cause.clone());
        let (container, sharers) = match found.and_then(|place| rendering.trace(place, service)) {
            Ok(reached) => reached,
            Err(cause) => {
                place = Err(cause.clone());
                (only_named(&self.pods, service).map_err(|_| cause)?, Vec::new())
            }
        };
        for id in namesakes.iter().filter(|id| **id != container && !sharers.contains(id)) {
            let (other, name) = (id.title(&self.pods), &service.name);
            self.skipped
                .push(format!("{other} is not judged: the request of {name} does not reach it"));
        }
        Ok(Some(Group { place, container, sharers, sources }))
    }

    /// Containers that take their resources from one place all need the largest of their requests.
    fn level_shared_places(&mut self) {
        let slot_of = |entry: &Entry| entry.place.as_ref().ok().map(|place| place.slot.clone());
        let mut largest = IndexMap::<_, Bytes>::new();
        for entry in &self.entries {
            let request = largest.entry(slot_of(entry)).or_default();
            *request = entry.recommended.max(*request);
        }
        for entry in self.entries.iter_mut().filter(|entry| entry.place.is_ok()) {
            entry.recommended = largest[&slot_of(entry)];
        }
    }

    fn add(
        &mut self,
        Group { place, container, sharers, sources }: Group<'a>,
    ) -> Result<(), GateError> {
        let Some(largest) = Largest::of(sources) else { return Ok(()) };
        let Some(request) = largest.request else { return Ok(()) };
        let unit = place.as_ref().map_or(Bytes::MIB, |place| place.slot.unit());
        let least = self.pods[container.pod].rules.least_request();
        let mut doubts = Vec::from_iter(self.other_image(container, &largest));
        for source in &largest.sources {
            doubts.extend(doubts_about(*source)?);
        }
        self.entries.push(Entry {
            name: place.as_ref().map_or_else(|_| container.title(&self.pods), |p| p.name.clone()),
            recommended: request.max(least).round_up_to(unit)?,
            place,
            container,
            sharers,
            largest,
            doubts,
        });
        Ok(())
    }

    fn adopt_pod(&mut self, place: &Place) -> ContainerId {
        let known = self.pods.iter().position(|pod| pod.path == place.pod.path);
        let pod = known.unwrap_or_else(|| {
            self.pods.push(place.pod.clone());
            self.pods.len() - 1
        });
        ContainerId { pod, index: place.index }
    }

    /// A chart may put together an image from several values, so only manifests are believed.
    fn other_image(&self, id: ContainerId, largest: &Largest) -> Option<Notice> {
        let container = id.get(&self.pods);
        let runs = self.pods[id.pod].object.as_ref().and(container.image.clone())?;
        if largest.sources.iter().any(|source| runs_image_of(container, source.service)) {
            return None;
        }
        let service = largest.set_by.service;
        let (container, measured) = (id.title(&self.pods), service.image.clone());
        let warning = Warning::OtherImage { container, runs, measured };
        Some(Notice { subject: Some(service.name.clone()), warning })
    }

    pub(super) fn entry_of(&self, container: ContainerId) -> Option<&Entry<'a>> {
        self.entries.iter().find(|entry| entry.container == container)
    }
}

impl Entry<'_> {
    pub fn line(&self) -> usize {
        self.place.as_ref().map_or(1, Place::line)
    }

    pub fn is_constant(&self) -> bool {
        self.place.as_ref().is_ok_and(|place| matches!(place.slot, Slot::Constant { .. }))
    }

    /// The limit that the policy puts on `request`. A constant has no room for one.
    pub fn limit_for(&self, request: Bytes) -> Result<Option<Bytes>, Overflow> {
        Ok(self.largest.limit_for(request)?.filter(|_| !self.is_constant()))
    }
}

/// Services that mean one container share it, and it takes the largest of their requests.
fn merge<'a>(groups: &mut Vec<Group<'a>>, new: Group<'a>) -> Result<(), GateError> {
    let Some(old) = groups.iter_mut().find(|old| old.container == new.container) else {
        groups.push(new);
        return Ok(());
    };
    if let (Ok(a), Ok(b)) = (&old.place, &new.place)
        && a.slot.unit() != b.slot.unit()
    {
        return Err(GateError::UnitsDiffer(a.name.clone()));
    }
    old.sources.extend(new.sources);
    Ok(())
}

fn of_service(Source { record, service }: Source, cause: GateError) -> GateError {
    let (service, workload) = (service.name.clone(), record.workload.clone());
    GateError::OfService { service, workload, cause: Box::new(cause) }
}
