//! `layersize report` prints saved results, and can compare them with earlier ones or with a file.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use deploy::plan::{EditForecast, Plan, Review, require_complete};
use model::record::{Record, sort_for_reading};

use super::Outcome;
use super::shared::console;
use super::shared::output::OutputArgs;
use super::shared::results::{ResultArgs, Results, load_one};
use super::shared::source_file::SourceArgs;
use crate::report::Report;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  layersize report results/*.json --against app.yaml --format pull-request
  layersize report new/*.json --baseline old/ --plot usage.svg
  layersize report old.json --workload workload.toml --samples 200")]
pub struct Args {
    #[command(flatten)]
    results: ResultArgs,
    /// Show what has changed since this earlier result, or directory of them; may be repeated
    #[arg(long, value_name = "RESULT")]
    baseline: Vec<PathBuf>,
    /// Judge the requests in this directory or file; - reads a pipe; may be repeated
    #[arg(long, value_name = "PATH")]
    against: Vec<PathBuf>,
    #[command(flatten)]
    source: SourceArgs,
    /// Give the Kueue quota for this many samples at once [default: node.samples]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), hide_short_help = true)]
    samples: Option<u32>,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    if let Some(flag) = args.source.words().first() {
        ensure!(!args.against.is_empty(), "{flag} needs --against FILE");
    }
    args.output.check_writable()?;
    let mut results = args.results.load(|_| Ok(()))?;
    let records = &mut results.records;
    if let Some(samples) = args.samples {
        let has_node = records.iter().any(|record| record.node.is_some());
        ensure!(has_node, "--samples needs a [node]: add one to the workload, and pass --workload");
        for node in records.iter_mut().flat_map(|record| &mut record.node) {
            node.samples = samples;
        }
    }
    let given_positions = sort_for_reading(records);
    let mut baseline = args.load_baseline()?;
    sort_for_reading(&mut baseline);

    let mut report = Report::new(&results.records, args.review(&results)?)?;
    report.compare_with(&baseline)?;
    report.given_positions = given_positions;
    report.leads_with_capacity = args.samples.is_some();
    args.output.emit(&report)?;
    Ok(Outcome::Fine)
}

impl Args {
    fn review(&self, results: &Results) -> anyhow::Result<Review> {
        if self.against.is_empty() {
            return Ok(Plan::new(&results.plan_inputs()?, &[])?.review()?);
        }
        let files = self.source.open(&self.against, results)?;
        let inputs = files.beside(results)?;
        let plan = files.plan(&inputs)?;
        let mut review = plan.review()?;
        if self.output.is_for_a_pull_request() {
            review.forecast = Some(match results.records.iter().try_for_each(require_complete) {
                Ok(()) => plan.forecast(),
                Err(_) => EditForecast::Refused("a result is incomplete".to_owned()),
            });
        }
        Ok(review)
    }

    fn load_baseline(&self) -> anyhow::Result<Vec<Record>> {
        let mut paths = Vec::new();
        for path in &self.baseline {
            if !path.is_dir() {
                self.warn_of_a_glob(path);
                paths.push(path.clone());
                continue;
            }
            let shown = path.display();
            let entries = path.read_dir().with_context(|| format!("cannot read {shown}"))?;
            let mut found: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
            found.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
            ensure!(!found.is_empty(), "--baseline {shown} holds no .json file");
            found.sort();
            paths.extend(found);
        }
        paths.iter().map(|path| load_one(path)).collect()
    }

    /// Warns if a shell glob seems to have followed `--baseline`. In `new/*.json --baseline
    /// old/*.json`, the flag takes one file, and the rest count as new results.
    fn warn_of_a_glob(&self, baseline: &std::path::Path) {
        let (beside, elsewhere): (Vec<_>, Vec<_>) =
            self.results.paths.iter().partition(|path| path.parent() == baseline.parent());
        if let Some(result) = beside.first()
            && !elsewhere.is_empty()
        {
            console::warn(&format!(
                "{} is taken as a new result: for several baselines, repeat --baseline or give it \
                 their directory",
                result.display()
            ));
        }
    }
}
