//! Learns which values a Helm chart reads, from its defaults and its templates.

use std::collections::BTreeMap;

use regex_lite::Regex;
use serde_json::Value;

use super::yaml::{ValuePath, Yaml};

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
            let name = first_document(&subchart.description)["name"].take();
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
