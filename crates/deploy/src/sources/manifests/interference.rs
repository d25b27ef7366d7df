//! Recognises what a webhook or an operator does to a pod behind its manifest's back: it adds
//! containers, or replaces their requests.

use model::pod::{EPHEMERAL_STORAGE, Injection};
use serde_json::Value;

use crate::sources::pod::text_of_scalar;
use crate::sources::shape::{Layout, PodShape};
use crate::sources::yaml::{ValuePath, Yaml, is_filled_map};

struct Injector {
    name: &'static str,
    /// The annotation or label that asks for the containers.
    switch: &'static str,
    limit: Option<&'static str>,
}

const INJECTORS: [Injector; 4] = [
    Injector {
        name: "Vault",
        switch: "vault.hashicorp.com/agent-inject",
        limit: Some("vault.hashicorp.com/agent-limits-ephemeral"),
    },
    Injector { name: "Istio", switch: "sidecar.istio.io/inject", limit: None },
    Injector {
        name: "Linkerd",
        switch: "linkerd.io/inject",
        limit: Some("config.linkerd.io/proxy-ephemeral-storage-limit"),
    },
    Injector {
        name: "GCS FUSE",
        switch: "gke-gcsfuse/volumes",
        limit: Some("gke-gcsfuse/ephemeral-storage-limit"),
    },
];

/// The values, in lower case, with which an annotation or label turns a webhook's injection on.
const ON: [&str; 8] = ["true", "t", "1", "y", "yes", "on", "enabled", "ingress"];

/// Lists the injections that a pod with this `metadata` asks for.
pub fn injections(metadata: &Value) -> Vec<Injection> {
    let setting = |key: &str| {
        metadata["labels"].get(key).or(metadata["annotations"].get(key)).map(text_of_scalar)
    };
    let is_on = |injector: &&Injector| {
        setting(injector.switch).is_some_and(|value| ON.contains(&value.to_lowercase().as_str()))
    };
    let describe = |injector: &Injector| {
        let limit = injector.limit.and_then(setting);
        let limit = limit.filter(|limit| !matches!(limit.as_str(), "" | "0"));
        Injection { injector: injector.name, limit }
    };
    INJECTORS.iter().filter(is_on).map(describe).collect()
}

/// Returns the key of each such setting that bears on `pod`, which is one of the pods of `object`.
pub fn overrides(yaml: &Yaml, object: &ValuePath, pod: &PodShape) -> Vec<String> {
    let sets_storage = |path: &ValuePath| yaml.get(path).to_string().contains(EPHEMERAL_STORAGE);
    let mut found = Vec::new();
    match pod.layout {
        Layout::BuiltIn | Layout::Template => {}
        Layout::ArgoTemplate => {
            let workflow = pod.spec.parent().parent();
            let owners = [pod.spec.clone(), workflow.key("templateDefaults"), workflow];
            found.extend(owners.map(|owner| owner.key("podSpecPatch")));
            found.retain(sets_storage);
        }
        Layout::TektonTask => {
            let run = object.key("spec");
            let task_name = &yaml.get(&pod.spec.parent())["name"];
            let mut runs = yaml.items(&run.key("taskRunSpecs"));
            runs.retain(|item| yaml.get(item)["pipelineTaskName"] == *task_name);
            runs.push(run);
            for run in runs {
                let lists = ["stepSpecs", "stepOverrides", "sidecarSpecs", "sidecarOverrides"];
                found.extend(lists.map(|key| run.key(key)).into_iter().filter(sets_storage));
                // A whole task's resources replace each step's, even if they name only CPU.
                let of_whole_task = run.key("computeResources");
                if is_filled_map(yaml.get(&of_whole_task)) {
                    found.push(of_whole_task);
                }
            }
        }
        Layout::Settings => {
            let own = pod.containers.last().map(|container| container.default_name.as_str());
            found = yaml.items(&pod.spec.key("containers"));
            found.retain(|patch| yaml.get(patch)["name"].as_str() == own && sets_storage(patch));
        }
    }
    found.iter().map(|path| path.shown_within(object)).collect()
}
