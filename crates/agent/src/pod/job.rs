//! Runs one of the workload's commands, with the user, directory and environment that an exec in
//! Kubernetes cannot choose.

use std::io::{self, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use serde::{Deserialize, Serialize};

use super::time_limit;
use crate::inspect::{Accounts, Identity};

/// This variable marks a step's processes. A daemon leaves the step's session, but it keeps its
/// environment.
pub(crate) const STEP_VARIABLE: &str = "LAYERSIZE_STEP";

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

    /// Says whether the command is one of the workload's steps. A postStart hook or a kubelet's
    /// exec probe belongs to the container itself, so what it leaves running is not unfinished
    /// work.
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
                time_limit::prepare(&mut command);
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
            Some(limit) => time_limit::wait_or_kill(&mut child, limit),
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

/// Switches this thread to `user`, and returns the new value for `HOME` if that must change.
pub(crate) fn become_user(user: &str, kept_groups: &[u32]) -> io::Result<Option<String>> {
    let accounts = Accounts::of_this_container();
    let identity_of = |user: &str| accounts.identity_of(user).map_err(io::Error::other);
    let mut identity = identity_of(user)?;
    identity.other_groups.extend(kept_groups);
    let own_uid = rustix::process::geteuid().as_raw();
    if identity.uid == own_uid {
        return Ok(None);
    }
    switch_to(&identity)?;
    // The runtime chose `HOME` for the old user. One that the workload or the image set is kept.
    let runtimes_choice = identity_of(&own_uid.to_string())?.home;
    let is_runtimes_choice = env::var("HOME").ok().is_none_or(|home| home == runtimes_choice);
    Ok(is_runtimes_choice.then_some(identity.home))
}

/// Takes on the given user and groups. The change reaches only this thread, and the processes that
/// it starts.
#[cfg(target_os = "linux")]
fn switch_to(Identity { uid, gid, other_groups, .. }: &Identity) -> io::Result<()> {
    use rustix::process::{Gid, Uid};
    use rustix::thread::{set_thread_gid, set_thread_groups, set_thread_uid};

    let groups: Vec<_> = other_groups.iter().copied().map(Gid::from_raw).collect();
    let switched = set_thread_groups(&groups)
        .and_then(|()| set_thread_gid(Gid::from_raw(*gid)))
        .and_then(|()| set_thread_uid(Uid::from_raw(*uid)));
    switched.map_err(|error| io::Error::other(format!("cannot become user {uid}: {error}")))
}

#[cfg(not(target_os = "linux"))]
fn switch_to(_: &Identity) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
