//! What a file becomes when it is rendered, and which containers a place in it reaches.

use super::GateError;
use super::destination::Destination;
use super::in_file::RequestPlace;
use super::matching::{ContainerId, named, runs_image};
use crate::targets::{
    CAMEL_CASE, EPHEMERAL_STORAGE, Slot, Target, TargetError, TargetPod, Write, Yaml, manifests,
};

/// An unlikely request, counted in the unit of the place that it is written to. It is looked for in
/// the rendered pods, to see which containers that place reaches.
const MARKER: u64 = 7919;

/// A function that takes a text of the file, and returns the manifests rendered from it or the
/// reason why it could not.
pub type Renderer<'a> = dyn Fn(&str) -> Result<String, String> + 'a;

pub struct Rendering<'a> {
    renderer: &'a Renderer<'a>,
    pub target: &'a Target,
    /// The manifests that the unedited file renders to.
    pub manifests: Yaml,
    pub pods: Vec<TargetPod>,
}

impl<'a> Rendering<'a> {
    pub fn new(renderer: &'a Renderer<'a>, target: &'a Target) -> Result<Self, GateError> {
        let manifests = render(renderer, target, &[])?;
        let pods = pods_of(&manifests)?;
        if pods.is_empty() {
            return Err(GateError::NothingRendered);
        }
        Ok(Self { renderer, target, manifests, pods })
    }

    pub fn with(&self, writes: &[Write]) -> Result<Yaml, GateError> {
        render(self.renderer, self.target, writes)
    }

    /// Finds the rendered containers that `place` reaches, and returns the service's own and then
    /// the others. If it reaches none, `place` is switched to the other spelling of ephemeral
    /// storage and tried again.
    pub fn trace(
        &self,
        place: &mut RequestPlace,
        destination: Destination,
    ) -> Result<(ContainerId, Vec<ContainerId>), GateError> {
        let pods = &self.pods;
        let name = place.name.clone();
        let mut reached = self.reached_by(&place.slot)?;
        if reached.is_empty()
            && let Slot::Resources { spelling, .. } = &mut place.slot
        {
            *spelling = if *spelling == CAMEL_CASE { EPHEMERAL_STORAGE } else { CAMEL_CASE };
            reached = self.reached_by(&place.slot).unwrap_or_default();
        }
        if reached.is_empty() {
            let found = ContainerId::titles(ContainerId::all(pods), pods);
            return Err(GateError::NotReached { name, found });
        }
        let wanted = named(pods, destination);
        let need = destination.need;
        let is_named = !wanted.is_empty() || destination.container().is_some();
        let likeness = |id: &&ContainerId| {
            let container = id.get(pods);
            (
                wanted.contains(id),
                runs_image(container, &need.image, &need.image_id),
                !container.is_init,
            )
        };
        match reached.iter().rev().max_by_key(likeness).copied() {
            Some(own) if wanted.contains(&own) || !is_named => {
                reached.retain(|id| *id != own);
                Ok((own, reached))
            }
            _ => Err(GateError::ReachesOthers {
                name,
                reached: ContainerId::titles(reached, pods),
                wanted: destination
                    .container()
                    .map_or_else(|| ContainerId::titles(wanted, pods), String::from),
            }),
        }
    }

    /// Renders the file with a marker request in `slot`, and returns the containers that get it.
    fn reached_by(&self, slot: &Slot) -> Result<Vec<ContainerId>, GateError> {
        let request =
            |id: &ContainerId, pods| Some(ContainerId::get(*id, pods).request.as_ref()?.bytes);
        let mut marker = slot.unit().times(MARKER)?;
        while ContainerId::all(&self.pods).any(|id| request(&id, &self.pods) == Some(marker)) {
            marker = marker.plus(slot.unit())?;
        }
        let marked = pods_of(&self.with(&[slot.request(marker)])?)?;
        let was_there = |id: &ContainerId| {
            let before = self.pods.get(id.pod).and_then(|pod| pod.containers.get(id.index));
            before.is_some_and(|container| container.name == id.get(&marked).name)
        };
        let reached = ContainerId::all(&marked).filter(|id| request(id, &marked) == Some(marker));
        Ok(reached.filter(was_there).collect())
    }
}

fn render(renderer: &Renderer, target: &Target, writes: &[Write]) -> Result<Yaml, GateError> {
    let when = if writes.is_empty() { "" } else { " on the edited copy" };
    let text = renderer(&target.edited(writes)?);
    let text = text.map_err(|cause| GateError::RenderFailed { when, cause })?;
    Yaml::parse(text).map_err(|cause| GateError::BadRendering(Box::new(TargetError::from(cause))))
}

fn pods_of(manifests: &Yaml) -> Result<Vec<TargetPod>, GateError> {
    manifests::pods(manifests).map_err(|cause| GateError::BadRendering(Box::new(cause)))
}
