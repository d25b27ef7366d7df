//! The ways in which a command can end, and their exit codes.

use std::process::ExitCode;

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Exit code 0.
    Fine,
    /// Exit code 1: a check failed, and `apply` can mend it.
    CheckFailed,
    /// Exit code 2: the job could not be done.
    Failed,
    /// Exit code 128 plus this signal's number.
    Interrupted(u8),
}

impl From<Outcome> for ExitCode {
    fn from(outcome: Outcome) -> Self {
        Self::from(match outcome {
            Outcome::Fine => 0,
            Outcome::CheckFailed => 1,
            Outcome::Failed => 2,
            Outcome::Interrupted(signal) => signal.saturating_add(128),
        })
    }
}
