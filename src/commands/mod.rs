//! The command line: a file for each subcommand, and `shared` for what several need.

mod apply;
mod check;
mod clean;
mod cli;
mod demo;
mod du;
mod evictions;
mod init;
mod measure;
mod observe;
mod outcome;
mod report;
mod run;
mod shared;
mod top;
mod validate;

pub use cli::Cli;
pub use outcome::Outcome;
