//! Finds the evictions for storage that pods and events still tell of.

mod bursts;
mod cause;
mod finder;
mod next_step;
mod node_events;
mod pasted;
mod saved;

pub use bursts::{Burst, bursts};
pub use cause::Cause;
pub use finder::{Eviction, EvictionFinder, LimitOrigin, PastEvictions};
pub use node_events::NodeEvent;
