//! The values of a workload file that can be written in more than one form.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A command is a list of a program and its arguments, or one string for `sh -c`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a list of strings, or one string for `sh -c`")]
pub enum Command {
    Shell(String),
    Argv(Vec<String>),
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false or the name of a Docker network")]
pub enum Network {
    Enabled(bool),
    Named(String),
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string or a number")]
pub enum Scalar {
    Text(String),
    Integer(i64),
    Float(f64),
}

impl Scalar {
    pub fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Integer(number) => number.to_string(),
            Self::Float(number) => number.to_string(),
        }
    }
}
