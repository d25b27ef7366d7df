//! Finds out which rendered containers take their request from each spot in a file.
//!
//! Each spot is given a marker: a request of a size that no other spot has, and that can thus be
//! recognised in the rendered manifests. All the markers are rendered together, so more spots do
//! not cost more runs of the render command.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use units::{Bytes, Quantity};

use super::GateError;
use super::matching::ContainerId;
use super::rendering::Rendering;
use crate::sources::{EPHEMERAL_STORAGE, Slot, text_of_scalar};

/// The first of the unique request sizes that are written to see which containers they reach. It
/// counts in the unit of the value that it is written to, such as MiB.
const FIRST_MARKER: u64 = 7919;

/// The most runs of the render command that may fail while narrowing down which values a chart's
/// schema forbids.
const MAX_FAILED_RENDERINGS: usize = 40;

/// For each spot in a file, the rendered containers that got the unique trial request written
/// there, or the reason why that could not be tried.
pub type Traces = HashMap<Slot, Result<Vec<ContainerId>, GateError>>;

impl Rendering<'_> {
    /// Finds the containers that take their request from each of `slots`, by writing a unique
    /// request to all the slots at once and rendering. A container that could take its request from
    /// several slots counts only for the one that the chart prefers.
    pub fn trace(&self, slots: impl IntoIterator<Item = Slot>) -> Traces {
        let slots = Vec::from_iter(IndexSet::<Slot>::from_iter(slots));
        let mut traces = Traces::new();
        let mut failed_renderings = 0;
        let mut batches = vec![&slots[..]];
        while let Some(batch) = batches.pop().filter(|batch| !batch.is_empty()) {
            let cause = match self.trace_together(batch) {
                Ok(reached) => {
                    traces.extend(batch.iter().cloned().zip(reached.into_iter().map(Ok)));
                    continue;
                }
                Err(cause) => cause,
            };
            failed_renderings += usize::from(!matches!(cause, GateError::Target(_)));
            if batch.len() > 1 && failed_renderings < MAX_FAILED_RENDERINGS {
                let (first, second) = batch.split_at(batch.len() / 2);
                batches.extend([second, first]);
            } else {
                traces.extend(batch.iter().map(|slot| (slot.clone(), Err(cause.clone()))));
            }
        }
        traces
    }

    /// Returns the containers that take their request from each of `slots`, in a single run of the
    /// render command.
    fn trace_together(&self, slots: &[Slot]) -> Result<Vec<Vec<ContainerId>>, GateError> {
        let containers = || ContainerId::all(&self.pods);
        let requests = containers().filter_map(|id| id.get(&self.pods).request.as_ref());
        let mut taken: HashSet<Bytes> = requests.map(|request| request.bytes).collect();
        let mut positions_by_marker = HashMap::new();
        let mut writes = Vec::new();
        let mut count = FIRST_MARKER;
        for (position, slot) in slots.iter().enumerate() {
            while !taken.insert(slot.unit().times(count)?) {
                count += 1;
            }
            let marker = slot.unit().times(count)?;
            positions_by_marker.insert(marker, position);
            writes.push(slot.request(marker));
        }

        let marked = self.with(&writes)?.documents;
        let marker_of = |id: ContainerId| {
            let resources = &id.get(&self.pods).resources;
            // A trial request may switch another container on, and so shift this container's
            // position in its list.
            let name = resources.parent().key("name");
            if name.get(&marked) != self.manifests.get(&name) {
                return None;
            }
            let request = &resources.get(&marked)["requests"][EPHEMERAL_STORAGE];
            text_of_scalar(request).parse::<Quantity>().ok()
        };
        let mut reached = vec![Vec::new(); slots.len()];
        for id in containers() {
            if let Some(Quantity(marker)) = marker_of(id)
                && let Some(position) = positions_by_marker.get(&marker)
            {
                reached[*position].push(id);
            }
        }
        Ok(reached)
    }
}
