//! The argument that names a workload file, and the flags `--pin` and `--set` that fill in its
//! variables.

use std::path::PathBuf;

use units::Pin;
use workload::{Assignment, Bindings, WorkloadFile};

#[derive(Debug, clap::Args)]
pub struct WorkloadArgs {
    /// The workload file
    #[arg(default_value = "layersize.toml")]
    pub workload: PathBuf,
    /// The commit that {{pin}} stands for: 7 to 40 hex digits
    #[arg(long, value_name = "SHA")]
    pin: Option<Pin>,
    /// Give one of the workload's variables a value
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<Assignment>,
}

impl WorkloadArgs {
    pub fn load(&self) -> anyhow::Result<(WorkloadFile, Bindings)> {
        let file = WorkloadFile::load(&self.workload)?;
        let bindings = file.bind(self.pin.clone(), &self.set)?;
        Ok((file, bindings))
    }
}
