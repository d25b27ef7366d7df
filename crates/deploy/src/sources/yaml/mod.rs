//! YAML text, read twice: for where its parts are, and for what it means.
//!
//! An edit is made from the first reading, and kept only if the second says that it changes the
//! wanted values and no others, with aliases and merge keys resolved.

mod edit;
mod embedded;
mod error;
pub mod key;
mod lists;
mod meaning;
mod outline;
mod path;
mod splice;
#[cfg(test)]
mod tests;
mod text;

pub use error::YamlError;
pub use path::{Segment, ValuePath};
pub use text::{Yaml, boolean_in_yaml_1_1, is_filled_map};
