//! What follows from services being in one pod: what must agree, and who is charged for what.

use std::collections::{HashMap, HashSet};

use super::mistake::{Checked, Place};
use super::{Content, Pod, Service, StagedFile, Tail, TailSource, Volume, VolumeKind, WatchedDir};
use crate::units::Bytes;

const BLOCK: u64 = 4096;

/// What one service gets from its pod.
struct Share {
    watched: Vec<WatchedDir>,
    files_charge: Bytes,
    neighbours_tails: Vec<Tail>,
}

pub fn join_pods(place: &Place, services: &mut [Service]) -> Checked<()> {
    let mut shares = HashMap::new();
    for pod in Pod::all(services) {
        check(place, &pod)?;
        let mut charged_files = HashSet::new();
        // Lasting ones first, so that a file which an init container has too is charged to them.
        for service in pod.lasting().chain(pod.services.iter().copied().filter(|s| !s.role.lasts()))
        {
            let share = Share {
                watched: watched(&pod, service),
                files_charge: files_charge(&service.files, &mut charged_files),
                neighbours_tails: neighbours_tails(&pod, service),
            };
            shares.insert(service.name.clone(), share);
        }
    }
    for service in services {
        let Some(share) = shares.remove(&service.name) else { continue };
        (service.watched, service.files_charge) = (share.watched, share.files_charge);
        service.tails.extend(share.neighbours_tails);
    }
    Ok(())
}

fn check(services: &Place, pod: &Pod) -> Checked<()> {
    let (name, mut kinds) = (pod.name, HashMap::new());
    for service in &pod.services {
        let place = services.at(&service.name);
        place.require(
            service.pod.is_some() || !pod.is_shared(),
            format!(
                "other services are in the pod `{name}`: add pod = \"{name}\" here, or rename one"
            ),
        )?;
        place.at("network").require(
            service.network.is_none() || service.network.as_deref() == pod.network(),
            format!("the services of the pod `{name}` share one network: name the same one"),
        )?;
        place.at("runtime_class").require(
            service.runtime_class.is_none()
                || service.runtime_class.as_deref() == pod.runtime_class(),
            format!("the services of the pod `{name}` share one runtime class: name the same one"),
        )?;
        for Volume { name: volume, kind } in service.mounts.iter().map(|mount| &mount.volume) {
            place.require(
                *kinds.entry(volume).or_insert(kind) == kind,
                format!("`{volume}` names two kinds of directory in the pod `{name}`: rename one"),
            )?;
        }
    }
    let place = services.at(&pod.services[0].name);
    place.at("init").require(
        pod.services.iter().any(|service| service.role.is_main()),
        "an init container or a sidecar needs a main one: give both the same `pod`",
    )?;
    let has_work =
        |s: &&Service| s.start_up.is_some() || !s.steps.is_empty() || !s.tails.is_empty();
    place.require(
        pod.services.iter().any(has_work),
        "there is nothing to measure: give this service `steps` or `tails`",
    )
}

/// An emptyDir goes to the first lasting service that mounts it, or else to the pod's first.
fn watched(pod: &Pod, service: &Service) -> Vec<WatchedDir> {
    let mut watched = Vec::new();
    for volume in pod.volumes().into_iter().filter(|volume| volume.kind == VolumeKind::EmptyDir) {
        let mounts_it = |service: &&Service| service.mounts.iter().any(|m| m.volume == *volume);
        let is_private = volume.shared_name().is_none();
        let owner = pod.lasting().find(mounts_it).or(pod.lasting().next().filter(|_| !is_private));
        let is_charged = owner.map_or(mounts_it(&service), |owner| owner.name == service.name);
        if is_charged || mounts_it(&service) {
            let whole = service.mounts.iter().find(|m| m.volume == *volume && m.sub_path.is_none());
            let path = whole.map_or(format!("(emptyDir {})", volume.name), |m| m.path.clone());
            watched.push(WatchedDir { volume: volume.clone(), path, is_charged });
        }
    }
    watched
}

/// Containers that have the same file are taken to mount one ConfigMap.
fn files_charge<'a>(files: &'a [StagedFile], charged: &mut HashSet<(&'a str, String)>) -> Bytes {
    let mut own = HashSet::new();
    let sizes = files.iter().filter(|file| !file.is_secret).map(|file| {
        let (identity, length) = match &file.content {
            Content::Text(text) => (text.clone(), text.len() as u64),
            Content::Local(path) => {
                (path.display().to_string(), path.metadata().map_or(0, |m| m.len()))
            }
            Content::Tar(_) => unreachable!("a service's files hold no tar"),
        };
        let key = (file.path.rsplit('/').next().unwrap_or_default(), identity);
        let is_new = !charged.contains(&key);
        own.insert(key);
        Bytes(if is_new { length.next_multiple_of(BLOCK) } else { 0 })
    });
    let total = Bytes::saturating_total(sizes);
    charged.extend(own);
    total
}

/// Load in one container fills another's layer and logs, so each is measured under every tail.
fn neighbours_tails(pod: &Pod, service: &Service) -> Vec<Tail> {
    let others = pod.lasting().filter(|other| service.role.lasts() && other.name != service.name);
    let tails = others.flat_map(|other| other.tails.iter().map(move |tail| (other, tail)));
    let mirrored = tails.filter_map(|(other, tail)| {
        let source = match &tail.source {
            TailSource::Measured(_) => TailSource::Neighbours,
            TailSource::Projected(projection) => TailSource::Projected(projection.clone()),
            _ => return None,
        };
        let name = tail.name_beside(&other.name);
        Some(Tail { name, source, reason: tail.reason.clone(), ..*tail })
    });
    mirrored.collect()
}
