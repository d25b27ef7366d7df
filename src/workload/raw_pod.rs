//! The values that describe a pod, as they are written.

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

/// A path, for a directory that only this service sees; or a table, for one that its pod shares.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Directory {
    Private(String),
    Shared(SharedDirectory),
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SharedDirectory {
    /// There is one directory for each name in a pod.
    pub name: String,
    /// Where this service sees it.
    pub path: String,
    /// Shows only this directory inside it, as `subPath` does.
    pub sub_path: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LocalTree {
    /// A directory or a file, relative to the workload file.
    pub from: String,
    /// Where the container sees it.
    pub path: String,
}

/// A string for `sh -c`, an argv, or a port.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Ready {
    Shell(String),
    Argv(Vec<String>),
    Port(ReadyPort),
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadyPort {
    /// A port that must take connections.
    pub tcp: Option<u16>,
    /// A path whose GET must get a status from 200 to 399.
    pub http: Option<String>,
    /// For `http`. Default 80.
    pub port: Option<u16>,
}

// By hand, since an untagged derive would swallow the name of a misspelt key.

impl<'de> Deserialize<'de> for Directory {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        UntaggedEnumVisitor::new()
            .expecting("a path, or a table with `name` and `path`")
            .string(|path| Ok(Self::Private(path.to_owned())))
            .map(|table| table.deserialize().map(Self::Shared))
            .deserialize(deserializer)
    }
}

impl<'de> Deserialize<'de> for Ready {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        UntaggedEnumVisitor::new()
            .expecting("a command, or a table with `tcp` or `http`")
            .string(|script| Ok(Self::Shell(script.to_owned())))
            .seq(|argv| argv.deserialize().map(Self::Argv))
            .map(|table| table.deserialize().map(Self::Port))
            .deserialize(deserializer)
    }
}
