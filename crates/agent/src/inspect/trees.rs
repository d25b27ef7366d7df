//! Finds directory trees in the image, and sizes what rewriting each would add to the writable
//! layer.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Question;
use crate::layer::{TreeSize, View};

#[derive(Serialize, Deserialize)]
pub struct SizeTrees {
    pub paths: Vec<PathBuf>,
    /// The measured container's mount points, for when the trees are sized from another container,
    /// which does not have them. What lies under a mount is never copied into the writable layer.
    pub further_mounts: Vec<PathBuf>,
    pub view: View,
}

#[derive(Serialize, Deserialize)]
pub struct FoundTree {
    /// The tree's path, with its symlinks resolved.
    pub path: String,
    pub size: TreeSize,
}

impl Question for SizeTrees {
    /// The answer has one entry for each path, which is `None` if the path leads nowhere.
    type Answer = Vec<Option<FoundTree>>;
    const PURPOSE: &str = "size the trees";

    fn answer(self) -> io::Result<Self::Answer> {
        let mut mounts = View::mount_points()?;
        mounts.extend(self.further_mounts.iter().filter_map(|path| path.canonicalize().ok()));
        self.paths.iter().map(|path| size_tree(path, &mounts, &self.view)).collect()
    }
}

fn size_tree(path: &Path, mounts: &[PathBuf], view: &View) -> io::Result<Option<FoundTree>> {
    let found = path.canonicalize().and_then(|resolved| {
        let size = TreeSize::of(&resolved, mounts, view)?;
        Ok(FoundTree { path: resolved.display().to_string(), size })
    });
    match found {
        Ok(found) => Ok(Some(found)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(io::Error::other(format!("cannot size {}: {error}", path.display()))),
    }
}
