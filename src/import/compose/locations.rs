//! Where a Compose file and its workload are, since each names other files from its own directory.

use std::path::{Component, Path, PathBuf};

pub struct Locations {
    source_directory: PathBuf,
    pub workload_directory: PathBuf,
}

impl Locations {
    /// Either path may be `-`, which then stands in the current directory.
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

    /// Spells `path` as the workload must: from its own directory if it is below that, or in full.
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

    /// As in Compose, a project with no `name` is called after its directory.
    pub fn project_name(&self, stated: Option<&str>) -> String {
        let directory = self.resolve(".").canonicalize().unwrap_or_default();
        let of_directory = directory.file_name().unwrap_or_default().to_string_lossy();
        let name = stated.filter(|name| !name.contains('$')).unwrap_or(&of_directory);
        let name = image_name(name);
        if name.is_empty() { "compose".to_owned() } else { name }
    }
}

/// Keeps of `text` what is valid in an image's name.
pub fn image_name(text: &str) -> String {
    let lower_case = text.to_ascii_lowercase();
    let words = lower_case.split(|c: char| !c.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}
