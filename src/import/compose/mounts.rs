//! Carries over a Compose service's `tmpfs` and `volumes`.

use std::path::{Component, Path};

use serde_json::Value;

use super::service::ServiceReader;
use crate::import::draft::{Draft, table};
use crate::import::fields::{Fields, Malformed, Read};
use crate::workload::escape;

struct Mount {
    source: Source,
    target: String,
    is_read_only: bool,
}

enum Source {
    Volume,
    Memory,
    /// A path on the host, from the Compose file's directory unless it is absolute.
    Bind(String),
}

impl ServiceReader<'_> {
    pub(super) fn carry_mounts(&mut self, draft: &mut Draft) -> Read<()> {
        let fields = self.service.fields;
        let mut mounts = Vec::new();
        for entry in fields.one_or_more("tmpfs")? {
            let entry = self.variables.plain(&entry)?;
            let target = entry.split(':').next().unwrap_or_default().to_owned();
            mounts.push(Mount { source: Source::Memory, target, is_read_only: false });
        }
        for entry in fields["volumes"].as_array().into_iter().flatten() {
            mounts.push(self.read_mount(entry)?);
        }
        for Mount { source, target, is_read_only } in mounts {
            match source {
                Source::Memory => draft.push("memory_dirs", escape(&target)),
                // The chart makes a claim of a named volume, which the kubelet does not charge.
                Source::Volume => draft.push("volumes", escape(&target)),
                Source::Bind(path) => self.carry_bind(&path, &target, is_read_only, draft),
            }
        }
        Ok(())
    }

    fn read_mount(&self, entry: &Value) -> Read<Mount> {
        if let Some(short) = entry.as_str() {
            return Ok(read_short_form(&self.variables.plain(short)?));
        }
        if !entry.is_object() {
            return Err(Malformed("each of its `volumes` must be a string or a map".to_owned()));
        }
        let source = match entry.text("type")?.as_deref() {
            Some("tmpfs") => Source::Memory,
            Some("bind") => Source::Bind(self.variables.plain(&entry.required("source")?)?),
            _ => Source::Volume,
        };
        let target = self.variables.plain(&entry.required("target")?)?;
        Ok(Mount { source, target, is_read_only: entry["read_only"] == true })
    }

    /// Only what lies in the Compose file's own directory is copied. The rest is the host's.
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
fn read_short_form(entry: &str) -> Mount {
    let parts: Vec<&str> = entry.split(':').collect();
    let is_a_path = parts.len() > 1 && parts[0].starts_with(['.', '/', '~']);
    Mount {
        source: if is_a_path { Source::Bind(parts[0].to_owned()) } else { Source::Volume },
        target: parts.get(1).unwrap_or(&parts[0]).to_string(),
        is_read_only: parts.get(2).is_some_and(|options| options.split(',').any(|o| o == "ro")),
    }
}
