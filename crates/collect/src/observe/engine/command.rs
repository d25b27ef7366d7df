//! Runs the user's command as if layersize were not there.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::process::ExitStatus;

use futures_util::{StreamExt, stream};
use rustix::process::{Pid, Signal, getpgrp, kill_process};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use crate::runtime::signals_to_stop;

/// Runs `program` on our own terminal and streams, and passes on the signals that would end us.
pub async fn run_command(program: &OsString, arguments: &[OsString]) -> io::Result<ExitStatus> {
    let mut listeners = Vec::new();
    for wanted in signals_to_stop().chain([Signal::QUIT, Signal::USR1, Signal::USR2]) {
        let mut listener = signal(SignalKind::from_raw(wanted.as_raw()))?;
        listeners.push(
            stream::poll_fn(move |context| listener.poll_recv(context)).map(move |()| wanted),
        );
    }
    let mut signals = stream::select_all(listeners);
    let mut child = Command::new(program).args(arguments).spawn()?;
    loop {
        tokio::select! {
            status = child.wait() => return status,
            Some(received) = signals.next() => {
                // The terminal has sent Ctrl-C or Ctrl-\ to the command too, and many take a second one for "kill".
                let has_it_already = [Signal::INT, Signal::QUIT].contains(&received) && is_in_the_foreground();
                let pid = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
                if let Some(pid) = pid.filter(|_| !has_it_already) {
                    let _ = kill_process(pid, received);
                }
            }
        }
    }
}

fn is_in_the_foreground() -> bool {
    File::open("/dev/tty")
        .is_ok_and(|terminal| rustix::termios::tcgetpgrp(terminal) == Ok(getpgrp()))
}
