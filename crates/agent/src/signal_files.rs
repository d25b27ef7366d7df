//! The files through which layersize's own processes in one pod signal to each other.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::Question;

/// The path at which every container of our pod mounts one shared in-memory volume. The volume
/// holds the agent's executable and the files through which its processes signal to each other.
pub const HOME: &str = "/.layersize";

#[derive(Clone, Copy)]
pub enum SignalFile {
    /// This file describes the main process that the container is to start.
    Launch,
    /// Once this file exists, the pod may go on to its next container.
    Proceed,
    /// This file lists the ids of the Unix sessions that the steps have led, so that the processes
    /// which they left running can be found.
    Sessions,
    /// Once this file exists, the container's process 1 exits as if it had been killed.
    Crash,
}

impl SignalFile {
    pub fn path(self, container: &str) -> PathBuf {
        let ending = match self {
            Self::Launch => "launch",
            Self::Proceed => "proceed",
            Self::Sessions => "sessions",
            Self::Crash => "crash",
        };
        format!("{HOME}/{container}.{ending}").into()
    }

    pub fn wait(self, container: &str) {
        let path = self.path(container);
        while !path.exists() {
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

/// Tells an init container or a sidecar to let the kubelet start the next container.
#[derive(Serialize, Deserialize)]
pub struct Proceed {
    pub container: String,
}

impl Question for Proceed {
    type Answer = ();
    const PURPOSE: &str = "let the pod go on";

    fn answer(self) -> io::Result<()> {
        fs::write(SignalFile::Proceed.path(&self.container), "")
    }
}

/// Tells a container's process 1 to exit, so that the kubelet starts the container again.
#[derive(Serialize, Deserialize)]
pub struct Crash {
    pub container: String,
}

impl Question for Crash {
    type Answer = ();
    const PURPOSE: &str = "end the container";

    fn answer(self) -> io::Result<()> {
        fs::write(SignalFile::Crash.path(&self.container), "")
    }
}
