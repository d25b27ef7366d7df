//! Finds the writable layer's directory on the engine's host.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use agent::{AgentCommand, ListMounts};
use model::record::ProbeKind;

use super::probe::ProbeError;
use crate::backend::docker::api::{ContainerView, State};
use crate::backend::docker::helper::{HelperMaker, Program};

const PRINT_MOUNTS: &str =
    r#"while IFS= read -r line; do printf '%s\n' "$line"; done </proc/1/mountinfo && echo"#;

pub async fn locate(
    kind: ProbeKind,
    container: &ContainerView,
    state: &State,
    helpers: &HelperMaker<'_>,
) -> Result<Overlay, ProbeError> {
    // Only root may read the layer directly. Another user might succeed at first, and then fail on
    // a directory of mode 000.
    if kind == ProbeKind::Direct && !rustix::process::geteuid().is_root() {
        return Err(ProbeError::NotLocal);
    }
    if let Some(upper) = state.upper_dir.clone() {
        // The directory's name is random, so if this host has it, the engine is on this host.
        if kind == ProbeKind::Direct && !Path::new(&upper).is_dir() {
            return Err(ProbeError::NotLocal);
        }
        return Ok(Overlay { upper, lower: state.lower_dirs.clone(), metacopy: None });
    }
    if !container.engine.facts.record.containerd_store {
        return Err(ProbeError::NoOverlay);
    }
    if !state.running {
        return Err(ProbeError::Ended);
    }
    if kind == ProbeKind::Direct {
        return through_proc(container, state).ok_or(ProbeError::NotLocal);
    }
    let launch_beside = |program| {
        let mut launch = helpers.launch(program);
        launch.pids_of = Some(container);
        launch
    };
    let limit = container.engine.timeout;
    let table = if kind == ProbeKind::Helper {
        launch_beside(Program::Agent(AgentCommand::Answer)).ask(ListMounts, limit).await?
    } else {
        launch_beside(Program::Shell(PRINT_MOUNTS, Vec::new())).read_list(limit).await?.join("\n")
    };
    Overlay::of_container(&table, &container.id).ok_or(ProbeError::NoOverlay)
}

fn through_proc(container: &ContainerView, state: &State) -> Option<Overlay> {
    let process = Path::new("/proc").join(state.pid.to_string());
    let table = fs::read_to_string(process.join("mountinfo")).ok()?;
    let overlay = Overlay::of_container(&table, &container.id)?;
    // containerd numbers its snapshots, so in our mount namespace that path could be another
    // engine's. An overlay's root has its upper directory's times, so those are compared.
    let changed_at = |path: &Path| {
        let metadata = fs::metadata(path).ok()?;
        Some((metadata.ctime(), metadata.ctime_nsec()))
    };
    let is_this_containers =
        changed_at(overlay.upper.as_ref())? == changed_at(&process.join("root"))?;
    is_this_containers.then_some(overlay)
}

#[derive(Debug, PartialEq)]
pub struct Overlay {
    pub upper: String,
    /// The directories of the image's layers, topmost first.
    pub lower: Vec<String>,
    /// Whether the mount has overlay's metacopy on. The kernel lists that option only where it
    /// differs from the default.
    pub metacopy: Option<bool>,
}

impl Overlay {
    /// Finds the overlay at the root of a mount table. Returns `None` if the table is not that
    /// container's, or if its root is not an overlay.
    pub fn of_container(mountinfo: &str, container_id: &str) -> Option<Self> {
        // Docker mounts /etc/hostname from a directory named by the id. Without this check, a
        // remote engine's pid could lead to some local container's layer.
        if !mountinfo.contains(container_id) {
            return None;
        }
        let is_mounted_at_root = |line: &&str| line.split(' ').nth(4) == Some("/");
        let root = mountinfo.lines().rfind(is_mounted_at_root)?;
        let (_, source_and_options) = root.split_once(" - overlay ")?;
        let options = source_and_options.split(' ').nth(1)?;
        let values = |key| options.split(',').filter_map(move |option| option.strip_prefix(key));
        let upper = unescape(values("upperdir=").next()?);
        // containerd shortens a long list by making it relative to its snapshots directory.
        let base = Path::new(&upper).ancestors().nth(2)?;
        let lower =
            values("lowerdir=").chain(values("lowerdir+=")).flat_map(|list| list.split(':'));
        let lower = lower.map(|dir| base.join(unescape(dir)).display().to_string()).collect();
        Some(Self { upper, lower, metacopy: values("metacopy=").next().map(|value| value == "on") })
    }
}

/// Restores the characters that the kernel writes as octal escapes in a mount table.
fn unescape(text: &str) -> String {
    [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\054", ","), ("\\134", "\\")]
        .iter()
        .fold(text.to_owned(), |text, (octal, plain)| text.replace(octal, plain))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_only_the_named_containers_root() {
        let table = "9 5 0:4 / / rw - overlay overlay rw,lowerdir=2/fs:/x/1/fs,upperdir=/my\\040s/3/fs,workdir=/w,metacopy=on\n\
                     10 9 8:1 /containers/abc123/hostname /etc/hostname rw - ext4 /dev/sda rw\n";
        let lower = vec!["/my s/2/fs".into(), "/x/1/fs".into()];
        assert_eq!(
            Overlay::of_container(table, "abc123"),
            Some(Overlay { upper: "/my s/3/fs".into(), lower, metacopy: Some(true) })
        );
        assert_eq!(Overlay::of_container(table, "def456"), None);
    }
}
