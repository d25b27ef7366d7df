//! The flags that say how to measure.

use std::num::NonZeroUsize;

use crate::backend::docker::{DockerOptions, ProbeChoice};
use crate::measure::Settings;
use crate::record::ProbeKind;
use crate::units::{Bytes, Platform};
use crate::workload::MAX_SERVICES;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Engine")]
pub struct EngineArgs {
    /// How many pods run at once
    #[arg(long, short, value_name = "N", default_value = "4")]
    jobs: NonZeroUsize,
    /// Leave the measured containers for a look; `clean --kept` removes them
    #[arg(long)]
    pub keep: bool,
    /// Measure images of this platform, such as linux/amd64, under emulation if need be
    #[arg(long, value_name = "OS/ARCH")]
    platform: Option<Platform>,
    /// Stop a service that grows past this
    #[arg(long, value_name = "SIZE", default_value = "100Gi")]
    max_size: Bytes,
    /// Stop a service when the engine's disk has less than this free
    #[arg(long, value_name = "SIZE", default_value = "1Gi")]
    min_free: Bytes,
    /// How to read the layer
    #[arg(long, value_enum, default_value_t)]
    probe: Probe,
    /// An image with sh and du, for when the du probe cannot use the measured one
    #[arg(long, value_name = "IMAGE")]
    helper_image: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Probe {
    /// The first of the others that works
    #[default]
    Auto,
    /// From this process; needs root on the engine's host
    Direct,
    /// From this executable, in a helper container
    Helper,
    /// From du, in a helper container
    Du,
    /// Not at all: size on Docker's SizeRw
    SizeRw,
}

impl EngineArgs {
    pub fn settings(&self) -> Settings {
        Settings {
            jobs: self.jobs.get().min(MAX_SERVICES),
            max_size: self.max_size,
            min_free: self.min_free,
        }
    }

    pub fn docker_options(&self) -> DockerOptions {
        DockerOptions {
            keep: self.keep,
            platform: self.platform.clone(),
            probe: match self.probe {
                Probe::Auto => ProbeChoice::Auto,
                Probe::Direct => ProbeChoice::Only(ProbeKind::Direct),
                Probe::Helper => ProbeChoice::Only(ProbeKind::Helper),
                Probe::Du => ProbeChoice::Only(ProbeKind::Du),
                Probe::SizeRw => ProbeChoice::SizeRwOnly,
            },
            helper_image: self.helper_image.clone(),
        }
    }
}
