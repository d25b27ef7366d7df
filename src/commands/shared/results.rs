//! Loads the result files that `report`, `apply` and `check` start from.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::console;
use crate::diagnostic::{AcceptFlag, Code, Diagnostic, Trust};
use crate::gate::{self, Expectation, LeftOutService};
use crate::record::{Record, ServicePolicy, ServiceRecord, incomplete_path, sort_for_reading};
use crate::sizing::{Measurement, reconcile_requests};
use crate::workload::{
    Assignment, Bindings, Workload, WorkloadFile, adopt_workload, name_observations_as_measured,
    resize, suggest,
};

#[derive(Debug, clap::Args)]
pub struct ResultArgs {
    /// Saved results; each service takes its largest request
    #[arg(value_name = "RESULT", required = true)]
    pub paths: Vec<PathBuf>,
    /// Size them again under this workload's policy, node, names and declared tails [default: the
    /// file that each was measured from, if it is still there]
    #[arg(long, value_name = "FILE")]
    pub workload: Option<PathBuf>,
    /// Take only this service; may be repeated
    #[arg(long, value_name = "NAME")]
    service: Vec<String>,
    /// Leave this service out; may be repeated
    #[arg(long, value_name = "NAME")]
    except: Vec<String>,
    /// The key in the values file, or the container in manifests, that gets a service's request; may
    /// be repeated
    #[arg(long, value_name = "SERVICE=KEY")]
    key: Vec<Assignment>,
    /// A further place that gets a service's request; may be repeated
    #[arg(long, value_name = "SERVICE=KEY")]
    also: Vec<Assignment>,
    /// Take the risk of this doubt, such as no_load, for all or for one service or file; may be repeated
    #[arg(long, value_name = "CODE[=SERVICE|PATH]", value_delimiter = ',')]
    accept: Vec<AcceptFlag>,
    /// Ignore what a workload accepts, and honour only --accept
    #[arg(long)]
    strict: bool,
}

/// The results that the flags choose, sized and named as they say.
pub struct Results {
    pub records: Vec<Record>,
    pub left_out: Vec<LeftOutService>,
    pub trust: Trust,
}

/// The flags of `apply` and `check`, which act on results and so need them to be complete.
#[derive(Debug, clap::Args)]
pub struct GateArgs {
    #[command(flatten)]
    pub results: ResultArgs,
    /// Require a result for every combination of these values; NAME is `pin` or a workload's variable
    #[arg(long, value_name = "NAME=A,B")]
    expect: Vec<Expectation>,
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
    /// Loads the results. `vet` may refuse one, and sees it as it will be used.
    pub fn load(
        &self,
        vet: impl Fn(&Record) -> Result<(), gate::GateError>,
    ) -> anyhow::Result<Results> {
        let given = self.workload.as_deref().map(WorkloadFile::load).transpose()?;
        let mut records =
            self.paths.iter().map(|path| load_one(path)).collect::<Result<Vec<_>, _>>()?;
        let mut left_out = Vec::new();
        // Observed containers take their services' names from the measurements, and the flags refer
        // to those names, so the measurements come first.
        for is_observed in [false, true] {
            if is_observed && given.is_none() {
                name_observations_as_measured(&mut records)?;
            }
            let with_paths = records.iter_mut().zip(&self.paths);
            for (record, path) in with_paths.filter(|(one, _)| one.is_observed() == is_observed) {
                let measured =
                    record.services.iter().map(|one| (one.sized_as(), one.policy.clone()));
                let omitted =
                    record.omitted_services.iter().map(|name| (&**name, Default::default()));
                left_out.extend(self.left_out_among(measured.chain(omitted)));
                if let Some(workload) = self.bring_up_to_date(record, path, given.as_ref())? {
                    let services =
                        workload.services.iter().map(|one| (&*one.name, one.policy.clone()));
                    left_out.extend(self.left_out_among(services));
                }
            }
        }
        self.require_known_services(&records, &left_out)?;
        for (record, path) in records.iter_mut().zip(&self.paths) {
            self.keep_chosen_services(record);
            vet(record).with_context(|| path.display().to_string())?;
            record.services.iter_mut().for_each(|service| self.give_keys_to(service));
        }
        let omitted: Vec<_> = records.iter().flat_map(|one| one.omitted_services.clone()).collect();
        records.retain(|record| !record.services.is_empty());
        ensure!(
            self.paths.is_empty() || !records.is_empty(),
            "no result has a service that --service and --except leave{}",
            omitted.first().map(|name| format!(": measure {name}")).unwrap_or_default()
        );
        Ok(Results {
            records,
            left_out,
            trust: Trust { flags: self.accept.clone(), is_strict: self.strict },
        })
    }

