//! The `layersize` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    layersize::Cli::from_arguments().run().into()
}
