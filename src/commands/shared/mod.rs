//! Flags and steps that several subcommands have in common.

pub mod connection;
pub mod console;
pub mod measuring;
pub mod output;
pub mod progress;
pub mod results;
pub mod scope;
pub mod source_file;
pub mod variables;
pub mod verdict;
