//! The settings and shared objects of a whole run of measurements.

use model::record::{Failure, FailureKind};
use units::{Bytes, Quantity};
use workload::Workload;

use super::redactor::Redactor;
use crate::backend::ProgressListener;

#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub workload: &'a Workload,
    pub settings: Settings,
    pub progress: &'a dyn ProgressListener,
    pub redactor: &'a Redactor,
}

/// How much of the machine a run may take.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How many pods run at once, unless all run together.
    pub jobs: usize,
    /// The most disk that one service may use. A service that grows past it is stopped.
    pub max_size: Bytes,
    /// A service is stopped when the engine's disk has less than this free.
    pub min_free: Bytes,
}

impl Settings {
    /// `real_limit` is the one that a cluster gave to the container, which may be below `max_size`.
    pub(super) fn check_size(&self, size: Bytes, real_limit: Option<Bytes>) -> Result<(), Failure> {
        if let Some(limit) = real_limit.filter(|limit| size > *limit && *limit < self.max_size) {
            let message = format!(
                "stopped at {size}, past the limit of {} that the cluster gave it. Where a limit \
                 follows the request, as on GKE Autopilot, --storage-request raises it",
                Quantity(limit)
            );
            return Err(Failure::new(FailureKind::SizeCap, message));
        }
        if size <= self.max_size {
            return Ok(());
        }
        let cap = Quantity(self.max_size);
        Err(Failure::new(
            FailureKind::SizeCap,
            format!("stopped at {size}, past the cap of {cap}: --max-size raises it"),
        ))
    }

    pub(super) fn check_free_space(&self, free: Bytes) -> Result<(), Failure> {
        if free >= self.min_free {
            return Ok(());
        }
        let floor = Quantity(self.min_free);
        let message = format!(
            "stopped with {free} free on the engine's disk, or above a node's eviction threshold: \
             make room, or lower --min-free from {floor}"
        );
        Err(Failure::new(FailureKind::DiskFull, message))
    }
}
