//! Loads the result files that `report`, `apply` and `check` start from.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use deploy::plan::{self, Expectation, LeftOutService, PlanInputs};
use model::diagnostic::{AcceptFlag, Trust};
use model::record::{Record, Run, ServicePolicy, ServiceRecord, incomplete_path, sort_for_reading};
use model::sizing::{GivenKey, Keys, Measurement, fill_requests, reconcile_requests};
use units::{Bytes, Margin, Overflow, Quantity};
use workload::{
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
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub workload: Option<PathBuf>,
    #[command(flatten)]
    policy: PolicyArgs,
    /// Take only this service or observed workload; may be repeated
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
    #[arg(long, value_name = "SERVICE=KEY", hide_short_help = true)]
    also: Vec<Assignment>,
    /// Take the risk of this doubt, such as no_load, for all or for one service or file; may be repeated
    #[arg(long, value_name = "CODE[=SERVICE|PATH]", value_delimiter = ',')]
    accept: Vec<AcceptFlag>,
    /// Ignore what a workload accepts, and honour only --accept
    #[arg(long, hide_short_help = true)]
    strict: bool,
}

#[derive(Debug, clap::Args)]
pub struct PolicyArgs {
    /// What the worst case is multiplied by [default: the workload's, or 2]
    #[arg(long, value_name = "FACTOR")]
    margin: Option<Margin>,
    /// The request is a multiple of this [default: the workload's; for an observation, 64Mi]
    #[arg(long, value_name = "SIZE", value_parser = rounding_step, hide_short_help = true)]
    round_to: Option<Bytes>,
}

fn rounding_step(text: &str) -> anyhow::Result<Bytes> {
    let step = text.parse()?;
    ensure!(step > Bytes::ZERO, "--round-to must be more than 0");
    Ok(step)
}

impl PolicyArgs {
    pub fn are_given(&self) -> bool {
        self.margin.is_some() || self.round_to.is_some()
    }

    pub fn size_again(&self, record: &mut Record) -> Result<(), Overflow> {
        if !self.are_given() {
            return Ok(());
        }
        record.policy.margin = self.margin.unwrap_or(record.policy.margin);
        record.policy.round_to = self.round_to.unwrap_or(record.policy.round_to);
        fill_requests(record)
    }

    fn flags(&self) -> impl Iterator<Item = (&'static str, String)> {
        let margin = self.margin.map(|margin| ("--margin", margin.to_string()));
        margin
            .into_iter()
            .chain(self.round_to.map(|step| ("--round-to", Quantity(step).to_string())))
    }
}

/// The results that the flags choose, sized and named as they say.
pub struct Results {
    pub records: Vec<Record>,
    pub left_out: Vec<LeftOutService>,
    pub keys: Keys,
    pub trust: Trust,
}

impl Results {
    pub fn plan_inputs(&self) -> Result<PlanInputs<'_>, Overflow> {
        let mut inputs = PlanInputs::new(&self.records, &self.keys)?;
        inputs.left_out = &self.left_out;
        inputs.trust = self.trust.clone();
        Ok(inputs)
    }

    /// Says whether a key such as `.spec.values` leads into a Kubernetes object by hand.
    pub fn has_a_key_into_an_object(&self) -> bool {
        let stored = Measurement::all(&self.records)
            .filter_map(|one| one.service.policy.values_key.as_ref());
        stored
            .chain(self.keys.own.iter().map(|given| &given.key))
            .any(|key| key.starts_with(".spec"))
    }
}

