//! Kubernetes's rule for adding up the containers of a pod.

use crate::record::Role;

/// Gives the most that a pod holds at once, from each container's own amount, in the order in which
/// they start. Init containers run one at a time, beside only the sidecars before them.
pub fn most_at_once(containers: impl IntoIterator<Item = (Role, u64)>) -> u64 {
    let mut of_lasting_containers = 0_u64;
    let mut highest = 0;
    for (role, own) in containers {
        let sum = of_lasting_containers.saturating_add(own);
        highest = highest.max(sum);
        if role.is_long_running() {
            of_lasting_containers = sum;
        }
    }
    highest
}
