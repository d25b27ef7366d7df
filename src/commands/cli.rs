//! The subcommands, and which function runs each.

use std::path::PathBuf;

use agent::AgentCommand;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use super::shared::console;
use super::{
    Outcome, apply, check, clean, demo, du, evictions, init, measure, observe, report, run, top,
    validate,
};

const PLUGIN_NAME: &str = "kubectl layersize";

const AFTER_HELP: &str = "\
Examples:
  layersize demo
  layersize top -A
  layersize init --from app.yaml      # then add your load to layersize.toml
  layersize measure layersize.toml --out app.json
  layersize apply app.json --to app.yaml
  layersize check app.json --against app.yaml

Exit codes: 0 the pods are safe; 1 a plain apply would make them so; 2 a doubt or an error;
128 + n after signal n.";

/// Measure what a container writes, and size its Kubernetes ephemeral-storage request.
#[derive(Debug, Parser)]
#[command(name = "layersize", version, after_help = AFTER_HELP, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log on stderr why each choice was made
    #[arg(long, short, global = true, help_heading = "Logging")]
    verbose: bool,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Measure a built-in two-service workload; needs only a Docker engine
    Demo(demo::Args),
    /// Run a workload file, save the result and print the table
    Measure(measure::Args),
    /// Measure one command in one image, with no workload file
    Run(Box<run::Args>),
    /// Size requests from running pods: watch the kubelets, or read Prometheus
    Observe(Box<observe::Args>),
    /// Render saved results
    Report(report::Args),
    /// Write the requests into manifests, Helm values, a Compose file or Python constants
    Apply(apply::Args),
    /// Fail when a file gives a pod less than it needs
    Check(check::Args),
    /// Show why nodes are full, and which running pods are evicted next
    Top(top::Args),
    /// Show what fills one node's disks, by owner; runs a pod there
    Du(du::Args),
    /// List the pods that were evicted for storage, and why
    Evictions(evictions::Args),
    /// Write a workload file to start from
    Init(init::Args),
    /// Check a workload file, with no engine
    Validate(validate::Args),
    /// Remove what killed runs left on the engine or in the cluster
    Clean(clean::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of workload files
    Schema,
    /// What layersize runs inside its own containers; no stable interface
    #[command(hide = true)]
    Internal { command: AgentCommand },
    /// What the demo's containers do; no stable interface
    #[command(hide = true, subcommand)]
    Chore(demo::Chore),
}

impl Cli {
    /// Parses this process's arguments, and exits after a mistake or `--help`. Under the name
    /// `kubectl-layersize`, the help says `kubectl layersize`.
    pub fn from_arguments() -> Self {
        let program = PathBuf::from(std::env::args_os().next().unwrap_or_default());
        let mut command = Self::command();
        if program.ends_with("kubectl-layersize") {
            command = with_examples_for_kubectl(command).bin_name(PLUGIN_NAME);
        }
        Self::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
    }

    /// Runs the command. Data goes to stdout; progress, warnings and errors go to stderr.
    ///
    /// Commands that measure start the current executable in helper containers, so it must hand
    /// its arguments to [`Cli`].
    pub fn run(self) -> Outcome {
        if self.verbose {
            console::log_verbosely();
        }
        let outcome = match self.command {
            Command::Demo(args) => demo::run(&args),
            Command::Measure(args) => measure::run(&args),
            Command::Run(args) => run::run(&args),
            Command::Observe(args) => observe::run(&args),
            Command::Report(args) => report::run(&args),
            Command::Apply(args) => apply::run(&args),
            Command::Check(args) => check::run(&args),
            Command::Top(args) => top::run(&args),
            Command::Du(args) => du::run(&args),
            Command::Evictions(args) => evictions::run(&args),
            Command::Init(args) => init::run(&args),
            Command::Validate(args) => validate::run(&args),
            Command::Clean(args) => clean::run(&args),
            Command::Completions { shell } => completions(shell),
            Command::Schema => schema(),
            Command::Internal { command } => finished(command.perform()),
            Command::Chore(chore) => finished(chore.perform()),
        };
        outcome.unwrap_or_else(|error| {
            console::error(&format!("{error:#}"));
            Outcome::Failed
        })
    }
}

fn with_examples_for_kubectl(mut command: clap::Command) -> clap::Command {
    if let Some(examples) = command.get_after_help().map(ToString::to_string) {
        command = command.after_help(examples.replace(" layersize ", &format!(" {PLUGIN_NAME} ")));
    }
    command.mut_subcommands(with_examples_for_kubectl)
}

fn finished(work: std::io::Result<()>) -> anyhow::Result<Outcome> {
    work?;
    Ok(Outcome::Fine)
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<Outcome> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "layersize", &mut script);
    console::print(&String::from_utf8_lossy(&script)).map(|()| Outcome::Fine)
}

fn schema() -> anyhow::Result<Outcome> {
    let schema = schemars::schema_for!(workload::raw::Workload);
    console::print(&model::record::to_json(&schema)).map(|()| Outcome::Fine)
}
