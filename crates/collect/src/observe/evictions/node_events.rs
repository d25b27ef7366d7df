//! A node's own events of disk pressure, which it may have without evicting any pod.

use jiff::Timestamp;
use serde::Serialize;

pub const REASONS: [&str; 4] =
    ["EvictionThresholdMet", "NodeHasDiskPressure", "ImageGCFailed", "FreeDiskSpaceFailed"];

#[derive(Clone, Debug, Serialize)]
pub struct NodeEvent {
    pub node: String,
    pub reason: String,
    pub message: String,
    pub count: u64,
    /// When it last happened.
    pub time: Option<Timestamp>,
}

impl NodeEvent {
    pub fn is_about_storage(&self) -> bool {
        // The kubelet gives this one reason to memory and processes too.
        let is_for_another_resource = self.reason == "EvictionThresholdMet"
            && !self.message.contains("ephemeral-storage")
            && !self.message.contains("inodes");
        REASONS.contains(&self.reason.as_str()) && !is_for_another_resource
    }
}
