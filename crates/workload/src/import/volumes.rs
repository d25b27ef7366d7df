//! Converts a container's volume mounts into its keys in the workload file.

use indexmap::IndexMap;
use serde_json::Value;

use super::coverage::{CARRIED_VOLUMES, VOLUME_MOUNT, is_among};
use super::draft::{Draft, table};
use super::environment::Environment;
use super::fields::{FieldResult, Fields, Malformed, is_unset};
use super::found_pod::FoundPod;
use super::surroundings::{Reference, Surroundings};
use crate::escape;

/// A file of a ConfigMap, a Secret or the downward API.
struct VolumeFile {
    /// The file's content, as a template.
    text: String,
    mode: Option<u64>,
    is_secret: bool,
}

pub struct ContainerVolumes<'a> {
    pub pod: &'a FoundPod<'a>,
    pub container: &'a Value,
    pub env: &'a Environment,
}

impl ContainerVolumes<'_> {
    pub fn mount(
        &self,
        mount: &Value,
        draft: &mut Draft,
        surroundings: &mut Surroundings,
    ) -> FieldResult<()> {
        surroundings.omissions.extend(VOLUME_MOUNT.omissions(mount));
        let name = mount.required("name")?;
        let path = escape(&mount.required("mountPath")?);
        let path = format!("/{}", path.trim_matches('/'));
        let sub_path = self.sub_path(mount, &path, surroundings)?;
        let directory = table([
            ("name", Some(name.as_str().into())),
            ("path", Some(path.as_str().into())),
            ("sub_path", sub_path.as_deref().map(Into::into)),
        ]);
        let (kind, settings) = self.source_of(&name)?;
        match kind {
            "emptyDir" if is_unset(&settings["medium"]) => draft.push("empty_dirs", directory),
            "emptyDir" => draft.push("memory_dirs", directory),
            "configMap" | "secret" | "projected" | "downwardAPI" => {
                let files = self.files_of(kind, settings, surroundings)?;
                add_files(files, &path, sub_path.as_deref(), draft);
            }
            _ => {
                if let Some(contents) = missing_contents(kind, settings, surroundings)? {
                    surroundings.leave_out(format!("{contents} at {path}: it starts empty"));
                }
                draft.push("volumes", directory);
            }
        }
        Ok(())
    }

    /// Returns the part of the volume that is mounted at `path`, unless that is all of it.
    fn sub_path(
        &self,
        mount: &Value,
        path: &str,
        surroundings: &mut Surroundings,
    ) -> FieldResult<Option<String>> {
        let mut sub_path = escape(&mount.text("subPath")?.unwrap_or_default());
        if let Some(expression) = mount.text("subPathExpr")?.filter(|text| !text.is_empty()) {
            sub_path = self.env.expand(&expression)?;
            if sub_path.contains("{{") || sub_path.contains("$(") {
                surroundings.leave_out(format!("the subPathExpr at {path}: all of it is mounted"));
                return Ok(None);
            }
        }
        let parts: Vec<_> = sub_path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        Ok(if parts.is_empty() { None } else { Some(parts.join("/")) })
    }

    /// Returns the kind of the volume `name`, such as `emptyDir`, and its settings.
    fn source_of(&self, name: &str) -> FieldResult<(&str, &Value)> {
        let templates = self.pod.object["spec"].maps("volumeClaimTemplates")?;
        if let Some(claim) = templates.iter().find(|claim| claim["metadata"]["name"] == name) {
            return Ok(("volumeClaimTemplate", claim));
        }
        let volume = self.pod.spec.maps("volumes")?.iter().find(|volume| volume["name"] == name);
        let volume = volume.ok_or_else(|| {
            Malformed(format!("it mounts `{name}`, which is not among the pod's volumes"))
        })?;
        let mut fields = volume.as_object().into_iter().flatten();
        let source = fields.find(|(key, value)| *key != "name" && !value.is_null());
        // A volume that names no source is an emptyDir.
        Ok(source.map_or(("emptyDir", &Value::Null), |(key, value)| (key, value)))
    }

    /// Returns the files of a ConfigMap, Secret, downward API or projected volume, by their paths
    /// in the volume.
    fn files_of(
        &self,
        kind: &str,
        settings: &Value,
        surroundings: &mut Surroundings,
    ) -> FieldResult<IndexMap<String, VolumeFile>> {
        let items = settings.maps("items")?;
        let mut files = IndexMap::new();
        // The kubelet keeps every kind of volume here but a ConfigMap in memory, where it does not
        // count as ephemeral storage.
        let file = |text: String, item: &Value| VolumeFile {
            text,
            mode: item["mode"].as_u64().or(settings["defaultMode"].as_u64()),
            is_secret: kind != "configMap",
        };
        match kind {
            "configMap" | "secret" => {
                let texts = texts_by_key(kind, settings, surroundings)?;
                for item in items {
                    if let Some(text) = texts.get(&item.required("key")?) {
                        files.insert(escape(&item.required("path")?), file(text.clone(), item));
                    }
                }
                if items.is_empty() {
                    for (key, text) in texts {
                        files.insert(escape(&key), file(text, &Value::Null));
                    }
                }
            }
            "downwardAPI" => {
                for item in items {
                    let path = item.required("path")?;
                    match self.pod.identity.downward_value(item, self.pod.spec, self.container) {
                        Some(text) => {
                            files.insert(escape(&path), file(escape(&text), item));
                        }
                        None => surroundings.leave_out(format!("the downward API's file {path}")),
                    }
                }
            }
            "projected" => {
                let sources = settings.maps("sources")?.iter().filter_map(Value::as_object);
                for (kind, source) in sources.flatten() {
                    files.extend(self.files_of(kind, source, surroundings)?);
                }
                for file in files.values_mut() {
                    file.is_secret = true;
                    file.mode = file.mode.or(settings["defaultMode"].as_u64());
                }
            }
            _ => surroundings.leave_out(format!("its projected {kind}")),
        }
        Ok(files)
    }
}

