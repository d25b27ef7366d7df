//! What can be learned of a container, and of its image, from inside it.

use std::io::{self, ErrorKind};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::layer::{TreeSize, View, mounts};

#[derive(Clone, Serialize, Deserialize)]
pub struct ContainerFacts {
    pub uid: u32,
    pub workdir: String,
    pub view: View,
    /// The image's `VOLUME`s, where containerd has mounted something.
    pub volumes: Vec<String>,
    pub is_tmp_in_memory: bool,
}

#[derive(Serialize, Deserialize)]
pub struct FoundTree {
    /// With its symlinks resolved.
    pub path: String,
    pub size: TreeSize,
}

impl ContainerFacts {
    pub(super) fn gather() -> io::Result<Self> {
        let view = View::inside(Path::new("/"));
        let view = view.map_err(|error| {
            io::Error::other(format!("cannot tell the layer from the image: {error}"))
        })?;
        let mounts = mounts()?;
        let volumes = mounts.iter().filter(|mount| {
            mount.root.contains("/io.containerd.grpc.v1.cri/containers/")
                && mount.root.contains("/volumes/")
        });
        Ok(Self {
            uid: rustix::process::geteuid().as_raw(),
            workdir: std::env::current_dir()?.display().to_string(),
            view,
            volumes: volumes.map(|mount| mount.mount_point.display().to_string()).collect(),
            is_tmp_in_memory: mounts
                .iter()
                .any(|m| m.mount_point == Path::new("/tmp") && m.fs_type == "tmpfs"),
        })
    }
}

impl FoundTree {
    /// `None` if the path leads nowhere.
    pub(super) fn at(path: &Path, view: &View) -> io::Result<Option<Self>> {
        let found = path.canonicalize().and_then(|path| {
            let size = TreeSize::of(&path, &View::mount_points()?, view)?;
            Ok(Self { path: path.display().to_string(), size })
        });
        match found {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(None)
            }
            Err(error) => Err(io::Error::other(format!("cannot size {}: {error}", path.display()))),
            Ok(found) => Ok(Some(found)),
        }
    }
}
