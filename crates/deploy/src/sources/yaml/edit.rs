//! Sets values in a YAML text, and proves that nothing else has changed.
//!
//! All the values are set together and the text is parsed again only once, so that the cost is not
//! the number of values times the length of the text.

use std::cmp::Reverse;
use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::Value;

use super::outline::{NodeKind, OutlineNode};
use super::splice::{FileStyle, Manner, Replacement, Splice};
use super::{ValuePath, Yaml, YamlError, is_filled_map};

/// A path, and the value that it is to hold.
pub type NewValue<'a> = (&'a ValuePath, &'a Value);

impl Yaml {
    /// Returns the same text with each of `values` set, and with the maps above them added where
    /// they are missing.
    pub fn with(&self, values: &[NewValue]) -> Result<Self, YamlError> {
        // An anchor comes before the maps that merge it. Working from the end of the file gives
        // those maps their own values first, so that an edit of the anchor no longer reaches them.
        let mut values = values.to_vec();
        values.sort_by_cached_key(|(path, _)| Reverse(self.offset(path)));
        for (path, _) in &values {
            self.require_editable(path)?;
        }
        self.with_all_or_by_halves(&values)
    }

    /// Refuses a path at which no value can be set, whatever the value is.
    pub fn require_editable(&self, path: &ValuePath) -> Result<(), YamlError> {
        let line = self.line(path);
        self.require_one_reading(path)?;
        if self.is_block_scalar(path) {
            return Err(YamlError::BlockScalar { path: path.clone(), line });
        }
        // An alias that stands for the value alone can be replaced. An alias for a map above the
        // value cannot be edited through, since that map is shared.
        if let Some(step) = self.outline.follow(&path.parent()).last()
            && matches!(step.value.kind, NodeKind::Alias(_))
        {
            let alias = self.text[step.value.bytes.clone()].to_owned();
            return Err(YamlError::ThroughAlias { path: path.clone(), alias, line });
        }
        Ok(())
    }

    /// Writes all of `values` at once if that works, and otherwise each half in turn. Halving
    /// isolates the value that needs another layout, or that must be refused.
    fn with_all_or_by_halves(&self, values: &[NewValue]) -> Result<Self, YamlError> {
        match self.written(values, Manner::Usual) {
            Err(_) if values.len() > 1 => {
                let (first, second) = values.split_at(values.len() / 2);
                self.with_all_or_by_halves(first)?.with_all_or_by_halves(second)
            }
            Err(refusal) => self.written(values, Manner::Unusual).map_err(|_| refusal),
            edited => edited,
        }
    }

    /// Writes `values` in the layout that `manner` chooses, and refuses unless parsing the new text
    /// shows those changes and no others.
    fn written(&self, values: &[NewValue], manner: Manner) -> Result<Self, YamlError> {
        let Some(&(path, _)) = values.first() else { return self.reparsed(self.text.clone()) };
        let uneditable = || YamlError::Uneditable { path: path.clone(), line: self.line(path) };
        let mut wanted = self.documents.clone();
        for (path, value) in values {
            path.set(&mut wanted, (*value).clone()).ok_or_else(uneditable)?;
        }
        let text = self.spliced(self.with_inherited(values), manner).ok_or_else(uneditable)?;
        let edited = self.reparsed(text).map_err(|_| uneditable())?;
        match ValuePath::differences(&wanted, &edited.documents).into_iter().next() {
            Some(other) if other == *path => return Err(uneditable()),
            Some(other) => return Err(YamlError::ReachesFurther { path: path.clone(), other }),
            None => {}
        }
        for (path, _) in values {
            edited.require_one_reading(path)?;
        }
        Ok(edited)
    }

    /// Parses `text`, and refuses unless it differs from this one only by `value` at `path`.
    pub(super) fn only_with(
        &self,
        text: Option<String>,
        path: &ValuePath,
        value: Value,
    ) -> Result<Self, YamlError> {
        let mut wanted = self.documents.clone();
        let edited =
            path.set(&mut wanted, value).and(text).and_then(|text| self.reparsed(text).ok());
        let uneditable = || YamlError::Uneditable { path: path.clone(), line: self.line(path) };
        edited.filter(|edited| edited.documents == wanted).ok_or_else(uneditable)
    }

    /// Returns `values`, preceded by the entries that their enclosing maps inherit through a `<<`
    /// merge key. Adding a key to a map hides all that the merge gave under that name, so the
    /// inherited entries must be written out.
    fn with_inherited<'a>(&'a self, values: &[NewValue<'a>]) -> Vec<(ValuePath, &'a Value)> {
        let mut all = IndexMap::new();
        for &(path, value) in values {
            if let Some(inherited) = self.inherited_map_above(path) {
                for leaf in inherited.leaves(&self.documents) {
                    let value = self.get(&leaf);
                    all.entry(leaf).or_insert(value);
                }
            }
            all.insert(path.clone(), value);
        }
        all.into_iter().collect()
    }

    /// Finds a map on the way to `path` that holds something, and is there only by a merge key.
    fn inherited_map_above(&self, path: &ValuePath) -> Option<ValuePath> {
        let spelled_out = self.outline.follow(path).len();
        let next = ValuePath(path.parent().0.get(..=spelled_out)?.to_vec());
        is_filled_map(self.get(&next)).then_some(next)
    }

    /// Returns the text with the `pending` values inserted. Where two need the same new map, the
    /// second waits for the next pass.
    fn spliced(&self, mut pending: Vec<(ValuePath, &Value)>, manner: Manner) -> Option<String> {
        let style = FileStyle::of(&self.text, &self.outline);
        let mut text = self.text.clone();
        let mut later_outline = None;
        loop {
            let outline = later_outline.as_ref().unwrap_or(&self.outline);
            let mut claimed = HashSet::new();
            let mut replacements = Vec::new();
            let mut waiting = Vec::new();
            for (path, value) in pending {
                let splice = Splice::new(&text, outline, style, &path, value);
                if claimed.insert(splice.claim()) {
                    replacements.push(splice.replacement(manner)?);
                } else {
                    waiting.push((path, value));
                }
            }
            text = replaced(&text, replacements)?;
            if waiting.is_empty() {
                return Some(text);
            }
            later_outline = Some(OutlineNode::of_documents(&text).ok()?);
            pending = waiting;
        }
    }
}

/// Returns `text` with all the `replacements` made, or `None` if two overlap.
fn replaced(text: &str, mut replacements: Vec<Replacement>) -> Option<String> {
    // A map and its last entry end at the same byte, and the entry's new lines must come first.
    replacements.sort_by_key(|one| (one.bytes.start, Reverse(one.depth)));
    let mut edited = String::new();
    let mut copied_up_to = 0;
    for Replacement { bytes, new, .. } in replacements {
        edited += text.get(copied_up_to..bytes.start)?;
        edited += &new;
        copied_up_to = bytes.end;
    }
    Some(edited + text.get(copied_up_to..)?)
}
