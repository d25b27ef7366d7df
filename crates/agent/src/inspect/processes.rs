//! Finds the processes that steps have left running, and those that were killed for memory.

use std::fs;
use std::io::{self, Write};

use procfs_core::FromRead;
use procfs_core::process::Stat;
use serde::{Deserialize, Serialize};

use crate::Question;
use crate::signal_files::{HOME, SignalFile};

/// This variable marks a step's processes. A daemon leaves the step's session, but it keeps its
/// environment.
pub(crate) const STEP_VARIABLE: &str = "LAYERSIZE_STEP";

pub fn with_step_mark(env: &[(String, String)]) -> Vec<(String, String)> {
    [env, &[(STEP_VARIABLE.to_owned(), "1".to_owned())]].concat()
}

/// Says whether a process's environment, as `/proc` or `ps` gives it, marks it as a step's.
pub fn has_step_mark(environment: &str) -> bool {
    environment.split([' ', '\0']).any(|entry| entry.strip_prefix(STEP_VARIABLE) == Some("=1"))
}

/// A container's live processes, without those that layersize itself runs there.
pub struct ProcessTable {
    pub processes: Vec<Process>,
    pub main_session: i64,
    /// The ids of the Unix sessions that the steps led. A step's children stay in its session
    /// unless they make themselves daemons.
    pub step_sessions: Vec<i64>,
}

pub struct Process {
    pub name: String,
    pub session: i64,
    pub has_step_mark: bool,
}

impl ProcessTable {
    /// Returns the names of the processes that steps have left running.
    ///
    /// If the main process `is_idle`, every other session is a step's. A server may have daemons of
    /// its own, which lack a step's mark.
    ///
    /// So a step's daemon is missed if its mark is overwritten or cannot be read. On Podman, a
    /// server's own daemon may be taken for a step's if its environment is cleared or unreadable.
    pub fn left_by_steps(self, is_idle: bool) -> Vec<String> {
        let is_from_a_step = |process: &&Process| {
            is_idle || process.has_step_mark || self.step_sessions.contains(&process.session)
        };
        let others = self.processes.iter().filter(|process| process.session != self.main_session);
        others.filter(is_from_a_step).map(|process| process.name.clone()).collect()
    }
}

/// Asks for the names of the processes that steps have left running in a pod's container.
#[derive(Serialize, Deserialize)]
pub struct LeftRunning {
    pub container: String,
    pub is_idle: bool,
}

impl Question for LeftRunning {
    type Answer = Vec<String>;
    const PURPOSE: &str = "list the container's processes";

    fn answer(self) -> io::Result<Vec<String>> {
        let sessions = fs::read_to_string(SignalFile::Sessions.path(&self.container));
        let main = Stat::from_file("/proc/1/stat").map_err(io::Error::other)?;
        let table = ProcessTable {
            processes: process_ids()?.into_iter().filter_map(read_process).collect(),
            main_session: main.session.into(),
            step_sessions: sessions.unwrap_or_default().lines().flat_map(str::parse).collect(),
        };
        Ok(table.left_by_steps(self.is_idle))
    }
}

/// Reads one process from `/proc`. Returns `None` if it has ended, or is one of layersize's own.
fn read_process(pid: i32) -> Option<Process> {
    let stat = Stat::from_file(format!("/proc/{pid}/stat")).ok()?;
    let command_line = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    if stat.state == 'Z' || command_line.starts_with(HOME.as_bytes()) {
        return None;
    }
    let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    Some(Process {
        name: stat.comm,
        session: stat.session.into(),
        has_step_mark: has_step_mark(&String::from_utf8_lossy(&environment)),
    })
}

pub(crate) fn process_ids() -> io::Result<Vec<i32>> {
    let entries = fs::read_dir("/proc")?.flatten();
    Ok(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

/// Makes this process the leader of a session, and lists that session as a step's.
pub(crate) fn lead_a_session(container: &str) -> io::Result<()> {
    // This call fails only for a process that leads a session already.
    let _ = rustix::process::setsid();
    let path = SignalFile::Sessions.path(container);
    let mut list = fs::File::options().create(true).append(true).open(path)?;
    writeln!(list, "{}", std::process::id())
}

/// Asks whether the kernel has killed any process of the container for want of memory.
#[derive(Serialize, Deserialize)]
pub struct WereAnyOomKilled;

impl WereAnyOomKilled {
    /// The files that count such kills, under version 2 and under version 1 of cgroups.
    pub const COUNTER_FILES: [&str; 2] =
        ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"];

    pub(crate) fn counters() -> String {
        Self::COUNTER_FILES.iter().flat_map(fs::read_to_string).collect()
    }

    /// Says whether the text of [`Self::COUNTER_FILES`] shows an out-of-memory kill. Returns `None`
    /// if it holds no such counter.
    pub fn according_to(counters: &str) -> Option<bool> {
        let count = counters.lines().find_map(|line| line.strip_prefix("oom_kill "))?;
        Some(count != "0")
    }
}

impl Question for WereAnyOomKilled {
    /// The answer is `None` where the container's cgroup shows no counter of out-of-memory kills.
    type Answer = Option<bool>;
    const PURPOSE: &str = "look for out-of-memory kills";

    fn answer(self) -> io::Result<Option<bool>> {
        Ok(Self::according_to(&Self::counters()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_servers_own_daemon_is_not_a_steps() {
        let table = || ProcessTable {
            processes: [
                ("server", 1, false),
                ("child", 7, false),
                ("marked", 8, true),
                ("own", 9, false),
            ]
            .map(|(name, session, has_step_mark)| Process {
                name: name.into(),
                session,
                has_step_mark,
            })
            .into(),
            main_session: 1,
            step_sessions: vec![7],
        };
        assert_eq!(table().left_by_steps(false), ["child", "marked"]);
        assert_eq!(table().left_by_steps(true), ["child", "marked", "own"]);
    }
}
