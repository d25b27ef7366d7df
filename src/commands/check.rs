//! `layersize check`

use std::path::{Path, PathBuf};

use serde_json::json;

use super::Outcome;
use super::shared::console;
use super::shared::output::Format;
use super::shared::results::GateArgs;
use super::shared::target::TargetFile;
use crate::report::{Comparison, plain, to_json};
use crate::sizing::{Verdict, warnings};
use crate::units::Quantity;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  layersize check results/*.json --against values.yaml
  layersize check results/*.json --against generator.py --expect pin=67338a15,0a1b2c3d")]
pub struct Args {
    #[command(flatten)]
    gate: GateArgs,
    /// The Python generator (.py) or Helm values file (.yaml) that holds the requests
    #[arg(long, value_name = "FILE")]
    against: PathBuf,
    /// What to print on stdout
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

struct Finding {
    is_failure: bool,
    line: usize,
    message: String,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let records = args.gate.load()?;
    args.gate.require_on_disk(&records, "check against it")?;
    let target = TargetFile::open(&args.against, &records)?;
    target.require_no_limit_in_the_way()?;
    let comparisons = target.comparisons();
    let passes = comparisons.iter().all(|comparison| comparison.verdict.passes());
    let mend = if passes { None } else { Some(mending_command(args)?) };

    let document = Comparison::document(&comparisons, mend.as_deref());
    let json = || to_json(&json!({"passes": passes, "against": comparisons, "mend": mend}));
    args.format.print(&document, false, json)?;
    warnings(&records)?.iter().for_each(|notice| console::warn(&notice.to_string()));
    for finding in comparisons.iter().flat_map(findings) {
        finding.tell(&args.against, args.format)?;
    }
    // Exit code 1 promises that apply can mend it.
    for entry in
        target.entries.iter().filter(|entry| entry.setting.request < Some(entry.recommended))
    {
        entry.slot.write(&target.text.content, entry.recommended)?;
    }
    Ok(if passes { Outcome::Fine } else { Outcome::CheckFailed })
}

fn mending_command(args: &Args) -> anyhow::Result<String> {
    let mut words = vec!["layersize".to_owned(), "apply".to_owned()];
    words.extend(args.gate.results.words());
    words.extend(["--to".to_owned(), args.against.display().to_string()]);
    Ok(shlex::try_join(words.iter().map(String::as_str))?)
}

fn findings(comparison: &Comparison) -> Vec<Finding> {
    let (name, current, needed) =
        (&comparison.name, comparison.current(), comparison.recommended());
    let finding = |is_failure, message| Finding { is_failure, line: comparison.line, message };
    let of_request = match comparison.verdict {
        Verdict::Missing => {
            Some(finding(true, format!("{name} has no request, and needs {needed}")))
        }
        Verdict::TooLow => Some(finding(true, format!("{name} is {current}, and needs {needed}"))),
        Verdict::FarAbove => Some(finding(
            false,
            format!(
                "{name} is {current}, far above the {needed} needed: apply --allow-lower frees the rest"
            ),
        )),
        Verdict::Enough => None,
    };
    let of_limit = comparison.limit_bytes.map(|limit| {
        let limit = Quantity(limit);
        let message = format!(
            "{name} has an ephemeral-storage limit of {limit}, which evicts the pod even on an \
             empty node: remove it unless that is meant"
        );
        finding(false, message)
    });
    of_request.into_iter().chain(of_limit).collect()
}

impl Finding {
    fn tell(&self, path: &Path, format: Format) -> anyhow::Result<()> {
        let (path, line) =
            (path.strip_prefix(".").unwrap_or(path).display().to_string(), self.line);
        let say = if self.is_failure { console::error } else { console::warn };
        say(&format!("{path}:{line}: {}", self.message));
        if std::env::var_os("GITHUB_ACTIONS").is_none_or(|value| value != "true") {
            return Ok(());
        }
        let data = |text: &str| plain(text).replace('%', "%25");
        let file = data(&path).replace(':', "%3A").replace(',', "%2C");
        let level = if self.is_failure { "error" } else { "warning" };
        let annotation =
            format!("::{level} file={file},line={line},title=layersize::{}\n", data(&self.message));
        // The runner reads both streams, and JSON or Markdown on stdout must stay clean.
        if format == Format::Table {
            return console::print(&annotation);
        }
        Ok(std::io::Write::write_all(&mut std::io::stderr(), annotation.as_bytes())?)
    }
}
