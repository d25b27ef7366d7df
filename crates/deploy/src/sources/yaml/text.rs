//! Looks up the values of a YAML text and their positions, and refuses a value that kubectl and
//! Helm would read otherwise than we do.
//!
//! They read YAML 1.1, with a parser that lets a `<<` override the keys before it. Only the keys on
//! the path to a value that we use are checked: charts often print a label twice, and that harms no
//! request.

use std::collections::HashMap;
use std::sync::OnceLock;

use serde_json::Value;

use super::outline::{NodeKind, OutlineNode, PathStep, Style};
use super::{Segment, ValuePath, YamlError, meaning};

const MERGE_KEY: &str = "<<";

const TRUE_WORDS: &str = "y Y yes Yes YES on On ON true True TRUE";
const FALSE_WORDS: &str = "n N no No NO off Off OFF false False FALSE";

#[derive(Debug)]
pub struct Yaml {
    pub text: String,
    /// A list of the documents that hold anything. An empty file has one that is null.
    pub documents: Value,
    /// Whether kubectl or Helm will read this text. Compose has a parser without their quirks.
    pub is_for_kubernetes: bool,
    pub(super) outline: OutlineNode,
    /// For each anchor's number, the child positions that lead from `outline` to the anchored node.
    pub(super) anchors: OnceLock<HashMap<usize, Vec<usize>>>,
}

