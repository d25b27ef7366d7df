//! Turns the raw form into the validated one, from the top down to each service.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::mistake::{Checked, Place, suggest};
use super::pod_rules::join_pods;
use super::sizing_keys::{least_request, node, policy, service_policy};
use super::template::{Piece, is_identifier, pieces};
use super::vars::{Bindings, PIN};
use super::{FORMAT, Service, Workload, digest, raw};
use crate::units::{Bytes, Pin};

pub const MAX_SERVICES: usize = 64;
/// A longer background would crowd the figures out of a pull request's description.
const MAX_BACKGROUND: usize = 4000;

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
        root.at("background").require(
            raw.background.as_ref().is_none_or(|text| text.chars().count() <= MAX_BACKGROUND),
            format!("a background takes at most {MAX_BACKGROUND} characters"),
        )?;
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
        let mut services: Vec<Service> = services.collect::<Checked<_>>()?;
        join_pods(&root.at("services"), &mut services)?;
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
            background: raw.background.clone().filter(|text| !text.trim().is_empty()),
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
        let runtime_class = self.runtime_class(&place.at("runtime_class"), &raw.runtime_class)?;
        self.defaults_used.clear();
        let (steps, tails) = self.work(place, name, raw)?;
        let start_up = self.start_up(place, raw)?;
        let names: Vec<_> = start_up.iter().chain(&steps).map(|step| step.name.as_str()).collect();
        raw.pod.iter().try_for_each(|pod| require_label(&place.at("pod"), pod))?;
        Ok(Service {
            name: name.to_owned(),
            pod: raw.pod.clone(),
            role: raw.role(),
            image,
            action: action.unwrap_or_else(|| names.join(", ")),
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
            is_read_only: raw.read_only,
            mounts: self.mounts(place, name, raw)?,
            files: self.mounted_files(&place.at("files"), &raw.files)?,
            // These two depend on the rest of the pod.
            watched: Vec::new(),
            files_charge: Bytes::ZERO,
            policy: service_policy(place, raw)?,
            // Last, when every variable has been met.
            steps_hash: digest::of_steps(
                raw,
                runtime_class.as_deref(),
                &self.local_files[first_file..],
                &self.defaults_used,
            ),
            runtime_class,
            start_up,
            steps,
            tails,
        })
    }

    /// `None` where it comes to nothing. A result from before its variable has the default.
    fn runtime_class(&mut self, place: &Place, raw: &Option<String>) -> Checked<Option<String>> {
        let mut class = self.optional(place, raw)?.unwrap_or_default();
        for (name, var) in &self.raw.vars {
            if let Some(default) = var.table().default {
                class = class.replace(&format!("{{{{{name}}}}}"), &default);
            }
        }
        Ok(Some(class).filter(|class| !class.is_empty()))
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

/// As Kubernetes names pods and volumes.
pub fn require_label(place: &Place, name: &str) -> Checked<()> {
    let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    place.require(
        (1..=63).contains(&name.len()) && name.bytes().all(fits) && !name.starts_with(['-', '.']),
        "this name takes up to 63 letters, digits, `-`, `_` and `.`",
    )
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
