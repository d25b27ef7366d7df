//! Serves as a container's process 1, which holds the real main process back until the layer is
//! being read, and stops the container's work.

use std::fs;
use std::io::{self, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::ExitStatus;

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, wait};
use serde::{Deserialize, Serialize};

use super::job::{Job, exit_code};
use crate::Question;
use crate::inspect::process_ids;
use crate::signal_files::{HOME, SignalFile};

/// Tells the container's process 1 to start the real main process.
#[derive(Serialize, Deserialize)]
pub struct LaunchMainProcess {
    pub container: String,
    pub job: Job,
    pub stay: Stay,
}

/// How long the agent stays process 1 once the real main process has started.
#[derive(Serialize, Deserialize)]
pub enum Stay {
    /// The main process, a server, replaces the agent, and so is process 1 as it is in its own pod.
    NotAtAll,
    /// The agent stays while the main process runs. That is for an idle command, which would not
    /// reap orphans itself.
    WhileItRuns,
    /// The agent stays after the main process has ended, because the container's end would stop the
    /// readings of its size. It announces the end by writing `mark` and the exit code on both
    /// streams of the log.
    PastItsEnd { mark: String },
}

impl Question for LaunchMainProcess {
    type Answer = ();
    const PURPOSE: &str = "start the main process";

    fn answer(self) -> io::Result<()> {
        let path = SignalFile::Launch.path(&self.container);
        // The file is renamed into place, so that process 1 never reads half of it.
        let unfinished = path.with_extension("unfinished");
        fs::write(&unfinished, serde_json::to_vec(&self)?)?;
        fs::rename(unfinished, path)
    }
}

/// Waits for [`LaunchMainProcess`], runs that process, and returns the container's exit code.
pub(crate) fn run_as_process_1(container: &str) -> io::Result<i32> {
    // These files remain if the container has been restarted, since the volume that holds them
    // outlives it.
    for stale in [SignalFile::Crash, SignalFile::Sessions] {
        let _ = fs::remove_file(stale.path(container));
    }
    exit_when_told_to_crash(container.to_owned());
    SignalFile::Launch.wait(container);
    let path = SignalFile::Launch.path(container);
    let LaunchMainProcess { job, stay, .. } = serde_json::from_slice(&fs::read(&path)?)?;
    // The file may hold secrets, and a container that is restarted must not run the job again.
    fs::remove_file(path)?;
    let outcome = job.command().and_then(|mut command| match stay {
        Stay::NotAtAll => Err(command.exec()),
        _ => reap_until(Pid::from_child(&command.process_group(0).spawn()?)),
    });
    let code = outcome.unwrap_or_else(|error| job.explain(&error));
    let Stay::PastItsEnd { mark } = stay else { return Ok(code) };
    let line = format!("{mark}{code}\n");
    io::stdout().write_all(line.as_bytes()).and(io::stderr().write_all(line.as_bytes()))?;
    SignalFile::Proceed.wait(container);
    Ok(code)
}

/// No signal from inside a container can kill its process 1, so that process must end by itself.
fn exit_when_told_to_crash(container: String) {
    std::thread::spawn(move || {
        SignalFile::Crash.wait(&container);
        std::process::exit(128 + Signal::KILL.as_raw());
    });
}

fn reap_until(main: Pid) -> io::Result<i32> {
    loop {
        if let Some((pid, status)) = wait(WaitOptions::empty())?
            && pid == main
        {
            // In the workload's own pod, the main process's children would end with it.
            let _ = kill_process_group(main, Signal::KILL);
            return Ok(exit_code(ExitStatus::from_raw(status.as_raw())));
        }
    }
}

/// Asks for every process of the container but process 1 to be killed, when `--keep` leaves the
/// container in place.
#[derive(Serialize, Deserialize)]
pub struct StopAll;

impl Question for StopAll {
    type Answer = ();
    const PURPOSE: &str = "stop the step";

    fn answer(self) -> io::Result<()> {
        // Run anywhere but in a pod of ours, the loop below would kill all of the user's processes.
        if !std::env::current_exe()?.starts_with(HOME) {
            return Err(io::Error::other("this is not a pod of ours"));
        }
        for pid in process_ids()?.into_iter().filter_map(Pid::from_raw) {
            if pid != Pid::INIT && pid != getpid() {
                // The process may have ended by itself meanwhile.
                let _ = kill_process(pid, Signal::KILL);
            }
        }
        Ok(())
    }
}
