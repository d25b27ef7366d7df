//! Where a result may go, and getting it there.

use std::path::Path;

use anyhow::{anyhow, ensure};

use crate::commands::shared::console;
use crate::files::{check_writable, write_atomically};
use crate::record::{Record, incomplete_path};

/// `--out` may replace a result, but a slip must not replace a workload or a source file.
pub fn check_destination(path: &Path) -> anyhow::Result<()> {
    check_writable(path)?;
    let is_occupied = path.metadata().is_ok_and(|found| found.len() > 0);
    let is_json = path.extension().is_some_and(|extension| extension == "json");
    ensure!(
        !is_occupied || is_json || Record::load(path).is_ok(),
        "--out would overwrite {}, which is not a result: name a .json file",
        path.display()
    );
    Ok(())
}

/// An incomplete result goes beside `path`, never over it.
pub fn save(path: &Path, json: &str, is_complete: bool) -> anyhow::Result<()> {
    let beside = incomplete_path(path);
    let destination = if is_complete { path } else { &beside };
    if let Err(error) = write_atomically(destination, json.as_bytes()) {
        // Hours of measuring are not given up for one unwritable path.
        let spare = std::env::temp_dir().join(format!("layersize-{:08x}.json", fastrand::u32(..)));
        return Err(match write_atomically(&spare, json.as_bytes()) {
            Ok(()) => anyhow!("{error}. The result is in {} instead", spare.display()),
            Err(_) => error.into(),
        });
    }
    console::note(&format!("Saved {}", destination.display()));
    // An earlier try's failure would otherwise fail every `results/*.json` from now on.
    if is_complete && Record::load(&beside).is_ok() && std::fs::remove_file(&beside).is_ok() {
        console::note(&format!("Removed {}, which it supersedes", beside.display()));
    }
    Ok(())
}
