//! Turns a container's meters into peaks, rises and series. It knows no engine.

mod contents;
mod meter;
mod sampler;
mod series;
mod track;

pub use meter::{Feed, Meter, Sample};
pub use sampler::{Phase, Sampler};
