//! Recognises a rendered object that changed only because it holds a copy of the edited values,
//! such as a Secret that stores a chart's values.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use units::{Bytes, Quantity};

use crate::sources::{Amount, TargetContainer, ValuePath, Write, Yaml, text_of_scalar};

/// The amounts that an edit writes, and the sizes that it replaces.
pub struct WrittenValues {
    written: HashSet<NamedAmount>,
    replaced: HashSet<Bytes>,
}

/// An amount under its last two keys, as in `requests.cpu: 1`. A copy of the values keeps those
/// keys, and another setting that a chart derives from the amount does not.
#[derive(PartialEq, Eq, Hash)]
struct NamedAmount([String; 3]);

impl NamedAmount {
    fn at(path: &ValuePath, value: &Value) -> Self {
        let key_of = |path: &ValuePath| path.last_key().unwrap_or_default().to_owned();
        Self([key_of(&path.parent()), key_of(path), text_of_scalar(value)])
    }
}

impl WrittenValues {
    /// `measured` are the containers that the edit is for, as they were before it.
    pub fn of<'a>(writes: &[Write], measured: impl Iterator<Item = &'a TargetContainer>) -> Self {
        let written = writes.iter().filter_map(|write| match write {
            Write::Yaml { path, value } => Some(NamedAmount::at(path, value)),
            _ => None,
        });
        let replaced = measured.flat_map(|container| [&container.request, &container.limit]);
        Self {
            written: written.collect(),
            replaced: replaced.flatten().map(|amount: &Amount| amount.bytes).collect(),
        }
    }

    /// Says whether the value at `path` went from `old` to `new` only by gaining written values.
    pub fn explain(&self, path: &ValuePath, old: &Value, new: &Value) -> bool {
        if let Some(entries) = new.as_object().filter(|entries| !entries.is_empty()) {
            let explains_entry =
                |(key, value): (&String, &Value)| self.explain(&path.key(key), &Value::Null, value);
            return old.is_null() && entries.iter().all(explains_entry);
        }
        if self.written.contains(&NamedAmount::at(path, new)) {
            // Any other old value was not the one that the edit replaces, so it was no copy.
            let old_size = text_of_scalar(old).parse::<Quantity>();
            return old.is_null() || old_size.is_ok_and(|size| self.replaced.contains(&size.0));
        }
        let Some((old, new)) = embedded(old).zip(embedded(new)) else { return false };
        let changed = ValuePath::differences(&old, &new);
        !changed.is_empty()
            && changed.iter().all(|path| self.explain(path, path.get(&old), path.get(&new)))
    }
}

/// Returns the YAML or JSON that a string holds, plainly or in base64 as a Secret's data does.
fn embedded(value: &Value) -> Option<Value> {
    let decoded =
        value.as_str().and_then(|text| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok());
    let text = decoded.or(value.as_str().map(String::from))?;
    let documents = Yaml::parse(text).ok()?.documents;
    let is_structured = documents[0].is_object() || documents[0].is_array();
    is_structured.then_some(documents)
}
