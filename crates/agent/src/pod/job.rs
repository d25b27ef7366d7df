//! Runs one of the workload's commands, with the user, directory and environment that an exec in
//! Kubernetes cannot choose.

use std::env;
use std::io::{self, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, waitpgid};
use serde::{Deserialize, Serialize};

use crate::inspect::{STEP_VARIABLE, become_user};

const TIME_BETWEEN_LOOKS: Duration = Duration::from_millis(10);

/// A job's output is passed on for only this long after its exit, because a process that it left
/// in the background can hold the pipes open for ever.
const TIME_TO_DRAIN: Duration = Duration::from_millis(500);

/// A command to run in a container. It may hold secrets, so it never goes on a command line.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Job {
    pub argv: Vec<String>,
    pub user: Option<String>,
    /// The ids of groups that the command keeps when it switches to `user`.
    pub groups: Vec<u32>,
    pub workdir: Option<String>,
    pub env: Vec<(String, String)>,
    /// The time after which the command is killed, with its whole process group.
    pub limit: Option<Duration>,
}

impl Job {
    /// The output of a job whose program does not exist starts with these words.
    pub const NOT_FOUND: &str = "layersize found no";
    /// The output of a job whose program exists, but cannot be started, starts with these words.
    const CANNOT_RUN: &str = "layersize cannot run";

    pub fn says_it_cannot_start(output: &str) -> bool {
        output.starts_with(Self::NOT_FOUND) || output.starts_with(Self::CANNOT_RUN)
    }

    /// Says whether the command is one of the steps. A postStart hook or a repeated probe belongs
    /// to the container itself, so what it leaves running is not unfinished work.
    pub fn is_a_step(&self) -> bool {
        self.env.iter().any(|(name, _)| name == STEP_VARIABLE)
    }

    /// Prepares the command. As a side effect, this process takes on the job's user and directory.
    pub(super) fn command(&self) -> io::Result<Command> {
        let (program, arguments) =
            self.argv.split_first().ok_or(io::Error::other("there is no command"))?;
        let mut command = Command::new(program);
        if let Some(user) = &self.user
            && let Some(home) = become_user(user, &self.groups)?
        {
            command.env("HOME", home);
        }
        if let Some(workdir) = &self.workdir {
            env::set_current_dir(workdir)
                .map_err(|error| io::Error::other(format!("cannot enter {workdir}: {error}")))?;
        }
        command.args(arguments).envs(self.env.iter().cloned()).stdin(Stdio::null());
        Ok(command)
    }

    /// Runs the job, passes its output on, and returns its exit code.
    pub(crate) fn run(&self) -> i32 {
        let started = self.command().and_then(|mut command| {
            if self.limit.is_some() {
                prepare_for_a_kill(&mut command);
            }
            command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
        });
        let mut child = match started {
            Ok(child) => child,
            Err(error) => return self.explain(&error),
        };
        // Nothing is sent on this channel. It closes when both copying threads have ended.
        let (is_copying, all_copied) = mpsc::channel();
        copy_on_a_thread(child.stdout.take(), io::stdout(), is_copying.clone());
        copy_on_a_thread(child.stderr.take(), io::stderr(), is_copying);
        let status = match self.limit {
            Some(limit) => wait_or_kill(&mut child, limit),
            None => child.wait(),
        };
        let code = status.map_or(1, exit_code);
        let _ = all_copied.recv_timeout(TIME_TO_DRAIN);
        code
    }

    /// Prints why the job could not start, and returns the exit code that a shell gives for that.
    pub(super) fn explain(&self, error: &io::Error) -> i32 {
        let program = self.argv.first().map_or("", String::as_str);
        if error.kind() == io::ErrorKind::NotFound {
            let _ = writeln!(io::stderr(), "{} `{program}`", Self::NOT_FOUND);
            127
        } else {
            let _ = writeln!(io::stderr(), "{} `{program}`: {error}", Self::CANNOT_RUN);
            126
        }
    }
}

fn copy_on_a_thread(
    source: Option<impl Read + Send + 'static>,
    mut destination: impl Write + Send + 'static,
    is_copying: mpsc::Sender<()>,
) {
    let Some(mut source) = source else { return };
    thread::spawn(move || {
        let _ = io::copy(&mut source, &mut destination);
        let _ = destination.flush();
        drop(is_copying);
    });
}

pub(super) fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}

/// Gives the command a process group of its own, and makes this process the heir of its orphans.
/// A container's process 1 often reaps none, so each kill would leave zombies.
fn prepare_for_a_kill(command: &mut Command) {
    // Where the kernel refuses this, only the zombies remain.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
    command.process_group(0);
}

/// Ends a command that runs out of time, as a runtime ends a kubelet's exec probe.
///
/// CRI-O kills the command's process group. containerd kills only its first process, and the
/// children then pile up. We follow CRI-O, so that a long run is not starved by them.
fn wait_or_kill(child: &mut Child, limit: Duration) -> io::Result<ExitStatus> {
    let deadline = Instant::now() + limit;
    while Instant::now() < deadline {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        sleep(TIME_BETWEEN_LOOKS);
    }
    let group = Pid::from_child(child);
    // Either kill may find nothing: the command may just have ended, or have left its group.
    let _ = kill_process_group(group, Signal::KILL);
    let _ = child.kill();
    let status = child.wait();
    while waitpgid(group, WaitOptions::empty()).is_ok() {}
    status
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::path::Path;

    use super::*;

    fn run(script: &str, limit: Duration) -> i32 {
        let argv = ["sh", "-c", script].map(String::from).into();
        Job { argv, limit: Some(limit), ..Job::default() }.run()
    }

    #[test]
    fn a_job_that_hangs_goes_with_its_children_and_one_that_ends_keeps_its_code() {
        let noted = tempfile::NamedTempFile::new().unwrap();
        let hang = format!("sleep 999 & echo $! >{}; wait", noted.path().display());
        assert_eq!(run(&hang, Duration::from_secs(2)), 137);
        let pid: u32 = std::fs::read_to_string(noted).unwrap().trim().parse().unwrap();
        assert!(!Path::new(&format!("/proc/{pid}")).exists());
        assert_eq!(run("exit 3", Duration::from_secs(999)), 3);
    }
}
