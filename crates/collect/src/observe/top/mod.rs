//! Works out what fills each node, how close it is to evicting, and which of its pods would go first.

mod cause;
mod disks;
mod limits;
mod node;
mod ranking;
mod survey;
mod thresholds;

pub use cause::{Cause, Culprit, LargePart, Suspect, SuspectKind, UnusedImage};
pub use disks::{Disk, DiskRole};
pub use limits::NearLimit;
pub use node::{NodeTop, PodTop};
pub use ranking::Shortage;
pub use survey::{PendingPod, Survey, survey};
