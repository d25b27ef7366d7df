//! Reads a `values_key`, the path that says where a container's `resources` are in a Helm values
//! file.

use serde_json::Value;

use super::ValuePath;
use crate::sources::names::listed_out_of;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum KeyError {
    #[error("`{0}` is not a values key: write it as web, ., .a.b, .a[0], .a[name=b] or .a.\"b.c\"")]
    Malformed(String),
    #[error(
        "there is no `{name}` (found there: {found}): mend `values_key` in the workload or pass \
         --key; for a chart with `resources` at its top level it is \".\". In a file of overrides, \
         `apply --create` with --render adds it"
    )]
    Missing { name: String, found: String },
    #[error("`{list}` has no item {wanted} (found there: {found})")]
    NoItem { list: ValuePath, wanted: String, found: String },
    #[error("several items of `{list}` have {wanted}: give the item's number")]
    SeveralItems { list: ValuePath, wanted: String },
}

#[derive(Debug, PartialEq)]
enum KeyPart<'a> {
    Key(&'a str),
    Index(usize),
    /// The item of a list whose `field` has this `value`.
    Item {
        field: &'a str,
        value: &'a str,
    },
}

/// Splits a values key into its parts, or returns `None` if it is malformed. A plain key such as
/// `web` means `services.web`, as in agent-env. A key that starts with a dot is a path from the
/// top, as in Helm's `.Values`.
fn parts_of(key: &str) -> Option<Vec<KeyPart<'_>>> {
    if !key.starts_with('.') {
        return Some(vec![KeyPart::Key("services"), KeyPart::Key(key)]);
    }
    let mut parts = Vec::new();
    let mut rest = key;
    while !matches!(rest, "" | ".") {
        let (part, after) = split_first_part(rest)?;
        parts.push(part);
        rest = after;
    }
    Some(parts)
}

/// Reads one `.key`, `."quoted key"`, `[0]` or `[field=value]`, and returns the text after it too.
fn split_first_part(text: &str) -> Option<(KeyPart<'_>, &str)> {
    if let Some(quoted) = text.strip_prefix(".\"") {
        let (key, rest) = quoted.split_once('"')?;
        return Some((KeyPart::Key(key), rest));
    }
    if let Some(bracketed) = text.strip_prefix('[') {
        let (inside, rest) = bracketed.split_once(']')?;
        let part = match inside.split_once('=') {
            Some((field, value)) => KeyPart::Item { field, value: value.trim_matches('"') },
            None => KeyPart::Index(inside.parse().ok()?),
        };
        return Some((part, rest));
    }
    let plain = text.strip_prefix('.')?;
    let key_length = plain.find(['.', '[']).unwrap_or(plain.len());
    let (key, rest) = plain.split_at(key_length);
    if key.is_empty() { None } else { Some((KeyPart::Key(key), rest)) }
}

/// Returns the path that `key` names in the first of `documents`. Maps on the way may be missing
/// from the file, but list items may not.
pub fn resolve(key: &str, documents: &Value) -> Result<ValuePath, KeyError> {
    let mut path = ValuePath::document(0);
    for part in parts_of(key).ok_or_else(|| KeyError::Malformed(key.to_owned()))? {
        let here = path.get(documents);
        let items = here.as_array().map_or(&[][..], Vec::as_slice);
        let (indices, wanted): (Vec<usize>, _) = match part {
            KeyPart::Key(key) => {
                path = path.key(key);
                continue;
            }
            KeyPart::Index(index) => {
                let matching = if index < items.len() { vec![index] } else { Vec::new() };
                (matching, index.to_string())
            }
            KeyPart::Item { field, value } => {
                let matching = (0..items.len()).filter(|index| items[*index][field] == value);
                (matching.collect(), format!("{field}={value}"))
            }
        };
        path = match indices[..] {
            [index] => path.index(index),
            [] => return Err(KeyError::NoItem { list: path, wanted, found: contents_of(here) }),
            _ => return Err(KeyError::SeveralItems { list: path, wanted }),
        };
    }
    Ok(path)
}

pub fn require_present(path: &ValuePath, documents: &Value) -> Result<(), KeyError> {
    if path.find(documents).is_some() {
        return Ok(());
    }
    let mut above = std::iter::successors(Some(path.parent()), |path| Some(path.parent()));
    let found = above.find_map(|path| path.find(documents)).map(contents_of).unwrap_or_default();
    Err(KeyError::Missing { name: path.to_string(), found })
}

/// Lists a map's keys or a list's items for a message, as a values key would name them.
pub fn contents_of(value: &Value) -> String {
    let item = |(index, item): (usize, &Value)| match item["name"].as_str() {
        Some(name) => format!("[name={name}]"),
        None => format!("[{index}]"),
    };
    match value {
        Value::Object(map) => listed_out_of(map.len(), map.keys().cloned()),
        Value::Array(items) => listed_out_of(items.len(), items.iter().enumerate().map(item)),
        _ => "nothing".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reaches_maps_list_items_and_dotted_keys() {
        let documents = json!([{"list": [{"name": "a"}, {"name": "b.c"}, {"name": "a"}]}]);
        let shown = |key| match resolve(key, &documents) {
            Ok(path) => path.to_string(),
            Err(error) => error.to_string(),
        };
        for (key, expected) in [
            ("web", "services.web"),
            ("a.b", "services.\"a.b\""),
            (".", ""),
            (".a.b", "a.b"),
            (".sites.\"a.example.org\".x", "sites.\"a.example.org\".x"),
            (".list[2].x", "list[2].x"),
            (".list[name=b.c]", "list[1]"),
            (".list[3]", "`list` has no item 3 (found there: [name=a], [name=b.c], [name=a])"),
            (".list[name=a]", "several items of `list` have name=a: give the item's number"),
        ] {
            assert_eq!(shown(key), expected);
        }
        for key in ["..a", ".a[", ".a[x]", ".\"a", ".a[0]b"] {
            assert_eq!(resolve(key, &documents), Err(KeyError::Malformed(key.into())));
        }
    }
}
