//! Computes hashes of what a workload means. Results store them, so they must never change for a
//! given file. Unset keys are dropped before hashing, so that a later release can add a key.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::raw;

/// `local_files` holds the hashes of the local files that it copies in.
pub fn of_workload(raw: &impl serde::Serialize, local_files: &[String]) -> String {
    of_value(json!([raw, local_files]))
}

/// Hashes the keys that decide what is measured for a service. Keys that only affect sizing are
/// left out, since a saved measurement can be sized again after they change.
pub fn of_steps(
    service: &raw::Service,
    runtime_class: Option<&str>,
    is_together: bool,
    local_files: &[String],
    defaults: &BTreeMap<String, String>,
) -> String {
    let measured_tails =
        service.tails.iter().filter(|tail| tail.allow.is_none() && tail.growth_of.is_none());
    let tails: Vec<Value> = measured_tails
        .map(|tail| {
            json!({
                "name": tail.name, "steps": tail.steps, "copy_up": tail.copy_up,
                "restarts": tail.restarts,
            })
        })
        .collect();
    of_value(json!({
        "image": service.image, "workdir": service.workdir, "user": service.user,
        "env": service.env, "network": service.network, "runtime": service.runtime,
        "idle": service.idle, "entrypoint": service.entrypoint, "args": service.args,
        "empty_dirs": service.empty_dirs, "steps": service.steps, "tails": tails,
        "local_files": local_files, "defaults": defaults,
        "pod": service.pod, "init": service.init, "command": service.command, "ready": service.ready,
        "read_only": service.read_only, "memory_dirs": service.memory_dirs,
        "volumes": service.volumes, "mounts": service.mounts, "files": service.files,
        "runtime_class": runtime_class, "together": is_together, "hostnames": service.hostnames,
        "host_aliases": service.host_aliases, "groups": service.groups,
        "fs_group": service.fs_group, "post_start": service.post_start,
        "startup": service.startup, "probes": service.probes, "env_files": service.env_files,
    }))
}

pub fn of_file(path: &Path) -> io::Result<String> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut file = File::open(path)?;
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}

/// Hashes the names and contents in a tree. The content of a symlink is the path that it points to.
pub fn of_tree(root: &Path) -> io::Result<String> {
    if !root.metadata()?.is_dir() {
        return of_file(root);
    }
    let mut entries = BTreeMap::new();
    for entry in root.read_dir()? {
        let path = entry?.path();
        let content = match path.read_link() {
            Ok(target) => target.display().to_string(),
            Err(_) => of_tree(&path)?,
        };
        entries.insert(path.file_name().unwrap_or_default().display().to_string(), content);
    }
    Ok(of_value(json!(entries)))
}

fn of_value(mut value: Value) -> String {
    drop_unset(&mut value);
    value.sort_all_objects();
    format!("sha256:{}", hex::encode(Sha256::digest(value.to_string())))
}

fn drop_unset(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        Value::Object(entries) => entries.retain(|_, entry| {
            drop_unset(entry);
            ![Value::Null, json!(false), json!([]), json!({})].contains(entry)
        }),
        _ => {}
    }
}
