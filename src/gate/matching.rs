//! Which container in manifests a service means, and whether it runs the measured image.

use oci_spec::distribution::Reference;

use super::GateError;
use super::destination::Destination;
use crate::targets::{TargetContainer, TargetPod, listed};

/// The position of one container in a list of pods: which pod, and which of its containers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ContainerId {
    pub pod: usize,
    pub index: usize,
}

impl ContainerId {
    pub fn all(pods: &[TargetPod]) -> impl Iterator<Item = Self> {
        let of_pod =
            |pod: usize| (0..pods[pod].containers.len()).map(move |index| Self { pod, index });
        (0..pods.len()).flat_map(of_pod)
    }

    pub fn get(self, pods: &[TargetPod]) -> &TargetContainer {
        &pods[self.pod].containers[self.index]
    }

    pub fn title(self, pods: &[TargetPod]) -> String {
        pods[self.pod].title_of(self.index)
    }

    pub fn titles(ids: impl IntoIterator<Item = Self>, pods: &[TargetPod]) -> String {
        listed(ids.into_iter().map(|id| id.title(pods)).collect())
    }
}

/// Returns the containers that `destination` may mean.
pub fn named(pods: &[TargetPod], destination: Destination) -> Vec<ContainerId> {
    let service = destination.need.service.as_str();
    let object = destination.object();
    if let Some(key) = destination.container_key() {
        return named_by_key(pods, key, destination);
    }
    if destination.also_key.is_some() {
        return Vec::new();
    }
    if let Some(container) = destination.container() {
        return containers_in(pods, object, |found| found.name == container);
    }
    let namesakes = containers_in(pods, object, |found| found.name == service);
    if !namesakes.is_empty() {
        return namesakes;
    }
    // A figure for a whole pod has no container's name, and any lasting container can request it.
    if destination.need.is_unnamed && object.is_some() {
        let mut lasting = containers_in(pods, object, |found| !found.is_init);
        lasting.dedup_by_key(|id| id.pod);
        return lasting;
    }
    // The agent-env chart names a container after its key in the values file.
    containers_in(pods, object, |found| Some(found.name.as_str()) == destination.values_key())
}

/// Returns the containers that `key` names. A key is `CONTAINER`, `Kind/name/CONTAINER`, or
/// `Kind/name` for the object's main container.
fn named_by_key(pods: &[TargetPod], key: &str, destination: Destination) -> Vec<ContainerId> {
    let Some((object, container)) = key.rsplit_once('/') else {
        return containers_in(pods, destination.object(), |found| found.name == key);
    };
    let in_object = containers_in(pods, Some(object), |found| found.name == container);
    if !in_object.is_empty() {
        return in_object;
    }
    containers_in(pods, Some(key), |found| !found.is_init)
}

fn containers_in(
    pods: &[TargetPod],
    object: Option<&str>,
    is_wanted: impl Fn(&TargetContainer) -> bool,
) -> Vec<ContainerId> {
    let is_in_object = |id: &ContainerId| {
        let owner = pods[id.pod].object.as_ref();
        object.is_none_or(|wanted| owner.is_some_and(|owner| owner.is_named(wanted)))
    };
    ContainerId::all(pods).filter(is_in_object).filter(|id| is_wanted(id.get(pods))).collect()
}

/// Returns the one container that `destination` means, or an error if there are none or several.
pub fn only_named(pods: &[TargetPod], destination: Destination) -> Result<ContainerId, GateError> {
    let given = destination.container_key().or(destination.also_key).or(destination.container());
    let name = given.unwrap_or(&destination.need.service).to_owned();
    match named(pods, destination)[..] {
        [id] => Ok(id),
        [] if pods.is_empty() => Err(GateError::NoPods),
        [] => {
            let object = destination.object().map(|object| format!(" in {object}"));
            Err(GateError::NoContainer {
                wanted: format!("container `{name}`{}", object.unwrap_or_default()),
                found: ContainerId::titles(ContainerId::all(pods), pods),
            })
        }
        ref several => {
            let title = |id: &ContainerId| {
                let object = pods[id.pod].object.as_ref();
                match object.and_then(|object| object.namespace.as_ref()) {
                    Some(namespace) => format!("{namespace}/{}", id.title(pods)),
                    None => id.title(pods),
                }
            };
            Err(GateError::SeveralContainers {
                name,
                found: listed(several.iter().map(title).collect()),
            })
        }
    }
}

/// Says whether `container` runs the image that was measured, whose name was `measured_image` and
/// whose id was `measured_id`. One image has several spellings, such as `nginx` and
/// `docker.io/library/nginx:latest`.
pub fn runs_image(container: &TargetContainer, measured_image: &str, measured_id: &str) -> bool {
    let Some(image) = &container.image else { return false };
    let Ok(runs) = image.parse::<Reference>() else { return image == measured_image };
    let Ok(measured) = measured_image.parse::<Reference>() else { return image == measured_image };
    if let Some(digest) = runs.digest() {
        // On the containerd store, an image's id is its digest.
        if digest == measured_id || measured.digest().is_some() {
            return digest == measured_id || measured.digest() == Some(digest);
        }
    }
    runs.registry() == measured.registry()
        && runs.repository() == measured.repository()
        && runs.tag() == measured.tag()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_image_has_several_spellings() {
        let [a, b] = ["a", "b"].map(|digit| format!("sha256:{}", digit.repeat(64)));
        for (runs, measured, is_same) in [
            ("nginx".into(), "docker.io/library/nginx:latest".to_owned(), true),
            ("nginx:1".into(), "nginx:2".into(), false),
            ("ghcr.io/x/nginx:1".into(), "x/nginx:1".into(), false),
            (format!("nginx:1@{b}"), "nginx:1".into(), true),
            (format!("nginx:1@{b}"), format!("nginx:1@{a}"), false),
            (format!("nginx@{a}"), "nginx:1".into(), true),
            (format!("nginx@{b}"), "nginx:1".to_owned(), false),
        ] {
            let container = TargetContainer { image: Some(runs), ..Default::default() };
            assert_eq!(runs_image(&container, &measured, &a), is_same, "{:?}", container.image);
        }
    }
}
