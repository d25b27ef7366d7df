//! Runs one of the workload's commands, with the user, directory and environment that an exec in
//! Kubernetes cannot choose.

use std::io::{self, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use serde::{Deserialize, Serialize};

use crate::accounts::{Accounts, Identity};

/// After the exit. A process that is left in the background can hold the output open for ever.
const TIME_TO_DRAIN: Duration = Duration::from_millis(500);

/// It may hold secrets, so it travels on standard input.
#[derive(Default, Serialize, Deserialize)]
pub struct Job {
    pub argv: Vec<String>,
    pub user: Option<String>,
    pub workdir: Option<String>,
    pub env: Vec<(String, String)>,
}

impl Job {
    /// Starts the output of a job whose program is not there.
    pub const NOT_FOUND: &str = "layersize found no";

    /// This process becomes the job's user.
    pub(super) fn command(&self) -> io::Result<Command> {
        let (program, arguments) =
            self.argv.split_first().ok_or(io::Error::other("there is no command"))?;
        let mut command = Command::new(program);
        if let Some(user) = &self.user {
            let (accounts, own) =
                (Accounts::of_this_container(), rustix::process::geteuid().as_raw());
            let identity_of = |user: &str| accounts.identity_of(user).map_err(io::Error::other);
            let identity = identity_of(user)?;
            if identity.uid != own {
                switch_to(&identity)?;
                // The runtime's own choice was for another user. The workload's or the image's stays.
                let by_default = identity_of(&own.to_string())?.home;
                if env::var("HOME").ok().is_none_or(|home| home == by_default) {
                    command.env("HOME", identity.home);
                }
            }
        }
        if let Some(workdir) = &self.workdir {
            let entered = env::set_current_dir(workdir);
            entered
                .map_err(|error| io::Error::other(format!("cannot enter {workdir}: {error}")))?;
        }
        command.args(arguments).envs(self.env.iter().cloned()).stdin(Stdio::null());
        Ok(command)
    }

    /// Passes its output on, and gives its exit code.
    pub(super) fn run(&self) -> i32 {
        let started = self
            .command()
            .and_then(|mut command| command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn());
        let mut child = match started {
            Ok(child) => child,
            Err(error) => return self.explain(&error),
        };
        let (is_copying, all_copied) = mpsc::channel::<()>();
        let relay = |mut from: Box<dyn Read + Send>, mut to: Box<dyn Write + Send>| {
            let is_copying = is_copying.clone();
            thread::spawn(move || drop((io::copy(&mut from, &mut to).and(to.flush()), is_copying)));
        };
        child
            .stdout
            .take()
            .into_iter()
            .for_each(|out| relay(Box::new(out), Box::new(io::stdout())));
        child
            .stderr
            .take()
            .into_iter()
            .for_each(|err| relay(Box::new(err), Box::new(io::stderr())));
        drop(is_copying);
        let code = child.wait().map_or(1, exit_code);
        let _ = all_copied.recv_timeout(TIME_TO_DRAIN);
        code
    }

    /// Says why it could not start, and gives a shell's exit code for that.
    pub(super) fn explain(&self, error: &io::Error) -> i32 {
        let program = self.argv.first().map_or("", String::as_str);
        let (line, code) = match error.kind() {
            io::ErrorKind::NotFound => (format!("{} `{program}`", Self::NOT_FOUND), 127),
            _ => (format!("cannot run `{program}`: {error}"), 126),
        };
        let _ = writeln!(io::stderr(), "{line}");
        code
    }

    /// Whether anything has its program's name, be it a link that leads nowhere.
    pub(super) fn has_program(&self) -> bool {
        let name = self.argv.first().map_or("", String::as_str);
        let own = self.env.iter().find(|(key, _)| key == "PATH").map(|(_, value)| value.clone());
        let search_path = own.or(env::var("PATH").ok()).filter(|_| !name.contains('/'));
        let workdir = Path::new(self.workdir.as_deref().unwrap_or("."));
        let has = |directory| workdir.join(directory).join(name).symlink_metadata().is_ok();
        search_path.as_deref().unwrap_or(".").split(':').any(has)
    }
}

pub(super) fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}

/// These calls change only this thread, and what it starts.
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
