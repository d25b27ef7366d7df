//! What the agent can be told to do. A command travels as one argument, in JSON.

use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;
use std::sync::mpsc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::layer::{self, Moment, Plan, TreeSize, View};
use super::pod::PodCommand;
use super::port;

/// One that prints a list ends it with an empty line, so that a cut stream shows.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentCommand {
    /// Prints a [`layer::Message`] for each reading, and reads [`layer::Request`]s until stdin closes.
    Watch(Plan),
    /// Lists the mounts of process 1.
    Mounts,
    /// Lists a [`TreeSize`] for each path, less what `mounts` hide.
    Trees {
        paths: Vec<PathBuf>,
        mounts: Vec<PathBuf>,
    },
    /// Waits for the file `until`, and then becomes `argv`, with the same process id.
    Hold {
        until: PathBuf,
        argv: Vec<String>,
    },
    /// Waits for a server, and lists why it never answered, if it did not.
    AwaitPort {
        port: u16,
        http_path: Option<String>,
        limit: Duration,
    },
    /// Does nothing, and so keeps a container's namespaces and mounts.
    Stay,
    /// Prints the bytes of one walk, for comparing with du.
    Walk(PathBuf),
    /// The same of an overlay, through its merged root.
    WalkMerged(PathBuf),
    InPod(PodCommand),
}

impl FromStr for AgentCommand {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_str(text)
    }
}

impl AgentCommand {
    /// What follows the executable's name.
    pub fn arguments(&self) -> [String; 2] {
        ["internal".to_owned(), serde_json::to_string(self).expect("its paths are UTF-8")]
    }

    pub fn perform(self) -> io::Result<()> {
        match self {
            Self::Watch(plan) => {
                watch(&plan);
                Ok(())
            }
            Self::Mounts => {
                print_line(&String::from_utf8_lossy(&std::fs::read("/proc/1/mountinfo")?))
            }
            Self::Hold { until, argv } => hold(&until, &argv),
            Self::AwaitPort { port, http_path, limit } => {
                port::wait_for(port, http_path.as_deref(), limit)
                    .or_else(|error| print_line(&error.to_string()))?;
                print_line("")
            }
            Self::Stay => loop {
                std::thread::park();
            },
            Self::Trees { paths, mounts } => {
                paths
                    .iter()
                    .try_for_each(|path| print_json(&TreeSize::of(path, &mounts, &View::Upper)?))?;
                print_line("")
            }
            Self::Walk(layer) => walk_once(View::Upper, layer),
            Self::WalkMerged(root) => walk_once(View::inside(&root)?, root),
            Self::InPod(command) => print_json(&command.answer()?),
        }
    }
}

fn walk_once(view: View, layer: PathBuf) -> io::Result<()> {
    print_json(&Plan { layer, view, ..Plan::default() }.read(None, Moment::now())?.bytes)
}

fn hold(until: &Path, argv: &[String]) -> io::Result<()> {
    let (program, arguments) = argv.split_first().ok_or(io::Error::other("there is no command"))?;
    while !until.exists() {
        std::thread::sleep(Duration::from_millis(5));
    }
    let error = Command::new(program).args(arguments).exec();
    Err(io::Error::other(format!("cannot run `{program}`: {error}")))
}

fn watch(plan: &Plan) {
    let (requests, requested) = mpsc::channel();
    std::thread::spawn(move || {
        let lines = io::stdin().lock().lines().map_while(Result::ok);
        lines
            .filter_map(|line| serde_json::from_str(&line).ok())
            .try_for_each(|request| requests.send(request))
    });
    layer::watch(plan, &requested, |message| print_json(&message).is_ok());
}

fn print_json(value: &impl Serialize) -> io::Result<()> {
    print_line(&serde_json::to_string(value)?)
}

fn print_line(line: &str) -> io::Result<()> {
    io::stdout().write_all(format!("{line}\n").as_bytes())
}
