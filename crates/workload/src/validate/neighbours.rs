//! The rules for services that run at the same time: which of their keys must agree, which is
//! charged for the storage that they share, and whose tails each is measured under.

use std::collections::{HashMap, HashSet};

use units::Bytes;

use crate::mistake::{Checked, KeyPath, suggest};
use crate::{
    Content, Group, Mount, Pod, Service, StagedFile, Step, Tail, TailSource, Volume, VolumeKind,
    WatchedDir,
};

/// A file takes a whole number of the filesystem's blocks.
const BLOCK: u64 = 4096;

/// The parts of a service that depend on the other services in its pod.
struct PodDependent {
    watched: Vec<WatchedDir>,
    files_charge: Bytes,
    fs_group: Option<u32>,
}

/// Checks each pod, and fills in the parts of each service that depend on the rest of its pod.
pub fn join_pods(key_path: &KeyPath, services: &mut [Service], is_together: bool) -> Checked<()> {
    let mut by_service = HashMap::new();
    for pod in Pod::all(services, is_together) {
        check_pod(key_path, &pod)?;
        let mut charged_files = HashSet::new();
        // Init containers come last, so that a file which one shares with a container that keeps
        // running is charged to the latter.
        let init_containers =
            pod.services.iter().copied().filter(|service| !service.role.is_long_running());
        for service in pod.long_running().chain(init_containers) {
            let parts = PodDependent {
                watched: watched(&pod, service),
                files_charge: files_charge(&service.files, &mut charged_files),
                fs_group: pod.fs_group(),
            };
            by_service.insert(service.name.clone(), parts);
        }
    }
    for service in services {
        let Some(parts) = by_service.remove(&service.name) else { continue };
        service.watched = parts.watched;
        service.files_charge = parts.files_charge;
        if let Some(group) = parts.fs_group {
            give_to_group(&mut service.files, group);
        }
    }
    Ok(())
}

/// Lets `group` read each file that has no owner of its own, as the kubelet does for an `fsGroup`.
fn give_to_group(files: &mut [StagedFile], group: u32) {
    for file in files.iter_mut().filter(|file| file.owner.is_none()) {
        file.owner = Some(format!("0:{group}"));
        file.mode |= 0o440;
    }
}

fn check_pod(services: &KeyPath, pod: &Pod) -> Checked<()> {
    let name = pod.name;
    let mut kinds = HashMap::new();
    for service in &pod.services {
        let key_path = services.at(&service.name);
        key_path.require(
            service.pod.is_some() || !pod.is_shared(),
            format!(
                "other services are in the pod `{name}`: add pod = \"{name}\" here, or rename one"
            ),
        )?;
        key_path.at("network").require(
            service.network.is_none() || service.network.as_deref() == pod.network(),
            format!("the services of the pod `{name}` share one network: name the same one"),
        )?;
        key_path.at("runtime_class").require(
            service.runtime_class.is_none()
                || service.runtime_class.as_deref() == pod.runtime_class(),
            format!("the services of the pod `{name}` share one runtime class: name the same one"),
        )?;
        key_path.at("fs_group").require(
            service.fs_group.is_none() || service.fs_group == pod.fs_group(),
            format!("the services of the pod `{name}` share one fs_group: give the same one"),
        )?;
        for Volume { name: volume, kind } in service.mounts.iter().map(|mount| &mount.volume) {
            let first_kind = *kinds.entry(volume).or_insert(kind);
            key_path.require(
                kind == first_kind,
                format!("`{volume}` names two kinds of directory in the pod `{name}`: rename one"),
            )?;
        }
    }
    let key_path = services.at(&pod.services[0].name);
    key_path.at("init").require(
        pod.services.iter().any(|service| service.role.is_main()),
        "an init container or a sidecar needs a main one: give both the same `pod`",
    )?;
    let has_work = |service: &&Service| {
        // A server among other pods is measured while their steps run.
        let serves = pod.is_together && !service.is_idle();
        serves
            || !service.start_up.is_empty()
            || !service.steps.is_empty()
            || !service.tails.is_empty()
    };
    key_path.require(
        pod.services.iter().any(has_work),
        "there is nothing to measure: give this service `steps` or `tails`",
    )
}

/// Returns the emptyDirs whose sizes are read with `service`: those that it mounts, and those that
/// it is charged for.
fn watched(pod: &Pod, service: &Service) -> Vec<WatchedDir> {
    let mut watched = Vec::new();
    for volume in pod.volumes().into_iter().filter(|volume| volume.kind == VolumeKind::EmptyDir) {
        let is_mounted = mounts_volume(service, volume);
        let is_charged = match charged_service(pod, volume) {
            Some(charged) => charged.name == service.name,
            None => is_mounted,
        };
        if is_charged || is_mounted {
            let mounts_all_of_it =
                |mount: &&Mount| mount.volume == *volume && mount.sub_path.is_none();
            let path = match service.mounts.iter().find(mounts_all_of_it) {
                Some(mount) => mount.path.clone(),
                None => format!("(emptyDir {})", volume.name),
            };
            watched.push(WatchedDir { volume: volume.clone(), path, is_charged });
        }
    }
    watched
}

