//! Stops the work in a container that `--keep` leaves in place after the run.

use std::io;

use rustix::process::{Pid, Signal, getpid, kill_process};
use serde::{Deserialize, Serialize};

use super::HOME;
use crate::Question;
use crate::inspect::process_ids;

/// Asks for every process of the container but process 1 to be killed.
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
