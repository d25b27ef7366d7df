//! Finds the evictions for storage that pods and events still tell of.

mod bursts;
mod cause;
mod finder;
mod saved;

pub use bursts::{Burst, bursts};
pub use cause::Cause;
pub use finder::{Eviction, EvictionFinder, PastEvictions};
