//! Converts one Compose service into a service of the workload.

use std::fmt::Display;

use indexmap::IndexMap;
use serde_json::Value;

use super::locations::{Locations, image_name};
use super::variables::{ValueUse, Variables};
use super::{build, env_file};
use crate::import::draft::Draft;
use crate::import::fields::{FieldResult, Fields, Malformed, scalar};
use crate::import::outline::{FirstSteps, Outline};
use crate::targets::{ComposeService, FALLBACK_MEMORY, docker_size};
use crate::units::{Bytes, Quantity, Span};
use crate::workload::{DEFAULT_TIME_TO_GET_READY, MIN_MEMORY};

/// The Compose keys that are converted into the workload, in this file or in `mounts.rs`.
const CONVERTED_KEYS: &str = "build command deploy entrypoint env_file environment healthcheck \
    image mem_limit read_only runtime tmpfs user volumes working_dir";
/// The keys that cannot change what a container writes. Any other is listed as left out.
const IRRELEVANT_KEYS: &str = "annotations attach cap_drop container_name cpu_count cpu_percent \
    cpu_period cpu_quota cpu_shares cpus cpuset develop expose init label_file labels logging \
    mem_reservation mem_swappiness memswap_limit oom_score_adj ports pre_stop pull_policy \
    pull_refresh_after restart stop_grace_period stop_signal";
/// The Compose keys that only say which hosts a service can reach.
const NETWORK_KEYS: &str =
    "depends_on dns dns_opt dns_search external_links links network_mode networks";

pub struct ServiceReader<'a> {
    pub service: &'a ComposeService<'a>,
    /// Whether Inspect calls this service `default`.
    pub is_default: bool,
    pub project: &'a str,
    pub locations: &'a Locations,
    pub variables: &'a mut Variables,
    pub outline: &'a mut Outline,
}

/// Chooses the steps that a service starts out with. It runs as a job if another service waits for
/// its completion, and is otherwise watched as a server.
pub fn first_steps(service: &ComposeService, all: &[ComposeService]) -> FirstSteps {
    let awaits_its_end = |other: &ComposeService| {
        other.fields["depends_on"][service.name]["condition"] == "service_completed_successfully"
    };
    if all.iter().any(awaits_its_end) { FirstSteps::RunJob } else { FirstSteps::WatchServer }
}

