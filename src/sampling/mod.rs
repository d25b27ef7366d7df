//! Turns the samples from a container's meters into peaks, rises and time series. It does not
//! depend on any engine.

mod contents;
mod figure_readings;
mod file_growth;
mod fit;
mod history;
mod logs;
mod meter;
mod pod_usage;
mod sampler;
mod series;

pub use file_growth::{FilesAt, rate_of_files};
pub use fit::steady_rate;
pub use history::Snapshot;
pub use logs::Logs;
pub use meter::{Meter, MeterChannels, Sample};
pub use pod_usage::PodUsage;
pub use sampler::{Phase, Sampler};