/// The flags of `apply` and `check`, which act on results and so need them to be complete.
#[derive(Debug, clap::Args)]
pub struct GateArgs {
    #[command(flatten)]
    pub results: ResultArgs,
    /// Require a result for every combination of these values; NAME is `pin` or a workload's variable
    #[arg(long, value_name = "NAME=A,B")]
    expect: Vec<Expectation>,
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
        vet: impl Fn(&Record) -> Result<(), plan::PlanError>,
    ) -> anyhow::Result<Results> {
        let given = self.workload.as_deref().map(WorkloadFile::load).transpose()?;
        let mut records =
            self.paths.iter().map(|path| load_one(path)).collect::<Result<Vec<_>, _>>()?;
        let mut left_out = Vec::new();
        let keys = self.keys();
        // Observed containers take their services' names from the measurements, and the flags refer
        // to those names, so the measurements come first.
        for is_observed in [false, true] {
            if is_observed && given.is_none() {
                name_observations_as_measured(&mut records, &keys)?;
            }
            let with_paths = records.iter_mut().zip(&self.paths);
            for (record, path) in with_paths.filter(|(one, _)| one.is_observed() == is_observed) {
                let unchosen = record.services.iter().filter(|one| !self.chooses_service(one));
                left_out.extend(unchosen.map(|one| LeftOutService {
                    name: one.sized_as().to_owned(),
                    policy: keys.added_to(&one.policy, &[one.sized_as(), &one.name]),
                }));
                let omitted =
                    record.omitted_services.iter().map(|name| (&**name, Default::default()));
                left_out.extend(self.left_out_among(omitted));
                if let Some(workload) = self.bring_up_to_date(record, path, given.as_ref())? {
                    let services =
                        workload.services.iter().map(|one| (&*one.name, one.policy.clone()));
                    left_out.extend(self.left_out_among(services));
                }
            }
        }
        self.require_known_services(&records, &left_out)?;
        self.require_keys_for_chosen_services()?;
        for (record, path) in records.iter_mut().zip(&self.paths) {
            self.policy.size_again(record)?;
            self.keep_chosen_services(record);
            vet(record).with_context(|| path.display().to_string())?;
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
            keys,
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
            record.stale_because = Some(cause);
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
                record.stale_because = Some(format!("no longer fits {name}: {cause}"));
                Ok(None)
            }
        }
    }

    fn size_again(&self, record: &mut Record, file: &WorkloadFile) -> anyhow::Result<Workload> {
        if record.is_observed() {
            let workload = file.preview(&Bindings::default())?;
            adopt_workload(record, &workload, &self.keys())?;
            return Ok(workload);
        }
        self.keep_chosen_pods(record);
        let workload = file.preview(&Bindings::of(record))?;
        resize(record, &workload)?;
        record.stale_because = file.new_default(record).or(record.stale_because.take());
        Ok(workload)
    }

    fn left_out_among<'a>(
        &self,
        services: impl Iterator<Item = (&'a str, ServicePolicy)>,
    ) -> Vec<LeftOutService> {
        let left_out = services.filter(|(name, _)| !self.chooses(&[name]));
        left_out.map(|(name, policy)| LeftOutService { name: name.to_owned(), policy }).collect()
    }

    fn keys(&self) -> Keys {
        let given =
            |flag: &Assignment| GivenKey { service: flag.name.clone(), key: flag.value.clone() };
        Keys {
            own: self.key.iter().map(given).collect(),
            also: self.also.iter().map(given).collect(),
        }
    }

    fn require_keys_for_chosen_services(&self) -> anyhow::Result<()> {
        for (flag, keys) in [("--key", &self.key), ("--also", &self.also)] {
            for Assignment { name, value } in keys {
                let workload =
                    name.rsplit_once('/').map_or(name.as_str(), |(workload, _)| workload);
                ensure!(
                    self.chooses(&[name, workload]),
                    "{flag} {name}={value} would do nothing, since {name} is left out"
                );
            }
        }
        Ok(())
    }

    fn require_known_services(
        &self,
        records: &[Record],
        left_out: &[LeftOutService],
    ) -> anyhow::Result<()> {
        let observations = records.iter().filter_map(Record::observation);
        let known: indexmap::IndexSet<_> = Measurement::all(records)
            .flat_map(|measurement| names_of(measurement.service))
            .chain(observations.flat_map(|about| &about.unread).map(|unread| unread.name.as_str()))
            .chain(records.iter().flat_map(|record| &record.omitted_services).map(String::as_str))
            .chain(left_out.iter().map(|service| service.name.as_str()))
            .collect();
        let scopes = self.accept.iter().flat_map(|flag| &flag.scope);
        for key in self.key.iter().chain(&self.also) {
            let is_its_pod = |one: &Measurement| one.service.pod.as_ref() == Some(&key.name);
            let containers: Vec<_> = Measurement::all(records)
                .filter(is_its_pod)
                .map(|one| one.service.sized_as())
                .collect();
            ensure!(
                containers.is_empty() || containers.contains(&key.name.as_str()),
                "a key is for one container, and {} has several: {}",
                key.name,
                containers.join(", ")
            );
        }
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

    fn chooses_service(&self, service: &ServiceRecord) -> bool {
        self.chooses(&names_of(service))
    }

    /// Says whether the flags take the service that has all these `names`.
    fn chooses(&self, names: &[&str]) -> bool {
        let is_among = |given: &[String]| given.iter().any(|name| names.contains(&name.as_str()));
        (self.service.is_empty() || is_among(&self.service)) && !is_among(&self.except)
    }

    /// Drops the pods in which no container is chosen. The other pods keep all their containers,
    /// since a pod is sized as a whole.
    fn keep_chosen_pods(&self, record: &mut Record) {
        let Record { pods, services, .. } = record;
        let chosen = services.iter().filter(|service| self.chooses_service(service));
        let chosen: HashSet<_> = chosen.map(|service| &service.name).collect();
        pods.retain(|pod| pod.services.iter().any(|name| chosen.contains(name)));
        let kept: HashSet<_> = pods.iter().flat_map(|pod| &pod.services).collect();
        services.retain(|service| kept.contains(&service.name));
    }

    fn keep_chosen_services(&self, record: &mut Record) {
        self.keep_chosen_pods(record);
        record.services.retain(|service| self.chooses_service(service));
        record.omitted_services.retain(|name| self.chooses(&[name]));
        if let Run::Observed(observation) = &mut record.run {
            observation.unread.retain(|unread| self.chooses(&[&unread.name]));
        }
    }
}

