//! The files that deploy pods, and the plan that judges and edits them.

pub mod plan;
pub mod render;
pub mod repository;
pub mod sources;
