//! A release of a chart, with its values in layers, and the choice of the layer that gets a write.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::checkout::Checkout;
use crate::render::{Chart, HelmTemplate};
use crate::sources::{ValuePath, Yaml, is_filled_map};

#[derive(Clone, Debug)]
pub struct Release {
    pub template: HelmTemplate,
    /// A later layer wins.
    pub layers: Vec<Layer>,
    /// Why the release cannot be rendered. It still counts as a user of its chart and its files.
    pub obstacle: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Layer {
    pub values: Value,
    pub home: LayerHome,
}

/// Where a layer is written. A path leads there from the object that declares the release.
#[derive(Clone, Debug, PartialEq)]
pub enum LayerHome {
    File(PathBuf),
    Inline(ValuePath),
    Text {
        path: ValuePath,
        text: String,
    },
    /// A ConfigMap holds this text. If a generator made it of a file, that file may yet be found.
    ConfigMap {
        name: String,
        text: String,
    },
    ReadOnly,
}

impl Layer {
    pub fn of_text(text: &str, home: LayerHome) -> Result<Self, String> {
        let yaml = Yaml::parse(text.to_owned())
            .map_err(|error| format!("its values cannot be read: {error}"))?;
        Ok(Self { values: yaml.as_helm_reads(&ValuePath::document(0)), home })
    }

    pub fn of_file(path: &Path, checkout: &Checkout) -> Result<Self, String> {
        let name = checkout.name_of(path);
        let yaml = checkout
            .files
            .get(path)
            .ok_or_else(|| format!("its values in {name} cannot be read"))?;
        if checkout.is_encrypted(path) {
            return Err(format!("its values in {name} are encrypted"));
        }
        Ok(Self {
            values: yaml.as_helm_reads(&ValuePath::document(0)),
            home: LayerHome::File(path.to_owned()),
        })
    }
}

impl Release {
    /// Starts with a local chart's own values, which may be edited if nothing else uses the chart.
    pub fn new(template: HelmTemplate, checkout: &Checkout) -> Self {
        let defaults = match &template.chart {
            Chart::Local(chart) => Layer::of_file(&chart.join("values.yaml"), checkout).ok(),
            Chart::Remote { .. } => None,
        };
        Self { template, layers: Vec::from_iter(defaults), obstacle: None }
    }

    /// Returns the local chart and the files that the release reads.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        let chart = if let Chart::Local(chart) = &self.template.chart { Some(chart) } else { None };
        let files = self.layers.iter().filter_map(|layer| {
            if let LayerHome::File(file) = &layer.home { Some(file) } else { None }
        });
        chart.into_iter().chain(files)
    }

    pub fn values(&self) -> Value {
        let mut merged = json!({});
        self.layers
            .iter()
            .filter(|layer| layer.values.is_object())
            .for_each(|layer| merge(&mut merged, &layer.values));
        merged
    }

    pub fn text_of_values(&self) -> String {
        format!("{:#}", self.values())
    }

    /// Sets `value` in the layer that has the most of `path` already, among those in which it takes
    /// effect. Returns that layer's position.
    pub fn set(&mut self, path: &ValuePath, value: &Value) -> Option<usize> {
        let is_writable = |index: &usize| {
            !matches!(self.layers[*index].home, LayerHome::ReadOnly | LayerHome::ConfigMap { .. })
        };
        let mut candidates: Vec<_> = (0..self.layers.len()).filter(is_writable).collect();
        // A chart's own values come last, since the release's are more its own.
        let is_the_charts = |home: &LayerHome| matches!((home, &self.template.chart), (LayerHome::File(file), Chart::Local(chart)) if *file == chart.join("values.yaml"));
        candidates.sort_by_key(|index| {
            let Layer { values, home } = &self.layers[*index];
            (is_filled_map(values) && !is_the_charts(home), path.depth_in(values), *index)
        });
        let mut wanted = self.values();
        path.set(&mut wanted, value.clone())?;
        candidates.into_iter().rev().find(|index| {
            let before = self.layers[*index].values.clone();
            let takes_effect = path.set(&mut self.layers[*index].values, value.clone()).is_some()
                && self.values() == wanted;
            if !takes_effect {
                self.layers[*index].values = before;
            }
            takes_effect
        })
    }
}

/// As in Helm, maps merge and anything else is replaced whole.
fn merge(into: &mut Value, over: &Value) {
    match over.as_object().filter(|_| into.is_object()) {
        Some(map) => map.iter().for_each(|(key, value)| merge(&mut into[key], value)),
        None => into.clone_from(over),
    }
}
