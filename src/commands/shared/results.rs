//! Loads the result files that `report`, `apply` and `check` start from.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::console;
use crate::gate::{self, Expectation, Trust};
use crate::record::{Record, ServiceRecord, sort_for_reading};
use crate::sizing::{Doubt, Measurement, reconcile_requests};
use crate::workload::{
    Assignment, Bindings, NewDefault, WorkloadFile, adopt_workload, name_observations_as_measured,
    resize, suggest,
};

#[derive(Debug, clap::Args)]
pub struct ResultArgs {
    /// Saved results; each service takes its largest request
    #[arg(value_name = "RESULT", required = true)]
    pub paths: Vec<PathBuf>,
    /// Size them again under this workload's policy, node, names and declared tails
    #[arg(long, value_name = "FILE")]
    pub workload: Option<PathBuf>,
    /// Take only this service; may be repeated
    #[arg(long, value_name = "NAME")]
    service: Vec<String>,
    /// The key in the values file, or the container in manifests, that gets a service's request; may
    /// be repeated
    #[arg(long, value_name = "SERVICE=KEY")]
    key: Vec<Assignment>,
    /// A further place that gets a service's request; may be repeated
    #[arg(long, value_name = "SERVICE=KEY")]
    also: Vec<Assignment>,
}

/// The flags of `apply` and `check`, which act on results and so need them to be complete.
#[derive(Debug, clap::Args)]
pub struct GateArgs {
    #[command(flatten)]
    pub results: ResultArgs,
    /// Require a result for every combination of these values; NAME is `pin` or a workload's variable
    #[arg(long, value_name = "NAME=A,B")]
    expect: Vec<Expectation>,
    /// Trust a result despite this kind of doubt, such as long_gap; may be repeated
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    accept: Vec<Doubt>,
    /// Short for --accept sized_on_size_rw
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
    let mut record = Record::load(path)?;
    reconcile_requests(&mut record).with_context(|| shown.to_string())?;
    Ok(record)
}

impl ResultArgs {
    /// Loads the results, and applies `--workload`, `--service`, `--key` and `--also` to them.
    /// `vet` may refuse a result: it sees each as it will be used, with the workload's variables
    /// whose defaults have changed since it was measured.
    pub fn load(
        &self,
        vet: impl Fn(&Record, &[NewDefault]) -> Result<(), gate::GateError>,
    ) -> anyhow::Result<Vec<Record>> {
        let workload = self.workload.as_deref().map(WorkloadFile::load).transpose()?;
        let mut records =
            self.paths.iter().map(|path| load_one(path)).collect::<Result<Vec<_>, _>>()?;
        // Containers that were observed in a cluster are given their service names first, since
        // `--service`, `--key` and `--also` refer to those names.
        match &workload {
            Some(file) => {
                for record in records.iter_mut().filter(|record| record.is_observed()) {
                    adopt_workload(record, &file.preview(&Bindings::default())?)?;
                }
            }
            None => name_observations_as_measured(&mut records)?,
        }
        self.require_known_services(&records)?;
        for (record, path) in records.iter_mut().zip(&self.paths) {
            let shown = path.display();
            if let Some(file) = &workload
                && !record.is_observed()
            {
                self.keep_chosen_pods(record);
                resize(record, &file.preview(&Bindings::of(record))?)
                    .with_context(|| format!("cannot size {shown} again"))?;
            }
            self.keep_chosen_services(record);
            let new_defaults: Vec<_> =
                workload.iter().flat_map(|file| file.new_defaults(record)).collect();
            vet(record, &new_defaults).with_context(|| shown.to_string())?;
            for new_default in &new_defaults {
                console::warn(&format!("{shown}: {new_default}"));
            }
            for service in &mut record.services {
                self.give_keys_to(service);
            }
        }
        records.retain(|record| !record.services.is_empty());
        Ok(records)
    }

    fn give_keys_to(&self, service: &mut ServiceRecord) {
        let name = service.sized_as().to_owned();
        let policy = &mut service.policy;
        if let Some(key) = self.key.iter().rfind(|key| key.name == name) {
            policy.values_key = Some(key.value.clone());
            policy.is_key_given = true;
        }
        for key in self.also.iter().filter(|key| key.name == name) {
            if !policy.also.contains(&key.value) {
                policy.also.push(key.value.clone());
            }
            policy.also_given.push(key.value.clone());
        }
        // An `also` key that repeats the service's own key is dropped, so that one pod is not
        // counted twice.
        policy.also.retain(|key| Some(key) != policy.values_key.as_ref());
    }

    fn require_known_services(&self, records: &[Record]) -> anyhow::Result<()> {
        let known: indexmap::IndexSet<_> = Measurement::all(records)
            .map(|measurement| measurement.service.name.as_str())
            .collect();
        let named = (self.service.iter().map(|name| ("--service", name)))
            .chain(self.key.iter().map(|key| ("--key", &key.name)))
            .chain(self.also.iter().map(|key| ("--also", &key.name)));
        for (flag, name) in named {
            ensure!(
                known.contains(name.as_str()),
                "{flag} {name}: no result has such a service; {}",
                suggest(name, known.iter().copied())
            );
        }
        Ok(())
    }

    /// Drops the pods in which `--service` names no container. The other pods keep all their
    /// containers, since a pod is sized as a whole.
    fn keep_chosen_pods(&self, record: &mut Record) {
        let Record { pods, services, .. } = record;
        if !self.service.is_empty() {
            let chosen = services.iter().filter(|service| self.chooses(service));
            pods.retain(|pod| chosen.clone().any(|service| pod.services.contains(&service.name)));
            services.retain(|service| pods.iter().any(|pod| pod.services.contains(&service.name)));
        }
    }

    fn chooses(&self, service: &ServiceRecord) -> bool {
        self.service.iter().any(|name| name == service.sized_as())
    }

    fn keep_chosen_services(&self, record: &mut Record) {
        if !self.service.is_empty() {
            self.keep_chosen_pods(record);
            record.services.retain(|service| self.chooses(service));
            record.omitted_services.retain(|name| self.service.contains(name));
        }
    }
}

impl GateArgs {
    pub fn load(&self) -> anyhow::Result<Vec<Record>> {
        let mut records = self.results.load(|record, new_defaults| {
            gate::require_complete(record)?;
            gate::require_within_maximum(record)?;
            gate::require_current(new_defaults)
        })?;
        gate::require_expected(&records, &self.expect)?;
        sort_for_reading(&mut records);
        Ok(records)
    }

    pub fn trust(&self) -> Trust {
        let size_rw = self.accept_size_rw.then_some(Doubt::SizedOnSizeRw);
        Trust { accepted: self.accept.iter().copied().chain(size_rw).collect() }
    }

    /// Returns the command-line arguments that make another command load the same results, and
    /// waive the same warnings with `--accept`.
    pub fn words(&self) -> Vec<String> {
        let ResultArgs { paths, workload, service, key, also } = &self.results;
        let assigned = |key: &Assignment| format!("{}={}", key.name, key.value);
        let shown = |path: &PathBuf| path.display().to_string();
        let flags = (workload.iter().map(|path| ("--workload", shown(path))))
            .chain(service.iter().map(|name| ("--service", name.clone())))
            .chain(key.iter().map(|key| ("--key", assigned(key))))
            .chain(also.iter().map(|key| ("--also", assigned(key))))
            .chain(self.trust().accepted.into_iter().map(|doubt| ("--accept", doubt.to_string())));
        let mut words: Vec<String> = paths.iter().map(shown).collect();
        words.sort();
        words.extend(flags.flat_map(|(flag, value)| [flag.to_owned(), value]));
        words
    }
}
