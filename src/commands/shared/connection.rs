//! The flags and the connection that every command which talks to a container engine or a cluster
//! needs.

use anyhow::ensure;
use collect::backend::docker::Engine;
use collect::backend::kubernetes::RunObjects;
use collect::cluster::Cluster;
use units::Span;

use super::console;

#[derive(Debug, clap::Args)]
pub struct ConnectionArgs {
    /// Where to run
    #[arg(long, value_enum, default_value_t, help_heading = "Engine")]
    on: BackendKind,
    /// How long one call to the engine or the cluster may take
    #[arg(
        long,
        value_name = "TIME",
        default_value = "30s",
        help_heading = "Engine",
        hide_short_help = true
    )]
    engine_timeout: Span,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME", help_heading = "Kubernetes")]
    context: Option<String>,
    /// Where the pods go [default: the context's]
    #[arg(long, short, value_name = "NAME", help_heading = "Kubernetes")]
    namespace: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum BackendKind {
    /// The engine that the Docker CLI would use; Podman's too
    #[default]
    Docker,
    /// The cluster that kubectl would use
    Kubernetes,
}

pub enum Connection {
    Docker(Engine),
    Kubernetes(RunObjects),
}

impl ConnectionArgs {
    pub fn is_for_a_cluster(&self) -> bool {
        self.on == BackendKind::Kubernetes
    }

    pub async fn connect(&self) -> anyhow::Result<Connection> {
        let context = self.context.as_deref();
        let namespace = self.namespace.as_deref();
        let timeout = self.engine_timeout.duration();
        if !self.is_for_a_cluster() {
            ensure!(
                context.or(namespace).is_none(),
                "--context and --namespace need --on kubernetes"
            );
            return Ok(Connection::Docker(Engine::connect(timeout).await?));
        }
        let cluster = Cluster::connect(context, namespace, timeout).await?;
        console::note(&format!("Context {}, namespace {}", cluster.context, cluster.namespace));
        Ok(Connection::Kubernetes(RunObjects::for_a_new_run(cluster)))
    }
}

impl Connection {
    /// Removes everything that this run created on the engine or in the cluster, except what
    /// `--keep` preserves.
    pub async fn clean_up(&self) -> anyhow::Result<()> {
        let advice = |error: &dyn std::fmt::Display, flags| {
            anyhow::anyhow!("{error}. Run `layersize clean{flags}` when that is mended")
        };
        match self {
            Self::Docker(engine) => engine.clean_up().await.map_err(|error| advice(&error, "")),
            Self::Kubernetes(objects) => {
                objects.clean_up().await.map_err(|error| advice(&error, " --on kubernetes"))
            }
        }
    }
}
