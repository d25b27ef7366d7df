//! Keeps a large tree's total up to date from inotify's events, so that a reading costs only as
//! much as has changed.
//!
//! inotify misses writes through `mmap`, so files with holes are looked at without an event. Its
//! queue also overflows, and its watches run out. So a full walk has the last word, and whatever
//! goes wrong here leads back to walking.

mod directory;
mod events;
mod reader;
mod share;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod totals;
mod watched_tree;

pub use reader::PlanReader;
