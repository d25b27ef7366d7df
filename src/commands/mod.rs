//! The command line: a file for each subcommand, and `shared` for what several need.

mod apply;
mod check;
mod clean;
mod demo;
mod init;
mod internal;
mod measure;
mod report;
mod run;
mod shared;
mod validate;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use shared::console;

const AFTER_HELP: &str = "\
Examples:
  layersize demo
  layersize run --image debian:12 -- sh -c 'head -c 50M /dev/zero >/tmp/x'
  layersize init --image example/app:1 && layersize measure layersize.toml
  layersize apply results/app.json --to values.yaml
  layersize check results/*.json --against values.yaml

Exit codes: 0 fine; 1 a check failed and apply can mend it; 2 could not do the job;
128 + n after signal n.";

/// Measure what a container writes, and size its Kubernetes ephemeral-storage request.
#[derive(Debug, Parser)]
#[command(name = "layersize", version, after_help = AFTER_HELP, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Measure a built-in two-service workload; needs only a Docker engine
    Demo(demo::Args),
    /// Run a workload file, save the result and print the table
    Measure(measure::Args),
    /// Measure one command in one image, with no workload file
    Run(Box<run::Args>),
    /// Render saved results
    Report(report::Args),
    /// Write the requests into manifests, a Helm values file or Python constants
    Apply(apply::Args),
    /// Fail when a file gives a pod less than it needs
    Check(check::Args),
    /// Write a workload file to start from
    Init(init::Args),
    /// Check a workload file, with no engine
    Validate(validate::Args),
    /// Remove what killed runs left on the engine
    Clean(clean::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of workload files
    Schema,
    /// What layersize runs inside its own containers; no stable interface
    #[command(hide = true, subcommand)]
    Internal(internal::Task),
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Exit code 0.
    Fine,
    /// Exit code 1: a check failed, and `apply` can mend it.
    CheckFailed,
    /// Exit code 2: the job could not be done.
    Failed,
    /// Exit code 128 plus this signal's number.
    Interrupted(u8),
}

impl From<Outcome> for ExitCode {
    fn from(outcome: Outcome) -> Self {
        Self::from(match outcome {
            Outcome::Fine => 0,
            Outcome::CheckFailed => 1,
            Outcome::Failed => 2,
            Outcome::Interrupted(signal) => signal.saturating_add(128),
        })
    }
}

impl Cli {
    /// Runs the command. Data goes to stdout; progress, warnings and errors go to stderr.
    ///
    /// Commands that measure start the current executable in helper containers, so it must hand
    /// its arguments to [`Cli`].
    pub fn run(self) -> Outcome {
        let outcome = match self.command {
            Command::Demo(args) => demo::run(&args),
            Command::Measure(args) => measure::run(&args),
            Command::Run(args) => run::run(&args),
            Command::Report(args) => report::run(&args),
            Command::Apply(args) => apply::run(&args),
            Command::Check(args) => check::run(&args),
            Command::Init(args) => init::run(&args),
            Command::Validate(args) => validate::run(&args),
            Command::Clean(args) => clean::run(&args),
            Command::Completions { shell } => completions(shell),
            Command::Schema => schema(),
            Command::Internal(task) => internal::run(task),
        };
        outcome.unwrap_or_else(|error| {
            console::error(&format!("{error:#}"));
            Outcome::Failed
        })
    }
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<Outcome> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "layersize", &mut script);
    console::print(&String::from_utf8_lossy(&script)).map(|()| Outcome::Fine)
}

fn schema() -> anyhow::Result<Outcome> {
    let schema = schemars::schema_for!(crate::workload::raw::Workload);
    console::print(&crate::report::to_json(&schema)).map(|()| Outcome::Fine)
}
