//! Finds where a node keeps its pods' files, from mount tables alone, so that any runtime will do.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use units::Bytes;

use super::host::{Host, Mount, mounts_of};
use crate::Question;
use crate::inspect::process_ids;
use crate::layer::Overlay;

/// The kubelet links each container's log from here, wherever it keeps the logs themselves.
const LINKS_TO_LOGS: &str = "/var/log/containers";
const USUAL_LOGS: &str = "/var/log/pods";

#[derive(Serialize, Deserialize)]
pub struct DescribeNode {
    /// Where our pod has the node's root directory.
    pub host: PathBuf,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct NodeLayout {
    /// The devices of the filesystems that the kubelet watches.
    pub disks: BTreeSet<String>,
    /// The kubelet's directory of pods.
    pub pods: PathBuf,
    /// The runtime's directory of unpacked and writable layers.
    pub layers: PathBuf,
    pub logs: PathBuf,
    /// Each container's directory of logs, as `NAMESPACE_POD_UID/CONTAINER` below `logs`.
    pub container_logs: Vec<PathBuf>,
    /// Each emptyDir, as `UID/volumes/KIND/NAME` below `pods`.
    pub empty_dirs: Vec<PathBuf>,
    pub containers: Vec<NodeContainer>,
    pub removed_files: Vec<RemovedFile>,
    /// How many processes would not show their open files, as under AppArmor.
    pub hidden_processes: usize,
}

/// A running container, or a pod's sandbox.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct NodeContainer {
    pub layer: PathBuf,
    pub image_layers: Vec<PathBuf>,
    /// Where the runtime has mounted the container's root. With containerd, that holds its id.
    pub root: PathBuf,
    /// The pod's UID and the container's name. Under gVisor, no process shows them.
    pub identity: Option<(String, String)>,
    pub bound: Vec<BoundDirectory>,
}

/// A directory on one of the disks that is mounted in a container.
#[derive(Debug, Serialize, Deserialize)]
pub struct BoundDirectory {
    pub on_node: PathBuf,
    pub in_container: PathBuf,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RemovedFile {
    pub disk: String,
    pub bytes: Bytes,
    /// There is at least one, and those that may write come first.
    pub holders: BTreeSet<Holder>,
}

/// A process that has a removed file open.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Holder {
    pub only_reads: bool,
    /// The layer of the process's container, unless it is the node's own process.
    pub layer: Option<PathBuf>,
    pub process: String,
    /// The path that the file had, as the process saw it.
    pub path: String,
}

impl Question for DescribeNode {
    type Answer = NodeLayout;
    const PURPOSE: &str = "find what is where on the node";

    fn answer(self) -> io::Result<NodeLayout> {
        let host = Host::at(&self.host)?;
        let mut reader = LayoutReader::from_our_own_container(&host)?;
        for mount in &host.mounts {
            if let Some(container) = reader.container_on(mount) {
                container.root.clone_from(&mount.point);
            }
        }
        for pid in process_ids()? {
            reader.look_at(&Path::new("/proc").join(pid.to_string()));
        }
        let LayoutReader { mut layout, containers, removed_files, .. } = reader;
        layout.removed_files = removed_files.into_values().collect();
        layout.containers = containers.into_values().collect();
        Ok(layout)
    }
}

struct LayoutReader<'a> {
    host: &'a Host,
    layout: NodeLayout,
    /// The directory of layers, as mount tables spell it.
    stated_layers: PathBuf,
    layers_disk: String,
    /// The containers, by their layers as mount tables spell them.
    containers: BTreeMap<String, NodeContainer>,
    /// The removed files, by their disks and inodes.
    removed_files: BTreeMap<(String, u64), RemovedFile>,
}

impl<'a> LayoutReader<'a> {
    /// Our own container is made like any other, and so shows where the others' files are.
    fn from_our_own_container(host: &'a Host) -> io::Result<Self> {
        let lacks = |what: &str| io::Error::other(format!("the node does not show {what}"));
        let own = mounts_of("/proc/self".as_ref())?;
        let own_layer = root_of(&own).and_then(|root| root.overlay.as_ref());
        let stated_layers = own_layer.and_then(directory_of_layers);
        let stated_layers =
            stated_layers.ok_or_else(|| lacks("its layers: they are not overlays"))?;
        let layers = host.resolve(stated_layers);
        let message_file = own.iter().find(|mount| identity_in(mount).is_some());
        let message_file = message_file.and_then(|mount| host.source_of(mount));
        let pods = message_file.as_ref().and_then(|file| file.ancestors().nth(4));
        let pods = pods.ok_or_else(|| lacks("the kubelet's directory"))?.to_owned();
        let disk_of =
            |path| host.device_of(path).map(String::from).ok_or_else(|| lacks("its disks"));
        let layers_disk = disk_of(&layers)?;

        let mut linked = host.list(&host.resolve(LINKS_TO_LOGS.as_ref())).into_iter();
        let log = linked.find_map(|link| fs::read_link(host.reach(&link)).ok());
        let logs = log.as_ref().and_then(|log| log.ancestors().nth(3));
        let logs = host.resolve(logs.unwrap_or(USUAL_LOGS.as_ref()));
        let empty_dirs_of = |pod: &PathBuf| host.list(&pod.join("volumes/kubernetes.io~empty-dir"));
        let layout = NodeLayout {
            disks: [disk_of(&pods)?, layers_disk.clone()].into(),
            container_logs: host.list(&logs).iter().flat_map(|pod| host.list(pod)).collect(),
            empty_dirs: host.list(&pods).iter().flat_map(empty_dirs_of).collect(),
            pods,
            layers,
            logs,
            ..NodeLayout::default()
        };
        Ok(Self {
            host,
            layout,
            stated_layers: stated_layers.to_owned(),
            layers_disk,
            containers: BTreeMap::new(),
            removed_files: BTreeMap::new(),
        })
    }

