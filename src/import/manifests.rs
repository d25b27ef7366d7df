//! Finds the pods, names their services, and puts the workload's text together.

use std::collections::HashSet;
use std::path::Path;

use serde_json::Value;

use super::container::ContainerInPod;
use super::draft::{Draft, comment, key};
use super::fields::{Fields, Malformed, Read};
use super::surroundings::Surroundings;
use super::volumes::PodVolumes;
use crate::record::Role;
use crate::targets::{Yaml, manifests};
use crate::workload::{MAX_FILE_SIZE, MAX_SERVICES, WorkloadFile, escape};

const POLICY: &str = r#"
[policy]
margin = 2
round_to = "64Mi"
# limit = 2  # also write limits, and a sizeLimit for each emptyDir
"#;

const SERVER_STEPS: &str = r#"
[[SERVICE.steps]]
name = "watch"
wait = "10s"

# YOUR LOAD GOES HERE. An idle server writes little, so drive it as its users would,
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
    #[error("it holds no pod, nor any built-in object with a pod template")]
    NoPods,
    #[error(
        "it has {0} containers, and a workload takes {MAX_SERVICES}: give only some of its objects"
    )]
    TooManyContainers(usize),
    #[error(
        "with its ConfigMaps, the workload would pass the limit of 1 MiB: give only some of its objects"
    )]
    TooLarge,
    #[error("{place}: {cause}")]
    Malformed { place: String, cause: Malformed },
    #[error("it does not make a valid workload: {0}")]
    Invalid(String),
}

pub struct Imported {
    pub text: String,
    /// A sentence for each thing that could not be carried over.
    pub left_out: Vec<String>,
    /// The environment variables that give secrets their values.
    pub secrets: Vec<String>,
}

struct FoundPod<'a> {
    object: &'a Value,
    spec: &'a Value,
    /// `Kind/name`, with its namespace in front where it needs one.
    title: String,
    name: String,
    containers: Vec<(Role, &'a Value)>,
}

pub fn workload_from(yaml: &Yaml) -> Result<Imported, ImportError> {
    let mut around = Surroundings::new(yaml);
    let pods = find_pods(yaml, &mut around)?;
    let names: Vec<_> =
        pods.iter().flat_map(|pod| &pod.containers).map(|(_, c)| &c["name"]).collect();
    if names.len() > MAX_SERVICES {
        return Err(ImportError::TooManyContainers(names.len()));
    }
    let name = toml::Value::from(pods.first().ok_or(ImportError::NoPods)?.name.as_str());
    let (mut services, mut taken) = (String::new(), HashSet::new());
    for pod in &pods {
        let is_ambiguous = |name: &str| names.iter().filter(|other| ***other == name).count() > 1;
        let service_name = |name: &str| {
            unique(
                &mut taken,
                if is_ambiguous(name) { format!("{}-{name}", pod.name) } else { name.to_owned() },
            )
        };
        let written = pod.write(service_name, &mut around);
        services += &written
            .map_err(|cause| ImportError::Malformed { place: around.title.clone(), cause })?;
        if services.len() as u64 > MAX_FILE_SIZE.0 {
            return Err(ImportError::TooLarge);
        }
    }

    let mut text =
        comment("Written by `layersize init --from`. It runs as it stands, with no network.");
    if !around.left_out.is_empty() {
        text += &comment("Not carried over:");
        text.extend(around.left_out.iter().map(|what| comment(&format!("- {what}"))));
    }
    text += &format!("format = 1\nname = {name}\n{POLICY}");
    let env_of = |variable: &String| format!("LAYERSIZE_{}", variable.to_uppercase());
    if !around.secrets.is_empty() {
        text += "\n# No Secret's value is copied. Where a made-up one will not do, set its `env`.\n[vars]\n";
    }
    for variable in around.secrets.values() {
        let env = env_of(variable);
        text += &format!(
            "{variable} = {{ secret = true, env = \"{env}\", default = \"made-up-secret\" }}\n"
        );
    }
    text += &services;
    if text.len() as u64 > MAX_FILE_SIZE.0 {
        return Err(ImportError::TooLarge);
    }
    let checked = WorkloadFile::parse("the workload", &text, Path::new(""));
    checked.map_err(|error| ImportError::Invalid(error.to_string()))?;
    let secrets = around.secrets.values().map(env_of).collect();
    Ok(Imported { text, left_out: around.left_out.into_iter().collect(), secrets })
}

