//! A YAML text, with both the values that it means and the positions of its parts.

use std::cell::OnceCell;
use std::collections::HashMap;

use serde_json::Value;

use super::outline::{NodeKind, OutlineNode, Style};
use super::{ValuePath, YamlError, meaning};

#[derive(Debug)]
pub struct Yaml {
    pub text: String,
    /// A list of the documents that hold anything. An empty file has one that is null.
    pub documents: Value,
    /// Whether kubectl or Helm will read this text. Compose has a parser without their quirks.
    pub is_for_kubernetes: bool,
    pub(super) outline: OutlineNode,
    /// For each anchor's number, the child positions that lead from `outline` to the anchored node.
    pub(super) anchors: OnceCell<HashMap<usize, Vec<usize>>>,
}

impl Yaml {
    pub fn parse(text: String) -> Result<Self, YamlError> {
        let outline = OutlineNode::of_documents(&text)?;
        let documents = meaning::documents_of(&text)?;
        Ok(Self { text, documents, is_for_kubernetes: true, outline, anchors: OnceCell::new() })
    }

    /// Parses an edited version of this text, which the same programs will read.
    pub(super) fn reparsed(&self, text: String) -> Result<Self, YamlError> {
        Ok(Self { is_for_kubernetes: self.is_for_kubernetes, ..Self::parse(text)? })
    }

    pub fn get(&self, path: &ValuePath) -> &Value {
        path.get(&self.documents)
    }

    /// Returns the path of each item of the list at `path`.
    pub fn items(&self, path: &ValuePath) -> Vec<ValuePath> {
        (0..self.get(path).as_array().map_or(0, Vec::len)).map(|index| path.index(index)).collect()
    }

    pub fn document_count(&self) -> usize {
        self.documents.as_array().map_or(0, Vec::len)
    }

    /// Returns the line of the value at `path`, or of the nearest key above it that the text has.
    pub fn line(&self, path: &ValuePath) -> usize {
        self.outline.follow(path).last().map_or(1, |step| step.line())
    }

    /// Says whether PyYAML and kubectl read the value as true. Unlike our parser, they also take
    /// `yes` and `on`.
    pub fn is_true_in_yaml_1_1(&self, path: &ValuePath) -> bool {
        let steps = self.outline.follow(path);
        let is_quoted = steps.get(path.0.len() - 1).is_some_and(|step| {
            matches!(step.value.kind, NodeKind::Scalar { style: Style::Quoted, .. })
        });
        match self.get(path) {
            Value::Bool(flag) => *flag,
            Value::String(text) if !is_quoted => {
                matches!(text.as_str(), "yes" | "Yes" | "YES" | "on" | "On" | "ON")
            }
            _ => false,
        }
    }

    /// Returns the byte offset of the value at `path`, or of the nearest value above it that the
    /// text has.
    pub(super) fn offset(&self, path: &ValuePath) -> usize {
        self.outline.follow(path).last().map_or(0, |step| step.value.bytes.start)
    }
}

pub fn is_filled_map(value: &Value) -> bool {
    value.as_object().is_some_and(|map| !map.is_empty())
}
