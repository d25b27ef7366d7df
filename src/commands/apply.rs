//! `layersize apply` writes the recommended requests into the files that hold them.

use std::path::PathBuf;

use anyhow::ensure;
use deploy::plan::{Edit, EditOptions, Plan};
use model::diagnostic::merge_alike;
use model::files::{EditLock, FileChange};

use super::Outcome;
use super::shared::console;
use super::shared::results::{GateArgs, Results};
use super::shared::source_file::{SourceArgs, without_overlaps};
use super::shared::verdict::{print_diagnostics, what_is_open};
use crate::report::{Report, diffs, edit_summary, outcomes};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  layersize apply seen.json --to .
  layersize apply results/*.json --to generator.py
  layersize apply results/*.json --to compose.yaml --also agent=agent-1
  layersize apply results/*.json --to deployment.yaml --dry-run
  layersize apply results/*.json --to prod.yaml --chart ./chart")]
pub struct Args {
    /// The directory, generator, values file, Compose file or manifests to edit; may be repeated
    #[arg(long, value_name = "PATH", required = true)]
    to: Vec<PathBuf>,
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
    /// What to print on stdout
    #[arg(long, value_enum, default_value_t)]
    format: ApplyFormat,
    #[command(flatten)]
    gate: GateArgs,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum ApplyFormat {
    #[default]
    Table,
    PullRequest,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    ensure!(
        args.to.iter().all(|path| path.as_os_str() != "-"),
        "--to needs a file to edit; `check --against -` reads a pipe"
    );
    let results = args.gate.load()?;
    let _locks = args.lock_the_named_files()?;
    let files = args.source.open(&args.to, &results)?;
    let mut inputs = files.beside(&results)?;
    inputs.may_lower = args.allow_lower;
    ensure!(
        files.has_a_renderer || (!args.create && args.allow_change.is_empty()),
        "--create and --allow-change need a rendering: pass --chart or --render"
    );
    let plan = files.plan(&inputs)?;
    let options = EditOptions {
        may_lower: args.allow_lower,
        may_create: args.create,
        may_raise_limits: args.raise_limits,
        may_change: args.allow_change.clone(),
    };
    let edit = plan.edit(&options);
    files.end_progress();
    let name = Vec::from_iter(args.to.iter().map(|path| path.display().to_string())).join(", ");
    let edit = match edit {
        Ok(edit) => edit,
        Err(refusal) => {
            let judgement = plan.judge()?;
            print_diagnostics(&judgement, false);
            console::error(&files.blame(refusal).to_string());
            console::note(&format!("{name} is unchanged. {}", what_is_open(&judgement)));
            return Ok(Outcome::Failed);
        }
    };

    let summary = args.summary(&plan, &edit, &results)?;
    let written = if edit.files.is_empty() {
        format!("{name} is unchanged")
    } else if args.dry_run {
        format!("Dry run: {name} was not written")
    } else {
        FileChange::make_all(&edit.files)?;
        let sizes = counted(edit.changes.iter().filter(|change| change.is_written).count(), "size");
        let place = if plan.is_over_several() { counted(edit.files.len(), "file") } else { name };
        format!("Wrote {sizes} to {place}")
    };
    console::print(&summary)?;
    console::diagnose(&merge_alike(&edit.warnings));
    print_diagnostics(&edit.after, plan.is_over_several());
    console::note(&format!("{written}. {}", what_is_open(&edit.after)));
    // Another `apply` would change nothing more, so `check` would not exit 1 here.
    Ok(if edit.after.passes() { Outcome::Fine } else { Outcome::Failed })
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Args {
    /// The locks are taken in one order, so that two runs cannot each wait for the other.
    fn lock_the_named_files(&self) -> anyhow::Result<Vec<EditLock>> {
        let mut paths = without_overlaps(&self.to);
        paths.retain(|path| !self.dry_run && !path.is_dir());
        paths.sort_by_key(|path| path.canonicalize().ok());
        let lock = |path: &PathBuf| {
            EditLock::take(path, || {
                console::note(&format!("Waiting for another edit of {}", path.display()))
            })
        };
        Ok(paths.into_iter().map(lock).collect::<Result<_, _>>()?)
    }

    fn summary(&self, plan: &Plan, edit: &Edit, results: &Results) -> anyhow::Result<String> {
        Ok(match self.format {
            ApplyFormat::PullRequest => {
                let mut review = plan.review()?;
                review.forecast = Some(plan.forecast_of(edit));
                Report::new(&results.records, review)?.pull_request()?.to_markdown()
            }
            ApplyFormat::Table if plan.is_over_several() => {
                let table =
                    outcomes(&plan.judge()?, edit).to_terminal(console::terminal_style(false));
                if self.dry_run { table + &diffs(edit) } else { table }
            }
            ApplyFormat::Table => edit_summary(edit),
        })
    }
}
