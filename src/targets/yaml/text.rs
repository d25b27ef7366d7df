//! A YAML text, with both of its readings.

use std::collections::HashMap;

use serde_json::Value;

use super::outline::{Node, Shape};
use super::splice::Splice;
use super::{Segment, ValuePath, YamlError, meaning};

#[derive(Debug)]
pub struct Yaml {
    pub text: String,
    /// A list of the documents that hold anything. An empty file has one that is null.
    pub documents: Value,
    outline: Node,
}

impl Yaml {
    pub fn parse(text: String) -> Result<Self, YamlError> {
        let outline = Node::of_documents(&text)?;
        Ok(Self { documents: meaning::documents_of(&text)?, outline, text })
    }

    pub fn get(&self, path: &ValuePath) -> &Value {
        path.get(&self.documents)
    }

    /// The path of each item of the list at `path`.
    pub fn items(&self, path: &ValuePath) -> Vec<ValuePath> {
        (0..self.get(path).as_array().map_or(0, Vec::len)).map(|index| path.index(index)).collect()
    }

    pub fn document_count(&self) -> usize {
        self.documents.as_array().map_or(0, Vec::len)
    }

    /// The line of the last part of `path` that is there.
    pub fn line(&self, path: &ValuePath) -> usize {
        self.outline.follow(path).last().map_or(1, |visit| visit.line())
    }

    /// Charts often print a label twice, and Helm takes the last. That is harmless, unless the key
    /// is on the way to a value of ours.
    pub fn require_single_keys(&self, path: &ValuePath) -> Result<(), YamlError> {
        for (depth, (visit, segment)) in self.outline.follow(path).iter().zip(&path.0).enumerate() {
            let Segment::Key(key) = segment else { continue };
            let lines: Vec<_> = visit.parent.entries_named(key).map(|twin| twin.line()).collect();
            if let [first, second, ..] = lines[..] {
                let path = ValuePath(path.0[..=depth].to_vec());
                return Err(YamlError::Twice { path, first, second });
            }
        }
        Ok(())
    }

    /// Refuses a key that the map at `path` has twice.
    pub fn require_distinct_keys_in(&self, path: &ValuePath) -> Result<(), YamlError> {
        let visits = self.outline.follow(path);
        let Some(visit) = visits.get(path.0.len() - 1) else { return Ok(()) };
        let mut lines = HashMap::new();
        for key in visit.value.children.iter().step_by(2) {
            let Shape::Scalar { text, .. } = &key.shape else { continue };
            if let Some(first) = lines.insert(text, key.line) {
                return Err(YamlError::Twice { path: path.key(text), first, second: key.line });
            }
        }
        Ok(())
    }

    /// The same text with `scalar` at `path`, and with the maps above it where they are missing.
    pub fn with(&self, path: &ValuePath, scalar: &Value) -> Result<Self, YamlError> {
        let line = self.line(path);
        self.require_single_keys(path)?;
        // An alias for the value alone can be replaced; one for a map is shared.
        if let Some(visit) = self.outline.follow(&path.parent()).last()
            && visit.value.shape == Shape::Alias
        {
            let alias = self.text[visit.value.bytes.clone()].to_owned();
            return Err(YamlError::ThroughAlias { path: path.clone(), alias, line });
        }
        let mut refusal = YamlError::Uneditable { path: path.clone(), line };
        let mut wanted = self.documents.clone();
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
