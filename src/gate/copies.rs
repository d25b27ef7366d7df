//! Recognises a rendered object that changed only because it holds a copy of the edited values,
//! such as a Secret that stores a chart's values.

use std::collections::HashSet;

use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::Value;

use crate::targets::{CAMEL_CASE, EPHEMERAL_STORAGE, ValuePath, Write, Yaml, text_of_scalar};

/// The values that an edit writes, as text.
#[derive(Default)]
pub struct WrittenValues {
    /// The ephemeral-storage sizes, which are distinctive enough to be recognised under any key.
    sizes: HashSet<String>,
    /// The other amounts, such as a CPU's, each with the name of its resource.
    others: HashSet<(String, String)>,
}

impl WrittenValues {
    pub fn of(writes: &[Write]) -> Self {
        let mut written = Self::default();
        for write in writes {
            let Write::Yaml { path, scalar } = write else { continue };
            match path.last_key().unwrap_or_default() {
                EPHEMERAL_STORAGE | CAMEL_CASE => written.sizes.insert(text_of_scalar(scalar)),
                name => written.others.insert((name.to_owned(), text_of_scalar(scalar))),
            };
        }
        written
    }

    /// Says whether the value at `path` went from `old` to `new` only by gaining written values.
    pub fn explain(&self, path: &ValuePath, old: &Value, new: &Value) -> bool {
        if let Some(entries) = new.as_object().filter(|entries| !entries.is_empty()) {
            let explains_entry =
                |(key, value): (&String, &Value)| self.explain(&path.key(key), &Value::Null, value);
            return old.is_null() && entries.iter().all(explains_entry);
        }
        let text = text_of_scalar(new);
        let name = path.last_key().unwrap_or_default().to_owned();
        if self.sizes.contains(&text) || self.others.contains(&(name, text)) {
            return true;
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
        ByteString::deserialize(value).ok().and_then(|bytes| String::from_utf8(bytes.0).ok());
    let text = decoded.or(value.as_str().map(String::from))?;
    let documents = Yaml::parse(text).ok()?.documents;
    let is_structured = documents[0].is_object() || documents[0].is_array();
    is_structured.then_some(documents)
}
