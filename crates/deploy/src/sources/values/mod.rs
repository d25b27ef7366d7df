//! A chart's values.

mod resources;
mod source;

pub use resources::{ValuesPlace, is_container_list, spelling_in};
pub use source::Values;
