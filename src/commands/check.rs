//! `layersize check` fails if a file gives a pod less ephemeral storage than it was measured to
//! need.

use std::path::PathBuf;

use deploy::plan::{Edit, EditOptions};

use super::Outcome;
use super::shared::console;
use super::shared::output::Format;
use super::shared::results::GateArgs;
use super::shared::source_file::SourceArgs;
use super::shared::verdict::{annotate, print_diagnostics, what_is_open};
use crate::report::{check_document, check_json};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  layersize check seen.json --against .
  layersize check results/*.json --against chart/values.yaml
  helm template chart | layersize check results/*.json --against -
  layersize check results/*.json --against generator.py --expect pin=67338a15,0a1b2c3d
  layersize check --all-pods --against compose.yaml")]
#[command(mut_arg("paths", |paths| paths.required(false).required_unless_present("all_pods")))]
pub struct Args {
    /// The directory, generator, values file, Compose file or manifests to judge; - reads a pipe; may be repeated
    #[arg(long, value_name = "PATH", required = true)]
    against: Vec<PathBuf>,
    #[command(flatten)]
    source: SourceArgs,
    /// What to print on stdout
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Also fail on any pod that has no request; this needs no result
    #[arg(long)]
    all_pods: bool,
    #[command(flatten)]
    gate: GateArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let results = args.gate.load()?;
    let files = args.source.open(&args.against, &results)?;
    let mut inputs = files.beside(&results)?;
    inputs.judges_all_pods = args.all_pods;
    let plan = files.plan(&inputs)?;
    let mut judgement = plan.judge()?;

    // Exit code 1 promises that `apply` mends the file, so its edit is tried and thrown away. No
    // edit clears a doubt.
    let options = EditOptions { may_create: true, may_raise_limits: true, ..Default::default() };
    let is_worth_trying = !judgement.passes() && !judgement.is_in_doubt();
    let tried = is_worth_trying.then(|| plan.edit(&options));
    files.end_progress();
    let edit = tried.as_ref().and_then(|tried| tried.as_ref().ok());
    judgement.warnings.extend(edit.into_iter().flat_map(Edit::doubts_in_the_way).cloned());
    judgement.findings.extend(edit.into_iter().flat_map(Edit::refusals).cloned());
    let mending = edit.filter(|edit| edit.after.passes());
    // What was piped in cannot be edited, so no command is suggested for it.
    let command = mending.filter(|_| !files.is_piped).map(|edit| args.apply_command(edit));
    let command = command.transpose()?;

    let document =
        check_document(&judgement, args.all_pods, plan.is_over_several(), command.as_deref());
    let json = check_json(&judgement, args.all_pods, command.as_deref());
    args.format.print(&document, &json, false)?;
    annotate(&judgement, !files.is_piped, args.format)?;
    print_diagnostics(&judgement, plan.is_over_several());
    if judgement.passes() {
        return Ok(Outcome::Fine);
    }
    if let Some(Err(refusal)) = &tried {
        console::error(&format!("apply cannot mend it: {}", files.blame(refusal.clone())));
    } else if files.is_piped && mending.is_some() {
        console::note(
            "To mend it, run `layersize apply` on the file that these manifests come from",
        );
    }
    console::note(&what_is_open(&judgement));
    let is_plain = mending.is_some_and(|edit| !edit.creates && !edit.raises_limits);
    Ok(if is_plain { Outcome::CheckFailed } else { Outcome::Failed })
}

impl Args {
    fn apply_command(&self, edit: &Edit) -> anyhow::Result<String> {
        let mut words = vec!["layersize".to_owned(), "apply".to_owned()];
        words.extend(self.gate.words());
        words.extend(
            self.against.iter().flat_map(|path| ["--to".to_owned(), path.display().to_string()]),
        );
        words.extend(self.source.words());
        words.extend(edit.creates.then(|| "--create".to_owned()));
        words.extend(edit.raises_limits.then(|| "--raise-limits".to_owned()));
        Ok(shlex::try_join(words.iter().map(String::as_str))?)
    }
}
