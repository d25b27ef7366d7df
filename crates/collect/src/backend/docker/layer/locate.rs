//! Finds the writable layer's directory on the engine's host.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use agent::{AgentCommand, ListMounts, Overlay};
use model::record::ProbeKind;

use super::probe::ProbeError;
use crate::backend::docker::api::{ContainerView, Pids, State};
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
        launch.pids = Pids::Of(container);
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
