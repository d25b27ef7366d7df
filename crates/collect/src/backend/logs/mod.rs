//! Works out the disk space that a kubelet would spend on a container's output. Every backend
//! counts it this way.

mod counter;
mod cri;

pub use counter::LogCounter;
