//! Stops a workload before it harms the machine.

use super::Options;
use super::diagnosis::fail;
use crate::record::{Failure, FailureKind};
use crate::units::{Bytes, Quantity};

impl Options {
    pub(super) fn check_size(&self, size: Bytes) -> Result<(), Failure> {
        if size <= self.max_size {
            return Ok(());
        }
        let cap = Quantity(self.max_size);
        Err(fail(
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
            "stopped with {free} free on the engine's disk: make room, or lower --min-free from {floor}"
        );
        Err(fail(FailureKind::DiskFull, message))
    }
}