    /// Sizes `record` again under the workload that was `given`, or else under its own, and returns
    /// that workload. Marks the record as stale if it no longer describes what would be measured.
    fn bring_up_to_date(
        &self,
        record: &mut Record,
        path: &Path,
        given: Option<&WorkloadFile>,
    ) -> anyhow::Result<Option<Workload>> {
        if let Some(cause) = later_failure(record, path) {
            mark_as_stale(record, &cause);
        }
        if let Some(file) = given {
            let workload = self.size_again(record, file);
            return workload
                .map(Some)
                .with_context(|| format!("cannot size {} again", path.display()));
        }
        let Some(own) = record.workload_path(path).filter(|own| own.is_file()) else {
            return Ok(None);
        };
        let mut resized = record.clone();
        let loaded = WorkloadFile::load(&own).map_err(anyhow::Error::from);
        match loaded.and_then(|file| self.size_again(&mut resized, &file)) {
            Ok(workload) => {
                *record = resized;
                Ok(Some(workload))
            }
            Err(refusal) => {
                // A result may name any file, so no line of that file is shown.
                let refusal = refusal.to_string();
                let cause =
                    refusal.lines().next().unwrap_or_default().trim_end_matches(": measure again");
                let name = own.file_name().unwrap_or_default().display();
                mark_as_stale(record, &format!("no longer fits {name}: {cause}"));
                Ok(None)
            }
        }
    }

    fn size_again(&self, record: &mut Record, file: &WorkloadFile) -> anyhow::Result<Workload> {
        if record.is_observed() {
            let workload = file.preview(&Bindings::default())?;
            adopt_workload(record, &workload)?;
            return Ok(workload);
        }
        self.keep_chosen_pods(record);
        let workload = file.preview(&Bindings::of(record))?;
        resize(record, &workload)?;
        for new_default in file.new_defaults(record) {
            if new_default.is_certain {
                mark_as_stale(record, &new_default.to_string());
            } else {
                let warning = Diagnostic::new(Code::StaleResult, new_default.to_string());
                console::diagnose(&[warning.only_a_warning_if(true)]);
            }
        }
        Ok(workload)
    }

