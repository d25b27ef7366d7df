//! What became of the container's processes.

use std::fs;
use std::io::{self, Write};

use procfs_core::FromRead;
use procfs_core::process::Stat;
use rustix::process::{Pid, getpid, kill_process};

use super::signals::{HOME, Signal};
use crate::step_mark::has_step_mark;

/// A step's children stay in its session, unless they make themselves daemons.
pub fn lead_a_session(container: &str) -> io::Result<()> {
    // It fails only for a process that leads one already.
    let _ = rustix::process::setsid();
    let mut list =
        fs::File::options().create(true).append(true).open(Signal::Sessions.path(container))?;
    writeln!(list, "{}", std::process::id())
}

/// Beside an idle command every other session is a step's; a server may have its own daemons,
/// which lack the mark.
pub fn left_by_steps(container: &str, is_idle: bool) -> io::Result<Vec<String>> {
    let sessions = fs::read_to_string(Signal::Sessions.path(container)).unwrap_or_default();
    let sessions: Vec<i32> = sessions.lines().flat_map(str::parse).collect();
    let main_session = Stat::from_file("/proc/1/stat").map_err(io::Error::other)?.session;
    let names = fs::read_dir("/proc")?.flatten().filter_map(|entry| {
        entry.file_name().to_str()?.parse::<u32>().ok()?;
        let Stat { state, session, comm, .. } = Stat::from_file(entry.path().join("stat")).ok()?;
        let is_ours = fs::read(entry.path().join("cmdline")).ok()?.starts_with(HOME.as_bytes());
        let environment = fs::read(entry.path().join("environ")).unwrap_or_default();
        let is_left = sessions.contains(&session)
            || (is_idle && session != main_session)
            || has_step_mark(&String::from_utf8_lossy(&environment));
        (is_left && !is_ours && state != 'Z').then_some(comm)
    });
    Ok(names.collect())
}

/// From cgroups of either version. `None` if there is no telling.
pub fn were_any_oom_killed() -> Option<bool> {
    ["memory.events", "memory/memory.oom_control"].into_iter().find_map(|name| {
        let counts = fs::read_to_string(format!("/sys/fs/cgroup/{name}")).ok()?;
        Some(counts.lines().find_map(|line| line.strip_prefix("oom_kill "))? != "0")
    })
}

/// Only in a container of ours: anywhere else, these would be all of the user's processes.
pub fn stop_all() -> io::Result<()> {
    let own = std::env::current_exe()?;
    if !own.starts_with(HOME) {
        return Err(io::Error::other("this is not a pod of ours"));
    }
    let pids = fs::read_dir("/proc")?
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for pid in pids.filter_map(Pid::from_raw).filter(|pid| *pid != Pid::INIT && *pid != getpid()) {
        let _ = kill_process(pid, rustix::process::Signal::KILL);
    }
    Ok(())
}
