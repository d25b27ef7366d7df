//! Decides whose each directory of a node is.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use agent::{Holder, NodeContainer, NodeLayout, RemovedFile};
use k8s_openapi::api::core::v1 as api;
use serde::Serialize;

use crate::observe::RunningPod;

/// containerd keeps the layers that it has pulled here, beside its snapshotter's directory.
const CONTENT_STORE: &str = "io.containerd.content.v1.content";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    Layer,
    Logs,
    EmptyDir,
    HostPath,
    LocalVolume,
    ImageVolume,
    RemovedButOpen,
    Image,
    NotInUse,
    CompressedImages,
    #[default]
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum KubeletView {
    Charges,
    /// It deletes this before it evicts. Of compressed copies, it deletes those of unused images.
    CanFree,
    /// It counts this among the images, and cannot delete it.
    Keeps,
    #[default]
    CannotSee,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Owner {
    pub kind: EntryKind,
    pub kubelet: KubeletView,
    pub namespace: Option<String>,
    pub pod: Option<String>,
    pub container: Option<String>,
    pub image: Option<String>,
    /// An emptyDir's or a `VOLUME`'s path is its container's, and any other is the node's.
    pub path: Option<String>,
    /// The name of the emptyDir or of the claim.
    pub volume: Option<String>,
    /// The process that holds removed files open. It is one that may write to them, if any may.
    pub process: Option<String>,
    /// The other processes that hold those files, as `PROCESS of NAMESPACE/NAME`.
    pub also_open_in: Vec<String>,
    /// The pods that may all write here, as `NAMESPACE/NAME`. None of them is then the `pod`.
    pub shared_by: Vec<String>,
}

pub struct NodePod {
    pub pod: RunningPod,
    /// Whether the pod is the cluster's own, or has the run of the node already.
    pub is_trusted: bool,
    /// The name of each container, by its id.
    ids: HashMap<String, String>,
}

impl NodePod {
    pub fn of(pod: api::Pod) -> Self {
        let statuses = pod.status.iter().flat_map(|status| {
            let lists = [&status.init_container_statuses, &status.container_statuses];
            lists.into_iter().chain([&status.ephemeral_container_statuses]).flatten().flatten()
        });
        let ids = statuses.filter_map(|one| {
            Some((one.container_id.as_ref()?.rsplit('/').next()?.to_owned(), one.name.clone()))
        });
        let ids = ids.collect();
        let is_privileged = |container: &api::Container| {
            container
                .security_context
                .as_ref()
                .is_some_and(|context| context.privileged == Some(true))
        };
        let all_are_privileged = pod.spec.as_ref().is_some_and(|spec| {
            spec.init_containers.iter().flatten().chain(&spec.containers).all(is_privileged)
        });
        let pod = RunningPod::from(pod);
        Self { is_trusted: all_are_privileged || pod.namespace == "kube-system", pod, ids }
    }
}

impl Owner {
    fn at(kind: EntryKind, kubelet: KubeletView, path: &Path) -> Self {
        Self { kind, kubelet, path: Some(path.display().to_string()), ..Self::default() }
    }

    fn of_pod(self, pod: &RunningPod) -> Self {
        Self { namespace: Some(pod.namespace.clone()), pod: Some(pod.name.clone()), ..self }
    }

    /// Returns the pod as `NAMESPACE/NAME`.
    pub fn title_of_pod(&self) -> Option<String> {
        Some(format!("{}/{}", self.namespace.as_ref()?, self.pod.as_ref()?))
    }
}

#[derive(Default)]
pub struct Ownership {
    /// Of two owners of one directory, the first gets it.
    pub areas: Vec<(PathBuf, Owner)>,
}

/// The pods of the node, by their UIDs.
type Pods<'a> = BTreeMap<&'a str, &'a RunningPod>;

impl Ownership {
    /// `own_pod` is left out, so that an image which only we run does not count as in use.
    pub fn of(layout: &NodeLayout, all_pods: &[NodePod], own_pod: &str) -> Self {
        let pods: Pods = all_pods.iter().map(|one| (one.pod.uid.as_str(), &one.pod)).collect();
        let mut containers: Vec<_> =
            layout.containers.iter().map(|one| (one, identify(one, all_pods))).collect();
        containers.retain(|(_, found)| found.is_none_or(|(pod, _)| pod.name != own_pod));

        let mut ownership = Self::default();
        ownership.add_layers_and_images(&containers);
        ownership.add_logs(layout, &pods, own_pod);
        ownership.add_empty_dirs(layout, &pods, own_pod);
        let runtime = runtime_directory(&layout.layers);
        let compressed = runtime.join(CONTENT_STORE);
        for (kind, path) in
            [(EntryKind::NotInUse, &layout.layers), (EntryKind::CompressedImages, &compressed)]
        {
            ownership.areas.push((path.clone(), Owner::at(kind, KubeletView::CanFree, path)));
        }
        ownership.add_volumes(&containers, runtime);
        ownership.add_host_paths(layout, &pods);
        ownership
    }

    fn add_layers_and_images(&mut self, containers: &[Identified]) {
        let mut images = Vec::new();
        for (container, found) in containers {
            let mut owner = Owner { kind: EntryKind::Layer, ..Owner::default() };
            if let Some((pod, name)) = *found {
                let in_spec = pod.spec.containers.iter().find(|one| one.name == name);
                owner.image = in_spec.and_then(|one| one.image.clone());
                owner.container = Some(name.to_owned());
                owner = Owner { kubelet: KubeletView::Charges, ..owner.of_pod(pod) };
            }
            images.push((owner.image.clone(), &container.image_layers));
            self.areas.push((container.layer.clone(), owner));
        }
        // A layer that several images share goes to the first of their names.
        images.sort_by_key(|(image, _)| (image.is_none(), image.clone()));
        images.dedup();
        for (image, layers) in images {
            let owner = Owner {
                kind: EntryKind::Image,
                kubelet: KubeletView::Keeps,
                image,
                ..Owner::default()
            };
            self.areas.extend(layers.iter().map(|layer| (layer.clone(), owner.clone())));
        }
    }

    fn add_logs(&mut self, layout: &NodeLayout, pods: &Pods, own_pod: &str) {
        for path in &layout.container_logs {
            let [directory, container] = last_names(path);
            let [namespace, name, uid] = directory.split('_').collect::<Vec<_>>()[..] else {
                continue;
            };
            let owner = Owner {
                namespace: Some(namespace.to_owned()),
                pod: Some(name.to_owned()),
                container: Some(container.to_owned()),
                ..Owner::at(EntryKind::Logs, view_of(pods.get(uid).copied()), path)
            };
            self.areas.extend((name != own_pod).then(|| (path.clone(), owner)));
        }
    }

    fn add_empty_dirs(&mut self, layout: &NodeLayout, pods: &Pods, own_pod: &str) {
        for path in &layout.empty_dirs {
            let [uid, _, _, name] = last_names(path);
            let pod = pods.get(uid).copied();
            let mut owner = Owner::at(EntryKind::EmptyDir, view_of(pod), path);
            owner.volume = Some(name.to_owned());
            if let Some(pod) = pod {
                let mut mounts = pod.spec.containers.iter().flat_map(|one| &one.mounts);
                let mount = mounts.find(|mount| mount.volume == name);
                owner.path = mount.map(|mount| mount.path.clone()).or(owner.path);
                owner = owner.of_pod(pod);
            }
            self.areas
                .extend((owner.pod.as_deref() != Some(own_pod)).then(|| (path.clone(), owner)));
        }
    }

    /// Only a container's mounts tell where its claims and its image's `VOLUME`s are.
    fn add_volumes(&mut self, containers: &[Identified], runtime: &Path) {
        let mut claims = Sharers::new();
        for (container, found) in containers {
            let Some((pod, name)) = *found else { continue };
            for bound in &container.bound {
                let mut own_claims = pod.on_node.claims.iter();
                let below_the_runtime = bound.on_node.strip_prefix(runtime).into_iter().flatten();
                if let Some((claim, _)) =
                    own_claims.find(|(_, path)| bound.in_container == Path::new(path))
                {
                    let mut owner =
                        Owner::at(EntryKind::LocalVolume, KubeletView::CannotSee, &bound.on_node);
                    owner.volume = Some(claim.clone());
                    claims.entry(bound.on_node.clone()).or_insert((owner, Vec::new())).1.push(pod);
                } else if below_the_runtime
                    .into_iter()
                    .any(|part| part == "volumes" || part == "mounts")
                {
                    let mut owner = Owner::at(
                        EntryKind::ImageVolume,
                        KubeletView::CannotSee,
                        &bound.in_container,
                    );
                    owner.container = Some(name.to_owned());
                    self.areas.push((bound.on_node.clone(), owner.of_pod(pod)));
                }
            }
        }
        self.add_shared(claims);
    }

    fn add_host_paths(&mut self, layout: &NodeLayout, pods: &Pods) {
        let mut host_paths = Sharers::new();
        for pod in pods.values() {
            for path in pod.on_node.host_paths.iter().map(Path::new) {
                // A pod that mounts /var/log or / is not the writer of all that the node keeps there.
                if ![&layout.pods, &layout.layers, &layout.logs]
                    .iter()
                    .any(|own| own.starts_with(path))
                {
                    let owner = Owner::at(EntryKind::HostPath, KubeletView::CannotSee, path);
                    host_paths.entry(path.to_owned()).or_insert((owner, Vec::new())).1.push(pod);
                }
            }
        }
        // A pod may write to every directory below its hostPath, so it shares those of other pods.
        let with_those_above = |(path, (owner, _)): (&PathBuf, &(Owner, _))| {
            let above = path.ancestors().filter_map(|above| host_paths.get(above));
            (path.clone(), (owner.clone(), above.flat_map(|(_, pods)| pods).copied().collect()))
        };
        self.add_shared(host_paths.iter().map(with_those_above).collect());
    }

    fn add_shared(&mut self, all: Sharers) {
        for (path, (mut owner, mut pods)) in all {
            pods.sort_by_key(|pod| (&pod.namespace, &pod.name));
            pods.dedup_by_key(|pod| &pod.uid);
            match pods[..] {
                [only] => owner = owner.of_pod(only),
                _ => {
                    owner.shared_by =
                        pods.iter().map(|pod| format!("{}/{}", pod.namespace, pod.name)).collect()
                }
            }
            self.areas.push((path, owner));
        }
    }

    pub fn of_removed(&self, file: &RemovedFile) -> Owner {
        let describe = |holder: &Holder| {
            let pod = self.of_container_of(holder).title_of_pod();
            format!("{} of {}", holder.process, pod.as_deref().unwrap_or("the node"))
        };
        let Some(first) = file.holders.first() else { return Owner::default() };
        let mut others = BTreeSet::from_iter(file.holders.iter().map(describe));
        others.remove(&describe(first));
        Owner {
            kind: EntryKind::RemovedButOpen,
            kubelet: KubeletView::CannotSee,
            process: Some(first.process.clone()),
            also_open_in: others.into_iter().collect(),
            ..self.of_container_of(first)
        }
    }

    fn of_container_of(&self, holder: &Holder) -> Owner {
        let of_layer = self.areas.iter().find(|(path, _)| Some(path) == holder.layer.as_ref());
        of_layer.map(|(_, owner)| owner.clone()).unwrap_or_default()
    }
}

/// A container, with its pod and its name unless it is a sandbox or none of the cluster's.
type Identified<'a> = (&'a NodeContainer, Option<(&'a RunningPod, &'a str)>);
/// The pods that may write to each path.
type Sharers<'a> = BTreeMap<PathBuf, (Owner, Vec<&'a RunningPod>)>;

