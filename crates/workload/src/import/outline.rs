//! Assembles the generated workload file, whatever kind of file is being imported.

use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use model::diagnostic::Diagnostic;

use super::draft::{Draft, OPEN_BRACE, Variable, comment, key, placeholder, table};
use super::fields::Malformed;
use super::made_up::MadeUp;
use crate::{MAX_FILE_SIZE, MAX_SERVICES, WorkloadFile};

const POLICY: &str = r#"
[policy]
margin = 2
round_to = "64Mi"
# limit = 2  # also write limits, and a sizeLimit for each emptyDir
"#;

const SERVER_STEPS: &str = r#"
[[SERVICE.steps]]
name = "start"
wait = "quiet"

# YOUR LOAD GOES HERE. An idle server writes little, so the result has the doubt `no_load` until a
# step drives this one as its users would, or another pod's step names it in `loads`. Add that step,
# [[SERVICE.steps]]
# name = "steady load"
# run = "./load --seconds 60"
#
# and carry that step's growth over the pod's life.
# [[SERVICE.tails]]
# name = "a week of traffic"
# growth_of = "steady load"
# over = "7d"
"#;

const JOB_STEPS: &str = r#"
[[SERVICE.steps]]
name = "run to its end"
wait = "end"
timeout = "1h"
"#;

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(
        "it holds no pod: neither an object with a pod template, nor the `services` of \
         Compose or agent-env. For another chart's values, give what the chart renders"
    )]
    NoPods,
    #[error("it has {0} containers, and a workload takes {MAX_SERVICES}: choose some with --only")]
    TooManyContainers(usize),
    #[error(
        "with the files that it names, the workload would pass the limit of 1 MiB: choose some \
         of its objects with --only"
    )]
    TooLarge,
    #[error("--only {wanted} names no object that has a pod: {hint}")]
    NoSuchObject { wanted: String, hint: String },
    #[error("--only chooses among Kubernetes manifests, and this file holds none")]
    OnlyWithoutManifests,
    #[error("{place}: {cause}")]
    Malformed { place: String, cause: Malformed },
    #[error("it does not make a valid workload: {0}")]
    Invalid(String),
}

pub struct Imported {
    pub text: String,
    /// A message about each thing that is not carried over.
    pub left_out: Vec<String>,
    pub warnings: Vec<Diagnostic>,
    /// A sentence for each thing that the user may have to do before measuring.
    pub advice: Vec<String>,
}

/// The steps that a generated service starts with, for the user to extend.
#[derive(Clone, Copy)]
pub enum FirstSteps {
    None,
    WatchServer,
    RunJob,
}

/// The parts of the workload that have been collected so far.
#[derive(Default)]
pub struct Outline {
    services: Vec<(String, Draft, FirstSteps)>,
    /// The bytes that `services` take as text.
    size: usize,
    /// Whether the pods run at once, and find each other by their host names.
    pub is_together: bool,
    pub variables: Vec<Variable>,
    pub vars_file: Option<String>,
    pub names_in_vars_file: IndexSet<String>,
    pub made_up: MadeUp,
    /// A message about each omission that belongs to no single container.
    pub left_out: IndexSet<String>,
    /// Each entry of a service's `not_carried`, with all the pods or containers that have it.
    listed: IndexMap<String, IndexSet<String>>,
    pub warnings: Vec<Diagnostic>,
    pub advice: Vec<String>,
}

impl Outline {
    /// Lists `omissions` under `not_carried` in `draft`, and keeps a message about `owner` for
    /// each.
    pub fn list(
        &mut self,
        owner: &str,
        omissions: impl IntoIterator<Item = String>,
        draft: &mut Draft,
    ) {
        for phrase in omissions {
            self.listed.entry(phrase.clone()).or_default().insert(owner.to_owned());
            draft.push("not_carried", phrase);
        }
    }

