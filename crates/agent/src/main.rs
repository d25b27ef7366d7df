//! The agent as an executable of its own, which is far smaller than `layersize`.
//!
//! It takes the same arguments as the agent inside `layersize`, so `--agent` accepts either.

use std::io::{self, Write};
use std::process::ExitCode;

use layersize_agent::AgentCommand;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error}");
            ExitCode::from(2)
        }
    }
}

fn run() -> io::Result<()> {
    match std::env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [verb, command] if verb == "internal" => command.parse::<AgentCommand>()?.perform(),
        _ => Err(io::Error::other("this program is for layersize to run: pass it to --agent")),
    }
}