fn identify<'a>(
    container: &'a NodeContainer,
    pods: &'a [NodePod],
) -> Option<(&'a RunningPod, &'a str)> {
    let [id, _] = last_names(&container.root);
    pods.iter().find_map(|one| {
        let by_process = container.identity.as_ref().filter(|(uid, _)| *uid == one.pod.uid);
        let name = by_process.map(|(_, name)| name).or(one.ids.get(id))?;
        Some((&one.pod, name.as_str()))
    })
}

fn view_of(pod: Option<&RunningPod>) -> KubeletView {
    if pod.is_some_and(|pod| !pod.has_ended) { KubeletView::Charges } else { KubeletView::CanFree }
}

/// containerd has its layers in `ROOT/SNAPSHOTTER/snapshots`, and other runtimes in `ROOT/DRIVER`.
fn runtime_directory(layers: &Path) -> &Path {
    layers.ancestors().nth(if layers.ends_with("snapshots") { 2 } else { 1 }).unwrap_or(layers)
}

/// Returns the last `N` names in `path`, with empty ones for those that it lacks.
fn last_names<const N: usize>(path: &Path) -> [&str; N] {
    let mut names = path.iter().rev().map(|name| name.to_str().unwrap_or_default());
    let mut last = [(); N].map(|()| names.next().unwrap_or_default());
    last.reverse();
    last
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn with_host_path(name: &str, path: &str, is_read_only: bool) -> NodePod {
        let mount = json!({"name": "v", "mountPath": "/v", "readOnly": is_read_only});
        let pod = json!({
            "metadata": {"namespace": "ops", "name": name, "uid": name},
            "spec": {
                "containers": [{"name": "main", "image": name, "volumeMounts": [mount]}],
                "volumes": [{"name": "v", "hostPath": {"path": path}}],
            },
            "status": {"containerStatuses": [{"name": "main", "containerID": format!("containerd://id-{name}")}]},
        });
        NodePod::of(from_value(pod).unwrap())
    }

    fn layout() -> NodeLayout {
        NodeLayout {
            pods: "/var/lib/kubelet/pods".into(),
            layers: "/var/lib/containerd/overlayfs/snapshots".into(),
            logs: "/var/log/pods".into(),
            ..NodeLayout::default()
        }
    }

    fn owners_of(kind: EntryKind, layout: &NodeLayout, pods: &[NodePod]) -> Vec<Owner> {
        let areas = Ownership::of(layout, pods, "ours").areas.into_iter();
        areas.map(|(_, owner)| owner).filter(|owner| owner.kind == kind).collect()
    }

    #[test]
    fn a_host_path_is_a_pods_only_if_it_alone_may_write_there() {
        let pods = [
            with_host_path("writer", "/data/", false),
            with_host_path("reader", "/data", true),
            with_host_path("shipper", "/var/log", false),
            with_host_path("one", "/shared", false),
            with_host_path("two", "/shared", false),
        ];
        let [data, shared] = &owners_of(EntryKind::HostPath, &layout(), &pods)[..] else {
            panic!()
        };
        assert_eq!((data.path.as_deref(), data.pod.as_deref()), (Some("/data"), Some("writer")));
        assert_eq!(
            (&shared.pod, &shared.shared_by[..]),
            (&None, &["ops/one".to_owned(), "ops/two".into()][..])
        );
    }

    #[test]
    fn a_host_path_is_shared_by_a_pod_that_mounts_a_directory_above_it() {
        let pods =
            [with_host_path("outer", "/data", false), with_host_path("inner", "/data/a", false)];
        let [outer, inner] = &owners_of(EntryKind::HostPath, &layout(), &pods)[..] else {
            panic!()
        };
        assert_eq!(outer.pod.as_deref(), Some("outer"));
        assert_eq!(inner.shared_by, ["ops/inner", "ops/outer"]);
    }

    #[test]
    fn a_container_that_no_process_names_is_found_by_its_id_and_ours_is_left_out() {
        let container = |name: &str| NodeContainer {
            root: format!("/run/containerd/k8s.io/id-{name}/rootfs").into(),
            image_layers: vec![name.into()],
            ..NodeContainer::default()
        };
        let layout =
            NodeLayout { containers: vec![container("sandboxed"), container("ours")], ..layout() };
        let pods = ["sandboxed", "ours"].map(|name| with_host_path(name, "/", true));
        let [image] = &owners_of(EntryKind::Image, &layout, &pods)[..] else { panic!() };
        assert_eq!(image.image.as_deref(), Some("sandboxed"));
    }
}
