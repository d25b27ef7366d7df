//! A pod's volumes: makes them, fills them, and mounts them in each container.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use futures_util::future::try_join_all;
use model::record::Failure;
use workload::{Mount, Pod, Service, StagedFile, Volume, VolumeKind};

use super::api::{DockerContainer, Engine, EngineError, EngineVolume, MountSource, Mounted};
use super::helper::{HelperMaker, MOUNTS};
use crate::backend::staging;
use crate::payload::Archive;

pub struct Volumes {
    made: HashMap<Volume, EngineVolume>,
    /// The volumes whose root directory has been given its initial permissions. A container may
    /// have changed them since, so they are not set again.
    filled: RefCell<HashSet<Volume>>,
    /// The group that owns the volumes, if the pod has an `fs_group`.
    group: Option<u32>,
}

/// Returns the volume that holds a service's `files`, each named by its index, if it has any.
fn files_volume(service: &Service) -> Option<Volume> {
    let name = format!("files of {}", service.name);
    (!service.files.is_empty()).then_some(Volume { name, kind: VolumeKind::Persistent })
}

impl Volumes {
    pub async fn create(engine: &Engine, pod: &Pod<'_>, keep: bool) -> Result<Self, EngineError> {
        let of_files = pod.services.iter().filter_map(|service| files_volume(service));
        let made = pod.volumes().into_iter().cloned().chain(of_files).map(async |volume| {
            let made = engine
                .create_volume(volume.kind == VolumeKind::Memory, pod.fs_group(), keep)
                .await?;
            Ok::<_, EngineError>((volume, made))
        });
        Ok(Self {
            made: try_join_all(made).await?.into_iter().collect(),
            filled: RefCell::default(),
            group: pod.fs_group(),
        })
    }

    pub fn get(&self, volume: &Volume) -> &EngineVolume {
        &self.made[volume]
    }

    pub fn names(&self) -> Vec<String> {
        self.made.values().map(|volume| volume.name.clone()).collect()
    }

    /// Returns a mount of each volume in memory, which keeps its contents only while it is mounted.
    pub fn in_memory(&self) -> Vec<Mounted> {
        let volumes = self.made.keys().filter(|volume| volume.kind == VolumeKind::Memory);
        volumes.map(|volume| self.whole(volume)).collect()
    }

    fn whole(&self, volume: &Volume) -> Mounted {
        let name = &self.get(volume).name;
        Mounted {
            source: MountSource::Volume(name.clone()),
            path: format!("{MOUNTS}/{name}"),
            is_read_only: false,
        }
    }

    /// Fills the volumes that `service` mounts, and returns the mounts for its container.
    pub async fn prepare(
        &self,
        service: &Service,
        helpers: &HelperMaker<'_>,
    ) -> Result<Vec<Mounted>, Failure> {
        let of_files = files_volume(service);
        let used: HashSet<_> =
            service.mounts.iter().map(|mount| &mount.volume).chain(&of_files).collect();
        if used.is_empty() {
            return Ok(Vec::new());
        }
        let writer =
            helpers.unstarted(used.iter().map(|volume| self.whole(volume)).collect()).await?;
        let mut archive = Archive::default();
        let mut mounts = Vec::new();
        for mount in &service.mounts {
            self.fill(&writer, mount, &mut archive).await?;
            let is_read_only = matches!(mount.volume.kind, VolumeKind::Tree(_));
            mounts.push(self.mounted(
                &mount.volume,
                mount.sub_path.as_deref(),
                &mount.path,
                is_read_only,
            ));
        }
        let mut files = Vec::new();
        if let Some(volume) = &of_files {
            for (index, file) in service.files.iter().enumerate() {
                let path = format!("{}/{index}", self.whole(volume).path);
                files.push(StagedFile { path, ..file.clone() });
                mounts.push(self.mounted(volume, Some(&index.to_string()), &file.path, true));
            }
        }
        let roots: Vec<_> = used.iter().map(|volume| self.whole(volume).path).collect();
        // Podman writes to a stopped container's volume only if it is told to unpack right there.
        // Docker would then leave the mode of the volume's root as it is, so it unpacks in `/`.
        if writer.engine.facts.is_podman {
            for root in &roots {
                staging::upload(&writer, root, archive.take_below(root.as_ref())).await?;
            }
        }
        staging::upload(&writer, "/", archive).await?;
        staging::stage(&writer, &files, "/", &Vec::from_iter(roots.iter().map(String::as_str)))
            .await?;
        writer.remove().await?;
        Ok(mounts)
    }

    async fn fill(
        &self,
        writer: &DockerContainer,
        mount: &Mount,
        archive: &mut Archive,
    ) -> Result<(), EngineError> {
        let root = self.whole(&mount.volume).path;
        let target =
            mount.sub_path.as_ref().map_or(root.clone(), |inside| format!("{root}/{inside}"));
        if let VolumeKind::Tree(local) = &mount.volume.kind {
            archive.add_tree(Path::new(&target), local);
            return Ok(());
        }
        // An emptyDir is open to every user, and a new Docker volume is not.
        if self.filled.borrow_mut().insert(mount.volume.clone()) {
            archive.add_open_directory(Path::new(&root), self.group);
        }
        if target != root && writer.path_kind(&target).await?.is_none() {
            archive.add_open_directory(Path::new(&target), self.group);
        }
        Ok(())
    }

    /// Returns a mount of `volume`, or of the path `part` in it. Only newer engines can mount part
    /// of a volume, so a part is bind-mounted from the engine's host.
    fn mounted(
        &self,
        volume: &Volume,
        part: Option<&str>,
        path: &str,
        is_read_only: bool,
    ) -> Mounted {
        let EngineVolume { name, on_host } = self.get(volume);
        let source = match part {
            Some(part) => MountSource::Host(format!("{on_host}/{part}")),
            None => MountSource::Volume(name.clone()),
        };
        Mounted { source, path: path.to_owned(), is_read_only }
    }
}
