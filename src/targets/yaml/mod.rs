//! YAML text, read twice: for where its parts are, and for what it means.
//!
//! An edit is made from the first reading, and kept only if the second says that it changes one
//! value and no other, with aliases and merge keys resolved.

mod meaning;
mod outline;
mod path;
mod splice;
#[cfg(test)]
mod tests;

use serde_json::Value;

use outline::{Node, Shape};
pub use path::{Segment, ValuePath};
use splice::Splice;

/// The schemas in custom resource definitions reach about 40.
const MAX_DEPTH: usize = 100;
/// Nested aliases can make a small file stand for billions of values.
const MAX_ALIASED_VALUES: usize = 1_000_000;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum YamlError {
    #[error("not valid YAML: {0}")]
    Invalid(String),
    #[error("not valid YAML: `{path}` is given twice, on lines {first} and {second}")]
    Twice { path: ValuePath, first: usize, second: usize },
    #[error("line {0} is nested more than {MAX_DEPTH} levels deep, which is the limit")]
    TooDeep(usize),
    #[error(
        "line {0} has a key that is null, a map or a list, which Helm and Kubernetes do not read. \
         If this is a template, name its values file, or what it renders"
    )]
    OddKey(usize),
    #[error(
        "with its aliases written out it passes a limit: they may stand for {MAX_ALIASED_VALUES} \
         values or 64Mi of text, {MAX_DEPTH} levels deep"
    )]
    TooManyAliases,
    #[error(
        "`{path}` is reached through the alias {alias} on line {line}, so an edit would reach \
         whatever shares that anchor: give it a map of its own"
    )]
    ThroughAlias { path: ValuePath, alias: String, line: usize },
    #[error(
        "setting `{path}` would also change `{other}`, through an anchor, an alias or a merge \
         key: give it a map of its own"
    )]
    ReachesFurther { path: ValuePath, other: ValuePath },
    #[error("cannot edit `{path}` as line {line} writes it: set it by hand")]
    Uneditable { path: ValuePath, line: usize },
}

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
                Some(other) => refusal = YamlError::ReachesFurther { path: path.clone(), other },
            }
        }
        Err(refusal)
    }
}