    fn left_out_among<'a>(
        &self,
        services: impl Iterator<Item = (&'a str, ServicePolicy)>,
    ) -> Vec<LeftOutService> {
        let left_out = services.filter(|(name, _)| !self.chooses(name));
        left_out.map(|(name, policy)| LeftOutService { name: name.to_owned(), policy }).collect()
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

    fn require_known_services(
        &self,
        records: &[Record],
        left_out: &[LeftOutService],
    ) -> anyhow::Result<()> {
        let known: indexmap::IndexSet<_> = Measurement::all(records)
            .map(|measurement| measurement.service.name.as_str())
            .chain(records.iter().flat_map(|record| &record.omitted_services).map(String::as_str))
            .chain(left_out.iter().map(|service| service.name.as_str()))
            .collect();
        let scopes = self.accept.iter().flat_map(|flag| &flag.scope);
        let named = (self.service.iter().map(|name| ("--service", name)))
            .chain(self.except.iter().map(|name| ("--except", name)))
            .chain(self.key.iter().map(|key| ("--key", &key.name)))
            .chain(self.also.iter().map(|key| ("--also", &key.name)))
            .chain(
                scopes
                    .filter(|scope| !Path::new(scope).exists())
                    .map(|name| ("--accept for", name)),
            );
        for (flag, name) in named {
            ensure!(
                known.contains(name.as_str()),
                "{flag} {name}: no result has such a service; {}",
                suggest(name, known.iter().copied())
            );
        }
        Ok(())
    }

    fn chooses(&self, service: &str) -> bool {
        let is_among = |names: &[String]| names.iter().any(|name| name == service);
        (self.service.is_empty() || is_among(&self.service)) && !is_among(&self.except)
    }

    /// Drops the pods in which no container is chosen. The other pods keep all their containers,
    /// since a pod is sized as a whole.
    fn keep_chosen_pods(&self, record: &mut Record) {
        let Record { pods, services, .. } = record;
        let chosen = services.iter().filter(|service| self.chooses(service.sized_as()));
        let chosen: HashSet<_> = chosen.map(|service| &service.name).collect();
        pods.retain(|pod| pod.services.iter().any(|name| chosen.contains(name)));
        let kept: HashSet<_> = pods.iter().flat_map(|pod| &pod.services).collect();
        services.retain(|service| kept.contains(&service.name));
    }

    fn keep_chosen_services(&self, record: &mut Record) {
        self.keep_chosen_pods(record);
        record.services.retain(|service| self.chooses(service.sized_as()));
        record.omitted_services.retain(|name| self.chooses(name));
    }
}

fn mark_as_stale(record: &mut Record, cause: &str) {
    for service in &mut record.services {
        service.stale_because = Some(cause.to_owned());
    }
}

/// Describes the failure of a run that was meant to replace the result at `path`.
fn later_failure(record: &Record, path: &Path) -> Option<String> {
    let beside = incomplete_path(path);
    let later =
        Record::load(&beside).ok().filter(|other| other.measured_at >= record.measured_at)?;
    (!later.complete).then(|| format!("a later run failed, as {} shows", beside.display()))
}

impl GateArgs {
    pub fn load(&self) -> anyhow::Result<Results> {
        let mut results = self.results.load(|record| {
            gate::require_complete(record)?;
            gate::require_within_maximum(record)
        })?;
        gate::require_expected(&results.records, &self.expect)?;
        sort_for_reading(&mut results.records);
        let size_rw = AcceptFlag { code: Code::SizedOnSizeRw, scope: None };
        results.trust.flags.extend(self.accept_size_rw.then_some(size_rw));
        Ok(results)
    }

    /// Returns the arguments that make another command load the same results, and accept the same
    /// doubts.
    pub fn words(&self) -> Vec<String> {
        let ResultArgs { paths, workload, service, except, key, also, accept, strict } =
            &self.results;
        let assigned = |key: &Assignment| format!("{}={}", key.name, key.value);
        let shown = |path: &PathBuf| path.display().to_string();
        let flags = (workload.iter().map(|path| ("--workload", shown(path))))
            .chain(service.iter().map(|name| ("--service", name.clone())))
            .chain(except.iter().map(|name| ("--except", name.clone())))
            .chain(key.iter().map(|key| ("--key", assigned(key))))
            .chain(also.iter().map(|key| ("--also", assigned(key))))
            .chain(accept.iter().map(|flag| ("--accept", flag.to_string())));
        let mut words: Vec<String> = paths.iter().map(shown).collect();
        words.sort();
        words.extend(flags.flat_map(|(flag, value)| [flag.to_owned(), value]));
        words.extend(strict.then(|| "--strict".to_owned()));
        words.extend(self.accept_size_rw.then(|| "--accept-size-rw".to_owned()));
        words
    }
}
