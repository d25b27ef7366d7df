//! Rewrites the pod that a custom resource describes as an ordinary Kubernetes pod template.

use deploy::sources::{Layout, PodShape, ValuePath, Yaml};
use serde_json::{Map, Value, json};

/// The kinds of custom resource whose operators start the pod template as it is written.
const KINDS_THAT_ADD_NOTHING: [&str; 2] = ["Rollout", "JobSet"];

/// The fields of a Knative revision that concern only how requests reach it.
const KNATIVE_FIELDS: [&str; 4] =
    ["containerConcurrency", "timeoutSeconds", "responseStartTimeoutSeconds", "idleTimeoutSeconds"];

/// The fields that a workflow of Argo, or one of its templates, passes on to the pod.
const ARGO_POD_FIELDS: [&str; 5] =
    ["securityContext", "serviceAccountName", "hostAliases", "hostNetwork", "podSpecPatch"];

/// The programs that take a script's text after `-c`.
const INTERPRETERS: [&str; 5] = ["sh", "bash", "ash", "python", "python3"];

/// Returns the `metadata` and the `spec` of the pod at `shape` in `object`.
pub fn template_of(yaml: &Yaml, object: &Value, shape: &PodShape) -> Value {
    let fields = yaml.get(&shape.spec);
    match shape.layout {
        Layout::ArgoTemplate => {
            json!({"metadata": fields["metadata"], "spec": argo_spec(yaml, object, shape)})
        }
        Layout::TektonTask => json!({"spec": tekton_spec(yaml, shape)}),
        Layout::BuiltIn => {
            json!({"metadata": yaml.get(&shape.spec.parent())["metadata"], "spec": fields})
        }
        Layout::Template | Layout::Settings => {
            let mut spec = fields.as_object().cloned().unwrap_or_default();
            spec.retain(|key, _| !KNATIVE_FIELDS.contains(&key.as_str()));
            let mains = shape.containers.iter().filter(|found| !found.is_init);
            let named = mains.map(|found| with_name(yaml, &found.path, &found.default_name));
            spec.insert("containers".to_owned(), named.collect());
            if object["kind"] == "JobSet" {
                spec.entry("restartPolicy").or_insert("OnFailure".into());
            }
            json!({"metadata": yaml.get(&shape.spec.parent())["metadata"], "spec": spec})
        }
    }
}

/// Describes what the measured pod may lack because the custom resource's operator does not run.
pub fn omissions(yaml: &Yaml, object: &Value, shape: &PodShape) -> Vec<String> {
    let kind = object["kind"].as_str().unwrap_or_default();
    if shape.layout == Layout::BuiltIn || KINDS_THAT_ADD_NOTHING.contains(&kind) {
        return Vec::new();
    }
    let mut phrases = vec![format!(
        "the commands, parameters, files and containers that the operator of a {kind} adds"
    )];
    if shape.layout == Layout::ArgoTemplate {
        let artifacts = yaml.get(&shape.spec)["outputs"]["artifacts"].as_array();
        let names = artifacts.into_iter().flatten().filter_map(|one| one["name"].as_str());
        phrases.extend(names.map(|name| {
            format!(
                "the copy that Argo packs of the output artifact {name}, which can double its size"
            )
        }));
    }
    phrases
}

/// Says whether `object` is a workflow of Argo or a pipeline of Tekton.
pub fn runs_in_turn(object: &Value) -> bool {
    let kind = object["kind"].as_str().unwrap_or_default();
    ["Workflow", "Pipeline", "Task"].iter().any(|word| kind.contains(word))
}

fn with_name(yaml: &Yaml, container: &ValuePath, default_name: &str) -> Map<String, Value> {
    let mut fields = yaml.get(container).as_object().cloned().unwrap_or_default();
    if fields.get("name").and_then(Value::as_str).is_none_or(str::is_empty) {
        fields.insert("name".to_owned(), default_name.into());
    }
    fields
}

fn argo_spec(yaml: &Yaml, workflow: &Value, shape: &PodShape) -> Value {
    let owners = [&workflow["spec"], yaml.get(&shape.spec)];
    let mut inits = Vec::new();
    let mut mains = Vec::new();
    for found in &shape.containers {
        let mut container = with_name(yaml, &found.path, &found.default_name);
        let program =
            container.get("command").and_then(|words| words[0].as_str()).map(String::from);
        if let Some(program) = program {
            inline_script(&mut container, "source", &program, "");
        }
        // Argo ends a sidecar when the main container ends, as Kubernetes ends its own sidecars.
        let is_sidecar = found.path.parent().last_key() == Some("sidecars");
        if is_sidecar {
            container.insert("restartPolicy".to_owned(), "Always".into());
        }
        if found.is_init || is_sidecar { inits.push(container) } else { mains.push(container) }
    }
    let volumes = owners.iter().filter_map(|owner| owner["volumes"].as_array()).flatten();
    let mut spec = json!({
        "restartPolicy": "Never",
        "initContainers": inits,
        "containers": mains,
        "volumes": Vec::from_iter(volumes),
    });
    for key in ARGO_POD_FIELDS {
        if let Some(value) = owners.iter().rev().find_map(|owner| owner.get(key)) {
            spec[key] = value.clone();
        }
    }
    spec
}

/// Builds the pod spec for a Tekton task. Tekton runs its steps one after another, so all but the
/// last become init containers.
fn tekton_spec(yaml: &Yaml, shape: &PodShape) -> Value {
    let task = yaml.get(&shape.spec);
    let mut sidecars = Vec::new();
    let mut steps = Vec::new();
    for found in &shape.containers {
        let is_step = found.path.parent().last_key() == Some("steps");
        let shared = if is_step { task["stepTemplate"].as_object() } else { None };
        let mut container = shared.cloned().unwrap_or_default();
        container.extend(with_name(yaml, &found.path, &found.default_name));
        if let Some(resources) = container.shift_remove("computeResources") {
            container.insert("resources".to_owned(), resources);
        }
        let script = container.get("script").and_then(Value::as_str).unwrap_or_default();
        let shebang = script.lines().next().and_then(|line| line.strip_prefix("#!"));
        match shebang.and_then(|line| line.split_whitespace().last()).map(String::from) {
            Some(program) => inline_script(&mut container, "script", &program, ""),
            None => inline_script(&mut container, "script", "sh", "set -e\n"),
        }
        if is_step {
            steps.push(container);
        } else {
            container.insert("restartPolicy".to_owned(), "Always".into());
            sidecars.push(container);
        }
    }
    let last = steps.pop();
    let inits = [sidecars, steps].concat();
    json!({"restartPolicy": "Never", "initContainers": inits, "containers": [last], "volumes": task["volumes"]})
}

/// Turns the script under `key` into a `program -c SCRIPT` command, if `program` is known to take
/// `-c`. Otherwise the field stays, and is later reported as not converted.
fn inline_script(container: &mut Map<String, Value>, key: &str, program: &str, preamble: &str) {
    let is_known = INTERPRETERS.contains(&program.rsplit('/').next().unwrap_or_default());
    if is_known && let Some(Value::String(script)) = container.shift_remove(key) {
        // Kubernetes expands `$(NAME)` in a command, and doubling each `$` prevents that.
        let script = format!("{preamble}{}", script.replace('$', "$$"));
        container.insert("command".to_owned(), json!([program, "-c", script, key]));
    }
}
