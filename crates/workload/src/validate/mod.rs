//! Turns a workload as it is written into a validated one, from the top level down to each service.

mod container;
mod neighbours;
mod sizing_keys;
mod steps;

pub use container::DEFAULT_TIME_TO_GET_READY;
pub use sizing_keys::MIN_MEMORY;
pub use steps::LONGEST_WAIT_FOR_QUIET;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use model::secrets::{NamedSecret, secrets_in_variable, secrets_in_words};
use units::{Bytes, Pin};

use self::neighbours::{join_groups, join_pods};
use self::sizing_keys::{least_request, log_rotation, node, policy, service_policy};
use super::mistake::{Checked, KeyPath, suggest};
use super::template::{Piece, is_identifier, pieces};
use super::vars::{Bindings, PIN};
use super::{Action, FORMAT, Ready, Service, Workload, digest, raw};

pub const MAX_SERVICES: usize = 64;
/// The most characters in `background`, the text that opens a pull request's description. More
/// would crowd out the sizes there.
const MAX_BACKGROUND: usize = 4000;

/// A shorter value, such as `1`, is not looked for in output unless it is declared secret. It is in
/// all output, and gives nothing away.
pub const SHORTEST_HIDDEN: usize = 4;

pub struct Validator<'a> {
    pub raw: &'a raw::Workload,
    pub bindings: &'a Bindings,
    pub directory: &'a Path,
    /// The services that will be run. A variable with no value is a mistake only in these.
    pub to_be_run: &'a [&'a str],
    /// Whether the service that is being validated is among `to_be_run`.
    pub values_required: bool,
    pub used_variables: BTreeSet<String>,
    /// The variables that stand in a value which results record.
    pub recorded_variables: BTreeSet<String>,
    /// The names and values of the variables that env files have referred to.
    pub put_into_env_files: Vec<(String, String)>,
    /// The defaults of the variables that the current service has used so far. They go into its
    /// `steps_hash`.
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
            recorded_variables: BTreeSet::new(),
            put_into_env_files: Vec::new(),
            defaults_used: BTreeMap::new(),
            local_files: Vec::new(),
        }
    }

    pub fn workload(&mut self) -> Checked<Workload> {
        let raw = self.raw;
        let root = KeyPath::default();
        check_top_level(&root, raw)?;
        let mut services = Vec::new();
        for (name, service) in &raw.services {
            services.push(self.service(&root.at("services").at(name), name, service)?);
        }
        join_pods(&root.at("services"), &mut services, raw.together)?;
        join_groups(&root.at("services"), &mut services, raw.together)?;
        let policy = policy(&root.at("policy"), &raw.policy)?;
        for service in &services {
            least_request(service, policy)
                .map_err(|error| root.at("services").at(&service.name).mistake(error))?;
        }
        let mut variables = self.bindings.values.clone();
        variables.retain(|name, _| !self.is_secret(name));
        Ok(Workload {
            name: raw.name.clone(),
            hash: digest::of_workload(raw, &self.local_files),
            background: raw.background.clone().filter(|text| !text.trim().is_empty()),
            pin: self.bindings.pin.clone(),
            variables,
            given_variables: self
                .bindings
                .given
                .iter()
                .filter(|name| !self.is_secret(name))
                .cloned()
                .collect(),
            secrets: self.secrets(&services),
            policy,
            node: raw.node.as_ref().map(|raw| node(&root.at("node"), raw)).transpose()?,
            is_together: raw.together,
            log_rotation: raw
                .logs
                .as_ref()
                .map(|raw| log_rotation(&root.at("logs"), raw))
                .transpose()?,
            services,
            omitted_services: Vec::new(),
        })
    }

    fn service(&mut self, key_path: &KeyPath, name: &str, raw: &raw::Service) -> Checked<Service> {
        require_name(key_path, name)?;
        self.values_required = self.to_be_run.contains(&name);
        let first_file = self.local_files.len();

        let image = self.recorded_text(&key_path.at("image"), &raw.image)?;
        // Only these characters are allowed, since the image reference becomes part of a URL.
        let fits = |c: char| c.is_ascii_alphanumeric() || "._-/:@[]{}".contains(c);
        key_path.at("image").require(
            !image.is_empty() && image.chars().all(fits) && !image.contains(".."),
            format!("`{image}` is not an image reference such as example/agent:1.0"),
        )?;
        let action = self.optional_text(&key_path.at("action"), &raw.action)?;
        let runtime_class =
            self.runtime_class(&key_path.at("runtime_class"), &raw.runtime_class)?;
        self.defaults_used.clear();
        let (steps, mut tails) = self.steps_and_tails(key_path, name, raw)?;
        let start_up = self.start_up(key_path, raw)?;
        let names: Vec<_> = start_up.iter().chain(&steps).map(|step| step.name.as_str()).collect();
        if let Some(pod) = &raw.pod {
            require_label(&key_path.at("pod"), pod)?;
        }
        let mounts = self.mounts(key_path, name, raw)?;
        Self::place_declared_tails(&key_path.at("tails"), &raw.tails, &mut tails, &mounts)?;
        Ok(Service {
            name: name.to_owned(),
            pod: raw.pod.clone(),
            role: raw.role(),
            image,
            action: action.unwrap_or_else(|| names.join(", ")),
            main: self.main_process(key_path, raw)?,
            workdir: self.workdir(key_path, &raw.workdir)?,
            user: self.optional_text(&key_path.at("user"), &raw.user)?,
            env: self.service_env(key_path, raw)?,
            groups: raw.groups.clone(),
            fs_group: raw.fs_group,
            network: self.network(key_path, raw)?,
            hostnames: self.hostnames(&key_path.at("hostnames"), &raw.hostnames)?,
            host_aliases: Self::host_aliases(key_path, raw)?,
            probes: self.probes(&key_path.at("probes"), &raw.probes)?,
            not_carried: raw.not_carried.clone(),
            runtime: self.optional_text(&key_path.at("runtime"), &raw.runtime)?,
            is_read_only: raw.read_only,
            mounts,
            files: self.mounted_files(&key_path.at("files"), &raw.files)?,
            // `join_pods` fills in these two fields, which depend on the rest of the pod.
            watched: Vec::new(),
            files_charge: Bytes::ZERO,
            policy: service_policy(key_path, raw)?,
            // The hash comes after the fields above, since they add to the files and defaults in
            // it.
            steps_hash: digest::of_steps(
                raw,
                runtime_class.as_deref(),
                self.raw.together,
                &self.local_files[first_file..],
                &self.defaults_used,
            ),
            runtime_class,
            start_up,
            steps,
            tails,
        })
    }

    /// Returns the service's RuntimeClass, or `None` if it is unset or empty. A variable that has
    /// no value takes its default, so that a result saved before the variable was added still
    /// matches.
    fn runtime_class(
        &mut self,
        key_path: &KeyPath,
        raw: &Option<String>,
    ) -> Checked<Option<String>> {
        let mut class = self.optional_text(key_path, raw)?.unwrap_or_default();
        for (name, var) in &self.raw.vars {
            if let Some(default) = var.table().default {
                class = class.replace(&format!("{{{{{name}}}}}"), &default);
            }
        }
        Ok(if class.is_empty() { None } else { Some(class) })
    }

    /// Fills in a template whose text never goes into a result file, and so may use secrets.
    pub fn private_text(&mut self, key_path: &KeyPath, template: &str) -> Checked<String> {
        let mut text = String::new();
        for piece in pieces(template).map_err(|error| key_path.mistake(error))? {
            match piece {
                Piece::Text(literal) => text += literal,
                Piece::Variable(name) => text += &self.value(key_path, name)?,
            }
        }
        Ok(text)
    }

    /// Fills in a template that may end up in a result, and so must not use secrets.
    pub fn recorded_text(&mut self, key_path: &KeyPath, template: &str) -> Checked<String> {
        for piece in pieces(template).unwrap_or_default() {
            let Piece::Variable(name) = piece else { continue };
            key_path.require(
                !self.is_declared_secret(name),
                "this value is recorded, so it cannot use a secret: only `run`, `env` and `text` can",
            )?;
            self.recorded_variables.insert(name.to_owned());
        }
        self.private_text(key_path, template)
    }

    pub fn optional_text(
        &mut self,
        key_path: &KeyPath,
        template: &Option<String>,
    ) -> Checked<Option<String>> {
        template.as_ref().map(|template| self.recorded_text(key_path, template)).transpose()
    }

    fn value(&mut self, key_path: &KeyPath, name: &str) -> Checked<String> {
        if name != PIN && !self.raw.vars.contains_key(name) {
            let hint = suggest(name, self.raw.vars.keys().map(String::as_str).chain([PIN]));
            return Err(key_path.mistake(format!(
                "`{name}` is not in [vars]: {hint} (for a literal `{{{{`, write `{{{{{{{{`)"
            )));
        }
        self.used_variables.insert(name.to_owned());
        if let Some(var) = self.raw.vars.get(name).map(raw::Var::table)
            && var.secret != Some(true)
            && let Some(default) = var.default
        {
            self.defaults_used.insert(name.to_owned(), default);
        }
        match self.bindings.value(self.raw, name) {
            Some(value) => Ok(value.to_owned()),
            None if !self.values_required => Ok(format!("{{{{{name}}}}}")),
            None if name == PIN => {
                Err(key_path.mistake("--pin is shorter than pin_length: give more"))
            }
            None => {
                Err(key_path.mistake(format!("no tag gives `{name}`: pass --set {name}=VALUE")))
            }
        }
    }

    /// Says whether the variable `name` is secret. That is known only once all services are
    /// validated, since it depends on where the variable stands.
    pub fn is_secret(&self, name: &str) -> bool {
        let Some(var) = self.raw.vars.get(name).map(|var| var.table()) else { return false };
        let is_free_text = var.choices.is_none() && var.wildcard.is_none();
        let is_private = !self.recorded_variables.contains(name);
        var.secret.unwrap_or(var.env.is_some() && is_free_text && is_private)
    }

    fn is_declared_secret(&self, name: &str) -> bool {
        self.raw.vars.get(name).is_some_and(|var| var.table().secret == Some(true))
    }

    /// Returns the name and the value of each secret that `services` may repeat in their output.
    fn secrets(&self, services: &[Service]) -> Vec<(String, String)> {
        let variables = self.bindings.values.clone().into_iter();
        let mut secrets: Vec<_> = variables.filter(|(name, _)| self.is_secret(name)).collect();
        secrets.extend(self.put_into_env_files.iter().cloned());
        secrets.extend(services.iter().flat_map(named_secrets));
        secrets.retain(|(name, value)| {
            value.len() >= SHORTEST_HIDDEN || self.is_declared_secret(name)
        });
        secrets
    }
}

