//! The flags that choose a cluster and some of its pods, as kubectl's do.

use collect::cluster::Cluster;
use collect::observe::Scope;
use units::Span;

use super::console;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Which pods")]
pub struct ScopeArgs {
    /// Look in this namespace [default: the context's]
    #[arg(long, short, value_name = "NAME")]
    pub namespace: Option<String>,
    /// Look in every namespace
    #[arg(long, short = 'A', conflicts_with = "namespace")]
    pub all_namespaces: bool,
    /// Take only the pods with these labels, such as app=web,tier!=test
    #[arg(long, short = 'l', value_name = "SELECTOR")]
    pub selector: Option<String>,
    /// Take only the pods on this node, in every namespace unless -n names one
    #[arg(long, value_name = "NAME")]
    pub node: Option<String>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// How long one call to the cluster may take
    #[arg(
        long,
        visible_alias = "request-timeout",
        value_name = "TIME",
        default_value = "15s",
        hide_short_help = true
    )]
    pub engine_timeout: Span,
}

impl ScopeArgs {
    pub async fn connect(&self) -> anyhow::Result<(Cluster, Scope)> {
        let timeout = self.engine_timeout.duration();
        let cluster =
            Cluster::connect(self.context.as_deref(), self.namespace.as_deref(), timeout).await?;
        let mut scope = self.as_given();
        if self.all_namespaces || (self.node.is_some() && self.namespace.is_none()) {
            console::note(&format!("Context {}, all namespaces", cluster.context));
        } else {
            console::note(&format!("Context {}, namespace {}", cluster.context, cluster.namespace));
            scope.namespace = Some(cluster.namespace.clone());
        }
        Ok((cluster, scope))
    }

    /// Returns the choice of pods exactly as the flags give it. This serves when there is no
    /// cluster connection, and so no default namespace to fill in.
    pub fn as_given(&self) -> Scope {
        Scope {
            namespace: self.namespace.clone(),
            labels: self.selector.clone(),
            node: self.node.clone(),
        }
    }
}
