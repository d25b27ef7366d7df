//! Decides which pods count as one workload.

use std::collections::HashMap;
use std::sync::LazyLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use model::identity::ContainerRef;
use regex_lite::Regex;

/// Kubernetes makes the random parts of names from these characters, so that they spell no word.
const RANDOM: &str = "[bcdfghjklmnpqrstvwxz2456789]";

/// The controller of each ReplicaSet and Job. One that is known to have none has `None`.
pub type Parents = HashMap<ContainerRef, Option<ContainerRef>>;

pub fn controller_of(metadata: &ObjectMeta) -> Option<ContainerRef> {
    let mut owners = metadata.owner_references.iter().flatten();
    let owner = owners.find(|owner| owner.controller == Some(true))?;
    Some(ContainerRef::new(
        metadata.namespace.as_deref().unwrap_or_default(),
        &owner.kind,
        &owner.name,
    ))
}

/// Names the pod's top owner, or the pod itself if it has no owner.
pub fn top_owner(
    namespace: &str,
    pod: &str,
    owner: Option<&ContainerRef>,
    parents: &Parents,
) -> ContainerRef {
    let Some(owner) = owner.filter(|owner| !owner.is_kind("Node")) else {
        return ContainerRef::new(namespace, "Pod", pod);
    };
    let parent = parents.get(owner).cloned().unwrap_or_else(|| guess_parent(owner));
    parent.unwrap_or_else(|| owner.clone())
}

/// Guesses a pod's top owner from the endings that controllers add to names.
pub fn guess_owner(namespace: &str, pod: &str) -> ContainerRef {
    static ENDING: LazyLock<Regex> = LazyLock::new(|| {
        let of_parent = format!("-{RANDOM}{{6,10}}|-[0-9]{{8,}}");
        pattern(&format!("(({of_parent})?-{RANDOM}{{5}}|-[0-9]{{1,4}})$"))
    });
    ContainerRef {
        namespace: Some(namespace.to_owned()),
        ..ContainerRef::named(&ENDING.replace(pod, ""))
    }
}

pub fn is_named_like_a_cron_jobs_pod(pod: &str) -> bool {
    static ENDING: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!("-[0-9]{{8,}}-{RANDOM}{{5}}$")));
    ENDING.is_match(pod)
}

/// Guesses the controller of a ReplicaSet or a Job that is gone, or that we may not read.
fn guess_parent(owner: &ContainerRef) -> Option<ContainerRef> {
    static HASH: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^{RANDOM}{{6,10}}$")));
    let (name, ending) = owner.name.rsplit_once('-')?;
    let is_a_time = ending.len() >= 8 && ending.bytes().all(|byte| byte.is_ascii_digit());
    let kind = match owner.kind.as_deref()? {
        "ReplicaSet" if HASH.is_match(ending) => "Deployment",
        "Job" if is_a_time => "CronJob",
        _ => return None,
    };
    Some(ContainerRef::new(owner.namespace.as_deref()?, kind, name))
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_loses_only_what_a_controller_added() {
        for (pod, group) in [
            ("web-7d4b9c8f6d-x2k9p", "web"),
            ("backup-29123456-x2k9p", "backup"),
            ("node-agent-x2k9p", "node-agent"),
            ("db-12", "db"),
            ("my-redis", "my-redis"),
        ] {
            assert_eq!(guess_owner("evals", pod).name, group);
        }
    }

    #[test]
    fn a_known_parent_goes_before_a_guess() {
        let owner = ContainerRef::new("evals", "ReplicaSet", "web-7d4b9c8f6d");
        let object = |parents: &Parents| top_owner("evals", "p", Some(&owner), parents).to_string();
        assert_eq!(object(&Parents::new()), "Deployment/web");
        assert_eq!(object(&Parents::from([(owner.clone(), None)])), "ReplicaSet/web-7d4b9c8f6d");
    }
}
