//! Kubernetes manifests.

mod interference;
mod objects;
mod replicas;
mod rules;
mod source;

pub use objects::*;
pub use rules::{add_limit_range, read_quota};
pub use source::Manifests;
