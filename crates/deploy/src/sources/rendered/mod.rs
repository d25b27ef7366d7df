//! A source as Helm, kustomize or a command renders it.

mod candidates;
mod proof;
mod rendering;
mod search;
mod side_effects;
mod source;
mod tracer;

pub use candidates::{ChartFiles, ChartValues};
pub use rendering::{Renderer, Rendering};
