//! Turns measurements into requests, node capacity and warnings. It uses no engine, clock or file.

mod capacity;
mod empty_dirs;
mod growth;
mod images;
mod keys;
mod need;
mod observed;
mod other_rotation;
mod pod_demand;
mod pods;
mod projection;
mod request;
mod rotation;
pub mod samples;
mod scheduling;
mod warnings;

pub use crate::record::Measurement;
pub use capacity::{Capacity, NewPin, PodCapacity};
pub use empty_dirs::{EmptyDirNeed, MountedEmptyDir};
pub use keys::{GivenKey, Keys};
pub use need::{Largest, Need, needs_of};
pub use other_rotation::LogsUnknown;
pub use pod_demand::{ShippedRequest, ShippedRequests};
pub use projection::NoRate;
pub use request::{Sizing, Term, fill_requests, reconcile_requests};
pub use rotation::{RotatingLog, log_ceiling};
pub use scheduling::{ScheduledPods, Unscheduled, unscheduled};
pub use warnings::{
    LONGEST_SAFE_GAP, agrees_with_kubelet, is_gvisor, larger_than_a_node, pods_above_maximum,
    warnings,
};
