//! The disk that a kubelet would spend on a container's output.

mod cri;
mod follower;
mod rotation;

pub use follower::{LogFollower, SharedLog};
