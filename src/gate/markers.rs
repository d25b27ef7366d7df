//! Finds out which rendered containers each place in a file reaches.
//!
//! Each place gets a marker, which is a request that no other place has. All the markers go into one
//! rendering, so the count of renderings does not grow with the count of places.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;

use super::GateError;
use super::matching::ContainerId;
use super::rendering::Rendering;
use crate::targets::{EPHEMERAL_STORAGE, Slot, text_of_scalar};
use crate::units::{Bytes, Quantity};

/// The first marker, counted in the unit of the place that it is written to.
const FIRST_MARKER: u64 = 7919;

/// The most renderings that may fail in the search for the places that a chart's schema forbids.
const MAX_FAILED_RENDERINGS: usize = 40;

/// For each place, the containers that got its marker, or the reason why it could not be marked.
pub type Traces = HashMap<Slot, Result<Vec<ContainerId>, GateError>>;

impl Rendering<'_> {
    /// Marks all of `slots` at once. A container that could take its request from several of them
    /// counts only for the one that the chart prefers.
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

    /// Returns the containers that each of `slots` reaches, from one rendering.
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
            // A marker may switch another container on, which then moves this one in its list.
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
