//! Chooses the images that our pod may run. It needs a shell to take the agent in, and that shell
//! gets the run of the node, so it must come from an image that is trusted with as much already.

use std::cmp::Reverse;

use k8s_openapi::api::core::v1::ContainerImage;

use super::owners::NodePod;

/// Nothing tells which images have a shell, so the pod has a container for each of this many.
const MOST_CANDIDATES: usize = 6;
const OFFICIAL_PREFIXES: [&str; 2] = ["docker.io/library/", "public.ecr.aws/docker/library/"];

/// Returns Docker's official images, and then those of the pods that are trusted. Among each, those
/// in use go first, since a kubelet under pressure deletes the rest. Larger ones are likelier to have
/// a shell.
pub fn candidates(on_node: &[ContainerImage], pods: &[NodePod]) -> Vec<String> {
    let mut ranked = Vec::new();
    for image in on_node {
        let names = image.names.as_deref().unwrap_or_default();
        let users = pods.iter().filter(|one| !one.pod.has_ended && one.pod.on_node.runs(names));
        let is_unused = users.clone().next().is_none();
        let is_trusted = users.clone().any(|pod| pod.is_trusted);
        let usable = names.iter().filter(|name| is_trusted || is_official(name));
        if let Some(name) = usable.min_by_key(|name| name.contains('@')) {
            ranked.push((!is_official(name), is_unused, Reverse(image.size_bytes), name.clone()));
        }
    }
    ranked.sort();
    ranked.into_iter().take(MOST_CANDIDATES).map(|(.., name)| name).collect()
}

fn is_official(name: &str) -> bool {
    // containerd gives this name to what was imported, and it cannot be run by that name.
    OFFICIAL_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) && !name.contains("/import-")
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_tenants_image_never_gets_the_node() {
        let pod = |namespace: &str, image: &str| {
            let spec = json!({"containers": [{"name": "main", "image": image}]});
            NodePod::of(
                from_value(json!({"metadata": {"namespace": namespace}, "spec": spec})).unwrap(),
            )
        };
        let pods = [
            pod("shop", "ghcr.io/shop/web:1"),
            pod("kube-system", "quay.io/cni:1"),
            pod("shop", "redis:7"),
        ];
        let names = [
            "ghcr.io/shop/web:1",
            "quay.io/cni:1",
            "docker.io/library/alpine:3",
            "docker.io/library/redis:7",
        ];
        let on_node = names.map(|name| from_value(json!({"names": [name]})).unwrap());
        assert_eq!(candidates(&on_node, &pods), [names[3], names[2], names[1]]);
    }
}
