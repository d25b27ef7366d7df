//! `layersize report`

use std::path::PathBuf;

use super::Outcome;
use super::shared::output::OutputArgs;
use super::shared::results::{ResultArgs, load_one};
use super::shared::target::TargetFile;
use crate::report::Report;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  layersize report results/*.json --format markdown --against values.yaml
  layersize report new.json --baseline old.json --plot usage.svg
  layersize report old.json --workload workload.toml --samples 200")]
pub struct Args {
    #[command(flatten)]
    results: ResultArgs,
    /// Show what has changed since this earlier result
    #[arg(long, value_name = "RESULT")]
    baseline: Option<PathBuf>,
    /// Show the requests in this Python or values file beside the recommended ones
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// Give the Kueue quota for this many samples at once [default: node.samples]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    samples: Option<u32>,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    args.output.check_writable()?;
    let mut records = args.results.load()?;
    if let Some(samples) = args.samples {
        let has_node = records.iter().any(|record| record.node.is_some());
        anyhow::ensure!(
            has_node,
            "--samples needs a [node]: add one to the workload, and pass --workload"
        );
        records
            .iter_mut()
            .flat_map(|record| &mut record.node)
            .for_each(|node| node.samples = samples);
    }
    let baseline = args.baseline.as_deref().map(load_one).transpose()?;
    let mut report = Report::new(&records)?;
    report.baseline = baseline.as_ref();
    if let Some(path) = &args.against {
        report.comparisons = TargetFile::open(path, &records)?.comparisons();
    }
    args.output.emit(&report)?;
    Ok(Outcome::Fine)
}
