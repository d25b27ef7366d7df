//! Lists the places in a chart's values where a container's `resources` may be, from the file, the
//! chart's defaults and its templates.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use regex_lite::Regex;
use serde_json::Value;

use crate::sources::values::is_container_list;
use crate::sources::yaml::{Segment, ValuePath, Yaml};

/// The parts of a chart's directory that tell which values it reads.
#[derive(Debug, Default)]
pub struct ChartFiles {
    /// The text of `Chart.yaml`.
    pub description: String,
    /// The text of `values.yaml`.
    pub values: String,
    pub templates: Vec<String>,
    /// The charts under `charts/`, by the name of their directory or archive.
    pub subcharts: BTreeMap<String, ChartFiles>,
}

/// The values of a chart and of its subcharts, as a file of overrides would address them.
#[derive(Debug, Default)]
pub struct ChartValues {
    /// The defaults of each chart, with the path under which a file sets them.
    pub defaults: Vec<(ValuePath, Value)>,
    /// The `.Values` paths that the templates read, and whose last key contains `resources` or
    /// `Resources`.
    pub read_by_templates: Vec<ValuePath>,
}

impl ChartValues {
    pub fn add(&mut self, chart: &ChartFiles) {
        let reference = Regex::new(r"\.Values((?:\.\w+)*?\.\w*[rR]esources\w*)\b");
        self.add_at(&ValuePath::document(0), chart, &reference.expect("a valid pattern"));
    }

    fn add_at(&mut self, root: &ValuePath, chart: &ChartFiles, reference: &Regex) {
        self.defaults.push((root.clone(), first_document(&chart.values)));
        // The pattern is slow, and few lines can match it.
        let lines = chart.templates.iter().flat_map(|template| template.lines());
        for line in lines.filter(|line| line.contains("esources")) {
            for found in reference.captures_iter(line) {
                let keys = found[1].split('.').skip(1);
                self.read_by_templates.push(keys.fold(root.clone(), |path, key| path.key(key)));
            }
        }
        let description = first_document(&chart.description);
        for subchart in chart.subcharts.values() {
            let mut own_description = first_document(&subchart.description);
            // A library's templates run with the values of the chart that calls them.
            if own_description["type"] == "library" {
                self.add_at(root, subchart, reference);
                continue;
            }
            let name = own_description["name"].take();
            let dependencies = description["dependencies"].as_array().into_iter().flatten();
            let uses = dependencies.filter(|dependency| dependency["name"] == name);
            let mut keys: Vec<_> = uses.map(|used| used.get("alias").unwrap_or(&name)).collect();
            if keys.is_empty() {
                keys.push(&name);
            }
            for key in keys.into_iter().filter_map(Value::as_str) {
                self.add_at(&root.key(key), subchart, reference);
            }
        }
    }
}

/// Returns the first YAML document in `text`, or null if it does not parse. The error is dropped,
/// since Helm reports it when it renders the chart.
fn first_document(text: &str) -> Value {
    Yaml::parse(text.to_owned()).map(|mut yaml| yaml.documents[0].take()).unwrap_or_default()
}

/// The keys beside which charts usually read `resources`, even where their defaults leave it out.
const SIGNS_OF_A_CONTAINER: [&str; 7] = [
    "image",
    "securityContext",
    "containerSecurityContext",
    "nodeSelector",
    "podAnnotations",
    "resourcesPreset",
    "extraEnv",
];

/// A named item with one of these keys is a variable, a mount or a port, or has its resources already.
const SIGNS_OF_NO_CONTAINER: [&str; 5] =
    ["value", "valueFrom", "mountPath", "containerPort", "resources"];

