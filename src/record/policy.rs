//! The settings that a result carries over from its workload, to be sized and applied with.

use serde::{Deserialize, Serialize};

use crate::units::{Bytes, Margin, Overflow, Percent};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub margin: Margin,
    pub round_to: Bytes,
}

impl Policy {
    /// `max(margin x tail, minimum)`, rounded up, and at least one rounding step.
    pub fn request(self, tail: Bytes, minimum: Option<Bytes>) -> Result<Bytes, Overflow> {
        let floor = minimum.unwrap_or_default().max(self.round_to);
        self.margin.apply(tail)?.max(floor).round_up_to(self.round_to)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub disk: Bytes,
    pub allocatable_disk: Bytes,
    pub allocatable_memory: Bytes,
    pub images: Bytes,
    pub eviction_threshold: Percent,
    pub samples: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServicePolicy {
    pub minimum: Option<Bytes>,
    pub memory: Option<Bytes>,
    pub pods_per_sample: u32,
    pub constant: Option<String>,
    pub constant_unit: Bytes,
    pub values_key: Option<String>,
}
