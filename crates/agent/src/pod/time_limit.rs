//! Ends a command that runs out of time, as a runtime ends a kubelet's exec probe.
//!
//! CRI-O kills the command's process group. containerd kills only its first process, and the
//! children then pile up. We follow CRI-O, so that a long run is not starved by them.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, waitpgid};

const TIME_BETWEEN_LOOKS: Duration = Duration::from_millis(10);

/// Gives the command a process group of its own, and makes this process the heir of its orphans.
/// A container's process 1 often reaps none, so each kill would leave zombies.
pub(super) fn prepare(command: &mut Command) {
    // Where the kernel refuses this, only the zombies remain.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
    command.process_group(0);
}

pub(super) fn wait_or_kill(child: &mut Child, limit: Duration) -> io::Result<ExitStatus> {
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

    use super::super::Job;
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
