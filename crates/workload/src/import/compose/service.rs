//! Converts a Compose service into a service of the workload.

use std::mem;
use std::net::IpAddr;

use deploy::sources::{ComposeService, FALLBACK_MEMORY, docker_size};
use indexmap::IndexSet;
use model::diagnostic::{Code, Diagnostic};
use model::secrets::{hide_secrets, secrets_in_variable};
use serde_json::Value;
use units::{Bytes, Quantity, Span};

use super::locations::{Locations, image_name};
use super::variables::{ValueUse, Variables, is_from_dot_env};
use crate::import::coverage::compose_omissions;
use crate::import::draft::{Draft, seconds, table};
use crate::import::fields::{FieldResult, Fields, Malformed, is_true, scalar};
use crate::import::outline::{FirstSteps, Outline};
use crate::raw::EnvFormat;
use crate::{DEFAULT_TIME_TO_GET_READY, MIN_MEMORY, env_file};

pub struct ServiceReader<'a> {
    pub service: &'a ComposeService<'a>,
    /// The whole Compose file.
    pub root: &'a Value,
    /// The names under which the other services find this one.
    pub hostnames: IndexSet<String>,
    /// The phrases for the service's `not_carried`.
    pub omissions: IndexSet<String>,
    /// Whether this is the service that Inspect renames to `default`.
    pub is_default: bool,
    pub project: &'a str,
    pub locations: &'a Locations,
    pub variables: &'a mut Variables,
    pub outline: &'a mut Outline,
}

