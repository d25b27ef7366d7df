//! Reads a manifest's fields, where one that is missing is empty and one of another type is an error.

use serde_json::Value;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub String);

pub type Read<T> = Result<T, Malformed>;

pub trait Fields {
    /// Of a string, a number or a boolean.
    fn text(&self, key: &str) -> Read<Option<String>>;
    fn required(&self, key: &str) -> Read<String>;
    /// A list of maps.
    fn maps(&self, key: &str) -> Read<&[Value]>;
    /// A list of strings.
    fn words(&self, key: &str) -> Read<Option<Vec<String>>>;
    /// Reads a list of strings, or one string alone.
    fn one_or_more(&self, key: &str) -> Read<Vec<String>>;
    /// Reads a map, or a list of `NAME=VALUE`. A name may stand alone, with no value.
    fn assignments(&self, key: &str) -> Read<Vec<(String, Option<String>)>>;
}

impl Fields for Value {
    fn text(&self, key: &str) -> Read<Option<String>> {
        match &self[key] {
            Value::Null => Ok(None),
            value => scalar(value).map(Some).ok_or_else(|| must_be(key, "a string")),
        }
    }

    fn required(&self, key: &str) -> Read<String> {
        self.text(key)?
            .filter(|text| !text.is_empty())
            .ok_or(Malformed(format!("`{key}` is missing")))
    }

    fn maps(&self, key: &str) -> Read<&[Value]> {
        match &self[key] {
            Value::Null => Ok(&[]),
            Value::Array(items) if items.iter().all(Value::is_object) => Ok(items),
            _ => Err(must_be(key, "a list of maps")),
        }
    }

    fn words(&self, key: &str) -> Read<Option<Vec<String>>> {
        if self[key].is_null() {
            return Ok(None);
        }
        let words = self[key]
            .as_array()
            .and_then(|items| items.iter().map(scalar).collect::<Option<Vec<_>>>());
        // Kubernetes takes an empty list for none.
        Ok(Some(words.ok_or_else(|| must_be(key, "a list of strings"))?)
            .filter(|words| !words.is_empty()))
    }

    fn one_or_more(&self, key: &str) -> Read<Vec<String>> {
        match scalar(&self[key]) {
            Some(one) => Ok(vec![one]),
            None => Ok(self.words(key)?.unwrap_or_default()),
        }
    }

    fn assignments(&self, key: &str) -> Read<Vec<(String, Option<String>)>> {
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

fn must_be(key: &str, kind: &str) -> Malformed {
    Malformed(format!("`{key}` must be {kind}"))
}