/// Returns the service that is charged for an emptyDir. Leaving init containers aside, it is the
/// first that mounts the emptyDir, or else the pod's first. Returns `None` for an emptyDir that is
/// private to an init container, which is then charged for it.
fn charged_service<'a>(pod: &Pod<'a>, volume: &Volume) -> Option<&'a Service> {
    let first_to_mount = pod.long_running().find(|service| mounts_volume(service, volume));
    let is_private = volume.shared_name().is_none();
    if is_private { first_to_mount } else { first_to_mount.or(pod.long_running().next()) }
}

fn mounts_volume(service: &Service, volume: &Volume) -> bool {
    service.mounts.iter().any(|mount| mount.volume == *volume)
}

/// Returns what the kubelet charges for one service's `files`, and adds them to `charged`.
///
/// A file that is in `charged` already, by name and content, costs nothing. Containers that have
/// the same file are taken to mount one ConfigMap, which is on the disk only once.
fn files_charge<'a>(files: &'a [StagedFile], charged: &mut HashSet<(&'a str, String)>) -> Bytes {
    let mut own_files = HashSet::new();
    let mut sizes = Vec::new();
    for file in files.iter().filter(|file| !file.is_secret) {
        let (identity, length) = identity_and_length(&file.content);
        let file_name = file.path.rsplit('/').next().unwrap_or_default();
        let key = (file_name, identity);
        if !charged.contains(&key) {
            sizes.push(Bytes(length.next_multiple_of(BLOCK)));
        }
        own_files.insert(key);
    }
    charged.extend(own_files);
    Bytes::saturating_total(sizes)
}

/// Returns a string that is equal for files of the same content, and the length of that content.
fn identity_and_length(content: &Content) -> (String, u64) {
    match content {
        Content::Text(text) => (text.clone(), text.len() as u64),
        Content::Local(path) => {
            let length = path.metadata().map_or(0, |metadata| metadata.len());
            (path.display().to_string(), length)
        }
        Content::Tar(_) => unreachable!("a service's files hold no tar"),
    }
}

/// Checks the services that each step claims to put to work. Then gives each service the tails of
/// the others in its group.
pub fn join_groups(key_path: &KeyPath, services: &mut [Service], is_together: bool) -> Checked<()> {
    for service in services.iter() {
        for step in service.all_steps() {
            let key_path = key_path.at(&service.name).at("steps");
            check_loads(&key_path, service, step, services, is_together)?;
        }
    }
    let mut by_service = HashMap::new();
    for group in Group::all(services, is_together) {
        for service in group.long_running() {
            by_service.insert(service.name.clone(), neighbours_tails(&group, service));
        }
    }
    for service in services {
        service.tails.extend(by_service.remove(&service.name).unwrap_or_default());
    }
    Ok(())
}

/// Checks that `step` can reach each service that its `loads` claims to put to work. A false claim
/// would silence the warning that the service was measured with no load.
fn check_loads(
    key_path: &KeyPath,
    service: &Service,
    step: &Step,
    all: &[Service],
    is_together: bool,
) -> Checked<()> {
    let has_network = |one: &Service| {
        all.iter().any(|other| other.pod_name() == one.pod_name() && other.network.is_some())
    };
    for name in &step.loads {
        let subject = format!("step \"{}\" loads `{name}`", step.name);
        let Some(loaded) = all.iter().find(|other| other.name == *name) else {
            let hint = suggest(name, all.iter().map(|other| other.name.as_str()));
            return Err(key_path.mistake(format!("{subject}, which is no service: {hint}")));
        };
        let can_reach = is_together
            || loaded.pod_name() == service.pod_name()
            || (has_network(service) && has_network(loaded));
        key_path.require(
            can_reach,
            format!("{subject}, which it cannot reach: set `together = true` at the top"),
        )?;
    }
    Ok(())
}

/// Returns a copy, for `service`, of each measured or projected tail of the others in its group.
/// Load in one container can fill another's layer and logs, so every container that is still
/// running is measured under every tail.
fn neighbours_tails(group: &Group, service: &Service) -> Vec<Tail> {
    let mut tails = Vec::new();
    for other in group.long_running().filter(|other| other.name != service.name) {
        for tail in &other.tails {
            let source = match &tail.source {
                TailSource::Measured(_) | TailSource::Restarts(_) => TailSource::Neighbours,
                TailSource::Projected(projection) => TailSource::Projected(projection.clone()),
                _ => continue,
            };
            let name = tail.name_beside(&other.name);
            tails.push(Tail { name, source, reason: tail.reason.clone(), ..*tail });
        }
    }
    tails
}