    pub fn add_service(
        &mut self,
        name: &str,
        draft: Draft,
        steps: FirstSteps,
    ) -> Result<(), ImportError> {
        self.size += service_text(name, &draft, steps).len();
        self.services.push((name.to_owned(), draft, steps));
        require_room(self.size)
    }

    /// Puts the workload file's text together and validates it. `directory` is where the file will
    /// be saved.
    pub fn finish(mut self, name: &str, directory: &Path) -> Result<Imported, ImportError> {
        let mut drafts: Vec<_> = self.services.iter_mut().map(|(_, draft, _)| draft).collect();
        let made_up = self.made_up.clean(&mut drafts, &mut self.variables);
        let services = self.services.iter();
        let services: String =
            services.map(|(name, draft, steps)| service_text(name, draft, *steps)).collect();
        for Variable { env, default, .. } in &self.variables {
            if default.is_none() && !self.names_in_vars_file.contains(env) {
                self.advice.push(format!("Set ${env} before measuring: it has no default"));
            }
        }
        if !made_up.is_empty() {
            let names = made_up.join(", ");
            self.advice.push(format!("Secrets have made-up values, unless you set {names}"));
        }

        let mut text = comment("Written by `layersize init --from`.");
        text += &comment(if self.is_together {
            "The pods run at once, on a private network with no way out."
        } else {
            "Each pod runs alone, with no network."
        });
        if !self.listed.is_empty() {
            text += &comment(
                "Each entry of `not_carried` is a doubt. Make up for it, or judge it harmless, \
                 and remove it.",
            );
        }
        text.extend(self.advice.iter().map(|sentence| comment(sentence)));
        if !self.left_out.is_empty() {
            text += &comment("Not carried over:");
            text.extend(self.left_out.iter().map(|what| comment(&format!("- {what}"))));
        }
        text += &format!("format = 1\nname = {}\n", toml::Value::from(name));
        if self.is_together {
            text += "together = true\n";
        }
        if let Some(path) = self.vars_file {
            text += &format!("vars_file = {}\n", toml::Value::from(path));
        }
        text += POLICY;
        let needs_open_brace = services.contains(&placeholder(OPEN_BRACE));
        if needs_open_brace || !self.variables.is_empty() {
            text += "\n# Each of these takes its value from the environment variable `env`, if that is set.\n[vars]\n";
        }
        if needs_open_brace {
            text += &format!("{OPEN_BRACE} = \"{{\"\n");
        }
        for Variable { name, env, default, is_secret } in self.variables {
            let settings = table([
                ("secret", is_secret.then_some(true.into())),
                ("env", Some(env.into())),
                ("default", default.map(Into::into)),
            ]);
            text += &format!("{name} = {settings}\n");
        }
        text += &services;
        require_room(text.len())?;
        let checked = WorkloadFile::parse("the workload", &text, directory);
        checked.map_err(|error| ImportError::Invalid(error.to_string()))?;
        if self.services.iter().any(|(_, _, steps)| matches!(steps, FirstSteps::WatchServer)) {
            let advice =
                "Add a load step for each server: until then, its result has the doubt no_load";
            self.advice.push(advice.to_owned());
        }
        let messages = self
            .listed
            .into_iter()
            .map(|(phrase, owners)| format!("{}: {phrase}", Vec::from_iter(owners).join(", ")));
        let left_out = messages.chain(self.left_out).collect();
        Ok(Imported { text, left_out, warnings: self.warnings, advice: self.advice })
    }
}

fn service_text(name: &str, draft: &Draft, steps: FirstSteps) -> String {
    let steps = match steps {
        FirstSteps::None => "",
        FirstSteps::WatchServer => SERVER_STEPS,
        FirstSteps::RunJob => JOB_STEPS,
    };
    draft.to_toml(name) + &steps.replace("SERVICE", &format!("services.{}", key(name)))
}

fn require_room(size: usize) -> Result<(), ImportError> {
    if size as u64 > MAX_FILE_SIZE.0 { Err(ImportError::TooLarge) } else { Ok(()) }
}
