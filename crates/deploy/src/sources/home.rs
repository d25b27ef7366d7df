//! Ties a source that was found in a repository to the files that it was made from.

use std::sync::Arc;

use model::files::FileChange;

use super::error::SourceError;
use super::slot::Write;
use super::yaml::ValuePath;

/// Such a source's text is no file's. It is what an overlay builds, or a release's merged values.
pub struct Home {
    pub repository: Arc<dyn WriteBack>,
    /// The number by which the repository knows the source.
    pub index: usize,
    /// The topmost directory or file that deploys the source.
    pub deployed_from: String,
    /// Whether the source is a chart that nothing there names a release of.
    pub is_release_name_guessed: bool,
}

pub trait WriteBack: Send + Sync {
    /// Returns where a container's request is written, or would be. `container` leads into the
    /// source's manifests, and `place` into its text.
    fn position(&self, index: usize, container: &ValuePath, place: Option<&ValuePath>) -> Position;

    /// Carries each source's writes back to the files, and proves that they do the same there.
    fn changes(&self, writes: &[(usize, &[Write])]) -> Result<Vec<FileChange>, Vec<RefusedWrite>>;
}

#[derive(Clone, Debug)]
pub struct Position {
    pub file: String,
    pub line: usize,
}

pub struct RefusedWrite {
    pub index: usize,
    pub write: Write,
    pub cause: SourceError,
}
