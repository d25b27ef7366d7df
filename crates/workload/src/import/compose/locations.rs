//! Converts paths between a Compose file and the workload file that is generated from it. Each of
//! the two names other files relative to its own directory.

use std::path::{Component, Path, PathBuf};

pub struct Locations {
    source_directory: PathBuf,
    pub workload_directory: PathBuf,
}

impl Locations {
    /// Takes the paths of the Compose file and of the workload. Either may be `-`, for stdin or
    /// stdout, which counts as a file in the current directory.
    pub fn new(source: &Path, workload: &Path) -> Self {
        let directory_of = |path: &Path| path.parent().unwrap_or(path).to_owned();
        Self { source_directory: directory_of(source), workload_directory: directory_of(workload) }
    }

    /// Turns a path that the Compose file gives into one from the current directory.
    pub fn resolve(&self, path: &str) -> PathBuf {
        let joined = self.source_directory.join(path);
        let tidied: PathBuf = joined.components().filter(|c| *c != Component::CurDir).collect();
        if tidied.as_os_str().is_empty() { ".".into() } else { tidied }
    }

    /// Returns `path` as the generated workload file must state it: relative to that file's
    /// directory if `path` is inside it, and otherwise absolute.
    pub fn relative_to_workload(&self, path: &Path) -> String {
        let absolute = |path: &Path| std::path::absolute(Path::new(".").join(path));
        let path = absolute(path).unwrap_or_else(|_| path.to_owned());
        let base = absolute(&self.workload_directory).unwrap_or_default();
        match path.strip_prefix(base) {
            Ok(below) if below.as_os_str().is_empty() => ".".to_owned(),
            Ok(below) => below.display().to_string(),
            Err(_) => path.display().to_string(),
        }
    }

    /// Returns the project's name. As in Compose, one with no `name` is called after its directory.
    pub fn project_name(&self, stated: Option<&str>) -> String {
        let directory = self.resolve(".").canonicalize().unwrap_or_default();
        let of_directory = directory.file_name().unwrap_or_default().to_string_lossy();
        let name = stated.filter(|name| !name.contains('$')).unwrap_or(&of_directory);
        let name = image_name(name);
        if name.is_empty() { "compose".to_owned() } else { name }
    }
}

/// Turns `text` into a valid image name: its letters and digits in lower case, with `-` between the
/// words.
pub fn image_name(text: &str) -> String {
    let lower_case = text.to_ascii_lowercase();
    let words = lower_case.split(|c: char| !c.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}
