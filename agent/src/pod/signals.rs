//! The files through which the agent's processes in one pod tell each other things.

use std::path::PathBuf;
use std::time::Duration;

/// A volume in memory, which holds the agent too.
pub const HOME: &str = "/.layersize";

#[derive(Clone, Copy)]
pub enum Signal {
    /// Holds what the container's main process is to be.
    Launch,
    /// The pod may go on to its next container.
    Proceed,
    /// Lists the sessions that steps have led.
    Sessions,
}

impl Signal {
    pub fn path(self, container: &str) -> PathBuf {
        let ending = match self {
            Self::Launch => "launch",
            Self::Proceed => "proceed",
            Self::Sessions => "sessions",
        };
        format!("{HOME}/{container}.{ending}").into()
    }

    pub(super) fn wait(self, container: &str) {
        let path = self.path(container);
        while !path.exists() {
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}
