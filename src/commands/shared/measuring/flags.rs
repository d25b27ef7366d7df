//! The flags that say how to measure.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::ensure;
use collect::backend::Bundle;
use collect::backend::docker::{DockerOptions, ProbeChoice};
use collect::backend::kubernetes::{Cpu, KubernetesOptions, Toleration};
use collect::measure::Settings;
use model::record::ProbeKind;
use units::{Bytes, Platform, Span};
use workload::{Assignment, MAX_SERVICES};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Engine")]
pub struct EngineArgs {
    /// How many pods run at once
    #[arg(long, short, value_name = "N", default_value = "4", hide_short_help = true)]
    jobs: NonZeroUsize,
    /// Leave the measured containers for a look; `clean --kept` removes them
    #[arg(long)]
    pub keep: bool,
    /// Measure images of this platform, such as linux/amd64, under emulation if need be
    #[arg(long, value_name = "OS/ARCH", hide_short_help = true)]
    platform: Option<Platform>,
    /// Stop a service that grows past this
    #[arg(long, value_name = "SIZE", default_value = "100Gi")]
    max_size: Bytes,
    /// Stop a service when the engine's disk has less than this free; in a cluster, above the
    /// node's eviction threshold
    #[arg(long, value_name = "SIZE", default_value = "1Gi", hide_short_help = true)]
    min_free: Bytes,
    /// How to read the layer
    #[arg(long, value_enum, default_value_t, hide_short_help = true)]
    probe: ProbeFlag,
    /// An image with sh and du, for when the du probe cannot use the measured one; in a cluster,
    /// one with sh, sleep, head and chmod
    #[arg(long, value_name = "IMAGE", hide_short_help = true)]
    helper_image: Option<String>,
    /// A static Linux build of this version, to run in the containers in place of our own
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    agent: Option<PathBuf>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Kubernetes")]
struct ClusterArgs {
    /// Run only on nodes with this label; may be repeated
    #[arg(long, value_name = "KEY=VALUE", hide_short_help = true)]
    node_selector: Vec<Assignment>,
    /// Also run on nodes with this taint; may be repeated
    #[arg(long, value_name = "KEY[=VALUE][:EFFECT]", hide_short_help = true)]
    toleration: Vec<Toleration>,
    /// Pull images with this Secret; may be repeated
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    pull_secret: Vec<String>,
    /// Run a pod with no `network` even where the cluster does not cut it off
    #[arg(long, hide_short_help = true)]
    allow_network: bool,
    /// Request this much memory, where a container's limit is more
    #[arg(long, value_name = "SIZE", hide_short_help = true)]
    memory_request: Option<Bytes>,
    /// Request this much CPU for each container; it is a limit too only where admission demands one
    #[arg(long, value_name = "CORES", hide_short_help = true)]
    cpu: Option<Cpu>,
    /// Request this much ephemeral storage for each container [default: 16Mi]
    #[arg(long, value_name = "SIZE", hide_short_help = true)]
    storage_request: Option<Bytes>,
    /// Put this label on all that is created; may be repeated
    #[arg(long, value_name = "KEY=VALUE", hide_short_help = true)]
    label: Vec<Assignment>,
    /// Put this annotation on all that is created; may be repeated
    #[arg(long, value_name = "KEY=VALUE", hide_short_help = true)]
    annotation: Vec<Assignment>,
    /// How long a container may wait to be scheduled, pulled and started [default: 30m]
    #[arg(long, value_name = "TIME", hide_short_help = true)]
    pod_timeout: Option<Span>,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum ProbeFlag {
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

    /// Refuses flags that are invalid, or that do not apply to the chosen backend and would
    /// otherwise be silently ignored.
    pub fn require_fit(&self, is_for_a_cluster: bool) -> anyhow::Result<()> {
        let cluster = &self.cluster;
        let given = [
            ("--node-selector", !cluster.node_selector.is_empty()),
            ("--toleration", !cluster.toleration.is_empty()),
            ("--pull-secret", !cluster.pull_secret.is_empty()),
            ("--allow-network", cluster.allow_network),
            ("--memory-request", cluster.memory_request.is_some()),
            ("--cpu", cluster.cpu.is_some()),
            ("--storage-request", cluster.storage_request.is_some()),
            ("--label", !cluster.label.is_empty()),
            ("--annotation", !cluster.annotation.is_empty()),
            ("--pod-timeout", cluster.pod_timeout.is_some()),
        ];
        for (flag, is_given) in given {
            ensure!(is_for_a_cluster || !is_given, "{flag} needs --on kubernetes");
        }
        ensure!(
            cluster.storage_request.is_none_or(|request| request <= self.max_size),
            "--storage-request is above --max-size, which is each container's limit"
        );
        // The `--agent` executable is checked now. On Docker, measuring would otherwise fall back
        // to another way of reading the writable layer, and hide that the file is unusable.
        if let Some(path) = &self.agent {
            Bundle::of_file(path).map_err(anyhow::Error::msg)?;
        }
        let has_probe = !matches!(self.probe, ProbeFlag::Auto);
        ensure!(
            !(is_for_a_cluster && has_probe),
            "--probe is for Docker: a pod's layer is read from inside"
        );
        Ok(())
    }

    pub fn kubernetes_options(&self) -> KubernetesOptions {
        let cluster = &self.cluster;
        KubernetesOptions {
            keep: self.keep,
            platform: self.platform.clone(),
            max_size: self.max_size,
            helper_image: self.helper_image.clone(),
            node_selector: pairs(&cluster.node_selector),
            labels: pairs(&cluster.label),
            annotations: pairs(&cluster.annotation),
            cpu: cluster.cpu.clone(),
            storage_request: cluster.storage_request,
            tolerations: cluster.toleration.clone(),
            pull_secrets: cluster.pull_secret.clone(),
            allows_network: cluster.allow_network,
            memory_request: cluster.memory_request,
            agent: self.agent.clone(),
            pod_timeout: cluster.pod_timeout.unwrap_or(Span::seconds(1800)),
        }
    }

    pub fn docker_options(&self) -> DockerOptions {
        DockerOptions {
            keep: self.keep,
            platform: self.platform.clone(),
            probe: match self.probe {
                ProbeFlag::Auto => ProbeChoice::Auto,
                ProbeFlag::Direct => ProbeChoice::Only(ProbeKind::Direct),
                ProbeFlag::Helper => ProbeChoice::Only(ProbeKind::Helper),
                ProbeFlag::Du => ProbeChoice::Only(ProbeKind::Du),
                ProbeFlag::SizeRw => ProbeChoice::SizeRwOnly,
            },
            helper_image: self.helper_image.clone(),
            agent: self.agent.clone(),
        }
    }
}

fn pairs(assignments: &[Assignment]) -> Vec<(String, String)> {
    assignments.iter().map(|one| (one.name.clone(), one.value.clone())).collect()
}
