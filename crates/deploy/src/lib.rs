//! The files that deploy pods, and the plan that judges and edits them.

mod parallel;
pub mod plan;
pub mod render;
pub mod repository;
pub mod sources;
