//! The files that deploy pods, and the plan that judges and edits them.

pub mod mirror;
pub mod plan;
pub mod scratch;
pub mod sources;