/// Returns the content of each key of a ConfigMap or a Secret that a volume shows, as the workload
/// file will have it. A secret value is replaced by the `{{placeholder}}` of a variable.
fn texts_by_key(
    kind: &str,
    settings: &Value,
    surroundings: &mut Surroundings,
) -> FieldResult<IndexMap<String, String>> {
    let reference = Reference::read(settings)?;
    let items = settings.maps("items")?;
    let keys = items.iter().map(|item| item.required("key")).collect::<FieldResult<Vec<_>>>()?;
    let wanted = if keys.is_empty() { None } else { Some(keys) };
    if kind == "secret" {
        return Ok(surroundings.secret(&reference, wanted));
    }
    let entries = surroundings.config_map(&reference, wanted).into_iter();
    Ok(entries.map(|(key, text)| (key, escape(&text))).collect())
}

/// Describes, for a warning, the data that a volume holds when the real pod starts. Returns `None`
/// if the volume starts empty, as the directory that replaces it while measuring does.
fn missing_contents(
    kind: &str,
    settings: &Value,
    surroundings: &Surroundings,
) -> FieldResult<Option<String>> {
    if !is_among(CARRIED_VOLUMES, kind) && kind != "volumeClaimTemplate" {
        return Ok(Some(format!("the {kind} volume")));
    }
    let claim = match kind {
        "persistentVolumeClaim" => {
            let name = settings.required("claimName")?;
            match surroundings.find("PersistentVolumeClaim", &name) {
                Some(claim) if !surroundings.is_shared_claim(&name) => claim,
                _ => return Ok(Some(format!("the contents of the claim {name}"))),
            }
        }
        "ephemeral" => &settings["volumeClaimTemplate"],
        _ => settings,
    };
    let ways_to_fill = ["dataSource", "dataSourceRef", "volumeName", "selector"];
    let is_fresh = ways_to_fill.iter().all(|key| is_unset(&claim["spec"][key]));
    Ok(if is_fresh { None } else { Some("the contents of the claim".to_owned()) })
}

fn add_files(
    files: IndexMap<String, VolumeFile>,
    path: &str,
    sub_path: Option<&str>,
    draft: &mut Draft,
) {
    // A `subPath` of a missing ConfigMap is most likely a file, and no directory can cover a file.
    let mounts_one_file = sub_path.is_some_and(|part| files.is_empty() || files.contains_key(part));
    if !mounts_one_file {
        // A mounted directory hides whatever the image has there, so an empty one goes on top.
        draft.push("memory_dirs", path);
    }
    for (name, VolumeFile { text, mode, is_secret }) in files {
        let Some(below) = path_below_mount(&name, sub_path) else { continue };
        let mode = mode.filter(|mode| *mode != 0o644);
        let file = table([
            ("path", Some(format!("{path}{below}").into())),
            ("mode", mode.map(|mode| format!("{mode:04o}").into())),
            ("secret", is_secret.then_some(true.into())),
            ("text", Some(text.into())),
        ]);
        draft.push("files", file);
    }
}

/// Returns what follows the mount's path in the path of the volume's file `name`, or `None` if the
/// file is outside the mounted `sub_path`.
fn path_below_mount(name: &str, sub_path: Option<&str>) -> Option<String> {
    let Some(sub_path) = sub_path else { return Some(format!("/{name}")) };
    let rest = name.strip_prefix(sub_path)?;
    if rest.is_empty() || rest.starts_with('/') { Some(rest.to_owned()) } else { None }
}
