//! Reads a container's layer, its SizeRw and its logs, whoever started it.
//!
//! The container is known here only as a `ContainerView`, which cannot change it. Two things help a
//! reading along but touch the container, so only its maker can hand them in: a [`PutMarker`] and
//! a [`HoldStill`].

mod choice;
mod du;
mod locate;
mod many;
mod meters;
mod probe;

pub use choice::{EmptyDir, ProbeChoice, ProbeOpener, PutMarker};
pub use many::{LayerReaders, NoReader};
pub use meters::{HoldStill, count_logs, on_disk_meter, size_rw_meter};
pub use probe::Probe;