impl ServiceReader<'_> {
    pub fn draft(&mut self) -> FieldResult<Draft> {
        let fields = self.service.fields;
        let mut draft = Draft::default();
        draft.set("image", self.image()?);
        draft.set("values_key", if self.is_default { "default" } else { self.service.name });
        self.carry_main_process(&mut draft)?;
        for (key, workload_key) in
            [("working_dir", "workdir"), ("user", "user"), ("runtime", "runtime_class")]
        {
            if let Some(value) = fields.text(key)?.filter(|value| !value.is_empty()) {
                draft.set(workload_key, self.variables.template(&value, ValueUse::Recorded)?);
            }
        }
        draft.set_if("memory", self.memory()?);
        if fields["read_only"] == true {
            draft.set("read_only", true);
        }
        self.carry_health_check(&mut draft)?;
        self.carry_mounts(&mut draft)?;
        let env = self.environment()?;
        if !env.is_empty() {
            let variables = env.into_iter().map(|(name, value)| (name, value.into()));
            draft.set("env", variables.collect::<toml::Table>());
        }
        self.list_what_is_left_out();
        Ok(draft)
    }

    pub(super) fn leave_out(&mut self, what: impl Display) {
        self.outline.left_out.insert(format!("{}: {what}", self.service.path));
    }

    fn image(&mut self) -> FieldResult<String> {
        let fields = self.service.fields;
        if let Some(image) = fields.text("image")? {
            return self.variables.template(&image, ValueUse::Recorded);
        }
        if fields["build"].is_null() {
            return Err(Malformed(
                "it has neither `image` nor `build`: if this file only overrides or extends \
                 another, pipe `docker compose config` into `init --from - --as compose`"
                    .to_owned(),
            ));
        }
        let image = image_name(&format!("{}-{}", self.project, self.service.name));
        let command = build::command_for(&fields["build"], &image, self.locations)?;
        let path = &self.service.path;
        self.outline.advice.push(format!("{path} has no image, so build it first: {command}"));
        Ok(image)
    }

    fn carry_main_process(&mut self, draft: &mut Draft) -> FieldResult<()> {
        let entrypoint = self.words("entrypoint")?;
        let arguments = self.words("command")?.filter(|words| !words.is_empty());
        match (entrypoint, arguments) {
            // The agent-env chart keeps a `default` service with no command alive with `tail -f`. A
            // workload does the same when no key is set.
            (None, None) if self.is_default => {}
            // An empty entrypoint clears the image's, so the command is the whole main process.
            (Some(entrypoint), Some(arguments)) if entrypoint.is_empty() => {
                draft.set("command", arguments);
            }
            (entrypoint, arguments) => {
                match entrypoint.filter(|words| !words.is_empty()) {
                    Some(entrypoint) => draft.set("command", entrypoint),
                    None => draft.set("entrypoint", true),
                }
                draft.set_if("args", arguments);
            }
        }
        Ok(())
    }

    /// Reads a list of words, or one string that is split as a shell would.
    fn words(&mut self, key: &str) -> FieldResult<Option<Vec<String>>> {
        let fields = self.service.fields;
        if let Some(line) = scalar(&fields[key]) {
            let words = shlex::split(&self.variables.template(&line, ValueUse::CommandLine)?);
            return words.map(Some).ok_or(Malformed(format!("`{key}` has an unclosed quote")));
        }
        if fields[key].is_null() {
            return Ok(None);
        }
        self.templates(&fields.one_or_more(key)?).map(Some)
    }

    fn templates(&mut self, words: &[String]) -> FieldResult<Vec<String>> {
        words.iter().map(|word| self.variables.template(word, ValueUse::Private)).collect()
    }

    fn memory(&mut self) -> FieldResult<Option<String>> {
        if self.service.takes_the_fallback() {
            return Ok(Some(FALLBACK_MEMORY.to_owned()));
        }
        let fields = self.service.fields;
        let deployed = fields["deploy"]["resources"]["limits"].text("memory")?;
        let Some(text) = deployed.or(fields.text("mem_limit")?) else {
            return self.service.inspect_resources()["limits"].text("memory");
        };
        let size = self.variables.default_value(&text)?;
        if size.is_empty() {
            self.leave_out(format!("its memory limit, since {text} has no default"));
            return Ok(None);
        }
        let limit = docker_size(&size)
            .ok_or(Malformed(format!("its memory limit `{size}` is not a size such as 2g")))?;
        if limit == Bytes::ZERO {
            // To Docker, a limit of 0 means that there is none.
            return Ok(None);
        }
        Ok(Some(Quantity(limit.max(MIN_MEMORY)).to_string()))
    }

    fn carry_health_check(&mut self, draft: &mut Draft) -> FieldResult<()> {
        let check = &self.service.fields["healthcheck"];
        if check["disable"] == true || check["test"].is_null() {
            return Ok(());
        }
        let words = self.templates(&check.one_or_more("test")?)?;
        match words.split_first().map(|(first, rest)| (first.as_str(), rest)) {
            Some((script, _)) if check["test"].is_string() => draft.set("ready", script),
            Some(("CMD", argv)) => draft.set("ready", argv.to_vec()),
            Some(("CMD-SHELL", script)) => draft.set("ready", script.join(" ")),
            None | Some(("NONE", _)) => return Ok(()),
            _ => return Err(Malformed("its health check must start with CMD or CMD-SHELL".into())),
        }
        let time = |key, default: Span| -> FieldResult<Span> {
            let text = self.variables.default_value(&check.text(key)?.unwrap_or_default())?;
            Ok(text.parse().unwrap_or(default))
        };
        // The defaults of 3 retries, 30 seconds apart and with no start period, are Docker's.
        let retries = check["retries"].as_u64().unwrap_or(3);
        let interval = time("interval", Span::seconds(30))?;
        let start_period = time("start_period", Span(0))?;
        let time_allowed = Span(start_period.0.saturating_add(interval.0.saturating_mul(retries)));
        if time_allowed > DEFAULT_TIME_TO_GET_READY {
            let seconds = time_allowed.min(Span::WEEK).duration().as_secs();
            draft.set("start_timeout", format!("{seconds}s"));
        }
        Ok(())
    }

    /// Returns the service's environment, as workload templates by name. An entry of `environment`
    /// overrides one from an `env_file`, and a later file overrides an earlier one.
    fn environment(&mut self) -> FieldResult<IndexMap<String, String>> {
        let fields = self.service.fields;
        let files = match &fields["env_file"] {
            Value::Null => &[],
            Value::Array(files) => files.as_slice(),
            file => std::slice::from_ref(file),
        };
        let mut env = IndexMap::new();
        for file in files {
            let name = match scalar(file) {
                Some(name) => name,
                None => file.required("path")?,
            };
            let path = self.locations.resolve(&self.variables.default_value(&name)?);
            if !path.exists() {
                if file["required"] != false {
                    self.leave_out(format!("its env_file {}, which is missing", path.display()));
                }
                continue;
            }
            for (name, value) in env_file::read(&path)? {
                let value = value.unwrap_or_else(|| format!("${{{name}}}"));
                let template = self.variables.template_of_entry(&name, &value, &env)?;
                env.insert(name, template);
            }
        }
        for (name, value) in fields.assignments("environment")? {
            let value = value.unwrap_or_else(|| format!("${{{name}}}"));
            let template = self.variables.template_of_variable(&name, &value)?;
            env.insert(name, template);
        }
        Ok(env)
    }

    fn list_what_is_left_out(&mut self) {
        let fields = self.service.fields;
        let is_in = |list: &str, key: &str| list.split(' ').any(|listed| listed == key);
        for (key, value) in fields.as_object().into_iter().flatten() {
            let is_unset = value.is_null() || *value == false;
            if is_unset
                || key.starts_with("x-")
                || is_in(CONVERTED_KEYS, key)
                || is_in(IRRELEVANT_KEYS, key)
            {
                continue;
            }
            if !is_in(NETWORK_KEYS, key) {
                self.leave_out(format!("its `{key}`"));
            } else if *value != "none" {
                self.leave_out("its network, and the services that it reaches there");
            }
        }
        if !fields["deploy"]["resources"]["reservations"]["devices"].is_null() {
            self.leave_out("the devices that it reserves");
        }
    }
}