/// The paths in Helm values of the maps that may hold `requests`. In each list, the paths from the
/// user's file come before those from the chart.
#[derive(Debug, Default)]
pub struct Candidates {
    /// The maps that the file, the chart's defaults or its templates show to hold resources.
    pub likely: IndexSet<ValuePath>,
    /// A `resources` path for each map that looks like a container's settings but has no such key
    /// yet.
    pub guessed: IndexSet<ValuePath>,
    /// A `resources` path for each other named item of the file's own lists.
    pub in_items: IndexSet<ValuePath>,
    /// The lists in the chart's defaults whose items may hold resources. Helm replaces a list
    /// whole, so a values file cannot add to one of their items.
    pub default_lists: IndexSet<ValuePath>,
}

impl Candidates {
    pub fn find(file: &Yaml, chart: &ChartValues) -> Self {
        let mut found = Self::default();
        found.collect(&ValuePath::document(0), &file.documents[0]);
        let own_likely = found.likely.len();
        let own_guessed = found.guessed.len();
        let own_items = found.in_items.len();
        for (root, defaults) in &chart.defaults {
            found.collect(root, defaults);
        }
        found.in_items.truncate(own_items);
        for (paths, own) in [(&mut found.likely, own_likely), (&mut found.guessed, own_guessed)] {
            for path in paths.split_off(own) {
                match list_around(&path) {
                    Some(list) if file.get(&list).is_array() => false,
                    Some(list) => found.default_lists.insert(list),
                    None => paths.insert(path),
                };
            }
        }
        let is_map_or_unset = |path: &&ValuePath| {
            let in_defaults = chart.defaults.iter().filter(|(root, _)| path.starts_with(root));
            let mut values = in_defaults
                .map(|(root, defaults)| ValuePath(path.0[root.0.len()..].to_vec()).get(defaults));
            may_hold_requests(file.get(path)) && values.all(may_hold_requests)
        };
        found.likely.extend(chart.read_by_templates.iter().filter(is_map_or_unset).cloned());
        let Self { likely, guessed, .. } = &mut found;
        guessed.retain(|path| !likely.contains(path));
        found
    }

    fn collect(&mut self, path: &ValuePath, value: &Value) {
        if has_sections(value) || (is_named_for_resources(path) && may_hold_requests(value)) {
            self.likely.insert(path.clone());
        }
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            self.collect(&path.index(index), item);
        }
        let Some(map) = value.as_object() else { return };
        let is_listed_by_name = path.last_key().is_none() && map.contains_key("name");
        let has_a_sign = SIGNS_OF_A_CONTAINER.iter().any(|key| map.contains_key(*key));
        let is_in_containers = path.parent().last_key().is_some_and(is_container_list);
        let is_root = path.0.len() == 1;
        if !map.contains_key("resources")
            && (has_a_sign || is_root || (is_listed_by_name && is_in_containers))
        {
            self.guessed.insert(path.key("resources"));
        } else if is_listed_by_name
            && !SIGNS_OF_NO_CONTAINER.iter().any(|key| map.contains_key(*key))
        {
            self.in_items.insert(path.key("resources"));
        }
        for (key, inner) in map {
            if key != "requests" && key != "limits" {
                self.collect(&path.key(key), inner);
            }
        }
    }
}

fn has_sections(value: &Value) -> bool {
    value["requests"].is_object() || value["limits"].is_object()
}

fn may_hold_requests(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Object(map) => {
            map.is_empty() || map.contains_key("requests") || map.contains_key("limits")
        }
        _ => false,
    }
}

/// Matches `resources` and `initResources`, and also `resources.webhook`, where a chart keeps the
/// resources of all its containers under one key.
fn is_named_for_resources(path: &ValuePath) -> bool {
    let speaks_of_resources = |key: &str| key.to_lowercase().ends_with("resources");
    path.last_key().is_some_and(speaks_of_resources)
        || (path.last_key().is_some() && path.parent().last_key() == Some("resources"))
}

/// Returns the outermost list that `path` leads into.
fn list_around(path: &ValuePath) -> Option<ValuePath> {
    let depth = path.0.iter().skip(1).position(|segment| matches!(segment, Segment::Index(_)))?;
    Some(ValuePath(path.0[..=depth].to_vec()))
}
