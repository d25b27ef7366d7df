//! Reads a Kubernetes quantity of bytes, such as `2Gi`, from a YAML file.

use std::fmt;

use serde::Serialize;
use serde_json::Value;
use units::{Bytes, Quantity};

use super::yaml::YamlError;
use super::{TargetError, ValuePath, Yaml};

/// Kubernetes' name for the resource.
pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
/// The other name that charts give to `ephemeral-storage`, since a template's dot syntax cannot
/// reach a key with a dash.
pub const CAMEL_CASE: &str = "ephemeralStorage";

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Amount {
    pub bytes: Bytes,
    /// The amount as the file spells it, kept only if it ends in `m`. That suffix means thousandths
    /// of a byte, where `Mi` was surely meant.
    #[serde(skip)]
    in_thousandths: Option<String>,
}

impl From<Bytes> for Amount {
    fn from(bytes: Bytes) -> Self {
        Self { bytes, in_thousandths: None }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.in_thousandths {
            Some(text) => f.write_str(text),
            None => Quantity(self.bytes).fmt(f),
        }
    }
}

impl Amount {
    pub fn read(yaml: &Yaml, path: &ValuePath) -> Result<Option<Self>, TargetError> {
        yaml.require_one_reading(path)?;
        let text = match yaml.get(path) {
            Value::Null => return require_maps_above(yaml, path).map(|()| None),
            // Kubernetes refuses the line break that most block scalars end in.
            Value::String(text) if text.ends_with('\n') && yaml.is_block_scalar(path) => {
                let line = yaml.line(path);
                return Err(YamlError::BlockScalar { path: path.clone(), line }.into());
            }
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        let Quantity(bytes) =
            text.parse::<Quantity>().map_err(|cause| TargetError::BadQuantity {
                path: path.clone(),
                line: yaml.line(path),
                cause: cause.to_string(),
            })?;
        Ok(Some(Self { bytes, in_thousandths: text.ends_with('m').then_some(text) }))
    }

    /// Returns the amount for use in a message, with a hint if `m` was written for `Mi`.
    pub fn explained(&self) -> String {
        match self.in_thousandths.as_ref().and_then(|text| text.strip_suffix('m')) {
            Some(number) => {
                format!("`{number}m`, in thousandths of a byte (did you mean {number}Mi?)")
            }
            None => self.to_string(),
        }
    }
}

/// Returns a string's own text, and any other value as JSON spells it.
pub fn text_of_scalar(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn require_maps_above(yaml: &Yaml, path: &ValuePath) -> Result<(), TargetError> {
    let parent = path.parent();
    match yaml.get(&parent) {
        Value::Object(_) => Ok(()),
        _ if path.last_key().is_none() => Ok(()),
        Value::Null => require_maps_above(yaml, &parent),
        _ => Err(TargetError::NotAMap { line: yaml.line(&parent), path: parent }),
    }
}
