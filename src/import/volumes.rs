//! Converts a container's volume mounts into the keys of a workload's service.

use indexmap::IndexMap;
use serde_json::Value;

use super::draft::{Draft, table};
use super::fields::{FieldResult, Fields, Malformed};
use super::surroundings::Surroundings;
use crate::workload::escape;

/// A file of a ConfigMap or a Secret.
struct VolumeFile {
    /// The file's content, as a workload template that may hold `{{placeholders}}`.
    text: String,
    mode: Option<u64>,
    is_secret: bool,
}

pub struct PodVolumes<'a> {
    pub spec: &'a Value,
    /// A StatefulSet's `volumeClaimTemplates`.
    pub claims: &'a [Value],
}

impl PodVolumes<'_> {
    /// Adds one entry of a container's `volumeMounts` to `draft`. `user` is who the container runs
    /// as.
    pub fn mount(
        &self,
        mount: &Value,
        user: Option<&str>,
        draft: &mut Draft,
        surroundings: &mut Surroundings,
    ) -> FieldResult<()> {
        let name = mount.required("name")?;
        let path = escape(&mount.required("mountPath")?);
        let path = format!("/{}", path.trim_matches('/'));
        let sub_path = mount.text("subPath")?.map(|path| escape(path.trim_matches('/')));
        let sub_path = sub_path.filter(|path| !matches!(path.as_str(), "" | "."));
        if !mount["subPathExpr"].is_null() {
            surroundings
                .leave_out(format!("the subPathExpr at {path}: the whole volume is mounted"));
        }
        let directory = table([
            ("name", Some(name.as_str().into())),
            ("path", Some(path.as_str().into())),
            ("sub_path", sub_path.as_deref().map(Into::into)),
        ]);
        if self.claims.iter().any(|claim| claim["metadata"]["name"] == name) {
            draft.push("volumes", directory);
            return Ok(());
        }
        let volume = self.spec.maps("volumes")?.iter().find(|volume| volume["name"] == name);
        let volume = volume.ok_or_else(|| {
            Malformed(format!("it mounts `{name}`, which is not among the pod's volumes"))
        })?;
        let source = volume.as_object().into_iter().flatten().find(|(key, _)| *key != "name");
        // A volume that names no source is an emptyDir.
        let (kind, settings) =
            source.map_or(("emptyDir", &Value::Null), |(key, value)| (key, value));
        match kind {
            "emptyDir" if settings.text("medium")?.is_none_or(|medium| medium.is_empty()) => {
                draft.push("empty_dirs", directory)
            }
            "emptyDir" => draft.push("memory_dirs", directory),
            "configMap" | "secret" | "projected" | "downwardAPI" => {
                let files = files_of(kind, settings, surroundings)?;
                // With fsGroup, the container's user can read even a file of a strict mode.
                // Making that user the file's owner has the same effect.
                let has_fs_group = !self.spec["securityContext"]["fsGroup"].is_null();
                let owner = if has_fs_group { user } else { None };
                add_files(files, &path, sub_path.as_deref(), owner, draft);
            }
            _ => {
                if !matches!(kind, "persistentVolumeClaim" | "ephemeral") {
                    surroundings.leave_out(format!(
                        "the {kind} volume at {path}: an empty directory stands in"
                    ));
                }
                draft.push("volumes", directory);
            }
        }
        Ok(())
    }
}

fn add_files(
    files: IndexMap<String, VolumeFile>,
    path: &str,
    sub_path: Option<&str>,
    owner: Option<&str>,
    draft: &mut Draft,
) {
    let mounts_one_file = sub_path.is_some_and(|part| files.contains_key(part));
    if !mounts_one_file {
        // A mounted directory hides whatever the image has there, so an empty one goes on top.
        draft.push("memory_dirs", path);
    }
    for (name, VolumeFile { text, mode, is_secret }) in files {
        let Some(below) = path_below_mount(&name, sub_path) else { continue };
        let mode = mode.filter(|mode| *mode != 0o644);
        // Anyone can read a file of the default mode, so it needs no owner.
        let owner = if mode.is_some() { owner } else { None };
        let file = table([
            ("path", Some(format!("{path}{below}").into())),
            ("mode", mode.map(|mode| format!("{mode:04o}").into())),
            ("owner", owner.map(Into::into)),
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

/// Returns the files of a ConfigMap, Secret or projected volume, by their paths in the volume.
fn files_of(
    kind: &str,
    settings: &Value,
    surroundings: &mut Surroundings,
) -> FieldResult<IndexMap<String, VolumeFile>> {
    let items = settings.maps("items")?;
    let mut files = IndexMap::new();
    let texts: IndexMap<_, _> = match kind {
        "configMap" => {
            let entries = surroundings.config_map(&settings.required("name")?).into_iter();
            entries.map(|(key, text)| (key, escape(&text))).collect()
        }
        "secret" => {
            // A `secret` volume says `secretName`, where a projected volume's source says `name`.
            let name_key = if settings["name"].is_null() { "secretName" } else { "name" };
            let name = settings.required(name_key)?;
            let keys = match items {
                [] => surroundings.secret_keys(&name),
                _ => items.iter().map(|item| item.required("key")).collect::<FieldResult<_>>()?,
            };
            keys.into_iter().map(|key| (key.clone(), surroundings.secret(&name, &key))).collect()
        }
        "projected" => {
            for (kind, source) in
                settings.maps("sources")?.iter().filter_map(Value::as_object).flatten()
            {
                files.extend(files_of(kind, source, surroundings)?);
            }
            // The kubelet keeps a projected volume in memory, so like a Secret it is not charged.
            for file in files.values_mut() {
                file.is_secret = true;
                file.mode = file.mode.or(settings["defaultMode"].as_u64());
            }
            return Ok(files);
        }
        _ => {
            surroundings.leave_out(format!("the files of a {kind} volume"));
            return Ok(files);
        }
    };
    let file = |text: &String, mode: &Value| VolumeFile {
        text: text.clone(),
        mode: mode.as_u64().or(settings["defaultMode"].as_u64()),
        is_secret: kind == "secret",
    };
    if items.is_empty() {
        files.extend(texts.iter().map(|(key, text)| (escape(key), file(text, &Value::Null))));
    }
    for item in items {
        let key = item.required("key")?;
        let path = escape(&item.required("path")?);
        if let Some(text) = texts.get(&key) {
            files.insert(path, file(text, &item["mode"]));
        }
    }
    Ok(files)
}
