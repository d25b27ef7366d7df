//! Reads pods, containers and their sizes from YAML.

use model::pod::{Amount, Container, EPHEMERAL_STORAGE, EmptyDir, Mount, Pod, Role};
use serde_json::Value;
use units::{Bytes, Quantity};

use super::error::SourceError;
use super::shape::{Layout, PodShape};
use super::yaml::{ValuePath, Yaml, YamlError};

pub type DeclaredPod = Pod<ValuePath>;
pub type DeclaredContainer = Container<ValuePath>;

fn text_of(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn misspelled_key(resources: &Value) -> Option<String> {
    let mistakes = [
        format!("/{EPHEMERAL_STORAGE}"),
        format!("/{CAMEL_CASE}"),
        format!("/requests/{CAMEL_CASE}"),
        format!("/limits/{CAMEL_CASE}"),
    ];
    let pointer = mistakes.iter().find(|pointer| resources.pointer(pointer).is_some())?;
    Some(format!("resources{}", pointer.replace('/', ".")))
}

/// Reads the containers and emptyDirs of one pod of `object`.
pub fn read_pod(
    yaml: &Yaml,
    object: &ValuePath,
    shape: &PodShape,
) -> Result<DeclaredPod, SourceError> {
    let mut containers = Vec::new();
    for found in &shape.containers {
        let mut container = read_container(yaml, &found.resources, EPHEMERAL_STORAGE)?;
        let name = yaml.name_at(&found.path.key("name"))?;
        yaml.require_one_reading(&found.path.key("image"))?;
        container.is_nameless = name.is_none_or(str::is_empty);
        if container.is_nameless {
            container.name = found.default_name.clone();
        }
        container.role = Role::of(found.is_init, yaml.get(&found.path)["restartPolicy"].as_str());
        if let Some(defaults) = &found.default_resources {
            let template = read_container(yaml, defaults, EPHEMERAL_STORAGE)?;
            container.inherited_request = template.request;
            container.inherited_limit = template.limit;
        }
        if shape.layout != Layout::Settings {
            container.misspelled_key = misspelled_key(yaml.get(&found.resources));
        }
        containers.push(container);
    }
    let mut empty_dirs = read_empty_dirs(yaml, &shape.spec)?;
    if shape.layout == Layout::ArgoTemplate {
        empty_dirs.extend(read_empty_dirs(yaml, &object.key("spec"))?);
    }
    Ok(Pod { path: shape.spec.clone(), containers, empty_dirs, ..Pod::default() })
}

/// Reads a container from its `resources` map and from the map around that.
pub fn read_container(
    yaml: &Yaml,
    resources: &ValuePath,
    spelling: &str,
) -> Result<DeclaredContainer, SourceError> {
    let owner = resources.parent();
    let fields = yaml.get(&owner);
    let request = resources.key("requests").key(spelling);
    let limit = resources.key("limits").key(spelling);
    let mounts = ["volumeMounts", "extraVolumeMounts"].map(|list| yaml.items(&owner.key(list)));
    let mounts = mounts.iter().flatten().map(|mount| Mount {
        volume: text_of(&yaml.get(mount)["name"]),
        path: text_of(&yaml.get(mount)["mountPath"]),
        is_read_only: yaml.is_true_in_yaml_1_1(&mount.key("readOnly")),
    });
    Ok(Container {
        name: text_of(&fields["name"]),
        image: fields["image"].as_str().map(String::from),
        resources: resources.clone(),
        line: yaml.line(&request),
        request: amount_at(yaml, &request)?,
        limit: amount_at(yaml, &limit)?,
        memory: ["requests", "limits"].into_iter().find_map(|section| {
            // An invalid amount of memory is ignored here, and left for the API server to
            // refuse.
            let amount = amount_at(yaml, &resources.key(section).key("memory")).ok()?;
            amount.map(|amount| amount.bytes)
        }),
        mounts: mounts.collect(),
        ..Container::default()
    })
}

/// Reads the emptyDirs among the volumes of the map at `owner`.
pub fn read_empty_dirs(
    yaml: &Yaml,
    owner: &ValuePath,
) -> Result<Vec<EmptyDir<ValuePath>>, SourceError> {
    let volumes = ["volumes", "extraVolumes"].map(|list| yaml.items(&owner.key(list)));
    let mut found = Vec::new();
    for volume in volumes.iter().flatten() {
        let Some(settings) = yaml.get(volume).get("emptyDir") else { continue };
        let path = volume.key("emptyDir").key("sizeLimit");
        found.push(EmptyDir {
            name: text_of(&yaml.get(volume)["name"]),
            is_in_memory: !text_of(&settings["medium"]).is_empty(),
            // The kubelet treats a `sizeLimit` of 0 as no limit.
            size_limit: amount_at(yaml, &path)?.filter(|limit| limit.bytes > Bytes::ZERO),
            line: yaml.line(&path),
            path,
        });
    }
    Ok(found)
}

/// The other name that charts give to `ephemeral-storage`, since a template's dot syntax cannot
/// reach a key with a dash.
pub const CAMEL_CASE: &str = "ephemeralStorage";

pub fn amount_at(yaml: &Yaml, path: &ValuePath) -> Result<Option<Amount>, SourceError> {
    yaml.require_one_reading(path)?;
    let text = match yaml.get(path) {
        Value::Null => return require_maps_above(yaml, path).map(|()| None),
        // Kubernetes refuses the line break that most block scalars end in.
        Value::String(text) if text.ends_with('\n') && yaml.is_block_scalar(path) => {
            let line = yaml.line(path);
            return Err(YamlError::BlockScalar { path: path.clone(), line }.into());
        }
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let Quantity(bytes) = text.parse::<Quantity>().map_err(|cause| SourceError::BadQuantity {
        path: path.clone(),
        line: yaml.line(path),
        cause: cause.to_string(),
    })?;
    Ok(Some(Amount::spelled(text, bytes)))
}

/// Returns a string's own text, and any other value as JSON spells it.
pub fn text_of_scalar(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn require_maps_above(yaml: &Yaml, path: &ValuePath) -> Result<(), SourceError> {
    let parent = path.parent();
    match yaml.get(&parent) {
        Value::Object(_) => Ok(()),
        _ if path.last_key().is_none() => Ok(()),
        Value::Null => require_maps_above(yaml, &parent),
        _ => Err(SourceError::NotAMap { line: yaml.line(&parent), path: parent }),
    }
}
