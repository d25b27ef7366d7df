//! `layersize top` shows why nodes are full, and which running pods are evicted next.

use collect::observe::top::survey;

use super::Outcome;
use super::shared::console;
use super::shared::output::Format;
use super::shared::scope::ScopeArgs;
use crate::report::{TopStyle, top_document, top_json, top_warnings};
use collect::runtime::block_on;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  layersize top -A
  layersize top -n evals -l app=agent --containers
  layersize top --node ip-10-0-3-7 --format json")]
pub struct Args {
    /// Also show each pod's layers, logs and emptyDirs
    #[arg(long)]
    containers: bool,
    /// Also show every node's disks, and list every pod
    #[arg(long)]
    details: bool,
    /// What to print on stdout
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    scope: ScopeArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let survey = block_on(async {
        let (cluster, scope) = args.scope.connect().await?;
        anyhow::Ok(survey(&cluster, &scope).await?)
    })?;
    let style = TopStyle { containers: args.containers, details: args.details };
    let context = args.scope.context.as_deref();
    // A large cluster's JSON takes a while to write, so it is written only if it is wanted.
    let json = if args.format == Format::Json { top_json(&survey) } else { String::new() };
    args.format.print(&top_document(&survey, style, context), &json, args.details)?;
    console::warn_of(top_warnings(&survey));
    let has_no_answer = survey.nodes.iter().all(|node| node.error.is_some());
    let has_failed = has_no_answer && !survey.nodes.is_empty() && !survey.lacks_nodes_proxy;
    Ok(if has_failed { Outcome::Failed } else { Outcome::Fine })
}
