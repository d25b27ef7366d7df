//! Turns the raw form into the validated one, from the top down to each service.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::Path;
use std::str::FromStr;

use super::mistake::{Mistake, Place, suggest};
use super::raw::{self, Scalar};
use super::template::{Piece, is_identifier, pieces};
use super::vars::{Bindings, PIN};
use super::{FORMAT, MainProcess, Service, Workload, digest};
use crate::record::{Node, Policy, ServicePolicy};
use crate::units::{Bytes, Margin, Overflow, Percent, Pin};

pub const MAX_SERVICES: usize = 64;
/// Docker refuses a lower limit.
const MIN_MEMORY: Bytes = Bytes::mib(6);

pub type Checked<T> = Result<T, Mistake>;

pub struct Validator<'a> {
    raw: &'a raw::Workload,
    bindings: &'a Bindings,
    pub directory: &'a Path,
    /// The services in which a variable with no value is a mistake.
    pub to_be_run: &'a [&'a str],
    values_required: bool,
    pub used_variables: BTreeSet<String>,
    /// The defaults of the variables in this service's work.
    defaults_used: BTreeMap<String, String>,
    /// The hashes of the local files met so far.
    pub local_files: Vec<String>,
}

impl<'a> Validator<'a> {
    pub fn new(raw: &'a raw::Workload, bindings: &'a Bindings, directory: &'a Path) -> Self {
        Self {
            raw,
            bindings,
            directory,
            to_be_run: &[],
            values_required: false,
            used_variables: BTreeSet::new(),
            defaults_used: BTreeMap::new(),
            local_files: Vec::new(),
        }
    }

    pub fn workload(&mut self) -> Checked<Workload> {
        let (raw, root) = (self.raw, Place::default());
        root.at("format").require(raw.format == FORMAT, format!("the format must be {FORMAT}"))?;
        require_name(&root.at("name"), &raw.name)?;
        let pin_fits = raw.pin_length.is_none_or(|length| Pin::LENGTHS.contains(&length));
        root.at("pin_length").require(pin_fits, "pin_length must be from 7 to 40")?;
        raw.vars
            .iter()
            .try_for_each(|(name, var)| check_var(&root.at("vars").at(name), name, var))?;
        root.at("services").require(
            (1..=MAX_SERVICES).contains(&raw.services.len()),
            format!("a workload takes from 1 to {MAX_SERVICES} services"),
        )?;
        let services = raw.services.iter();
        let services =
            services.map(|(name, s)| self.service(&root.at("services").at(name), name, s));
        let services: Vec<Service> = services.collect::<Checked<_>>()?;
        let policy = policy(&root.at("policy"), &raw.policy)?;
        for service in &services {
            least_request(service, policy)
                .map_err(|e| root.at("services").at(&service.name).mistake(e))?;
        }
        let (secrets, variables): (Vec<_>, Vec<_>) =
            self.bindings.values.clone().into_iter().partition(|(name, _)| self.is_secret(name));
        Ok(Workload {
            name: raw.name.clone(),
            hash: digest::of_workload(raw, &self.local_files),
            pin: self.bindings.pin.clone(),
            variables: variables.into_iter().collect(),
            given_variables: self
                .bindings
                .given
                .iter()
                .filter(|name| !self.is_secret(name))
                .cloned()
                .collect(),
            secrets,
            policy,
            node: raw.node.as_ref().map(|raw| node(&root.at("node"), raw)).transpose()?,
            services,
            omitted_services: Vec::new(),
        })
    }

    fn service(&mut self, place: &Place, name: &str, raw: &raw::Service) -> Checked<Service> {
        require_name(place, name)?;
        self.values_required = self.to_be_run.contains(&name);
        let first_file = self.local_files.len();

        let image = self.text(&place.at("image"), &raw.image)?;
        // The reference becomes part of a URL.
        let fits = |c: char| c.is_ascii_alphanumeric() || "._-/:@[]{}".contains(c);
        place.at("image").require(
            !image.is_empty() && image.chars().all(fits) && !image.contains(".."),
            format!("`{image}` is not an image reference such as example/agent:1.0"),
        )?;
        let action = self.optional(&place.at("action"), &raw.action)?;
        self.defaults_used.clear();
        let (steps, tails) = self.work(place, raw)?;
        let step_names = || steps.iter().map(|s| s.name.as_str()).collect::<Vec<_>>().join(", ");
        let empty_dirs = raw.empty_dirs.iter().enumerate();
        Ok(Service {
            name: name.to_owned(),
            image,
            action: action.unwrap_or_else(step_names),

            main: self.main_process(place, raw)?,
            workdir: self.workdir(place, &raw.workdir)?,
            user: self.optional(&place.at("user"), &raw.user)?,
            env: self.env(&place.at("env"), &raw.env)?,
            network: match &raw.network {
                None | Some(raw::Network::Enabled(false)) => None,
                Some(raw::Network::Enabled(true)) => Some("default".to_owned()),
                Some(raw::Network::Named(name)) => Some(self.text(&place.at("network"), name)?),
            },
            runtime: self.optional(&place.at("runtime"), &raw.runtime)?,
            empty_dirs: empty_dirs
                .map(|(index, path)| self.absolute(&place.at("empty_dirs").at(index), path))
                .collect::<Checked<_>>()?,
            policy: service_policy(place, raw)?,
            // Last, when every variable has been met.
            steps_hash: digest::of_steps(raw, &self.local_files[first_file..], &self.defaults_used),
            steps,
            tails,
        })
    }

