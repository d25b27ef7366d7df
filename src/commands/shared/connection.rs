//! What every command that talks to the engine needs.

use crate::backend::docker::{Engine, EngineError};
use crate::units::Span;

#[derive(Debug, clap::Args)]
pub struct ConnectionArgs {
    /// How long one call to the engine may take
    #[arg(long, value_name = "TIME", default_value = "30s", help_heading = "Engine")]
    engine_timeout: Span,
}

impl ConnectionArgs {
    pub async fn connect(&self) -> Result<Engine, EngineError> {
        Engine::connect(self.engine_timeout.duration()).await
    }
}

/// One thread is enough: walks have threads of their own, and the rest is waiting.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let output = runtime.block_on(work);
    // A credential helper that hangs must not hold up our exit.
    runtime.shutdown_background();
    output
}
