//! Decides which pods count as one workload.

use std::collections::HashMap;
use std::sync::LazyLock;

use indexmap::IndexMap;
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

/// Matches the ending that controllers add to a pod's name. Its groups are a ReplicaSet's hash, a
/// CronJob's time and a StatefulSet's number.
static ENDING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!("(?:(?:(-{RANDOM}{{6,10}})|(-[0-9]{{8,}}))?-{RANDOM}{{5}}|(-[0-9]{{1,4}}))$"))
});

/// Guesses a pod's top owner from its name.
pub fn guess_owner(namespace: &str, pod: &str) -> ContainerRef {
    ContainerRef {
        namespace: Some(namespace.to_owned()),
        ..ContainerRef::named(&ENDING.replace(pod, ""))
    }
}

/// Finds the workload of a pod that is gone, by the names of other pods.
pub struct Siblings<Sibling> {
    by_likeness: HashMap<Likeness, IndexMap<ContainerRef, Sibling>>,
}

/// What the names of one workload's pods have in common: the owner that they suggest, and which
/// groups of their ending they have. `None` stands for any ending.
type Likeness = (ContainerRef, Option<Vec<bool>>);

fn likenesses_of(namespace: &str, pod: &str) -> [Likeness; 2] {
    let groups = ENDING.captures(pod).map(|found| found.iter().map(|one| one.is_some()).collect());
    let owner = guess_owner(namespace, pod);
    [(owner.clone(), Some(groups.unwrap_or_default())), (owner, None)]
}

impl<Sibling: Copy> Siblings<Sibling> {
    /// Takes each pod's namespace, its name, its workload, and what a caller keeps of it.
    pub fn among<'a>(
        pods: impl Iterator<Item = (&'a str, &'a str, &'a ContainerRef, Sibling)>,
    ) -> Self {
        let mut by_likeness = HashMap::<_, IndexMap<_, _>>::new();
        for (namespace, name, group, sibling) in pods {
            for likeness in likenesses_of(namespace, name) {
                by_likeness.entry(likeness).or_default().insert(group.clone(), sibling);
            }
        }
        Self { by_likeness }
    }

    /// Returns a pod of each workload whose pods are named most like `pod`. Where names cannot tell
    /// two workloads apart both are returned, since a floor on the wrong one would leave the other short.
    pub fn of(
        &self,
        namespace: &str,
        pod: &str,
    ) -> impl Iterator<Item = (&ContainerRef, Sibling)> + use<'_, Sibling> {
        let nearest =
            likenesses_of(namespace, pod).iter().find_map(|one| self.by_likeness.get(one));
        nearest.into_iter().flatten().map(|(group, sibling)| (group, *sibling))
    }
}

pub fn is_named_like_a_cron_jobs_pod(pod: &str) -> bool {
    ENDING.captures(pod).is_some_and(|found| found.get(2).is_some())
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
    fn a_gone_pod_belongs_to_the_workloads_whose_pods_are_named_like_it() {
        let pods = [
            ("Deployment", "web-7d4b9c8f6d-x2k9p"),
            ("Job", "web-x2k9p"),
            ("DaemonSet", "web-zzzzz"),
        ];
        let pods = pods.map(|(kind, name)| (ContainerRef::new("evals", kind, "web"), kind, name));
        let siblings =
            Siblings::among(pods.iter().map(|(group, kind, name)| ("evals", *name, group, *kind)));
        let kinds_of = |pod| Vec::from_iter(siblings.of("evals", pod).map(|(_, kind)| kind));
        assert_eq!(kinds_of("web-5465bb89dc-bbbbb"), ["Deployment"]);
        assert_eq!(kinds_of("web-bbbbb"), ["Job", "DaemonSet"]);
        assert_eq!(kinds_of("web-0").len(), 3);
        assert!(kinds_of("db-bbbbb").is_empty());
    }

    #[test]
    fn a_known_parent_goes_before_a_guess() {
        let owner = ContainerRef::new("evals", "ReplicaSet", "web-7d4b9c8f6d");
        let object = |parents: &Parents| top_owner("evals", "p", Some(&owner), parents).to_string();
        assert_eq!(object(&Parents::new()), "Deployment/web");
        assert_eq!(object(&Parents::from([(owner.clone(), None)])), "ReplicaSet/web-7d4b9c8f6d");
    }
}
