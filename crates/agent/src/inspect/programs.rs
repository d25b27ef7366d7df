//! Looks for the file that a command's name stands for.

use std::path::{Path, PathBuf};
use std::{env, io};

use serde::{Deserialize, Serialize};

use crate::Question;

/// Container runtimes use this `PATH` for an image that sets none.
const DEFAULT_SEARCH_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Asks whether any file has a command's name, even a link that leads nowhere.
#[derive(Serialize, Deserialize)]
pub struct FindProgram {
    pub name: String,
    /// The `PATH` that the workload sets, if it sets one.
    pub search_path: Option<String>,
    pub workdir: String,
}

impl FindProgram {
    /// Lists the absolute paths at which the program could be.
    pub fn candidates(&self, search_path_of_image: Option<&str>) -> Vec<PathBuf> {
        let directories = if self.name.contains('/') {
            "."
        } else {
            self.search_path.as_deref().or(search_path_of_image).unwrap_or(DEFAULT_SEARCH_PATH)
        };
        let workdir = Path::new("/").join(&self.workdir);
        directories.split(':').map(|directory| workdir.join(directory).join(&self.name)).collect()
    }
}

impl Question for FindProgram {
    type Answer = bool;
    const PURPOSE: &str = "look for a command";

    fn answer(self) -> io::Result<bool> {
        let candidates = self.candidates(env::var("PATH").ok().as_deref());
        Ok(candidates.iter().any(|path| path.symlink_metadata().is_ok()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_looked_for_on_the_nearest_path_that_is_set() {
        let first_candidate = |name: &str, of_workload: Option<&str>, of_image| {
            let search_path = of_workload.map(String::from);
            let question = FindProgram { name: name.into(), search_path, workdir: "work".into() };
            question.candidates(of_image).remove(0)
        };
        assert_eq!(first_candidate("a", Some("/own"), Some("/image")), Path::new("/own/a"));
        assert_eq!(first_candidate("a", None, Some("/image")), Path::new("/image/a"));
        assert_eq!(first_candidate("a", None, None), Path::new("/usr/local/sbin/a"));
        assert_eq!(first_candidate("bin/a", Some("/own"), None), Path::new("/work/bin/a"));
    }
}