    /// Returns the container whose root `mount` is. Another engine's, as in a pod that builds
    /// images, has its layers elsewhere.
    fn container_on(&mut self, mount: &Mount) -> Option<&mut NodeContainer> {
        let overlay = mount.overlay.as_ref()?;
        if directory_of_layers(overlay)? != self.stated_layers {
            return None;
        }
        let resolve = |path: &String| self.host.resolve(path.as_ref());
        Some(self.containers.entry(overlay.upper.clone()).or_insert_with(|| NodeContainer {
            layer: resolve(&overlay.upper),
            image_layers: overlay.lower.iter().map(resolve).collect(),
            ..NodeContainer::default()
        }))
    }

    /// A process that ends meanwhile shows nothing, and holds nothing.
    fn look_at(&mut self, process: &Path) {
        let Ok(mounts) = mounts_of(process) else { return };
        let (host, disks) = (self.host, self.layout.disks.clone());
        let container = root_of(&mounts).and_then(|root| self.container_on(root));
        let layer = container.as_ref().map(|container| container.layer.clone());
        if let Some(container) = container.filter(|container| container.identity.is_none()) {
            container.identity = mounts.iter().find_map(identity_in);
            let on_the_disks = mounts.iter().filter(|mount| disks.contains(&mount.device));
            let bound = on_the_disks.filter_map(|mount| {
                let on_node = host.source_of(mount).filter(|path| host.reach(path).is_dir())?;
                Some(BoundDirectory { on_node, in_container: mount.point.clone() })
            });
            container.bound = bound.collect();
        }
        if let Err(error) = self.find_removed_files(process, &mounts, layer) {
            self.layout.hidden_processes +=
                usize::from(error.kind() == io::ErrorKind::PermissionDenied);
        }
    }

    fn find_removed_files(
        &mut self,
        process: &Path,
        mounts: &[Mount],
        layer: Option<PathBuf>,
    ) -> io::Result<()> {
        for descriptor in fs::read_dir(process.join("fd"))?.flatten() {
            let name = match fs::read_link(descriptor.path()) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                name => name?.to_string_lossy().into_owned(),
            };
            if let Some(path) = name.strip_suffix(" (deleted)")
                && let Ok(info) =
                    fs::read_to_string(process.join("fdinfo").join(descriptor.file_name()))
                && let Some(disk) = self.disk_of_descriptor(&info, mounts)
                && let Ok(file) = fs::metadata(descriptor.path())
                && file.nlink() == 0
            {
                let removed = self.removed_files.entry((disk.clone(), file.ino()));
                let (bytes, holders) = (Bytes(file.blocks() * 512), BTreeSet::new());
                removed.or_insert(RemovedFile { disk, bytes, holders }).holders.insert(Holder {
                    only_reads: !is_open_for_writing(&info),
                    layer: layer.clone(),
                    process: fs::read_to_string(process.join("comm"))?.trim().to_owned(),
                    path: path.to_owned(),
                });
            }
        }
        Ok(())
    }

    fn disk_of_descriptor(&self, info: &str, mounts: &[Mount]) -> Option<String> {
        let id = field_of(info, "mnt_id:")?;
        let mount = mounts.iter().find(|mount| mount.id == id)?;
        if mount.overlay.as_ref().and_then(directory_of_layers) == Some(&self.stated_layers) {
            return Some(self.layers_disk.clone());
        }
        self.layout.disks.get(&mount.device).cloned()
    }
}

fn field_of<'a>(descriptor_info: &'a str, label: &str) -> Option<&'a str> {
    Some(descriptor_info.lines().find_map(|line| line.strip_prefix(label))?.trim())
}

fn is_open_for_writing(descriptor_info: &str) -> bool {
    let octal = field_of(descriptor_info, "flags:").unwrap_or_default();
    let flags = OFlags::from_bits_retain(u32::from_str_radix(octal, 8).unwrap_or(0));
    flags.intersects(OFlags::WRONLY | OFlags::RDWR)
}

fn root_of(mounts: &[Mount]) -> Option<&Mount> {
    mounts.iter().rfind(|mount| mount.point == Path::new("/"))
}

fn directory_of_layers(overlay: &Overlay) -> Option<&Path> {
    Path::new(&overlay.upper).ancestors().nth(2)
}

/// The kubelet gives each container a file for its last words, whose path names the container.
fn identity_in(mount: &Mount) -> Option<(String, String)> {
    match mount.root.to_str()?.split('/').collect::<Vec<_>>()[..] {
        [.., "pods", uid, "containers", name, _] => Some((uid.to_owned(), name.to_owned())),
        _ => None,
    }
}
