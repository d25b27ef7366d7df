//! Carries over what a container mounts.

use indexmap::IndexMap;
use serde_json::Value;

use super::draft::{Draft, table};
use super::fields::{Fields, Malformed, Read};
use super::surroundings::Surroundings;
use crate::workload::escape;

/// A file of a ConfigMap or a Secret.
struct Projected {
    /// A template of the workload.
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
    /// `user` is who the container runs as.
    pub fn mount(
        &self,
        mount: &Value,
        user: Option<&str>,
        draft: &mut Draft,
        around: &mut Surroundings,
    ) -> Read<()> {
        let (name, path) = (mount.required("name")?, escape(&mount.required("mountPath")?));
        let path = format!("/{}", path.trim_matches('/'));
        let sub_path = mount.text("subPath")?.map(|path| escape(path.trim_matches('/')));
        let sub_path = sub_path.filter(|path| !matches!(path.as_str(), "" | "."));
        if !mount["subPathExpr"].is_null() {
            around.leave_out(format!("the subPathExpr at {path}: the whole volume is mounted"));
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
                let files = files_of(kind, settings, around)?;
                // fsGroup is how a file that only its owner can read becomes the user's to read.
                let owner = user.filter(|_| !self.spec["securityContext"]["fsGroup"].is_null());
                add_files(files, &path, sub_path.as_deref(), owner, draft);
            }
            _ => {
                if !matches!(kind, "persistentVolumeClaim" | "ephemeral") {
                    around.leave_out(format!(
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
    files: IndexMap<String, Projected>,
    path: &str,
    sub_path: Option<&str>,
    owner: Option<&str>,
    draft: &mut Draft,
) {
    if sub_path.is_none_or(|part| !files.contains_key(part)) {
        // The mount hides whatever the image has there.
        draft.push("memory_dirs", path);
    }
    for (name, Projected { text, mode, is_secret }) in files {
        let below = match sub_path {
            None => Some(format!("/{name}")),
            Some(part) => name
                .strip_prefix(part)
                .filter(|rest| rest.is_empty() || rest.starts_with('/'))
                .map(String::from),
        };
        let Some(below) = below else { continue };
        let mode = mode.filter(|mode| *mode != 0o644);
        let file = table([
            ("path", Some(format!("{path}{below}").into())),
            ("mode", mode.map(|mode| format!("{mode:04o}").into())),
            ("owner", owner.filter(|_| mode.is_some()).map(Into::into)),
            ("secret", is_secret.then_some(true.into())),
            ("text", Some(text.into())),
        ]);
        draft.push("files", file);
    }
}

/// By their paths in the volume.
fn files_of(
    kind: &str,
    settings: &Value,
    around: &mut Surroundings,
) -> Read<IndexMap<String, Projected>> {
    let (items, mut files) = (settings.maps("items")?, IndexMap::new());
    let texts: IndexMap<_, _> = match kind {
        "configMap" => {
            let entries = around.config_map(&settings.required("name")?).into_iter();
            entries.map(|(key, text)| (key, escape(&text))).collect()
        }
        "secret" => {
            let name = settings.required(if settings["name"].is_null() {
                "secretName"
            } else {
                "name"
            })?;
            let keys = match items {
                [] => around.secret_keys(&name),
                _ => items.iter().map(|item| item.required("key")).collect::<Read<_>>()?,
            };
            keys.into_iter().map(|key| (key.clone(), around.secret(&name, &key))).collect()
        }
        "projected" => {
            for (kind, source) in
                settings.maps("sources")?.iter().filter_map(Value::as_object).flatten()
            {
                files.extend(files_of(kind, source, around)?);
            }
            // The kubelet keeps a projected volume in memory.
            for file in files.values_mut() {
                (file.is_secret, file.mode) =
                    (true, file.mode.or(settings["defaultMode"].as_u64()));
            }
            return Ok(files);
        }
        _ => {
            around.leave_out(format!("the files of a {kind} volume"));
            return Ok(files);
        }
    };
    let file = |text: &String, mode: &Value| Projected {
        text: text.clone(),
        mode: mode.as_u64().or(settings["defaultMode"].as_u64()),
        is_secret: kind == "secret",
    };
    if items.is_empty() {
        files.extend(texts.iter().map(|(key, text)| (escape(key), file(text, &Value::Null))));
    }
    for item in items {
        let (text, path) = (texts.get(&item.required("key")?), escape(&item.required("path")?));
        files.extend(text.map(|text| (path, file(text, &item["mode"]))));
    }
    Ok(files)
}