    fn main_process(&mut self, place: &Place, raw: &raw::Service) -> Checked<MainProcess> {
        match (raw.entrypoint, &raw.idle, &raw.args) {
            (true, Some(_), _) => {
                Err(place.at("idle").mistake("set `idle` or `entrypoint`, not both"))
            }
            (false, _, Some(_)) => {
                Err(place.at("args").mistake("`args` needs `entrypoint = true`"))
            }
            (true, None, args) => {
                let args = args.as_ref().map(|args| self.words(&place.at("args"), args));
                Ok(MainProcess::Entrypoint { args: args.transpose()? })
            }
            (false, Some(idle), None) => {
                Ok(MainProcess::Idle(self.command(&place.at("idle"), idle)?.argv()))
            }
            (false, None, None) => {
                Ok(MainProcess::Idle(["tail", "-f", "/dev/null"].map(String::from).into()))
            }
        }
    }

    fn is_secret(&self, name: &str) -> bool {
        self.raw.vars.get(name).is_some_and(|var| var.table().secret)
    }

    /// Fills in a template that is never recorded, and so may use secrets.
    pub fn private_text(&mut self, place: &Place, template: &str) -> Checked<String> {
        let mut text = String::new();
        for piece in pieces(template).map_err(|error| place.mistake(error))? {
            match piece {
                Piece::Text(literal) => text += literal,
                Piece::Variable(name) => text += &self.value(place, name)?,
            }
        }
        Ok(text)
    }

    /// Fills in a template that may end up in a result.
    pub fn text(&mut self, place: &Place, template: &str) -> Checked<String> {
        let is_secret = |piece: &Piece| matches!(piece, Piece::Variable(n) if self.is_secret(n));
        place.require(
            !pieces(template).unwrap_or_default().iter().any(is_secret),
            "this value is recorded, so it cannot use a secret: only `run`, `env` and `text` can",
        )?;
        self.private_text(place, template)
    }

    pub fn optional(
        &mut self,
        place: &Place,
        template: &Option<String>,
    ) -> Checked<Option<String>> {
        template.as_ref().map(|template| self.text(place, template)).transpose()
    }

    fn value(&mut self, place: &Place, name: &str) -> Checked<String> {
        if name != PIN && !self.raw.vars.contains_key(name) {
            let hint = suggest(name, self.raw.vars.keys().map(String::as_str).chain([PIN]));
            return Err(place.mistake(format!(
                "`{name}` is not in [vars]: {hint} (for a literal `{{{{`, write `{{{{{{{{`)"
            )));
        }
        self.used_variables.insert(name.to_owned());
        let var = self.raw.vars.get(name).map(raw::Var::table).filter(|var| !var.secret);
        self.defaults_used.extend(var.and_then(|var| Some((name.to_owned(), var.default?))));
        match self.bindings.value(self.raw, name) {
            Some(value) => Ok(value.to_owned()),
            None if !self.values_required => Ok(format!("{{{{{name}}}}}")),
            None if name == PIN => {
                Err(place.mistake("--pin is shorter than pin_length: give more"))
            }
            None => Err(place.mistake(format!("no tag gives `{name}`: pass --set {name}=VALUE"))),
        }
    }
}

pub fn require_name(place: &Place, name: &str) -> Checked<()> {
    place.require(!name.trim().is_empty(), "a name cannot be empty")
}

pub fn parsed<T: FromStr<Err: Display>>(place: &Place, text: &str) -> Checked<T> {
    text.parse().map_err(|error| place.mistake(error))
}

fn scalar<T: FromStr<Err: Display>>(place: &Place, raw: &Option<Scalar>) -> Checked<Option<T>> {
    raw.as_ref().map(|value| parsed(place, &value.text())).transpose()
}

