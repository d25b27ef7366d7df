//! `layersize du` shows what fills a node's disks, and whose it is.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use collect::cluster::Cluster;
use collect::du::{DuRequest, account_for_node};
use collect::runtime::{Interrupt, block_on};
use model::record::to_json;
use serde_json::json;
use units::Span;

use super::Outcome;
use super::shared::console;
use super::shared::output::Format;
use crate::report::{du_document, du_warnings};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
This runs one short-lived pod on the node, which reads the names and sizes of all its files.

Examples:
  layersize du ip-10-0-3-7 -n kube-system
  layersize du ip-10-0-3-7 --pod evals/agent-0 --depth 2")]
pub struct Args {
    /// The node to look at
    node: String,
    /// Show only this pod, with more of its files
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = namespace_and_name)]
    pod: Option<(String, String)>,
    /// Name nothing more than this many levels below an entry [default: as deep as explains it]
    #[arg(long, value_name = "N")]
    depth: Option<NonZeroUsize>,
    /// List every entry, with its largest directories and files
    #[arg(long)]
    details: bool,
    /// What to print on stdout
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// An image with sh for our pod [default: an official or the cluster's own one on the node]
    #[arg(long, help_heading = "Our pod")]
    image: Option<String>,
    /// Where our pod goes [default: the context's]
    #[arg(long, short, value_name = "NAME", help_heading = "Our pod")]
    namespace: Option<String>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME", help_heading = "Our pod")]
    context: Option<String>,
    /// A static Linux build of this version, to run on the node in place of our own
    #[arg(long, value_name = "FILE", help_heading = "Our pod", hide_short_help = true)]
    agent: Option<PathBuf>,
    /// How long one call to the cluster may take
    #[arg(
        long,
        value_name = "TIME",
        default_value = "30s",
        help_heading = "Our pod",
        hide_short_help = true
    )]
    engine_timeout: Span,
}

fn namespace_and_name(text: &str) -> Result<(String, String), &'static str> {
    let (namespace, name) = text.split_once('/').ok_or("expected NAMESPACE/NAME")?;
    Ok((namespace.to_owned(), name.to_owned()))
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let request = DuRequest {
        node: args.node.clone(),
        pod: args.pod.clone(),
        depth: args.depth.map(NonZeroUsize::get),
        image: args.image.clone(),
        agent: args.agent.clone(),
    };
    block_on(async {
        let timeout = args.engine_timeout.duration();
        let cluster =
            Cluster::connect(args.context.as_deref(), args.namespace.as_deref(), timeout).await?;
        console::note(&format!("Context {}", cluster.context));
        let interrupt = Interrupt::listen()?;
        let account = account_for_node(&cluster, &request, &console::note, &interrupt.token).await;
        if let Some(signal) = interrupt.signal() {
            return Ok(Outcome::Interrupted(signal));
        }
        let account = account?;
        let warnings = du_warnings(&account);
        let mut json = serde_json::to_value(&account)?;
        json["warnings"] = warnings
            .iter()
            .map(|(kind, message)| json!({"kind": kind, "message": message}))
            .collect();
        args.format.print(&du_document(&account, args.details), &to_json(&json), args.details)?;
        console::warn_of(warnings.iter().map(|(_, message)| message));
        Ok(Outcome::Fine)
    })
}
