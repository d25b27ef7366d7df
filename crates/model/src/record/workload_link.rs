//! Leads from a result file to the workload file that it was made from.
//!
//! The path is relative to the result, so it holds in every checkout of a repository that has both.

use std::path::{Path, PathBuf};

use super::Record;
use crate::files::real_directory_of;

impl Record {
    /// Returns where the workload file should be, if this result was read from `result_path` and
    /// remembers one. The file may have gone since.
    pub fn workload_path(&self, result_path: &Path) -> Option<PathBuf> {
        let link = self.workload_file.as_ref()?;
        // The directory holds no symlink, so each `..` can simply take off its last part.
        let mut path = real_directory_of(result_path)?;
        for part in link.components() {
            if part != std::path::Component::ParentDir || !path.pop() {
                path.push(part);
            }
        }
        let here = std::env::current_dir().unwrap_or_default();
        Some(path.strip_prefix(here).unwrap_or(&path).to_owned())
    }
}

/// Returns the path from the directory of `result` to `workload`. Returns `None` if the workload
/// could not be read again by that path.
pub fn link_to_workload(result: &Path, workload: &Path) -> Option<PathBuf> {
    // A workload that is a symlink keeps its own name, since its local files are found from there.
    let directory = std::path::absolute(workload).ok()?.parent()?.canonicalize().ok()?;
    // A name such as /dev/stdin may lead to a regular file, but only for this process.
    let names_a_descriptor = directory.starts_with("/proc")
        || ["/dev", "/dev/fd"].iter().any(|special| directory == Path::new(special));
    if names_a_descriptor || !workload.is_file() {
        return None;
    }
    let file = directory.join(workload.file_name()?);
    // JSON holds only Unicode.
    pathdiff::diff_paths(file, real_directory_of(result)?).filter(|link| link.to_str().is_some())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_workload_is_found_from_the_real_place_of_its_result() {
        let directory = tempfile::tempdir().unwrap();
        let at = |name: &str| directory.path().canonicalize().unwrap().join(name);
        fs::create_dir_all(at("results/old")).unwrap();
        fs::write(at("w.toml"), "").unwrap();
        symlink("results/old/r.json", at("latest.json")).unwrap();
        symlink("results/old", at("shortcut")).unwrap();
        let frozen =
            concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/format-1/result.json");
        let mut record = Record::load(frozen.as_ref()).unwrap();
        assert_eq!(record.workload_path(&at("r.json")), None);

        for result in ["results/old/r.json", "latest.json", "shortcut/r.json"].map(at) {
            record.workload_file = link_to_workload(&result, &at("w.toml"));
            assert_eq!(record.workload_file, Some("../../w.toml".into()));
            assert_eq!(record.workload_path(&result), Some(at("w.toml")));
        }
        for no_file in [at("results"), at("missing.toml"), "/dev/stdin".into()] {
            assert_eq!(link_to_workload(&at("r.json"), &no_file), None);
        }
    }
}
