//! Reads a container's layer in one of three ways, called probes: directly from this process, with
//! our own program in an extra container, or with `du` in one.

mod choice;
mod du;
mod locate;
mod meters;
mod probe;

pub use choice::{ProbeChoice, ProbeOpener};
pub use meters::{count_logs, on_disk_meter, size_rw_meter};
pub use probe::Probe;
