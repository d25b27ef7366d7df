//! Keeps a large tree's total up to date from inotify's events, so that a reading costs only as
//! much as has changed.
//!
//! inotify misses writes through `mmap`, its queue overflows, and its watches run out. So a full
//! walk stays the judge, and whatever goes wrong here leads back to walking.

mod books;
mod events;
mod judge;
mod reader;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod tracker;

pub use reader::Reader;
