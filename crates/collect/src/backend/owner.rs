//! Labels all that a run creates with the process that made it, so that nothing is left behind by
//! an interrupt, or for good by a kill.

use std::collections::HashMap;
use std::process::Command;
use std::{fmt, fs};

use procfs_core::FromRead;
use procfs_core::process::Stat;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use tokio_util::task::TaskTracker;

pub const RUN: &str = "layersize.run";
const KEEP: &str = "layersize.keep";
const HOST: &str = "layersize.host";
const BOOT: &str = "layersize.boot";
const PID: &str = "layersize.pid";
const PID_NAMESPACE: &str = "layersize.pid-namespace";
const STARTED: &str = "layersize.pid-started";

pub struct Claim {
    /// The run's random id, which goes into the labels and names of what it creates.
    pub id: String,
    pub owner: Owner,
    creating: TaskTracker,
}

impl Claim {
    pub fn for_a_new_run() -> Self {
        let id = format!("{:012x}", fastrand::u64(..1 << 48));
        Self { id, owner: Owner::this_process(), creating: TaskTracker::new() }
    }

    pub fn labels(&self, keep: bool) -> HashMap<String, String> {
        self.owner.labels(&self.id, keep)
    }

    /// Runs a call that creates something, and lets it finish even if the caller is dropped.
    pub async fn shielded<T: Send + 'static>(
        &self,
        creation: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let outcome = self.creating.spawn(creation).await;
        outcome.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }

    /// Waits for every creation that is under way. After that, a search by label finds all that the
    /// run has made.
    pub async fn wait_for_creations(&self) {
        self.creating.close();
        self.creating.wait().await;
    }
}

#[derive(Debug)]
pub struct Owner {
    host: String,
    boot: String,
    /// The pid namespace that `pid` belongs to. A pid means nothing outside its namespace, which
    /// matters when layersize itself runs in a container.
    pid_namespace: String,
    pid: String,
    /// The process's start time, which tells it from a later process with the same pid.
    started: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Liveness {
    Alive,
    Dead,
    /// The owner cannot be checked from here, as when it is on another host or in another pid
    /// namespace.
    Unknown,
}

/// A container, volume, image or pod that carries our labels, with what those labels say.
pub struct Leftover<T> {
    pub item: T,
    pub run: String,
    pub kept: bool,
    pub owner: Liveness,
}

impl<T: fmt::Display> fmt::Display for Leftover<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of run {}", self.item, self.run)
    }
}

impl Owner {
    pub fn leftover<T>(&self, item: T, labels: &HashMap<String, String>) -> Leftover<T> {
        Leftover {
            item,
            run: labels.get(RUN).cloned().unwrap_or_default(),
            kept: labels.get(KEEP).is_some_and(|keep| keep == "true"),
            owner: self.liveness_of(labels),
        }
    }

    fn this_process() -> Self {
        let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
        // CI runners made from one template share a host name, so the machine's id is added.
        let machine = fs::read_to_string("/etc/machine-id").unwrap_or_default();
        let pid = std::process::id().to_string();
        Self {
            host: format!("{name}/{}", machine.trim().chars().take(12).collect::<String>()),
            boot: boot_id().unwrap_or_default().trim().to_owned(),
            pid_namespace: fs::read_link("/proc/self/ns/pid")
                .unwrap_or_default()
                .display()
                .to_string(),
            started: process_status(&pid).map(|status| status.started).unwrap_or_default(),
            pid,
        }
    }

    fn from_labels(labels: &HashMap<String, String>) -> Self {
        let label = |key: &str| labels.get(key).cloned().unwrap_or_default();
        Self {
            host: label(HOST),
            boot: label(BOOT),
            pid_namespace: label(PID_NAMESPACE),
            pid: label(PID),
            started: label(STARTED),
        }
    }

    /// Whether the owner that `labels` names is alive, as far as this process can see.
    fn liveness_of(&self, labels: &HashMap<String, String>) -> Liveness {
        let other = Self::from_labels(labels);
        let Some(pid) = other.pid.parse().ok().filter(|pid| *pid > 0).and_then(Pid::from_raw)
        else {
            return Liveness::Unknown;
        };
        if other.host != self.host || other.boot.is_empty() || self.boot.is_empty() {
            Liveness::Unknown
        } else if other.boot != self.boot {
            Liveness::Dead
        } else if other.pid_namespace != self.pid_namespace {
            Liveness::Unknown
        } else if test_kill_process(pid) == Err(Errno::SRCH)
            || process_status(&other.pid)
                .is_some_and(|status| status.is_zombie || status.started != other.started)
        {
            Liveness::Dead
        } else {
            Liveness::Alive
        }
    }

    pub fn labels(&self, run: &str, keep: bool) -> HashMap<String, String> {
        let Owner { host, boot, pid_namespace, pid, started } = self;
        let labels = [
            (RUN, &run.to_owned()),
            (KEEP, &keep.to_string()),
            (HOST, host),
            (BOOT, boot),
            (PID_NAMESPACE, pid_namespace),
            (PID, pid),
            (STARTED, started),
        ];
        labels.into_iter().map(|(key, value)| (key.to_owned(), value.clone())).collect()
    }
}

fn boot_id() -> Option<String> {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").ok().or_else(|| {
        let macos = Command::new("sysctl").args(["-n", "kern.bootsessionuuid"]).output().ok()?;
        String::from_utf8(macos.stdout).ok()
    })
}

struct ProcessStatus {
    is_zombie: bool,
    started: String,
}

/// Reads a process's status from /proc. Returns `None` if it is not there, or there is no /proc.
fn process_status(pid: &str) -> Option<ProcessStatus> {
    let stat = Stat::from_file(format!("/proc/{pid}/stat")).ok()?;
    Some(ProcessStatus { is_zombie: stat.state == 'Z', started: stat.starttime.to_string() })
}
