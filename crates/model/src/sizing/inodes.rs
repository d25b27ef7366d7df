//! How many inodes a node has, and how many of them pods can use.

use units::Bytes;

use crate::record::Node;

/// By default, mke2fs makes one inode for this much disk.
pub const DISK_PER_INODE: Bytes = Bytes(16 << 10);
/// The kubelet evicts when fewer than one inode in this many is free.
const INODES_PER_SPARE: u64 = 20;

pub fn inode_count(node: &Node) -> u64 {
    node.inodes.unwrap_or(node.disk.0 / DISK_PER_INODE.0)
}

pub fn usable_inodes(node: &Node) -> u64 {
    inode_count(node) - inode_count(node) / INODES_PER_SPARE
}
