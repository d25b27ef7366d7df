//! `layersize apply` writes the recommended requests into the file that holds them.

use std::path::PathBuf;

use anyhow::ensure;

use super::Outcome;
use super::shared::console;
use super::shared::results::GateArgs;
use super::shared::target::{TargetArgs, TargetFile};
use crate::files::write_atomically;
use crate::gate::EditOptions;
use crate::report::edit_summary;
use crate::sizing::warnings;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  layersize apply results/*.json --to generator.py
  layersize apply results/*.json --to compose.yaml --also agent=agent-1
  layersize apply results/*.json --to deployment.yaml --dry-run --allow-lower
  layersize apply results/*.json --to values.yaml --render 'helm template chart -f {}'
  layersize apply results/*.json --to prod/patch.yaml --render 'kustomize build {dir}'")]
pub struct Args {
    /// The Python generator, Helm values file, Compose file or manifests to edit
    #[arg(long, value_name = "FILE")]
    to: PathBuf,
    #[command(flatten)]
    target: TargetArgs,
    /// Make the maps above `resources` that a key names and the file lacks; takes --render
    #[arg(long)]
    create: bool,
    /// Only show the change
    #[arg(long)]
    dry_run: bool,
    /// Also write a request or a limit that is lower than the current one
    #[arg(long)]
    allow_lower: bool,
    /// Let this rendered object change in other ways too, such as ConfigMap/web; may be repeated
    #[arg(long, value_name = "OBJECT", requires = "render")]
    allow_change: Vec<String>,
    #[command(flatten)]
    gate: GateArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    ensure!(
        args.to.as_os_str() != "-",
        "--to needs a file to edit; `check --against -` reads a pipe"
    );
    ensure!(
        !args.create || args.target.render.is_some(),
        "--create needs --render: only a rendering shows that the chart reads the new maps"
    );
    let records = args.gate.load()?;
    let file = TargetFile::open(&args.to, &args.target)?;
    let placement = file.place(&records, args.gate.trust())?;
    let options = EditOptions {
        may_lower: args.allow_lower,
        may_create: args.create,
        may_change: args.allow_change.clone(),
    };
    let edit = placement.edit(&options).map_err(|error| file.blame(error))?;

    let name = &file.name;
    let old = file.target.text();
    let is_changed = edit.text != old;
    if is_changed && !args.dry_run {
        write_atomically(&args.to, &file.encoding.encode(&edit.text))?;
    }
    console::print(&edit_summary(&edit, name, old))?;
    console::warn_of(warnings(&records)?.iter().chain(&edit.file_warnings));
    console::warn_of(&edit.warnings);
    console::warn_of(edit.unmended.iter().map(|left| format!("not mended: {}", left.message)));
    if !edit.unproved.is_empty() {
        console::note(&format!(
            "If the chart has a larger default or a preset for {}, this replaces it: --render would show that",
            edit.unproved.join(" or ")
        ));
    }
    if !is_changed {
        console::note(&format!("{name} is unchanged"));
    } else if args.dry_run {
        console::note(&format!("Dry run: {name} was not written"));
    } else {
        console::note(&format!("Wrote {name}"));
    }
    Ok(Outcome::Fine)
}