impl Yaml {
    pub fn parse(text: String) -> Result<Self, YamlError> {
        let outline = OutlineNode::of_documents(&text)?;
        let documents = meaning::documents_of(&text)?;
        Ok(Self { text, documents, is_for_kubernetes: true, outline, anchors: OnceLock::new() })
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
            // To PyYAML, a lone `y` is text.
            Value::String(text) if !is_quoted && text.len() > 1 => {
                boolean_in_yaml_1_1(text) == Some(true)
            }
            _ => false,
        }
    }

    /// Returns the value at `path` as Helm reads it, with an unquoted `yes` or `off` as a boolean.
    pub fn as_helm_reads(&self, path: &ValuePath) -> Value {
        match self.get(path) {
            Value::Object(map) => {
                map.keys().map(|key| (key.clone(), self.as_helm_reads(&path.key(key)))).collect()
            }
            Value::Array(_) => {
                self.items(path).iter().map(|item| self.as_helm_reads(item)).collect()
            }
            Value::String(text) => {
                let is_plain = |_: &bool| {
                    self.node_at(path)
                        .ok()
                        .flatten()
                        .is_some_and(|node| node.plain_text().is_some())
                };
                boolean_in_yaml_1_1(text)
                    .filter(is_plain)
                    .map_or_else(|| text.as_str().into(), Value::from)
            }
            other => other.clone(),
        }
    }

    /// Returns the byte offset of the value at `path`, or of the nearest value above it that the
    /// text has.
    pub(super) fn offset(&self, path: &ValuePath) -> usize {
        self.outline.follow(path).last().map_or(0, |step| step.value.bytes.start)
    }

    /// Refuses if YAML parsers would disagree on the value at `path`, as they do when a key is
    /// given twice.
    pub fn require_one_reading(&self, path: &ValuePath) -> Result<(), YamlError> {
        self.node_at(path).map(|_| ())
    }

    /// Returns the string at `path`, and refuses a word such as an unquoted `on`, which kubectl
    /// would send as a boolean.
    pub fn name_at(&self, path: &ValuePath) -> Result<Option<&str>, YamlError> {
        if let Some(node) = self.node_at(path)? {
            self.require_no_boolean(node)?;
        }
        Ok(self.get(path).as_str())
    }

    pub fn is_block_scalar(&self, path: &ValuePath) -> bool {
        let node = self.node_at(path).ok().flatten();
        node.is_some_and(|node| matches!(node.kind, NodeKind::Scalar { style: Style::Block, .. }))
    }

    /// Refuses a key that the map at `path` has twice.
    pub fn require_distinct_keys_in(&self, path: &ValuePath) -> Result<(), YamlError> {
        let steps = self.outline.follow(path);
        let Some(step) = steps.get(path.0.len() - 1) else { return Ok(()) };
        let mut lines = HashMap::new();
        for key in step.value.children.iter().step_by(2) {
            let NodeKind::Scalar { text, .. } = &key.kind else { continue };
            if let Some(first) = lines.insert(text, key.line) {
                return Err(YamlError::Twice { path: path.key(text), first, second: key.line });
            }
        }
        Ok(())
    }

    /// Finds where the value at `path` is written, through aliases and merge keys.
    fn node_at(&self, path: &ValuePath) -> Result<Option<&OutlineNode>, YamlError> {
        let mut node = &self.outline;
        for (depth, segment) in path.0.iter().enumerate() {
            let next = match segment {
                Segment::Key(key) => self.value_of(node, key, &path.0[..=depth])?,
                Segment::Index(index) => node.children.get(*index),
            };
            let Some(next) = next else { return Ok(None) };
            node = self.behind_alias(next);
        }
        Ok(Some(node))
    }

    /// Finds the value of `key` in `map`, or in the maps that it merges with `<<`. `path` names the
    /// value in an error.
    fn value_of<'a>(
        &'a self,
        map: &'a OutlineNode,
        key: &str,
        path: &[Segment],
    ) -> Result<Option<&'a OutlineNode>, YamlError> {
        let mut own_entries = map.entries_named(key);
        let own = own_entries.next();
        if let Some((first, second)) = own.zip(own_entries.next()) {
            let path = ValuePath(path.to_vec());
            return Err(YamlError::Twice { path, first: first.line(), second: second.line() });
        }
        if let Some(own_key) = own.and_then(|entry| entry.key) {
            self.require_no_boolean(own_key)?;
        }
        let mut found = own.map(|entry| entry.value);
        for merge in map.entries_named(MERGE_KEY) {
            let is_before_own = own.is_some_and(|own| merge.value.bytes.end < own.value.bytes.end);
            if is_before_own {
                continue;
            }
            let Some(merged) = self.merged_value(merge, key, path)? else { continue };
            if found.is_some() && self.is_for_kubernetes {
                let path = ValuePath(path.to_vec());
                return Err(YamlError::LateMerge { path, merge_line: merge.line() });
            }
            found.get_or_insert(merged);
        }
        Ok(found)
    }

    /// Finds the value that one `<<` gives to `key`. In a list of maps, the first that has it wins.
    fn merged_value<'a>(
        &'a self,
        merge: PathStep<'a>,
        key: &str,
        path: &[Segment],
    ) -> Result<Option<&'a OutlineNode>, YamlError> {
        let merged = self.behind_alias(merge.value);
        let is_list = matches!(merged.kind, NodeKind::List(_));
        let maps = if is_list { &merged.children } else { std::slice::from_ref(merged) };
        for map in maps {
            if let Some(value) = self.value_of(self.behind_alias(map), key, path)? {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    /// Returns the map or list that an alias stands for, and any other node as it is.
    fn behind_alias<'a>(&'a self, node: &'a OutlineNode) -> &'a OutlineNode {
        let NodeKind::Alias(anchor) = node.kind else { return node };
        let Some(way) = self.anchors.get_or_init(|| self.outline.anchors()).get(&anchor) else {
            return node;
        };
        way.iter().fold(&self.outline, |above, position| &above.children[*position])
    }

    fn require_no_boolean(&self, name: &OutlineNode) -> Result<(), YamlError> {
        let word = name.plain_text().unwrap_or_default();
        let is_text_to_us = word.to_lowercase().parse::<bool>().is_err();
        if self.is_for_kubernetes && is_text_to_us && boolean_in_yaml_1_1(word).is_some() {
            return Err(YamlError::BooleanName { word: word.to_owned(), line: name.line });
        }
        Ok(())
    }
}

/// Returns the boolean that `word` spells in YAML 1.1. Our parser reads YAML 1.2, where all but
/// `true` and `false` are text.
pub fn boolean_in_yaml_1_1(word: &str) -> Option<bool> {
    let is_among = |words: &str| words.split(' ').any(|listed| listed == word);
    if is_among(TRUE_WORDS) { Some(true) } else { is_among(FALSE_WORDS).then_some(false) }
}

pub fn is_filled_map(value: &Value) -> bool {
    value.as_object().is_some_and(|map| !map.is_empty())
}
