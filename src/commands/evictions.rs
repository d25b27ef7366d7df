//! `layersize evictions` lists the pods that were evicted for storage, and why.

use std::path::PathBuf;

use anyhow::ensure;
use collect::observe::evictions::EvictionFinder;

use super::Outcome;
use super::shared::output::Format;
use super::shared::scope::ScopeArgs;
use crate::report::{evictions_document, evictions_json};
use collect::runtime::block_on;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  layersize evictions -A
  layersize evictions --from pods.json events.json
  kubectl describe pod web-0 | layersize evictions --from -")]
pub struct Args {
    /// Read saved pods and events, or any text with the kubelet's messages, in place of a cluster; - reads a pipe
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "context")]
    from: Vec<PathBuf>,
    /// Also list the nodes' own events about their disks
    #[arg(long)]
    details: bool,
    /// What to print on stdout
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    scope: ScopeArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let past = if args.from.is_empty() {
        block_on(async {
            let (cluster, scope) = args.scope.connect().await?;
            let mut finder = EvictionFinder::in_cluster(&cluster, &scope).await?;
            finder.context.clone_from(&args.scope.context);
            anyhow::Ok(finder.finish(&scope))
        })?
    } else {
        ensure!(
            args.scope.selector.is_none(),
            "--selector needs a cluster: with --from, give it to the kubectl that saves the pods"
        );
        EvictionFinder::in_files(&args.from)?.finish(&args.scope.as_given())
    };
    args.format.print(&evictions_document(&past), &evictions_json(&past), args.details)?;
    Ok(Outcome::Fine)
}