fn find_pods<'a>(
    yaml: &'a Yaml,
    around: &mut Surroundings,
) -> Result<Vec<FoundPod<'a>>, ImportError> {
    let (mut pods, mut taken) = (Vec::<FoundPod>::new(), HashSet::new());
    for path in manifests::objects(yaml) {
        let object = yaml.get(&path);
        let metadata = &object["metadata"];
        let name =
            metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or_default();
        let title = format!("{}/{name}", object["kind"].as_str().unwrap_or_default());
        let Some(spec) = manifests::pod_spec(yaml, &path).map(|spec| yaml.get(&spec)) else {
            if object.to_string().contains(r#""containers":["#) {
                around
                    .left_out
                    .insert(format!("{title}: it has containers, but is no built-in kind"));
            }
            continue;
        };
        if metadata["annotations"]["helm.sh/hook"]
            .as_str()
            .is_some_and(|hooks| hooks.contains("test"))
        {
            around.left_out.insert(format!("{title}: it is a test of its chart"));
            continue;
        }
        let containers = containers_of(spec)
            .map_err(|cause| ImportError::Malformed { place: title.clone(), cause })?;
        let label: String = name
            .chars()
            .filter(|c| c.is_ascii_alphanumeric() || "-.".contains(*c))
            .take(58)
            .collect();
        let label =
            Some(label.trim_matches(['-', '.'])).filter(|label| !label.is_empty()).unwrap_or("pod");
        pods.push(FoundPod {
            object,
            spec,
            title,
            name: unique(&mut taken, label.to_owned()),
            containers,
        });
        if pods.len() > MAX_SERVICES {
            let all = manifests::objects(yaml)
                .into_iter()
                .filter_map(|path| manifests::pod_spec(yaml, &path));
            let counts =
                all.map(|spec| containers_of(yaml.get(&spec)).map_or(1, |found| found.len()));
            return Err(ImportError::TooManyContainers(counts.sum()));
        }
    }
    let titles: Vec<_> = pods.iter().map(|pod| pod.title.clone()).collect();
    for pod in
        pods.iter_mut().filter(|pod| titles.iter().filter(|title| **title == pod.title).count() > 1)
    {
        let namespace = pod.object["metadata"]["namespace"].as_str();
        pod.title.insert_str(0, &namespace.map(|name| format!("{name}/")).unwrap_or_default());
    }
    Ok(pods)
}

fn containers_of(spec: &Value) -> Read<Vec<(Role, &Value)>> {
    let role =
        |init: &Value| if init["restartPolicy"] == "Always" { Role::Sidecar } else { Role::Init };
    let mains = spec.maps("containers")?;
    if mains.is_empty() {
        return Err(Malformed(
            "it has no `containers`: if it is a patch, give what it renders".into(),
        ));
    }
    let inits = spec.maps("initContainers")?.iter().map(|init| (role(init), init));
    Ok(inits.chain(mains.iter().map(|main| (Role::Main, main))).collect())
}

/// `name`, with a number after it if it is taken.
fn unique(taken: &mut HashSet<String>, name: String) -> String {
    let mut candidates =
        [name.clone()].into_iter().chain((2..).map(|number| format!("{name}-{number}")));
    candidates.find(|candidate| taken.insert(candidate.clone())).unwrap_or(name.clone())
}

impl FoundPod<'_> {
    fn write(
        &self,
        mut service_name: impl FnMut(&str) -> String,
        around: &mut Surroundings,
    ) -> Read<String> {
        around.title = self.title.clone();
        around.namespace = self.object["metadata"].text("namespace")?;
        for key in ["hostNetwork", "hostPID", "hostIPC", "shareProcessNamespace"] {
            (self.spec[key] == true).then(|| around.leave_out(key));
        }
        let is_job = matches!(self.object["kind"].as_str(), Some("Job" | "CronJob"))
            || matches!(self.spec["restartPolicy"].as_str(), Some("Never" | "OnFailure"));
        let volumes = PodVolumes {
            spec: self.spec,
            claims: self.object["spec"].maps("volumeClaimTemplates")?,
        };
        let (mut text, mut is_watched) = (String::new(), false);
        for &(role, container) in &self.containers {
            around.title = format!("a container of {}", self.title);
            let (name, mut draft) = (container.required("name")?, Draft::default());
            around.title = format!("{} container {name}", self.title);
            let service = service_name(&name);
            draft.set("image", escape(&container.required("image")?));
            draft.set("pod", self.name.as_str());
            draft.set("object", self.title.as_str());
            draft.set("container", name);
            match role {
                Role::Init => draft.set("init", true),
                Role::Sidecar => draft.set("init", "sidecar"),
                Role::Main => {}
            }
            ContainerInPod { container, role, pod_name: &self.name, volumes: &volumes }
                .carry_over(&mut draft, around)?;
            text += &draft.to_toml(&service);
            // The whole pod is watched for as long as any of its steps runs.
            if role.is_main() && (is_job || !std::mem::replace(&mut is_watched, true)) {
                let steps = if is_job { JOB_STEPS } else { SERVER_STEPS };
                text += &steps.replace("SERVICE", &format!("services.{}", key(&service)));
            }
        }
        Ok(text)
    }
}
