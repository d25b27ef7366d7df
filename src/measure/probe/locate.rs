//! Finds the writable layer's directory on the engine's host.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::{ProbeError, Target};
use crate::layer::Overlay;
use crate::measure::helper::{Launch, Program};
use crate::record::ProbeKind;

const PRINT_MOUNTS: &str =
    r#"while IFS= read -r line; do printf '%s\n' "$line"; done </proc/1/mountinfo && echo"#;

impl Target<'_> {
    pub(super) async fn locate(&self, kind: ProbeKind) -> Result<Overlay, ProbeError> {
        // Anyone else may open the layer today and meet a directory of mode 000 tomorrow.
        if kind == ProbeKind::Direct && !rustix::process::geteuid().is_root() {
            return Err(ProbeError::NotLocal);
        }
        if let Some(upper) = self.state.upper_dir.clone() {
            // Its name is random, so if it is here, it is that one.
            if kind == ProbeKind::Direct && !Path::new(&upper).is_dir() {
                return Err(ProbeError::NotLocal);
            }
            return Ok(Overlay { upper, lower: self.state.lower_dirs.clone() });
        }
        if !self.subject.run.engine.facts.record.containerd_store {
            return Err(ProbeError::NoOverlay);
        }
        if !self.state.running {
            return Err(ProbeError::Ended);
        }
        let program = match kind {
            ProbeKind::Direct => return self.locate_through_proc().ok_or(ProbeError::NotLocal),
            ProbeKind::Helper => Program::Own(vec!["mounts".into()]),
            ProbeKind::Du => Program::Shell(PRINT_MOUNTS, Vec::new()),
        };
        let launch = Launch { pids_of: Some(self.container), ..self.launch(program, &[]) };
        let table =
            launch.lines(self.subject.run, self.subject.run.engine.patience).await?.join("\n");
        Overlay::of_container(&table, &self.container.id).ok_or(ProbeError::NoOverlay)
    }

    fn locate_through_proc(&self) -> Option<Overlay> {
        let process = Path::new("/proc").join(self.state.pid.to_string());
        let table = fs::read_to_string(process.join("mountinfo")).ok()?;
        let overlay = Overlay::of_container(&table, &self.container.id)?;
        // Snapshots are numbered, so in our mount namespace that path could be another engine's.
        // An overlay's root has its upper directory's times.
        let changed = |path: &Path| fs::metadata(path).ok().map(|m| (m.ctime(), m.ctime_nsec()));
        (changed(overlay.upper.as_ref())? == changed(&process.join("root"))?).then_some(overlay)
    }
}
