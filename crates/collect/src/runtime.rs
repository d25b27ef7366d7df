//! Runs this crate's futures, and turns SIGINT, SIGTERM and SIGHUP into a request to stop.

use std::sync::{Arc, OnceLock};

use procfs_core::FromRead;
use procfs_core::process::Status;
use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Runs `work` on a single-threaded runtime. That is enough, since directory walks have their own
/// threads and everything else only waits for I/O.
pub fn block_on<T, E: From<std::io::Error>>(
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let output = runtime.block_on(work);
    // A credential helper that hangs must not hold up our exit.
    runtime.shutdown_background();
    output
}

pub struct Interrupt {
    pub token: CancellationToken,
    first_signal: Arc<OnceLock<u8>>,
}

impl Interrupt {
    /// Starts to listen for SIGINT, SIGTERM and SIGHUP. From then on they no longer end the
    /// process, so a second signal cannot cut clean-up short.
    pub fn listen() -> std::io::Result<Self> {
        let interrupt = Self { token: CancellationToken::new(), first_signal: Arc::default() };
        for wanted in signals_to_stop() {
            let mut signals = signal(SignalKind::from_raw(wanted.as_raw()))?;
            let number = u8::try_from(wanted.as_raw()).expect("these three are small");
            let token = interrupt.token.clone();
            let first_signal = interrupt.first_signal.clone();
            tokio::spawn(async move {
                signals.recv().await;
                first_signal.get_or_init(|| number);
                token.cancel();
            });
        }
        Ok(interrupt)
    }

    pub fn signal(&self) -> Option<u8> {
        self.first_signal.get().copied()
    }
}

pub(crate) fn signals_to_stop() -> impl Iterator<Item = Signal> {
    [Signal::INT, Signal::TERM].into_iter().chain((!is_under_nohup()).then_some(Signal::HUP))
}

/// Says whether this process was started with SIGHUP ignored, as `nohup` does. The user then wants
/// the run to outlive their terminal.
fn is_under_nohup() -> bool {
    Status::from_file("/proc/self/status").is_ok_and(|status| status.sigign & 1 == 1)
}
