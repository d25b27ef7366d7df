//! Turns the readings of a container's size into peaks, rises and time series. Nothing here depends
//! on any engine.

mod contents;
mod figure_readings;
mod file_growth;
mod fit;
mod history;
mod meter;
mod pod_usage;
mod sampler;

pub use contents::breakdown_of;
pub use file_growth::{FilesAt, rate_of_files};
pub use fit::steady_rate;
pub use history::{Logs, Snapshot};
pub use meter::{Meter, MeterChannels, Sample};
pub use pod_usage::PodUsage;
pub use sampler::{Phase, Sampler};
