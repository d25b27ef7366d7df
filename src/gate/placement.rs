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
    /// A sentence for each service that has no place in the file.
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

/// The sources that mean one place.
struct Group<'a> {
    place: Result<Place, GateError>,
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
        let mut placement = Self { target, rendering, pods, entries: vec![], skipped: vec![] };
        for group in placement.groups(records)? {
            let first = group.sources[0];
            placement.add(group).map_err(|cause| of_service(first, cause))?;
        }
        Ok(placement)
    }

    /// The warnings that arise only when results meet this file.
    pub fn notices(&self) -> Vec<Notice> {
        let doubts = self.entries.iter().flat_map(|entry| &entry.doubts);
        doubts.filter(|n| matches!(n.warning, Warning::OtherImage { .. })).cloned().collect()
    }

    fn groups(&mut self, records: &'a [Record]) -> Result<Vec<Group<'a>>, GateError> {
        let finder = Finder::new(self.target, self.rendering.is_some())?;
        let mut alike = IndexMap::<_, Vec<_>>::new();
        for source in Source::all(records) {
            alike.entry((&source.service.name, &source.service.policy)).or_default().push(source);
        }
        let mut groups: Vec<Group> = Vec::new();
        for sources in alike.into_values() {
            let service = sources[0].service;
            let is_rendered = self.rendering.is_some() && !named(&self.pods, service).is_empty();
            let place = match finder.find(service) {
                Ok(Some(place)) => Ok(place),
                Ok(None) if is_rendered => Err(finder.no_names()),
                Err(cause) if is_rendered => Err(cause),
                Err(cause) => return Err(of_service(sources[0], cause)),
                Ok(None) => {
                    let (name, key) = (&service.name, finder.key());
                    self.skipped
                        .push(format!("{name} is skipped: its workload gives it no `{key}`"));
                    continue;
                }
            };
            merge(&mut groups, Group { place, sources })?;
        }
        self.skipped.dedup();
        if groups.is_empty() { Err(finder.no_names()) } else { Ok(groups) }
    }

    fn add(&mut self, Group { mut place, sources }: Group<'a>) -> Result<(), GateError> {
        let Some(largest) = Largest::of(sources) else { return Ok(()) };
        let Some(request) = largest.request else { return Ok(()) };
        let service = largest.set_by.service;
        let (container, sharers) = match &self.rendering {
            None => (self.adopt_pod(place.as_ref().map_err(Clone::clone)?), Vec::new()),
            Some(rendering) => {
                let traced = place.as_mut().map_err(|cause| cause.clone());
                match traced.and_then(|place| rendering.trace(place, service)) {
                    Ok(reached) => reached,
                    Err(cause) => {
                        place = Err(cause.clone());
                        (only_named(&self.pods, service).map_err(|_| cause)?, Vec::new())
                    }
                }
            }
        };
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

/// Services that name one place share it, and it takes the largest of their requests.
fn merge<'a>(groups: &mut Vec<Group<'a>>, new: Group<'a>) -> Result<(), GateError> {
    for group in groups.iter_mut() {
        let (Ok(old), Ok(place)) = (&group.place, &new.place) else { continue };
        if old.slot == place.slot {
            group.sources.extend(new.sources);
            return Ok(());
        }
        if matches!(place.slot, Slot::Constant { .. }) && old.name == place.name {
            return Err(GateError::UnitsDiffer(place.name.clone()));
        }
    }
    groups.push(new);
    Ok(())
}

fn of_service(Source { record, service }: Source, cause: GateError) -> GateError {
    let (service, workload) = (service.name.clone(), record.workload.clone());
    GateError::OfService { service, workload, cause: Box::new(cause) }
}
