//! Finds the settings of a custom resource that its operator puts in place of a container's own
//! request.

use super::EPHEMERAL_STORAGE;
use super::shape::{Layout, PodShape};
use super::yaml::{ValuePath, Yaml, is_filled_map};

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
