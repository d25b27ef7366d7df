//! A container's process 1. It holds the real main process back until the layer is watched.

use std::fs;
use std::io::{self, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::ExitStatus;

use rustix::process::{Pid, WaitOptions, kill_process_group, wait};
use serde::{Deserialize, Serialize};

use super::job::{Job, exit_code};
use super::signals::Signal;

#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub job: Job,
    pub stay: Stay,
}

/// How long the agent stays process 1.
#[derive(Serialize, Deserialize)]
pub enum Stay {
    /// A server is process 1 itself, as in its own pod.
    NotAtAll,
    /// An idle command reaps no orphans.
    WhileItRuns,
    /// A container's end would take our reader with it. So the end is only announced, by `mark`
    /// and the exit code on both streams of the log, after all that the process wrote there.
    PastItsEnd { mark: String },
}

/// Gives the container's exit code.
pub fn run(container: &str) -> io::Result<i32> {
    Signal::Launch.wait(container);
    let path = Signal::Launch.path(container);
    let Launch { job, stay } = serde_json::from_slice(&fs::read(&path)?)?;
    // It may hold secrets, and a container that is restarted must not run it again.
    fs::remove_file(path)?;
    let outcome = job.command().and_then(|mut command| match stay {
        Stay::NotAtAll => Err(command.exec()),
        _ => reap_until(Pid::from_child(&command.process_group(0).spawn()?)),
    });
    let code = outcome.unwrap_or_else(|error| job.explain(&error));
    let Stay::PastItsEnd { mark } = stay else { return Ok(code) };
    let line = format!("{mark}{code}\n");
    io::stdout().write_all(line.as_bytes()).and(io::stderr().write_all(line.as_bytes()))?;
    Signal::Proceed.wait(container);
    Ok(code)
}

fn reap_until(main: Pid) -> io::Result<i32> {
    loop {
        if let Some((_, status)) = wait(WaitOptions::empty())?.filter(|(pid, _)| *pid == main) {
            // In its own pod, its children would end with it.
            let _ = kill_process_group(main, rustix::process::Signal::KILL);
            return Ok(exit_code(ExitStatus::from_raw(status.as_raw())));
        }
    }
}
