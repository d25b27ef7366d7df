//! Checks where a result file may be saved, and saves it.

use std::path::Path;

use anyhow::{anyhow, ensure};

use crate::commands::shared::console;
use crate::files::{check_writable, has_content, write_atomically};
use crate::gate::Review;
use crate::record::{Record, incomplete_path};
use crate::report::Report;

/// Refuses a `path` that cannot be written, or where saving would overwrite a file that is not a
/// result, so that a slip in `--out` destroys nothing.
pub fn check_destination(path: &Path) -> anyhow::Result<()> {
    check_writable(path)?;
    for path in [path, &incomplete_path(path)] {
        ensure!(
            !has_content(path) || Record::is_at(path),
            "saving would overwrite {}, which is not a result: name another file with --out",
            path.display()
        );
    }
    Ok(())
}

/// Saves `record` at `path`. An incomplete result goes beside `path`, never over it. If writing
/// fails and `is_last_try` is set, the result goes to the temporary directory, and the error says
/// where.
pub fn save(record: &Record, path: &Path, is_last_try: bool) -> anyhow::Result<()> {
    let (json, is_complete) =
        (Report::new(std::slice::from_ref(record), Review::default())?.to_json(), record.complete);
    let beside = incomplete_path(path);
    let destination = if is_complete { path } else { &beside };
    if let Err(error) = write_atomically(destination, json.as_bytes()) {
        ensure!(is_last_try, error);
        // Hours of measuring are not given up for one unwritable path.
        let spare = std::env::temp_dir().join(format!("layersize-{:08x}.json", fastrand::u32(..)));
        return Err(match write_atomically(&spare, json.as_bytes()) {
            Ok(()) => anyhow!("{error}. The result is in {} instead", spare.display()),
            Err(_) => error.into(),
        });
    }
    console::note(&format!("Saved {}", destination.display()));
    // An incomplete result from an earlier try is removed, since it would make every later command
    // on `results/*.json` fail.
    if is_complete && Record::load(&beside).is_ok() && std::fs::remove_file(&beside).is_ok() {
        console::note(&format!("Removed {}, which it supersedes", beside.display()));
    }
    Ok(())
}
