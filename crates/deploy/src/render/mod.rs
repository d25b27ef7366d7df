//! Runs Helm, kustomize or the user's own command on a copy of a file.

mod chart;
mod command;
mod helm;
mod kustomize;
mod mirror;
mod program;
mod recipe;
mod scratch;

pub(crate) use chart::read_chart;
pub(crate) use helm::{Chart, Charts, HelmTemplate, dependencies_of};
pub(crate) use kustomize::KustomizeBuild;
pub(crate) use mirror::Mirror;
pub(crate) use recipe::KUSTOMIZATION_NAMES;
pub use recipe::{RenderOptions, ShellLine};
pub(crate) use scratch::SharedScratch;
