//! Parses a YAML text into values, with aliases and merge keys resolved.

use std::convert::identity;
use std::{fmt, iter};

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Error, NonFiniteFloatPolicy};

use super::error::{MAX_ALIASED_VALUES, MAX_DEPTH, YamlError};

/// A [`Value`] that can also be read from an integer too large for JSON, which it keeps as a
/// string.
struct AnyValue(Value);

pub fn documents_of(text: &str) -> Result<Value, YamlError> {
    // The parser's limits on counts are lifted, since our limits on the file's size and on aliases
    // already bound those counts.
    let budget = serde_saphyr::budget! {
        max_depth: MAX_DEPTH,
        max_events: usize::MAX,
        max_nodes: usize::MAX,
        max_documents: usize::MAX,
        max_aliases: usize::MAX,
        max_anchors: usize::MAX,
        max_merge_keys: usize::MAX,
        enforce_alias_anchor_ratio: false,
    };
    let options = serde_saphyr::options! {
        budget: budget,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_VALUES },
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        strict_booleans: true,
        // Kubernetes and Helm read a mode such as 0755 as octal.
        legacy_octal_numbers: true,
        ignore_binary_tag_for_string: true,
        with_snippet: false,
    };
    let documents = serde_saphyr::from_str_multiple_with_options::<AnyValue, Vec<_>>(text, options);
    let documents = documents.map_err(|error| explain(&error))?;
    let mut documents: Vec<_> = documents.into_iter().map(|document| document.0).collect();
    documents.retain(|document| !document.is_null());
    if documents.is_empty() {
        documents.push(Value::Null);
    }
    Ok(documents.into())
}

fn explain(error: &Error) -> YamlError {
    match error {
        Error::AliasError { error, .. } => explain(error),
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => YamlError::TooManyAliases,
        other => YamlError::Invalid(other.to_string()),
    }
}

impl<'de> Deserialize<'de> for AnyValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyVisitor).map(Self)
    }
}

struct AnyVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $type:ty => $convert:expr),* $(,)?) => {
        $(fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok($convert(value).into())
        })*
    };
}

impl<'de> Visitor<'de> for AnyVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a YAML value")
    }

    visit_scalars! {
        visit_bool: bool => identity,
        visit_i64: i64 => identity,
        visit_u64: u64 => identity,
        visit_f64: f64 => identity,
        visit_str: &str => identity,
        visit_i128: i128 => |number: i128| number.to_string(),
        visit_u128: u128 => |number: u128| number.to_string(),
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let next = || items.next_element().transpose();
        iter::from_fn(next).map(|item| item.map(|AnyValue(value)| value)).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let next = || entries.next_entry::<String, _>().transpose();
        iter::from_fn(next).map(|entry| entry.map(|(key, AnyValue(value))| (key, value))).collect()
    }
}
