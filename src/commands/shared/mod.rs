//! Flags and steps that several subcommands have in common.

mod chart;
pub mod connection;
pub mod console;
pub mod measuring;
pub mod output;
pub mod progress;
mod recipe;
mod render;
pub mod results;
pub mod scope;
pub mod target;
pub mod variables;
pub mod verdict;
