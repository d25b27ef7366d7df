//! The result files that `report`, `apply` and `check` start from.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

use crate::record::{Figure, Record};
use crate::sizing::{Expectation, Source, missing_combinations, requests_follow, resize};
use crate::workload::{Bindings, WorkloadFile};

#[derive(Debug, clap::Args)]
pub struct ResultArgs {
    /// Saved results; each service takes its largest request
    #[arg(value_name = "RESULT", required = true)]
    paths: Vec<PathBuf>,
    /// Size them again under this workload's policy, node and declared tails
    #[arg(long, value_name = "FILE")]
    workload: Option<PathBuf>,
}

/// For the commands that act on results, and so need them to be whole.
#[derive(Debug, clap::Args)]
pub struct GateArgs {
    #[command(flatten)]
    pub results: ResultArgs,
    /// Require a result for every combination of these values of `pin` or a variable
    #[arg(long, value_name = "NAME=A,B")]
    expect: Vec<Expectation>,
    /// Trust results that were sized on SizeRw, which may be far too low
    #[arg(long)]
    accept_size_rw: bool,
}

pub fn load_one(path: &Path) -> anyhow::Result<Record> {
    let shown = path.display();
    ensure!(
        !path.is_dir(),
        "{shown} is a directory: name its results, as in {}",
        path.join("*.json").display()
    );
    let is_workload = path.extension().is_some_and(|extension| extension == "toml");
    ensure!(
        !is_workload,
        "{shown} is a workload, not a result: run `layersize measure {shown}` first"
    );
    let record = Record::load(path)?;
    ensure!(
        requests_follow(&record).with_context(|| shown.to_string())?,
        "{shown} was edited or damaged: its requests do not follow from its measurements. Measure \
         again; to change the policy, pass --workload"
    );
    Ok(record)
}

impl ResultArgs {
    pub fn load(&self) -> anyhow::Result<Vec<Record>> {
        let workload = self.workload.as_deref().map(WorkloadFile::load).transpose()?;
        let load = |path: &PathBuf| {
            let mut record = load_one(path)?;
            if let Some(file) = &workload {
                let bindings =
                    Bindings { pin: record.pin.clone(), values: record.variables.clone() };
                resize(&mut record, &file.preview(&bindings)?)
                    .with_context(|| format!("cannot size {} again", path.display()))?;
            }
            Ok(record)
        };
        self.paths.iter().map(load).collect()
    }

    /// The arguments that give another command the same results.
    pub fn words(&self) -> Vec<String> {
        let flag = self.workload.iter().flat_map(|path| ["--workload".as_ref(), path.as_path()]);
        self.paths
            .iter()
            .map(PathBuf::as_path)
            .chain(flag)
            .map(|word| word.display().to_string())
            .collect()
    }
}

impl GateArgs {
    pub fn load(&self) -> anyhow::Result<Vec<Record>> {
        let records = self.results.load()?;
        for (record, path) in records.iter().zip(&self.results.paths) {
            if let Some(service) =
                record.services.iter().find(|service| service.request_bytes.is_none())
            {
                let cause =
                    service.failure.as_ref().map_or("not sized".into(), ToString::to_string);
                bail!(
                    "{} is incomplete ({}: {cause}): measure again, or leave it out",
                    path.display(),
                    service.name
                );
            }
        }
        let missing = missing_combinations(&records, &self.expect);
        ensure!(
            missing.is_empty(),
            "--expect: there is no result for:\n  {}",
            missing.join("\n  ")
        );
        Ok(records)
    }

    /// `action` could leave a request too low, so it takes a SizeRw result only when told to.
    pub fn require_on_disk(&self, records: &[Record], action: &str) -> anyhow::Result<()> {
        match Source::all(records).find(|source| source.service.basis == Figure::SizeRw) {
            Some(Source { service, .. }) if !self.accept_size_rw => bail!(
                "{} was sized on SizeRw ({}), which may be far too low: measure again, or pass \
                 --accept-size-rw to {action} all the same",
                service.name,
                service.basis_reason.as_deref().unwrap_or_default()
            ),
            _ => Ok(()),
        }
    }
}
