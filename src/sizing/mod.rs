//! From measurements to requests, capacity and warnings. Pure: no engine, clock or file.

mod capacity;
mod doubt;
mod empty_dirs;
mod growth;
mod images;
mod largest;
mod pods;
mod request;
mod resize;
#[cfg(test)]
pub mod samples;
mod warning;
mod warnings;

pub use capacity::{Capacity, PodCapacity};
pub use doubt::Doubt;
pub use empty_dirs::EmptyDirNeed;
pub use largest::{Largest, Source, largest_requests};
pub use request::{Sizing, Term, fill_requests, reconcile_requests};
pub use resize::resize;
pub use warning::{Notice, Warning};
pub use warnings::{doubts_about, warnings};
