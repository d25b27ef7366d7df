//! Which container in manifests a service means, and whether it runs the measured image.

use oci_spec::distribution::Reference;

use super::GateError;
use crate::record::ServiceRecord;
use crate::targets::{Container, Pod, listed};

/// One container among a list of pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ContainerId {
    pub pod: usize,
    pub index: usize,
}

impl ContainerId {
    pub fn all(pods: &[Pod]) -> impl Iterator<Item = Self> {
        let of_pod =
            |pod: usize| (0..pods[pod].containers.len()).map(move |index| Self { pod, index });
        (0..pods.len()).flat_map(of_pod)
    }

    pub fn get(self, pods: &[Pod]) -> &Container {
        &pods[self.pod].containers[self.index]
    }

    pub fn title(self, pods: &[Pod]) -> String {
        pods[self.pod].title_of(self.index)
    }

    pub fn titles(ids: impl IntoIterator<Item = Self>, pods: &[Pod]) -> String {
        listed(ids.into_iter().map(|id| id.title(pods)).collect())
    }
}

/// The containers that `service` may mean, among those of its `object`.
pub fn named(pods: &[Pod], service: &ServiceRecord) -> Vec<ContainerId> {
    let policy = &service.policy;
    let is_in_object = |id: &ContainerId| {
        let object = pods[id.pod].object.as_ref();
        policy.object.as_ref().is_none_or(|wanted| object.is_some_and(|o| o.is_named(wanted)))
    };
    let with_name = |name: &String| -> Vec<_> {
        ContainerId::all(pods)
            .filter(is_in_object)
            .filter(|id| id.get(pods).name == *name)
            .collect()
    };
    // The agent-env chart names a container after its key in the values file.
    let key = policy.values_key.as_ref().filter(|key| !key.starts_with('.'));
    let names = match &policy.container {
        _ if policy.is_key_given && key.is_some() => [key, None],
        Some(name) => [Some(name), None],
        None => [Some(&service.name), key],
    };
    names.into_iter().flatten().map(with_name).find(|ids| !ids.is_empty()).unwrap_or_default()
}

/// The one container that `service` means.
pub fn only_named(pods: &[Pod], service: &ServiceRecord) -> Result<ContainerId, GateError> {
    let policy = &service.policy;
    let given =
        policy.values_key.as_ref().filter(|key| policy.is_key_given && !key.starts_with('.'));
    let name = given.or(policy.container.as_ref()).unwrap_or(&service.name).clone();
    match named(pods, service)[..] {
        [id] => Ok(id),
        [] if pods.is_empty() => Err(GateError::NoPods),
        [] => {
            let object = service.policy.object.as_ref().map(|object| format!(" in {object}"));
            Err(GateError::NoContainer {
                wanted: format!("container `{name}`{}", object.unwrap_or_default()),
                found: ContainerId::titles(ContainerId::all(pods), pods),
            })
        }
        ref several => {
            let title = |id: &ContainerId| {
                let namespace = pods[id.pod].object.as_ref().and_then(|o| o.namespace.as_ref());
                namespace.map(|name| format!("{name}/")).unwrap_or_default() + &id.title(pods)
            };
            Err(GateError::SeveralContainers {
                name,
                found: listed(several.iter().map(title).collect()),
            })
        }
    }
}

/// `nginx` and `docker.io/library/nginx:latest` are one image.
pub fn runs_image_of(container: &Container, service: &ServiceRecord) -> bool {
    let Some(image) = &container.image else { return false };
    let (Ok(runs), Ok(measured)) = (image.parse::<Reference>(), service.image.parse::<Reference>())
    else {
        return *image == service.image;
    };
    if let Some(digest) = runs.digest() {
        // On the containerd store, an image's id is its digest.
        if digest == service.image_id || measured.digest().is_some() {
            return digest == service.image_id || measured.digest() == Some(digest);
        }
    }
    (runs.registry(), runs.repository(), runs.tag())
        == (measured.registry(), measured.repository(), measured.tag())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_image_has_several_spellings() {
        let [a, b] = ["a", "b"].map(|digit| format!("sha256:{}", digit.repeat(64)));
        for (runs, measured, is_same) in [
            ("nginx".into(), "docker.io/library/nginx:latest".into(), true),
            ("nginx:1".into(), "nginx:2".into(), false),
            ("ghcr.io/x/nginx:1".into(), "x/nginx:1".into(), false),
            (format!("nginx:1@{b}"), "nginx:1".into(), true),
            (format!("nginx:1@{b}"), format!("nginx:1@{a}"), false),
            (format!("nginx@{a}"), "nginx:1".into(), true),
            (format!("nginx@{b}"), "nginx:1".to_owned(), false),
        ] {
            let container = Container { image: Some(runs), ..Default::default() };
            let service =
                ServiceRecord { image: measured, image_id: a.clone(), ..Default::default() };
            assert_eq!(runs_image_of(&container, &service), is_same, "{:?}", container.image);
        }
    }
}
