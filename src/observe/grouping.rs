//! Decides which pods count as one workload.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::pod::Owner;

/// The identity that the pods of one workload share: their top owner, or the value of a label.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Group {
    pub name: String,
    /// The kind of the pods' top owner, such as Deployment. It is `None` if the pods are grouped by
    /// a label's value, or by a guess from their names.
    pub kind: Option<String>,
    /// The namespace of the pods' owner. It is `None` for pods that are grouped by a label's value,
    /// which spans all namespaces.
    pub namespace: Option<String>,
}

impl Group {
    pub fn of_label(value: &str) -> Self {
        Self { name: value.to_owned(), kind: None, namespace: None }
    }

    pub fn of_owner(namespace: &str, owner: Owner) -> Self {
        Self { name: owner.name, kind: Some(owner.kind), namespace: Some(namespace.to_owned()) }
    }

    /// Guesses a pod's top owner from the endings that controllers add to names.
    pub fn guessed_from_name(namespace: &str, pod: &str) -> Self {
        static ENDING: LazyLock<Regex> = LazyLock::new(|| {
            let of_parent = format!("-{RANDOM}{{6,10}}|-[0-9]{{8,}}");
            pattern(&format!("(({of_parent})?-{RANDOM}{{5}}|-[0-9]{{1,4}})$"))
        });
        let name = ENDING.replace(pod, "").into_owned();
        Self { name, kind: None, namespace: Some(namespace.to_owned()) }
    }

    /// Returns the pods' owner as a workload file's `object` would name it: `Kind/name`, or only
    /// the name if the kind is unknown.
    pub fn as_object(&self) -> String {
        match &self.kind {
            Some(kind) => format!("{kind}/{}", self.name),
            None => self.name.clone(),
        }
    }
}

/// Kubernetes makes the random parts of names from these characters, so that they spell no word.
const RANDOM: &str = "[bcdfghjklmnpqrstvwxz2456789]";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// The controllers of ReplicaSets and Jobs, under their namespace and name. One that is known to
/// have no controller has `None`.
pub type Parents = HashMap<(String, Owner), Option<Owner>>;

/// Returns the group of the pod's top owner, or of the pod itself if it has no owner.
pub fn by_owner(namespace: &str, pod: &str, owner: Option<&Owner>, parents: &Parents) -> Group {
    let Some(owner) = owner.filter(|owner| owner.kind != "Node") else {
        return Group::of_owner(namespace, Owner { kind: "Pod".into(), name: pod.to_owned() });
    };
    let parent = match parents.get(&(namespace.to_owned(), owner.clone())) {
        Some(known) => known.clone(),
        None => guess_parent(owner),
    };
    Group::of_owner(namespace, parent.unwrap_or_else(|| owner.clone()))
}

/// Guesses the controller of a ReplicaSet or a Job that is gone, or that we may not read.
fn guess_parent(owner: &Owner) -> Option<Owner> {
    static HASH: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^{RANDOM}{{6,10}}$")));
    let (name, ending) = owner.name.rsplit_once('-')?;
    let is_a_time = ending.len() >= 8 && ending.bytes().all(|byte| byte.is_ascii_digit());
    let kind = match owner.kind.as_str() {
        "ReplicaSet" if HASH.is_match(ending) => "Deployment",
        "Job" if is_a_time => "CronJob",
        _ => return None,
    };
    Some(Owner { kind: kind.to_owned(), name: name.to_owned() })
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
            assert_eq!(Group::guessed_from_name("evals", pod).name, group);
        }
    }

    #[test]
    fn a_known_parent_goes_before_a_guess() {
        let owner = Owner { kind: "ReplicaSet".into(), name: "web-7d4b9c8f6d".into() };
        let object = |parents: &Parents| by_owner("evals", "p", Some(&owner), parents).as_object();
        assert_eq!(object(&Parents::new()), "Deployment/web");
        let without_parent = Parents::from([(("evals".into(), owner.clone()), None)]);
        assert_eq!(object(&without_parent), "ReplicaSet/web-7d4b9c8f6d");
    }
}