fn check_var(place: &Place, name: &str, var: &raw::Var) -> Checked<()> {
    let var = var.table();
    place.require(name != PIN, "`pin` is built in: set it with --pin")?;
    place.require(is_identifier(name), "a variable's name takes letters, digits and `_`")?;
    if let (Some(default), Some(choices)) = (&var.default, &var.choices) {
        place.require(choices.contains(default), "the default is not one of the choices")?;
    }
    if let Some(wildcard) = &var.wildcard {
        let alone = var.default.is_none() && var.choices.is_none() && !var.secret;
        place.require(alone, "a wildcard takes no `default`, `choices` or `secret`")?;
        regex_lite::Regex::new(wildcard).map_err(|error| {
            place.at("wildcard").mistake(format!("not a regular expression: {error}"))
        })?;
    }
    Ok(())
}

fn policy(place: &Place, raw: &raw::Policy) -> Checked<Policy> {
    let round_to = scalar(&place.at("round_to"), &raw.round_to)?.unwrap_or(Bytes::GIB);
    place.at("round_to").require(round_to > Bytes::ZERO, "round_to must be more than 0")?;
    let margin = scalar(&place.at("margin"), &raw.margin)?.unwrap_or(Margin::DOUBLE);
    let limit = scalar(&place.at("limit"), &raw.limit).map_err(|_| {
        let cause =
            "a limit is a multiple of the request: write a number from 1 to 1000, such as 2";
        place.at("limit").mistake(cause)
    })?;
    Ok(Policy { margin, round_to, limit })
}

/// Declared sizes that overflow should fail now, and not after hours of measuring.
fn least_request(service: &Service, policy: Policy) -> Result<Bytes, Overflow> {
    let declared =
        Bytes::total(service.tails.iter().filter_map(|tail| tail.blank_record().bytes.on_disk))?;
    let request = policy.request(declared, service.policy.minimum)?;
    policy.limit_for(request).map(|_| request)
}

fn node(place: &Place, raw: &raw::Node) -> Checked<Node> {
    let size = |key, value: &Scalar| parsed::<Bytes>(&place.at(key), &value.text());
    let disk = size("disk", &raw.disk)?;
    let threshold = raw.eviction_threshold.clone().map_or(Ok(Percent::TEN), Percent::try_from);
    let eviction_threshold = threshold.map_err(|e| place.at("eviction_threshold").mistake(e))?;
    let allocatable_disk = match &raw.allocatable_disk {
        Some(value) => size("allocatable_disk", value)?,
        None => eviction_threshold.rest_of(disk).map_err(|error| place.mistake(error))?,
    };
    place.at("allocatable_disk").require(allocatable_disk <= disk, "this is more than `disk`")?;
    place.at("samples").require(raw.samples != Some(0), "samples must be at least 1")?;
    Ok(Node {
        disk,
        allocatable_disk,
        allocatable_memory: size("allocatable_memory", &raw.allocatable_memory)?,
        images: size("images", &raw.images)?,
        eviction_threshold,
        samples: raw.samples.unwrap_or(1),
    })
}

fn service_policy(place: &Place, raw: &raw::Service) -> Checked<ServicePolicy> {
    let memory = scalar(&place.at("memory"), &raw.memory)?;
    let memory_fits = memory.is_none_or(|m: Bytes| m >= MIN_MEMORY && i64::try_from(m.0).is_ok());
    place.at("memory").require(memory_fits, "a memory limit must be from 6Mi to below 8Ei")?;
    let is_name = raw.constant.as_deref().is_none_or(is_identifier);
    place.at("constant").require(is_name, "this is not a Python name")?;
    place
        .at("pods_per_sample")
        .require(raw.pods_per_sample != Some(0), "this must be at least 1")?;
    let unit = raw.constant_unit.as_deref().unwrap_or("Gi");
    let constant_unit =
        format!("1{unit}").parse().ok().filter(|_| unit.chars().all(char::is_alphabetic));
    let constant_unit = constant_unit.ok_or_else(|| {
        place.at("constant_unit").mistake(format!("`{unit}` is not a unit such as Gi, Mi, GB or B"))
    })?;
    Ok(ServicePolicy {
        minimum: scalar(&place.at("minimum"), &raw.minimum)?,
        memory,
        pods_per_sample: raw.pods_per_sample.unwrap_or(1),
        constant: raw.constant.clone(),
        constant_unit,
        values_key: raw.values_key.clone(),
        is_key_given: false,
        object: raw.object.clone(),
        container: raw.container.clone(),
    })
}
