//! From measurements to requests, capacity and verdicts. Pure: no engine, clock or file.

mod capacity;
mod expect;
mod images;
mod largest;
mod request;
mod resize;
#[cfg(test)]
pub mod samples;
mod verdict;
mod warnings;

pub use capacity::{Capacity, ServiceCapacity};
pub use expect::{Expectation, missing_combinations};
pub use largest::{Largest, Source, largest_by, largest_requests};
pub use request::{Sizing, Term, fill_requests, requests_follow};
pub use resize::resize;
pub use verdict::Verdict;
pub use warnings::{Notice, warnings};
