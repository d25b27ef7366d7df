//! The modes in which the agent can be started. The mode is passed as one argument, in JSON.

use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::str::FromStr;
use std::sync::mpsc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::inspect::{WereAnyOomKilled, lead_a_session};
use crate::layer;
use crate::layer::{Moment, ReadingPlan, View};
use crate::pod::{Job, run_as_process_1};
use crate::question::{AnyQuestion, print_json, read_json};
use crate::signal_files::SignalFile;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentCommand {
    /// Reads one question from standard input, and prints its answer.
    Answer,
    /// Measures the writable layer again and again, and prints a [`layer::Message`] for each
    /// reading. It takes [`layer::ReadingRequest`]s from standard input, until that closes.
    Watch(ReadingPlan),
    /// Takes [`layer::LayerOrder`]s from standard input until that closes, and prints
    /// [`layer::LayerReport`]s. The paths are those of [`layer::watch_many`].
    WatchMany { host: PathBuf, layers: PathBuf },
    /// Waits for the file `until`, and then becomes `argv`, with the same process id.
    Hold { until: PathBuf, argv: Vec<String> },
    /// Does nothing for ever, and so keeps its container's namespaces and mounts alive.
    Stay,
    /// Serves as process 1 of a container in a pod.
    Main { container: String },
    /// Runs the [`Job`] on standard input, and passes on its output and its exit code.
    Run { container: String },
    /// Runs `argv` for at most `limit`, and passes on its output and its exit code.
    RunFor { argv: Vec<String>, limit: Duration },
    /// Prints the counters that [`WereAnyOomKilled`] judges.
    PrintOomCounters,
    /// Fails until layersize lets the pod go on to its next container. A sidecar has this command
    /// as its startup probe, which holds the later containers back.
    MayProceed { container: String },
    /// Prints the size of a directory after one walk, so that the benchmark can compare it with du.
    Walk(PathBuf),
    /// Prints the size of an overlay's upper layer, after one walk through its merged root.
    WalkMerged(PathBuf),
}

impl FromStr for AgentCommand {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_str(text)
    }
}

impl AgentCommand {
    /// Returns the arguments that make the agent perform this command.
    pub fn arguments(&self) -> [String; 2] {
        ["internal".to_owned(), serde_json::to_string(self).expect("its paths are UTF-8")]
    }

    pub fn perform(self) -> io::Result<()> {
        match self {
            Self::Answer => read_json::<AnyQuestion>()?.print_answer(),
            Self::Watch(plan) => {
                watch(&plan);
                Ok(())
            }
            Self::WatchMany { host, layers } => {
                layer::watch_many(&host, &layers, messages_on_standard_input(), |report| {
                    drop(print_json(&report))
                });
                Ok(())
            }
            Self::Hold { until, argv } => hold(&until, &argv),
            Self::Stay => loop {
                std::thread::park();
            },
            Self::Main { container } => process::exit(run_as_process_1(&container)?),
            Self::Run { container } => {
                let job = read_json::<Job>()?;
                if job.is_a_step() {
                    lead_a_session(&container)?;
                }
                process::exit(job.run())
            }
            Self::RunFor { argv, limit } => {
                process::exit(Job { argv, limit: Some(limit), ..Job::default() }.run())
            }
            Self::PrintOomCounters => {
                io::stdout().write_all(WereAnyOomKilled::counters().as_bytes())
            }
            Self::MayProceed { container } => {
                SignalFile::Proceed.path(&container).metadata().map(drop)
            }
            Self::Walk(layer) => walk_once(View::Upper, layer),
            Self::WalkMerged(root) => walk_once(View::inside(&root)?, root),
        }
    }
}

fn walk_once(view: View, layer: PathBuf) -> io::Result<()> {
    let plan = ReadingPlan { layer, view, ..ReadingPlan::default() };
    print_json(&plan.read(None, Moment::now())?.bytes)
}

fn hold(until: &Path, argv: &[String]) -> io::Result<()> {
    let (program, arguments) = argv.split_first().ok_or(io::Error::other("there is no command"))?;
    while !until.exists() {
        std::thread::sleep(Duration::from_millis(5));
    }
    let error = Command::new(program).args(arguments).exec();
    Err(io::Error::other(format!("cannot run `{program}`: {error}")))
}

fn messages_on_standard_input<T: DeserializeOwned>() -> impl Iterator<Item = T> {
    let lines = io::stdin().lock().lines().map_while(Result::ok);
    lines.filter_map(|line| serde_json::from_str(&line).ok())
}

fn watch(plan: &ReadingPlan) {
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        messages_on_standard_input().try_for_each(|request| sender.send(request))
    });
    layer::watch(plan, &requests, |message| print_json(&message).is_ok());
}
