//! Guesses a pod's workload from its name, for where its owners cannot be looked up.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::RunningPod;

/// Controllers end a pod's name with one of these: a random part, which may follow a ReplicaSet's hash
/// or a CronJob's time; or a StatefulSet's number. The random letters have no vowel.
static ADDED_BY_A_CONTROLLER: LazyLock<Regex> = LazyLock::new(|| {
    let letter = "[bcdfghjklmnpqrstvwxz2-9]";
    let pattern = format!(r"((-{letter}{{6,10}}|-\d{{8,}})?-{letter}{{5}}|-\d+)$");
    Regex::new(&pattern).expect("a valid pattern")
});

/// `pod` is the pod of that `name`, if it still exists. One with no owner is a workload of its own.
pub fn workload_name<'a>(name: &'a str, pod: Option<&RunningPod>) -> &'a str {
    match ADDED_BY_A_CONTROLLER.find(name) {
        Some(ending) if pod.is_none_or(|pod| pod.owner.is_some()) => &name[..ending.start()],
        _ => name,
    }
}
