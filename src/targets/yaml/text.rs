//! A YAML text, with both the values that it means and the positions of its parts.

use std::collections::HashMap;

use serde_json::Value;

use super::outline::{NodeKind, OutlineNode, Style};
use super::splice::Splice;
use super::{Segment, ValuePath, YamlError, meaning};

#[derive(Debug)]
pub struct Yaml {
    pub text: String,
    /// A list of the documents that hold anything. An empty file has one that is null.
    pub documents: Value,
    outline: OutlineNode,
}

impl Yaml {
    pub fn parse(text: String) -> Result<Self, YamlError> {
        let outline = OutlineNode::of_documents(&text)?;
        Ok(Self { documents: meaning::documents_of(&text)?, outline, text })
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

    /// Says whether PyYAML reads the value as true. Unlike our parser, it also takes `yes` and `on`.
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

    /// Returns the byte offset of the last part of `path` that is there.
    pub fn offset(&self, path: &ValuePath) -> usize {
        self.outline.follow(path).last().map_or(0, |step| step.value.bytes.start)
    }

    /// Refuses if any key on the way to `path` is given twice. Duplicates elsewhere are harmless:
    /// charts often print a label twice, and Helm takes the last.
    pub fn require_single_keys(&self, path: &ValuePath) -> Result<(), YamlError> {
        for (depth, (step, segment)) in self.outline.follow(path).iter().zip(&path.0).enumerate() {
            let Segment::Key(key) = segment else { continue };
            let lines: Vec<_> = step.parent.entries_named(key).map(|twin| twin.line()).collect();
            if let [first, second, ..] = lines[..] {
                let path = ValuePath(path.0[..=depth].to_vec());
                return Err(YamlError::Twice { path, first, second });
            }
        }
        Ok(())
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

    /// Returns the same text with `scalar` at `path`, and with the maps above it added where they
    /// are missing.
    pub fn with(&self, path: &ValuePath, scalar: &Value) -> Result<Self, YamlError> {
        let line = self.line(path);
        self.require_single_keys(path)?;
        // An alias for the value alone can be replaced; one for a map is shared.
        if let Some(step) = self.outline.follow(&path.parent()).last()
            && step.value.kind == NodeKind::Alias
        {
            let alias = self.text[step.value.bytes.clone()].to_owned();
            return Err(YamlError::ThroughAlias { path: path.clone(), alias, line });
        }
        let Some(inherited) = self.inherited_map_above(path) else {
            return self.spliced(path, scalar, self.documents.clone());
        };
        // A key of the map's own hides all that the merge key gave under that name, so the
        // inherited values are written out first.
        let mut without_inherited = self.documents.clone();
        inherited.set(&mut without_inherited, Value::Null);
        let leaves = inherited.leaves(&self.documents);
        let mut edited = self.spliced(&leaves[0], self.get(&leaves[0]), without_inherited)?;
        for leaf in &leaves[1..] {
            edited = edited.with(leaf, self.get(leaf))?;
        }
        edited.with(path, scalar)
    }

    /// Finds a map on the way to `path` that holds something, and is there only by a merge key.
    fn inherited_map_above(&self, path: &ValuePath) -> Option<ValuePath> {
        let spelled_out = self.outline.follow(path).len();
        let next = ValuePath(path.parent().0.get(..=spelled_out)?.to_vec());
        let holds_something = self.get(&next).as_object().is_some_and(|map| !map.is_empty());
        holds_something.then_some(next)
    }

    /// Writes `scalar` at `path`, provided that all the rest of the text then reads as `wanted`.
    fn spliced(
        &self,
        path: &ValuePath,
        scalar: &Value,
        mut wanted: Value,
    ) -> Result<Self, YamlError> {
        let mut refusal = YamlError::Uneditable { path: path.clone(), line: self.line(path) };
        path.set(&mut wanted, scalar.clone()).ok_or_else(|| refusal.clone())?;
        for text in Splice::new(&self.text, &self.outline, path, scalar).candidates() {
            let Ok(edited) = Self::parse(text) else { continue };
            match ValuePath::differences(&wanted, &edited.documents).into_iter().next() {
                None => return Ok(edited),
                Some(other) if other == *path => {}
                Some(other) => refusal = YamlError::ReachesFurther { path: path.clone(), other },
            }
        }
        Err(refusal)
    }
}
