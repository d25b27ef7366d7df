//! Converts a Compose service's `tmpfs` and `volumes` into keys of the workload's service.

use std::collections::HashSet;
use std::path::{Component, Path};

use serde_json::Value;

use super::service::ServiceReader;
use super::variables::is_from_dot_env;
use crate::escape;
use crate::import::draft::{Draft, table};
use crate::import::fields::{FieldResult, Fields, Malformed, is_true, is_unset};

struct ComposeMount {
    source: MountOrigin,
    target: String,
    is_read_only: bool,
}

enum MountOrigin {
    /// The mount is of a volume, which has this name unless it is anonymous.
    Volume(Option<String>),
    Memory,
    /// The mount is of this path on the host. A relative path starts at the Compose file's
    /// directory.
    Bind(String),
}

impl ServiceReader<'_> {
    pub(super) fn carry_mounts(&mut self, draft: &mut Draft) -> FieldResult<()> {
        let fields = self.service.fields;
        let mut mounts = Vec::new();
        for entry in fields.one_or_more("tmpfs")? {
            let entry = self.variables.default_value(&entry)?;
            let target = entry.split(':').next().unwrap_or_default().to_owned();
            mounts.push(ComposeMount { source: MountOrigin::Memory, target, is_read_only: false });
        }
        for entry in fields["volumes"].as_array().into_iter().flatten() {
            mounts.push(self.read_mount(entry)?);
        }
        let shared_volumes = self.shared_volumes();
        for ComposeMount { source, target, is_read_only } in mounts {
            if is_from_dot_env(&target) {
                self.leave_out(format!("its mount at {target}, a path that comes from .env"));
                continue;
            }
            match source {
                MountOrigin::Memory => draft.push("memory_dirs", escape(&target)),
                // agent-env turns a named volume into a PersistentVolumeClaim, which the kubelet
                // does not count as ephemeral storage.
                MountOrigin::Volume(name) => {
                    if let Some(name) = name
                        && (shared_volumes.contains(&name) || self.is_external(&name))
                    {
                        self.leave_out(format!("what others put in the volume {name}"));
                    }
                    draft.push("volumes", escape(&target));
                }
                MountOrigin::Bind(path) => self.carry_bind(&path, &target, is_read_only, draft),
            }
        }
        Ok(())
    }

    /// Returns the names of the volumes that more than one service mounts.
    fn shared_volumes(&self) -> HashSet<String> {
        let volume_name = |entry: &Value| match self.read_mount(entry).ok()?.source {
            MountOrigin::Volume(name) => name,
            _ => None,
        };
        let services = self.root["services"].as_object().into_iter().flat_map(|all| all.values());
        let mut mounted = HashSet::new();
        let mut shared = HashSet::new();
        for entries in services.filter_map(|service| service["volumes"].as_array()) {
            let names: HashSet<_> = entries.iter().filter_map(volume_name).collect();
            shared.extend(names.intersection(&mounted).cloned());
            mounted.extend(names);
        }
        shared
    }

    fn is_external(&self, volume: &str) -> bool {
        !is_unset(&self.root["volumes"][volume]["external"])
    }

    fn read_mount(&self, entry: &Value) -> FieldResult<ComposeMount> {
        if let Some(short) = entry.as_str() {
            return Ok(read_short_form(&self.variables.default_value(short)?));
        }
        if !entry.is_object() {
            return Err(Malformed("each of its `volumes` must be a string or a map".to_owned()));
        }
        let source = match entry.text("type")?.as_deref() {
            Some("tmpfs") => MountOrigin::Memory,
            Some("bind") => {
                MountOrigin::Bind(self.variables.default_value(&entry.required("source")?)?)
            }
            _ => MountOrigin::Volume(entry.text("source")?),
        };
        let target = self.variables.default_value(&entry.required("target")?)?;
        Ok(ComposeMount { source, target, is_read_only: is_true(&entry["read_only"]) })
    }

    /// Converts a bind mount. Only a path inside the Compose file's own directory is copied. Any
    /// other belongs to the host and not to the project, so an empty directory stands in for it.
    fn carry_bind(&mut self, path: &str, target: &str, is_read_only: bool, draft: &mut Draft) {
        let is_plain = |part| matches!(part, Component::CurDir | Component::Normal(_));
        let is_beside = !path.starts_with('~') && Path::new(path).components().all(is_plain);
        let local = self.locations.resolve(path);
        let has_contents =
            local.is_file() || local.read_dir().is_ok_and(|mut entries| entries.next().is_some());
        if !(is_beside && has_contents) {
            self.leave_out(format!("what {path} holds: an empty directory stands in at {target}"));
            draft.push("volumes", escape(target));
            return;
        }
        if !is_read_only {
            self.leave_out(format!("writes to {target}: it is a read-only copy of {path}"));
        }
        let from = self.locations.relative_to_workload(&local);
        draft.push(
            "mounts",
            table([("from", Some(from.into())), ("path", Some(escape(target).into()))]),
        );
    }
}

/// Reads `TARGET`, `SOURCE:TARGET` or `SOURCE:TARGET:OPTIONS`.
fn read_short_form(entry: &str) -> ComposeMount {
    let parts: Vec<&str> = entry.split(':').collect();
    let (source, target) = match parts[..] {
        [path, target, ..] if path.starts_with(['.', '/', '~', '$']) => {
            (MountOrigin::Bind(path.to_owned()), target)
        }
        [name, target, ..] => (MountOrigin::Volume(Some(name.to_owned())), target),
        _ => (MountOrigin::Volume(None), entry),
    };
    let options = parts.get(2).copied().unwrap_or_default();
    let is_read_only = options.split(',').any(|option| option == "ro");
    ComposeMount { source, target: target.to_owned(), is_read_only }
}