/// Returns the names by which a flag may mean `service`. An observed workload's name takes in all its
/// containers.
fn names_of(service: &ServiceRecord) -> [&str; 3] {
    let group = if service.observed().is_some() { service.pod_name() } else { &service.name };
    [&service.name, service.sized_as(), group]
}

/// Describes the failure of a run that was meant to replace the result at `path`.
fn later_failure(record: &Record, path: &Path) -> Option<String> {
    let beside = incomplete_path(path);
    let is_later = Record::load(&beside).ok()?.measured_at >= record.measured_at;
    is_later.then(|| format!("a later run failed, as {} shows", beside.display()))
}

impl GateArgs {
    pub fn load(&self) -> anyhow::Result<Results> {
        let mut results = self.results.load(|record| {
            plan::require_complete(record)?;
            plan::require_within_maximum(record)
        })?;
        plan::require_expected(&results.records, &self.expect)?;
        sort_for_reading(&mut results.records);
        Ok(results)
    }

    /// Returns the arguments that make another command load the same results, and accept the same
    /// doubts.
    pub fn words(&self) -> Vec<String> {
        let ResultArgs { paths, workload, policy, service, except, key, also, accept, strict } =
            &self.results;
        let assigned = |key: &Assignment| format!("{}={}", key.name, key.value);
        let shown = |path: &PathBuf| path.display().to_string();
        let flags = (workload.iter().map(|path| ("--workload", shown(path))))
            .chain(policy.flags())
            .chain(service.iter().map(|name| ("--service", name.clone())))
            .chain(except.iter().map(|name| ("--except", name.clone())))
            .chain(key.iter().map(|key| ("--key", assigned(key))))
            .chain(also.iter().map(|key| ("--also", assigned(key))))
            .chain(accept.iter().map(|flag| ("--accept", flag.to_string())));
        let mut words: Vec<String> = paths.iter().map(shown).collect();
        words.sort();
        words.extend(flags.flat_map(|(flag, value)| [flag.to_owned(), value]));
        words.extend(strict.then(|| "--strict".to_owned()));
        words
    }
}
