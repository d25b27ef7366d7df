//! The `layersize` command.

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    layersize::Cli::parse().run().into()
}