pub fn require_name(key_path: &KeyPath, name: &str) -> Checked<()> {
    key_path.require(!name.trim().is_empty(), "a name cannot be empty")
}

/// Checks that `name` has the length and the characters that suit a pod or a volume in Kubernetes.
pub fn require_label(key_path: &KeyPath, name: &str) -> Checked<()> {
    let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    key_path.require(
        (1..=63).contains(&name.len()) && name.bytes().all(fits) && !name.starts_with(['-', '.']),
        "this name takes up to 63 letters, digits, `-`, `_` and `.`",
    )
}

fn check_top_level(root: &KeyPath, raw: &raw::Workload) -> Checked<()> {
    root.at("format").require(raw.format == FORMAT, format!("the format must be {FORMAT}"))?;
    require_name(&root.at("name"), &raw.name)?;
    root.at("background").require(
        raw.background.as_ref().is_none_or(|text| text.chars().count() <= MAX_BACKGROUND),
        format!("a background takes at most {MAX_BACKGROUND} characters"),
    )?;
    let pin_fits = raw.pin_length.is_none_or(|length| Pin::LENGTHS.contains(&length));
    root.at("pin_length").require(pin_fits, "pin_length must be from 7 to 40")?;
    for (name, var) in &raw.vars {
        check_var(&root.at("vars").at(name), name, var)?;
    }
    root.at("services").require(
        (1..=MAX_SERVICES).contains(&raw.services.len()),
        format!("a workload takes from 1 to {MAX_SERVICES} services"),
    )
}

