//! Works out how close each node is to evicting for storage, and which of its pods would go first.

mod disks;
mod limits;
mod node;
mod ranking;
mod survey;
mod thresholds;

pub use disks::{Disk, DiskRole};
pub use limits::NearLimit;
pub use node::{NodeTop, PodTop};
pub use ranking::Shortage;
pub use survey::{Survey, survey};
