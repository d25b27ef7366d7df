//! Checks where a result file may be saved, and saves it.

use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail, ensure};
use model::files::{check_writable, has_content, write_atomically};
use model::record::{Record, Subject, incomplete_path, link_to_workload};

use crate::commands::shared::console;
use crate::report::Report;

/// The place for a result, at which saving destroys nothing but an earlier result of the same
/// subject.
pub struct Destination {
    path: PathBuf,
    subject: Subject,
}

impl Destination {
    /// Refuses a `path` that cannot be written, or where saving would overwrite anything else.
    pub fn new(path: PathBuf, subject: Subject) -> anyhow::Result<Self> {
        let destination = Self { path, subject };
        check_writable(&destination.path)?;
        destination.require_replaceable()?;
        destination.backup_path().as_deref().map_or(Ok(()), check_writable)?;
        Ok(destination)
    }

    /// Makes `record` remember its workload file, by a path from where the record will be saved.
    pub fn link(&self, record: &mut Record, workload_file: Option<&Path>) {
        let result = self.path_for(record);
        record.workload_file = workload_file.and_then(|file| link_to_workload(&result, file));
    }

    /// Saves `record`. If that fails and `is_last_try` is set, the result goes to the temporary
    /// directory, and the error says where.
    pub fn save(&self, record: &Record, is_last_try: bool) -> anyhow::Result<()> {
        let json = Report::of_one(record)?.to_json();
        let path = self.path_for(record);
        if let Err(error) = self.write(&path, &json) {
            ensure!(is_last_try, error);
            // Hours of measuring are not given up for one unwritable path.
            let name = format!("layersize-{:08x}.json", fastrand::u32(..));
            let spare = std::env::temp_dir().join(name);
            return Err(match write_atomically(&spare, json.as_bytes()) {
                Ok(()) => anyhow!("{error}. The result is in {} instead", spare.display()),
                Err(_) => error,
            });
        }
        console::note(&format!("Saved {}", path.display()));
        // An incomplete result from an earlier try is removed, since it would make every later
        // command on `results/*.json` fail.
        let beside = incomplete_path(&self.path);
        if record.is_complete()
            && Record::load(&beside).is_ok()
            && std::fs::remove_file(&beside).is_ok()
        {
            console::note(&format!("Removed {}, which it supersedes", beside.display()));
        }
        Ok(())
    }

    /// An incomplete result goes beside the complete one, never over it.
    fn path_for(&self, record: &Record) -> PathBuf {
        if record.is_complete() { self.path.clone() } else { incomplete_path(&self.path) }
    }

    fn write(&self, path: &Path, json: &str) -> anyhow::Result<()> {
        // Another run may have saved its result here while this one was at work.
        self.require_replaceable()?;
        if let Some(backup) = self.backup_path() {
            let earlier = std::fs::read(&self.path)
                .map_err(|error| anyhow!("cannot read {}: {error}", self.path.display()))?;
            write_atomically(&backup, &earlier)?;
            console::note(&format!("Kept the earlier observation as {}", backup.display()));
        }
        Ok(write_atomically(path, json.as_bytes())?)
    }

    /// Returns where the observation that is in the way will be kept, since it cannot be made again.
    fn backup_path(&self) -> Option<PathBuf> {
        if self.subject != Subject::RunningPods || !has_content(&self.path) {
            return None;
        }
        // The copy stays in the file's own directory, from which its workload file is found.
        let file =
            if self.path.is_symlink() { self.path.canonicalize().ok()? } else { self.path.clone() };
        Some(file.with_added_extension("old"))
    }

    fn require_replaceable(&self) -> anyhow::Result<()> {
        let paths = [self.path.clone(), incomplete_path(&self.path)];
        for path in paths.into_iter().chain(self.backup_path()).filter(|path| has_content(path)) {
            let found = match Subject::of_result_at(&path) {
                Some(subject) if subject == self.subject => continue,
                Some(Subject::Workload(name)) => format!("the result of the workload `{name}`"),
                Some(Subject::RunningPods) => "an observation".to_owned(),
                None => "not a result".to_owned(),
            };
            bail!(
                "saving would overwrite {}, which is {found}: name another file with --out",
                path.display()
            );
        }
        Ok(())
    }
}
