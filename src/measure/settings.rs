//! What holds for a whole run.

use super::redactor::Redactor;
use crate::backend::Observer;
use crate::record::{Failure, FailureKind};
use crate::units::{Bytes, Quantity};

#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub settings: Settings,
    pub observer: &'a dyn Observer,
    pub redactor: &'a Redactor,
}

/// How much of the machine a run may take.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How many pods run at once.
    pub jobs: usize,
    /// A service that grows past this is stopped.
    pub max_size: Bytes,
    /// So is one that leaves the engine's disk less than this.
    pub min_free: Bytes,
}

impl Settings {
    pub(super) fn check_size(&self, size: Bytes) -> Result<(), Failure> {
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
