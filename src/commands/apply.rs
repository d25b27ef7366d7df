//! `layersize apply` writes the recommended requests into the file that holds them.

use std::path::PathBuf;

use anyhow::ensure;
use deploy::plan::EditOptions;
use model::diagnostic::merge_alike;
use model::files::EditLock;

use super::Outcome;
use super::shared::console;
use super::shared::results::GateArgs;
use super::shared::source_file::SourceArgs;
use super::shared::verdict::{print_diagnostics, what_is_open};
use crate::report::edit_summary;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  layersize apply results/*.json --to generator.py
  layersize apply results/*.json --to compose.yaml --also agent=agent-1
  layersize apply results/*.json --to deployment.yaml --dry-run
  layersize apply results/*.json --to prod.yaml --chart ./chart")]
pub struct Args {
    /// The Python generator, Helm values file, Compose file or manifests to edit
    #[arg(long, value_name = "FILE")]
    to: PathBuf,
    #[command(flatten)]
    source: SourceArgs,
    /// Make the maps above `resources` that a key names and the file lacks; takes a rendering
    #[arg(long, hide_short_help = true)]
    create: bool,
    /// Only show the change
    #[arg(long)]
    dry_run: bool,
    /// Also write a request or a limit that is lower than the current one
    #[arg(long)]
    allow_lower: bool,
    /// Also raise a limit or a sizeLimit that is in the way
    #[arg(long)]
    raise_limits: bool,
    /// Let this rendered object change in other ways too, such as ConfigMap/web; may be repeated
    #[arg(long, value_name = "OBJECT", hide_short_help = true)]
    allow_change: Vec<String>,
    #[command(flatten)]
    gate: GateArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    ensure!(
        args.to.as_os_str() != "-",
        "--to needs a file to edit; `check --against -` reads a pipe"
    );
    let results = args.gate.load()?;
    let on_wait = || console::note(&format!("Waiting for another edit of {}", args.to.display()));
    let is_to_be_written = !args.dry_run && !args.to.is_dir();
    let lock = is_to_be_written.then(|| EditLock::take(&args.to, on_wait)).transpose()?;
    let file = args.source.open(&args.to)?;
    let name = &file.source.name;
    let inputs = file.beside(&results)?;
    ensure!(
        file.has_a_renderer || (!args.create && args.allow_change.is_empty()),
        "--create and --allow-change need a rendering: pass --chart or --render"
    );
    let plan = file.plan(&inputs)?;
    let options = EditOptions {
        may_lower: args.allow_lower,
        may_create: args.create,
        may_raise_limits: args.raise_limits,
        may_change: args.allow_change.clone(),
    };
    let edit = match plan.edit(&options) {
        Ok(edit) => edit,
        Err(refusal) => {
            let judgement = plan.judge()?;
            print_diagnostics(&judgement);
            console::error(&file.blame(refusal).to_string());
            console::note(&format!("{name} is unchanged. {}", what_is_open(&judgement)));
            return Ok(Outcome::Failed);
        }
    };

    let (old, new) = (&file.source.text, &edit.texts[0]);
    let written = match lock {
        _ if new == old => format!("{name} is unchanged"),
        None => format!("Dry run: {name} was not written"),
        Some(lock) => {
            lock.replace(&file.encoding.encode(old), &file.encoding.encode(new))?;
            let count = edit.changes.iter().filter(|change| change.is_written).count();
            format!("Wrote {count} {} to {name}", if count == 1 { "size" } else { "sizes" })
        }
    };
    console::print(&edit_summary(&edit, &[&file.source]))?;
    console::diagnose(&merge_alike(&edit.warnings));
    print_diagnostics(&edit.after);
    console::note(&format!("{written}. {}", what_is_open(&edit.after)));
    // Another `apply` would change nothing more, so `check` would not exit 1 here.
    Ok(if edit.after.passes() { Outcome::Fine } else { Outcome::Failed })
}