fn check_var(key_path: &KeyPath, name: &str, var: &raw::Var) -> Checked<()> {
    let var = var.table();
    key_path.require(name != PIN, "`pin` is built in: set it with --pin")?;
    key_path.require(is_identifier(name), "a variable's name takes letters, digits and `_`")?;
    if let (Some(default), Some(choices)) = (&var.default, &var.choices) {
        key_path.require(choices.contains(default), "the default is not one of the choices")?;
    }
    if let Some(wildcard) = &var.wildcard {
        let alone = var.default.is_none() && var.choices.is_none() && var.secret != Some(true);
        key_path.require(alone, "a wildcard takes no `default`, `choices` or `secret`")?;
        regex_lite::Regex::new(wildcard).map_err(|error| {
            key_path.at("wildcard").mistake(format!("not a regular expression: {error}"))
        })?;
    }
    Ok(())
}

/// Returns the secrets that a name marks inside the service's commands and environment values.
fn named_secrets(service: &Service) -> Vec<(String, String)> {
    let mut commands = vec![service.main.words()];
    commands.extend(service.probes.iter().map(|probe| probe.command.argv()));
    commands.extend(service.all_steps().filter_map(|step| match &step.action {
        Action::Run(command) | Action::WaitUntil(Ready::Command(command)) => Some(command.argv()),
        _ => None,
    }));
    let entry = |text: &str, NamedSecret { name, span }| {
        (name.trim_start_matches('-').to_owned(), text[span].to_owned())
    };
    let mut found = Vec::new();
    for words in &commands {
        for (word, secrets) in words.iter().zip(secrets_in_words(words)) {
            found.extend(secrets.into_iter().map(|secret| entry(word, secret)));
        }
    }
    for (name, value) in service.all_steps().flat_map(|step| &step.env).chain(&service.env) {
        // A whole value is hidden anyway, under the name of its environment variable.
        let secrets = secrets_in_variable(name, value).into_iter();
        let parts = secrets.filter(|secret| secret.span.len() < value.len());
        found.extend(parts.map(|secret| entry(value, secret)));
    }
    found
}
