//! Reads the fields of a manifest or a Compose file. A missing field counts as empty, and one of
//! the wrong type is an error.

use deploy::sources::boolean_in_yaml_1_1;
use deploy::sources::interpolation::BadReference;
use serde_json::Value;

use crate::env_file::EnvFileError;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub String);

impl From<BadReference> for Malformed {
    fn from(error: BadReference) -> Self {
        Self(error.to_string())
    }
}

impl From<EnvFileError> for Malformed {
    fn from(error: EnvFileError) -> Self {
        Self(error.to_string())
    }
}

pub type FieldResult<T> = Result<T, Malformed>;

pub trait Fields {
    /// Reads a string, a number or a boolean as text.
    fn text(&self, key: &str) -> FieldResult<Option<String>>;
    /// Reads text that must be present and not empty.
    fn required(&self, key: &str) -> FieldResult<String>;
    /// Reads a list of maps.
    fn maps(&self, key: &str) -> FieldResult<&[Value]>;
    /// Reads a list of strings. Returns `None` if the list is missing or empty.
    fn words(&self, key: &str) -> FieldResult<Option<Vec<String>>>;
    /// Reads a list of strings, or one string alone.
    fn one_or_more(&self, key: &str) -> FieldResult<Vec<String>>;
    /// Reads a map, or a list of `NAME=VALUE`. A name may stand alone, with no value.
    fn assignments(&self, key: &str) -> FieldResult<Vec<(String, Option<String>)>>;
}

impl Fields for Value {
    fn text(&self, key: &str) -> FieldResult<Option<String>> {
        match &self[key] {
            Value::Null => Ok(None),
            value => scalar(value).map(Some).ok_or_else(|| must_be(key, "a string")),
        }
    }

    fn required(&self, key: &str) -> FieldResult<String> {
        self.text(key)?
            .filter(|text| !text.is_empty())
            .ok_or(Malformed(format!("`{key}` is missing")))
    }

    fn maps(&self, key: &str) -> FieldResult<&[Value]> {
        match &self[key] {
            Value::Null => Ok(&[]),
            Value::Array(items) if items.iter().all(Value::is_object) => Ok(items),
            _ => Err(must_be(key, "a list of maps")),
        }
    }

    fn words(&self, key: &str) -> FieldResult<Option<Vec<String>>> {
        if self[key].is_null() {
            return Ok(None);
        }
        let words = self[key]
            .as_array()
            .and_then(|items| items.iter().map(scalar).collect::<Option<Vec<_>>>());
        let words = words.ok_or_else(|| must_be(key, "a list of strings"))?;
        // Kubernetes treats an empty list as a missing one.
        Ok(if words.is_empty() { None } else { Some(words) })
    }

    fn one_or_more(&self, key: &str) -> FieldResult<Vec<String>> {
        match scalar(&self[key]) {
            Some(one) => Ok(vec![one]),
            None => Ok(self.words(key)?.unwrap_or_default()),
        }
    }

    fn assignments(&self, key: &str) -> FieldResult<Vec<(String, Option<String>)>> {
        if let Some(entries) = self[key].as_object() {
            return entries.keys().map(|name| Ok((name.clone(), self[key].text(name)?))).collect();
        }
        let split = |entry: String| match entry.split_once('=') {
            Some((name, value)) => (name.to_owned(), Some(value.to_owned())),
            None => (entry, None),
        };
        Ok(self.words(key)?.into_iter().flatten().map(split).collect())
    }
}

pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// Says whether `value` is true to kubectl, which reads YAML 1.1 and so also takes `yes` and `on`.
pub fn is_true(value: &Value) -> bool {
    *value == true || value.as_str().and_then(boolean_in_yaml_1_1) == Some(true)
}

/// Says whether `value` asks for nothing: it is missing, empty, or false in YAML 1.1.
pub fn is_unset(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty() || boolean_in_yaml_1_1(text) == Some(false),
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty(),
        _ => false,
    }
}

fn must_be(key: &str, kind: &str) -> Malformed {
    Malformed(format!("`{key}` must be {kind}"))
}
