//! Runs Helm, kustomize or the user's own command on a copy of a file.

mod chart;
mod command;
mod mirror;
mod recipe;
mod scratch;

pub use recipe::{RenderOptions, ShellLine, is_same_file};
