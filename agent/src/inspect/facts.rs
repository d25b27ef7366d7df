//! What can be learned of a container, and of its layer, from inside it.

use std::path::Path;
use std::{env, fs, io};

use serde::{Deserialize, Serialize};

use crate::Question;
use crate::layer::{Moment, Reading, ReadingPlan, View, mounts};

#[derive(Clone, Serialize, Deserialize)]
pub struct ContainerFacts {
    pub uid: u32,
    pub workdir: String,
    pub view: View,
    /// The image's `VOLUME` paths, found by the directories that containerd mounts on them.
    pub volumes: Vec<String>,
    pub is_tmp_in_memory: bool,
}

#[derive(Serialize, Deserialize)]
pub struct DescribeContainer;

impl Question for DescribeContainer {
    type Answer = ContainerFacts;
    const PURPOSE: &str = "look at the container";

    fn answer(self) -> io::Result<ContainerFacts> {
        let view = View::inside(Path::new("/")).map_err(|error| {
            io::Error::other(format!("cannot tell the layer from the image: {error}"))
        })?;
        let mounts = mounts()?;
        let volumes = mounts.iter().filter(|mount| {
            mount.root.contains("/io.containerd.grpc.v1.cri/containers/")
                && mount.root.contains("/volumes/")
        });
        let is_tmp_in_memory = mounts
            .iter()
            .any(|mount| mount.mount_point == Path::new("/tmp") && mount.fs_type == "tmpfs");
        Ok(ContainerFacts {
            uid: rustix::process::geteuid().as_raw(),
            workdir: env::current_dir()?.display().to_string(),
            view,
            volumes: volumes.map(|mount| mount.mount_point.display().to_string()).collect(),
            is_tmp_in_memory,
        })
    }
}

/// Asks for the mount table of process 1, which names the directory of its writable layer.
#[derive(Serialize, Deserialize)]
pub struct ListMounts;

impl Question for ListMounts {
    type Answer = String;
    const PURPOSE: &str = "list the container's mounts";

    fn answer(self) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&fs::read("/proc/1/mountinfo")?).into_owned())
    }
}

/// Asks for one measurement of the writable layer, the emptyDirs and the volumes in the plan.
#[derive(Serialize, Deserialize)]
pub struct ReadLayer(pub ReadingPlan);

impl Question for ReadLayer {
    type Answer = Reading;
    const PURPOSE: &str = "read the layer";

    fn answer(self) -> io::Result<Reading> {
        self.0.read(None, Moment::now())
    }
}
