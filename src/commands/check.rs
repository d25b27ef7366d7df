//! `layersize check` fails if a file gives a pod less ephemeral storage than it was measured to
//! need.

use std::path::{Path, PathBuf};

use anyhow::anyhow;
use serde_json::json;

use super::Outcome;
use super::shared::console;
use super::shared::output::Format;
use super::shared::results::GateArgs;
use super::shared::target::{TargetArgs, TargetFile};
use crate::gate::{EditOptions, Finding, OtherPod, Placement, require_measured};
use crate::record::to_json;
use crate::report::{WarningJson, check_document};
use crate::safe_text::plain;
use crate::sizing::warnings;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  layersize check results/*.json --against values.yaml --render 'helm template chart -f {}'
  helm template chart | layersize check results/*.json --against - --strict
  layersize check results/*.json --against generator.py --expect pin=67338a15,0a1b2c3d
  layersize check --all-pods --against compose.yaml")]
#[command(mut_arg("paths", |paths| paths.required(false).required_unless_present("all_pods")))]
pub struct Args {
    /// The Python generator, Helm values file, Compose file or manifests that hold the requests; - reads a pipe
    #[arg(long, value_name = "FILE")]
    against: PathBuf,
    #[command(flatten)]
    target: TargetArgs,
    /// Refuse a result with any doubt, and manifests that run another image
    #[arg(long)]
    strict: bool,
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
    let records = args.gate.load()?;
    if args.gate.results.workload.is_some() {
        require_measured(&records)?;
    }
    let file = TargetFile::open(&args.against, &args.target)?;
    let placement = file.place(&records, args.gate.trust())?;
    placement.require_fit_to_check(args.strict)?;
    let mut judgement = placement.judge()?;
    let mut warnings = [warnings(&records)?, placement.warnings()].concat();
    let mut other_pods = Vec::new();
    if args.all_pods {
        placement.require_every_pod_shown().map_err(|error| file.blame(error))?;
        other_pods = placement.other_pods();
        judgement.findings.extend(other_pods.iter().filter_map(OtherPod::as_failure));
    }
    let unsized_count = other_pods.iter().filter(|pod| pod.request_bytes.is_none()).count();
    let passes = judgement.passes() && unsized_count == 0;
    let mend = if passes {
        Ok(None)
    } else if unsized_count == 0 {
        mending_command(args, &file, &placement).map(Some)
    } else {
        Err(anyhow!(
            "apply cannot size a pod with no result, and {} has {unsized_count}",
            file.name
        ))
    };

    // A file that was piped in cannot be edited, so no `apply` command is suggested for it.
    let command = match &mend {
        Ok(command) if file.path.is_some() => command.clone(),
        _ => None,
    };
    let json = to_json(&json!({
        "passes": passes,
        "against": judgement.comparisons,
        "other_pods": other_pods,
        "findings": judgement.findings,
        "warnings": Vec::from_iter(warnings.iter().map(WarningJson::from)),
        "mend": command,
    }));
    let document = check_document(&judgement.comparisons, &other_pods, command.as_deref());
    args.format.print(&document, &json)?;
    // With `--all-pods`, a pod with no request is reported below as a failure, so its warning would
    // be a repeat.
    if args.all_pods {
        warnings.retain(|warning| !warning.kind.is_about_an_unsized_pod());
    }
    console::warn_of(&warnings);
    for finding in &judgement.findings {
        print_finding(finding, file.path.as_deref(), args.format)?;
    }
    mend?;
    if !passes && file.path.is_none() {
        console::note(
            "To mend it, run `layersize apply` with --render on the file that these manifests come from",
        );
    }
    Ok(if passes { Outcome::Fine } else { Outcome::CheckFailed })
}

/// Returns the `apply` command that mends the failed check. Exit code 1 promises that there is one,
/// so the edit is planned here to see that it works, and then thrown away.
fn mending_command(
    args: &Args,
    file: &TargetFile,
    placement: &Placement,
) -> anyhow::Result<String> {
    let options = EditOptions::to_mend();
    let edit = placement.edit(&options).map_err(|error| file.blame(error))?;
    if let Some(left) = edit.unmended.first() {
        anyhow::bail!("apply cannot mend {}:{}", file.name, left.line);
    }
    let mut words = vec!["layersize".to_owned(), "apply".to_owned()];
    words.extend(args.gate.words());
    words.extend(["--to".to_owned(), file.name.clone()]);
    words.extend(args.target.words());
    if edit.creates {
        words.push("--create".to_owned());
    }
    Ok(shlex::try_join(words.iter().map(String::as_str))?)
}

/// Prints a failure or a warning on stderr, and in GitHub Actions also as an annotation.
fn print_finding(finding: &Finding, path: Option<&Path>, format: Format) -> anyhow::Result<()> {
    let Finding { failure, line, message, .. } = finding;
    let path = path.map(|path| path.strip_prefix(".").unwrap_or(path).display().to_string());
    let text = match &path {
        Some(path) => format!("{path}:{line}: {message}"),
        None => message.clone(),
    };
    if failure.is_some() {
        console::error(&text);
    } else {
        console::warn(&text);
    }
    if std::env::var_os("GITHUB_ACTIONS").is_none_or(|value| value != "true") {
        return Ok(());
    }
    let escaped = |text: &str| plain(text).replace('%', "%25");
    let place = path.map(|path| {
        format!("file={},line={line},", escaped(&path).replace(':', "%3A").replace(',', "%2C"))
    });
    let level = if failure.is_some() { "error" } else { "warning" };
    let annotation =
        format!("::{level} {}title=layersize::{}\n", place.unwrap_or_default(), escaped(message));
    // The GitHub Actions runner reads both streams, and JSON or Markdown on stdout must stay clean.
    if format == Format::Table {
        return console::print(&annotation);
    }
    Ok(std::io::Write::write_all(&mut std::io::stderr(), annotation.as_bytes())?)
}
