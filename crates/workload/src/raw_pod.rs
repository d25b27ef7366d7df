//! The values that a workload file's keys take, as they are written. Most have several forms.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_untagged::UntaggedEnumVisitor;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false or \"sidecar\"")]
pub enum Init {
    Enabled(bool),
    Lasting(Sidecar),
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Sidecar {
    Sidecar,
}

/// A mounted directory. Write a path for one that only this service sees, or a table for one that
/// the services of a pod share.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Directory {
    Private(String),
    Shared(SharedDirectory),
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SharedDirectory {
    /// The directory's name. The services of a pod that give the same name share one directory.
    pub name: String,
    /// The path at which this service sees the directory.
    pub path: String,
    /// A subdirectory to mount in place of the whole directory, as with Kubernetes' `subPath`.
    pub sub_path: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LocalTree {
    /// The local directory or file to copy, relative to the workload file.
    pub from: String,
    /// The path at which the container sees the copy.
    pub path: String,
}

/// A readiness check: a string for `sh -c`, a list of a program and its arguments, or a table that
/// names a port.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "Ready")]
pub enum RawReady {
    Shell(String),
    Argv(Vec<String>),
    Port(ReadyPort),
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadyPort {
    /// A port that must accept TCP connections.
    pub tcp: Option<u16>,
    /// A path for which an HTTP GET must return a status from 200 to 399.
    pub http: Option<String>,
    /// The port that the `http` request goes to. Default 80.
    pub port: Option<u16>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Probe")]
pub struct RawProbe {
    /// The command to repeat. Its exit code is ignored.
    pub run: Command,
    /// The time from the start of one run to the start of the next. Default 10s.
    pub every: Option<String>,
    /// The time after which one run is killed, as with `timeoutSeconds`. Default 1s.
    pub timeout: Option<String>,
}

// These two are not derived, since the error of an untagged derive would not name a misspelt key.

impl<'de> Deserialize<'de> for Directory {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        UntaggedEnumVisitor::new()
            .expecting("a path, or a table with `name` and `path`")
            .string(|path| Ok(Self::Private(path.to_owned())))
            .map(|table| table.deserialize().map(Self::Shared))
            .deserialize(deserializer)
    }
}

impl<'de> Deserialize<'de> for RawReady {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        UntaggedEnumVisitor::new()
            .expecting("a command, or a table with `tcp` or `http`")
            .string(|script| Ok(Self::Shell(script.to_owned())))
            .seq(|argv| argv.deserialize().map(Self::Argv))
            .map(|table| table.deserialize().map(Self::Port))
            .deserialize(deserializer)
    }
}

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
