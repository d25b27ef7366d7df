//! Reads the history of pods from Prometheus, including that of pods which are gone.

mod address;
mod client;
mod cluster_facts;
mod error;
mod exporters;
mod history;
mod lives;
mod pod_facts;
mod query;
mod series;
mod totals;

pub use address::{Address, Headers};
pub use client::Prometheus;
pub use history::HistoryRequest;