/// A service is run to its end as a job if another service waits for its completion, and is
/// otherwise watched as a server.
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
        if is_true(&fields["read_only"]) {
            draft.set("read_only", true);
        }
        self.carry_health_check(&mut draft)?;
        self.carry_mounts(&mut draft)?;
        self.carry_groups(&mut draft)?;
        self.carry_hosts(&mut draft)?;
        self.carry_environment(&mut draft)?;
        self.omissions.extend(compose_omissions(fields, self.root));
        let owner = self.service.path.to_string();
        self.outline.list(&owner, mem::take(&mut self.omissions), &mut draft);
        Ok(draft)
    }

    pub(super) fn leave_out(&mut self, what: String) {
        self.omissions.insert(what);
    }

    fn carry_groups(&mut self, draft: &mut Draft) -> FieldResult<()> {
        for group in self.service.fields.one_or_more("group_add")? {
            match self.variables.default_value(&group)?.parse::<u32>() {
                Ok(id) => draft.push("groups", id),
                Err(_) => self.leave_out(format!("its group {group}, which is not a number")),
            }
        }
        Ok(())
    }

    fn carry_hosts(&mut self, draft: &mut Draft) -> FieldResult<()> {
        for host in &self.hostnames {
            draft.push("hostnames", host.as_str());
        }
        for (entry, address) in self.service.fields.assignments("extra_hosts")? {
            // An entry of the list is `HOST=ADDRESS` or `HOST:ADDRESS`.
            let (host, address) = match &address {
                Some(address) => (entry.as_str(), address.as_str()),
                None => entry.split_once(':').unwrap_or((&entry, "")),
            };
            let address = self.variables.default_value(address)?;
            match address.trim_matches(['[', ']']).parse::<IpAddr>() {
                Ok(address) => draft.insert("host_aliases", host, address.to_string()),
                Err(_) => self.leave_out(format!("its extra host {host}")),
            }
        }
        Ok(())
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
        let command = build_command(&fields["build"], &image, self.locations)?;
        let path = &self.service.path;
        self.outline.advice.push(format!("{path} has no image, so build it first: {command}"));
        Ok(image)
    }

    fn carry_main_process(&mut self, draft: &mut Draft) -> FieldResult<()> {
        let entrypoint = self.words("entrypoint")?;
        let arguments = self.words("command")?.filter(|words| !words.is_empty());
        match (entrypoint, arguments) {
            // agent-env runs `tail -f` to keep a `default` service with no command alive. layersize
            // does the same when the workload file sets no command.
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
            let words = words.ok_or(Malformed(format!("`{key}` has an unclosed quote")))?;
            if self.variables.word_count(&line)?.is_some_and(|count| count > words.len()) {
                self.leave_out(format!("the words of its `{key}`: a value from .env stays one"));
            }
            if shlex::split(&line).is_some_and(|words| !line.split_whitespace().eq(&words)) {
                let message = "Inspect splits this at every space, even inside quotes, so its pod would \
                    run other words than are measured";
                let warning = Diagnostic::new(Code::SplitDifferently, message);
                self.outline.warnings.push(warning.about(self.service.path.key(key).to_string()));
            }
            return Ok(Some(words));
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
        if size.is_empty() || is_from_dot_env(&size) {
            self.leave_out(format!("its memory limit, since `memory` cannot follow {text}"));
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
        if is_true(&check["disable"]) || check["test"].is_null() {
            return Ok(());
        }
        let words = self.templates(&check.one_or_more("test")?)?;
        let command: toml::Value = match words
            .split_first()
            .map(|(first, rest)| (first.as_str(), rest))
        {
            Some((script, _)) if check["test"].is_string() => script.into(),
            Some(("CMD", argv)) => argv.to_vec().into(),
            Some(("CMD-SHELL", script)) => script.join(" ").into(),
            None | Some(("NONE", _)) => return Ok(()),
            _ => return Err(Malformed("its health check must start with CMD or CMD-SHELL".into())),
        };
        draft.set("ready", command.clone());
        let mut time = |key, default: Span| -> FieldResult<Span> {
            let text = self.variables.default_value(&check.text(key)?.unwrap_or_default())?;
            if is_from_dot_env(&text) {
                self.leave_out(format!("its health check's `{key}`, which cannot follow {text}"));
            }
            Ok(text.parse().unwrap_or(default))
        };
        // The defaults of 3 retries, 30 seconds apart and with no start period, are Docker's.
        let retries = check["retries"].as_u64().unwrap_or(3);
        let interval = time("interval", Span::seconds(30))?;
        let start_period = time("start_period", Span(0))?;
        let time_allowed = Span(start_period.0.saturating_add(interval.0.saturating_mul(retries)));
        if time_allowed > DEFAULT_TIME_TO_GET_READY {
            draft.set("start_timeout", seconds(time_allowed.duration().as_secs()));
        }
        // Inspect turns the health check into a readiness probe, which the kubelet keeps repeating,
        // so it is repeated while measuring too.
        let every = seconds(interval.duration().as_secs());
        let timeout = Some(time("timeout", Span(0))?).filter(|stated| stated.0 > 0);
        let timeout = timeout.map(|stated| seconds(stated.duration().as_secs()).into());
        let keys = [("run", Some(command)), ("every", Some(every.into())), ("timeout", timeout)];
        draft.push("probes", table(keys));
        Ok(())
    }

    fn carry_environment(&mut self, draft: &mut Draft) -> FieldResult<()> {
        let fields = self.service.fields;
        let files = match &fields["env_file"] {
            Value::Null => &[],
            Value::Array(files) => files.as_slice(),
            file => std::slice::from_ref(file),
        };
        for file in files {
            draft.push("env_files", self.env_file(file)?);
        }
        for (name, value) in fields.assignments("environment")? {
            let value = value.unwrap_or_else(|| format!("${{{name}}}"));
            draft.insert("env", &name, self.variables.template(&value, ValueUse::Private)?);
        }
        Ok(())
    }

    /// Converts one entry of `env_file` into one of `env_files`, which only names the file.
    fn env_file(&mut self, file: &Value) -> FieldResult<toml::Value> {
        let written = scalar(file).map_or_else(|| file.required("path"), Ok)?;
        let format = match file.text("format")?.as_deref() {
            None | Some("" | "dotenv") => EnvFormat::Dotenv,
            Some("raw") => EnvFormat::Raw,
            Some(other) => {
                return Err(Malformed(format!("an env file's `format` is `raw`, not `{other}`")));
            }
        };
        let is_optional = file["required"] == false;
        let name = self.variables.default_value(&written)?;
        let local = self.locations.resolve(&name);
        if local.exists() {
            self.variables.note_env_file(env_file::read(&local, format)?);
        } else if !is_optional && !is_from_dot_env(&name) {
            let shown = local.display();
            self.outline.advice.push(format!("Add {shown} before measuring: it is missing"));
        }
        let template = self.variables.template(&written, ValueUse::Private)?;
        let path = self.locations.relative_to_workload(&self.locations.resolve(&template));
        let is_raw = matches!(format, EnvFormat::Raw);
        if !is_raw && !is_optional {
            return Ok(path.into());
        }
        Ok(table([
            ("path", Some(path.into())),
            ("format", is_raw.then_some("raw".into())),
            ("required", is_optional.then_some(false.into())),
        ]))
    }
}

/// Returns the `docker build` command that makes `image` from a service's `build`.
fn build_command(build: &Value, image: &str, locations: &Locations) -> FieldResult<String> {
    let context = match build {
        Value::Object(_) => build.text("context")?,
        other => scalar(other),
    };
    let context = context.unwrap_or_else(|| ".".to_owned());
    let is_remote = context.contains("://") || context.starts_with("git@");
    let in_context = |name: &str| locations.resolve(&format!("{context}/{name}"));

    let mut words = ["docker", "build", "-t", image].map(String::from).to_vec();
    if let Some(file) = build.text("dockerfile")? {
        let is_as_given = is_remote || file.starts_with('/');
        words.push("-f".to_owned());
        words.push(if is_as_given { file } else { in_context(&file).display().to_string() });
    }
    if let Some(target) = build.text("target")? {
        words.extend(["--target".to_owned(), target]);
    }
    for (name, value) in build.assignments("args")? {
        // Without a value, Docker takes the argument from the environment, as Compose would.
        let argument = match value {
            Some(value)
                if !value.contains('$') && secrets_in_variable(&name, &value).is_empty() =>
            {
                format!("{name}={value}")
            }
            _ => name,
        };
        words.extend(["--build-arg".to_owned(), argument]);
    }
    words.push(if is_remote {
        hide_secrets(&context)
    } else {
        in_context(".").display().to_string()
    });
    Ok(shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| words.join(" ")))
}
