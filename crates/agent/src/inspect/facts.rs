//! What can be learned of a container, and of its layer, from inside it.

use std::path::Path;
use std::time::Duration;
use std::{env, fs, io};

use procfs_core::process::Stat;
use procfs_core::{FromRead, Uptime};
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

/// Asks for one reading of all that is in the plan.
#[derive(Serialize, Deserialize)]
pub struct ReadLayer(pub ReadingPlan);

impl Question for ReadLayer {
    type Answer = Reading;
    const PURPOSE: &str = "read the layer";

    fn answer(self) -> io::Result<Reading> {
        self.0.read(None, Moment::now())
    }
}

/// Asks how long the container's process 1 has been running.
#[derive(Serialize, Deserialize)]
pub struct ContainerAge;

impl Question for ContainerAge {
    /// The answer is `None` where `/proc` does not tell.
    type Answer = Option<Duration>;
    const PURPOSE: &str = "tell the container's age";

    fn answer(self) -> io::Result<Option<Duration>> {
        /// The unit of the times in `/proc`, on both amd64 and arm64.
        const TICK_IN_MS: u64 = 10;
        let started = Stat::from_file("/proc/1/stat").ok().map(|stat| stat.starttime);
        let now = Uptime::from_file("/proc/uptime").ok().map(|uptime| uptime.uptime_duration());
        let age = |(now, ticks): (Duration, u64)| {
            now.checked_sub(Duration::from_millis(ticks.saturating_mul(TICK_IN_MS)))
        };
        Ok(now.zip(started).and_then(age))
    }
}
