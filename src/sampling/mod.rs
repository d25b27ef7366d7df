//! Turns a container's meters into peaks, rises and series. It knows no engine.

mod contents;
mod fit;
mod history;
mod ledger;
mod logs;
mod meter;
mod sampler;
mod series;
mod track;

pub use fit::steady_rate;
pub use history::Snapshot;
pub use ledger::Ledger;
pub use logs::{Logs, Written};
pub use meter::{Feed, Meter, Sample};
pub use sampler::{Phase, Sampler};
