//! What the agent can be told to do in a pod. Each answer is one JSON value.

use std::fs;
use std::io::{self, BufRead, Read};
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::facts::{ContainerFacts, FoundTree};
use super::job::Job;
use super::main_process::{self, Launch};
use super::signals::Signal;
use super::{network, processes};
use crate::accounts::Accounts;
use crate::layer::{Moment, Plan, View};
use crate::port;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PodCommand {
    /// Of this executable.
    Version,
    IsCutOff,
    Facts,
    Accounts,
    Trees {
        paths: Vec<PathBuf>,
        view: View,
    },
    /// One reading.
    Read(Plan),
    /// Why the server never answered, or null.
    AwaitPort {
        port: u16,
        http_path: Option<String>,
        limit: std::time::Duration,
    },
    /// Unpacks a tar of this length, from standard input, in `/`.
    Unpack {
        length: u64,
    },
    /// Is the container's process 1.
    Main {
        container: String,
    },
    /// Hands it the [`Launch`] on standard input.
    Launch {
        container: String,
    },
    /// Runs the [`Job`] on standard input, and has its output and exit code.
    Run {
        container: String,
    },
    /// Of the [`Job`] on standard input.
    HasProgram,
    LeftRunning {
        container: String,
        is_idle: bool,
    },
    WereAnyOomKilled,
    /// Kills every process of the container but its first.
    StopAll,
    Proceed {
        container: String,
    },
    /// A sidecar's startup probe: it fails until `Proceed`.
    MayProceed {
        container: String,
    },
}

impl PodCommand {
    pub fn answer(self) -> io::Result<Value> {
        Ok(match self {
            Self::Version => json!(env!("CARGO_PKG_VERSION")),
            Self::IsCutOff => json!(network::is_cut_off()?),
            Self::Facts => json!(ContainerFacts::gather()?),
            Self::Accounts => json!(Accounts::of_this_container()),
            Self::Trees { paths, view } => {
                json!(
                    paths
                        .iter()
                        .map(|path| FoundTree::at(path, &view))
                        .collect::<io::Result<Vec<_>>>()?
                )
            }
            Self::Read(plan) => json!(plan.read(None, Moment::now())?),
            Self::AwaitPort { port, http_path, limit } => {
                json!(
                    port::wait_for(port, http_path.as_deref(), limit).err().map(|e| e.to_string())
                )
            }
            Self::Unpack { length } => json!(unpack(length)?),
            Self::Main { container } => std::process::exit(main_process::run(&container)?),
            Self::Launch { container } => {
                let path = Signal::Launch.path(&container);
                let unfinished = path.with_extension("unfinished");
                fs::write(&unfinished, serde_json::to_vec(&input::<Launch>()?)?)?;
                json!(fs::rename(unfinished, path)?)
            }
            Self::Run { container } => {
                processes::lead_a_session(&container)?;
                std::process::exit(input::<Job>()?.run())
            }
            Self::HasProgram => json!(input::<Job>()?.has_program()),
            Self::LeftRunning { container, is_idle } => {
                json!(processes::left_by_steps(&container, is_idle)?)
            }
            Self::WereAnyOomKilled => json!(processes::were_any_oom_killed()),
            Self::StopAll => json!(processes::stop_all()?),
            Self::Proceed { container } => json!(fs::write(Signal::Proceed.path(&container), "")?),
            Self::MayProceed { container } => {
                json!(Signal::Proceed.path(&container).metadata().map(drop)?)
            }
        })
    }
}

/// One line, so that nothing rests on the end of the stream, which older clusters cannot signal.
fn input<T: DeserializeOwned>() -> io::Result<T> {
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

fn unpack(length: u64) -> io::Result<()> {
    let mut archive = tar::Archive::new(io::stdin().lock().take(length));
    archive.set_preserve_permissions(true);
    archive.set_preserve_ownerships(rustix::process::geteuid().is_root());
    let unpacked = archive.unpack("/").map_err(|error| {
        let causes =
            std::iter::successors(Some(&error as &dyn std::error::Error), |e| (*e).source());
        io::Error::other(format!("{error}: {}", causes.last().unwrap_or(&error)))
    });
    io::copy(&mut archive.into_inner(), &mut io::sink()).and(unpacked)
}
