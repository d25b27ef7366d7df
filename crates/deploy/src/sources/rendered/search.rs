//! Searches a values file, and the chart behind it, for the key that sets a container's request.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use model::pod::EPHEMERAL_STORAGE;

use super::candidates::Candidates;
use super::rendering::Rendering;
use crate::sources::error::SourceError;
use crate::sources::matching::ContainerId;
use crate::sources::names::listed;
use crate::sources::slot::Slot;
use crate::sources::values::spelling_in;
use crate::sources::yaml::{ValuePath, Yaml, is_filled_map};

/// How many times the candidate keys are tried. A key that the chart prefers hides the one that it
/// falls back to, so a second pass, without the keys that the first one found, shows those too.
const PASSES: usize = 2;

#[derive(Default)]
pub struct Search {
    routes: HashMap<ContainerId, Vec<Route>>,
    /// Every `resources` path that was tried, with the error if a trial request could not be
    /// written or rendered there.
    tried: IndexMap<ValuePath, Option<SourceError>>,
    /// Whether a chart's own `values.yaml` was read for paths to try.
    has_read_a_chart: bool,
    /// The keys of the lists in the chart's default values whose items could not be tried, since
    /// Helm replaces a list whole.
    default_lists: Vec<String>,
}

/// One spot in the Helm values from which a container can get its request.
struct Route {
    slot: Slot,
    /// How many containers take their request from `slot`.
    breadth: usize,
    is_in_the_file: bool,
}

impl Search {
    /// Writes trial requests into the values, at likely paths first and at mere guesses last, until
    /// one shows up in each of the `wanted` containers.
    pub fn run(
        rendering: &Rendering,
        file: &Yaml,
        wanted: &HashSet<ContainerId>,
    ) -> Result<Self, SourceError> {
        let chart = rendering.renderer.chart_values();
        let chart = chart.map_err(SourceError::UnreadableChart)?;
        let Candidates { likely, guessed, in_items, default_lists } =
            Candidates::find(file, &chart);
        let mut search = Self {
            has_read_a_chart: !chart.defaults.is_empty(),
            default_lists: default_lists.iter().map(|list| format!(".{list}")).collect(),
            ..Self::default()
        };
        for paths in [likely, guessed, in_items] {
            let slot_at = |path: ValuePath| {
                let spelling = spelling_in(file.get(&path)).unwrap_or(EPHEMERAL_STORAGE);
                Slot::Resources { path, spelling }
            };
            let slots: Vec<_> = paths.into_iter().map(slot_at).collect();
            let respelled = slots.iter().filter_map(Slot::respelled).collect();
            for slots in [slots, respelled] {
                if wanted.iter().all(|id| search.routes.contains_key(id)) {
                    return Ok(search);
                }
                search.try_slots(rendering, file, slots, wanted);
            }
        }
        Ok(search)
    }

    fn try_slots(
        &mut self,
        rendering: &Rendering,
        file: &Yaml,
        mut slots: Vec<Slot>,
        wanted: &HashSet<ContainerId>,
    ) {
        for _ in 0..PASSES {
            let mut traces = rendering.trace(slots.iter().cloned());
            let mut has_found_any = false;
            slots.retain(|slot| {
                let Slot::Resources { path, .. } = slot else { return false };
                let trace = traces.remove(slot).expect("every place is traced");
                self.tried.entry(path.clone()).or_insert(trace.clone().err());
                let Ok(reached) = trace else { return false };
                let is_in_the_file = path.find(&file.documents).is_some();
                for id in &reached {
                    let route =
                        Route { slot: slot.clone(), breadth: reached.len(), is_in_the_file };
                    self.routes.entry(*id).or_default().push(route);
                    has_found_any = true;
                }
                reached.is_empty()
            });
            if !has_found_any || wanted.iter().all(|id| self.has_the_best_route(rendering, *id)) {
                return;
            }
        }
    }

    /// Says whether no hidden key could be a better place for the container than one that is known.
    fn has_the_best_route(&self, rendering: &Rendering, id: ContainerId) -> bool {
        let has_resources =
            is_filled_map(rendering.manifests.get(&id.get(&rendering.pods).resources));
        let mut routes = self.routes.get(&id).into_iter().flatten();
        routes.any(|route| route.breadth == 1 && (route.is_in_the_file || !has_resources))
    }

    /// Returns the spot in the values that sets the request of `container` and of the fewest
    /// others. Among equals, one that the file already has wins, and then the one that the chart
    /// prefers.
    pub fn narrowest(&self, container: ContainerId) -> Option<&Slot> {
        let routes = self.routes.get(&container)?.iter();
        let best = routes.min_by_key(|route| (route.breadth, !route.is_in_the_file));
        best.map(|route| &route.slot)
    }

    /// Returns every key in the values that was found to set the request of `container`.
    pub fn keys_that_reach(&self, container: ContainerId) -> impl Iterator<Item = String> {
        self.routes.get(&container).into_iter().flatten().map(|route| route.slot.key())
    }

    /// Says which keys were tried, and what the user can do about a container whose request none of
    /// them sets.
    pub fn account(&self) -> String {
        let marked = self.tried.iter().filter(|(_, failure)| failure.is_none());
        let keys: Vec<_> = marked.map(|(path, _)| format!(".{path}")).collect();
        let mut failures =
            self.tried.iter().filter_map(|(path, cause)| Some((path, cause.as_ref()?)));
        let mut account = String::new();
        if let Some((path, cause)) = failures.next() {
            let others = match failures.count() {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            account += &format!(".{path}{others} could not be tried: {cause}. ");
        }
        if !keys.is_empty() {
            account += &format!("Tried: {}. ", listed(keys));
            account += "A later -f or --set in the command would hide what this file sets. ";
        }
        if !self.has_read_a_chart {
            account += "No chart's defaults were tried: if the command runs a chart, name its \
                directory or its archive, which `helm pull` fetches. ";
        }
        if !self.default_lists.is_empty() {
            account += &format!(
                "Helm replaces a list whole, so if the container is in {}, copy that list from the \
                 chart's defaults into this file. ",
                listed(self.default_lists.clone())
            );
        }
        account += "If the chart reads another key, pass --key SERVICE=KEY --create. If it reads \
            none, patch what it renders, and leave this service out with --except";
        account
    }
}
