//! Tests that measure, on the engine that `docker` finds. They make their own images from this
//! machine's tools, so they need Linux.

mod engines;
mod faults;
mod filesystems;
mod first_steps;
mod growth;
mod guards;
mod images;
mod interrupts;
mod kinds;
mod large_layers;
pub mod life;
mod manifests;
mod measure;
mod on_disk;
mod pauses;
mod pins;
pub mod pods;
pub mod probes;
mod runaways;
mod saving;
mod secrets;
mod tails;
mod unseen;
mod watching;
mod whole_job;
