//! Works out a pod's `activeDeadlineSeconds`. It is longer than the measurement can take, so it
//! ends the pod only if layersize was killed.

use std::time::Duration;

use units::Span;
use workload::{Action, Group, LONGEST_WAIT_FOR_QUIET, Pod, Service, Step, Tail};

/// The deadline leaves this much time for our own work around the steps.
const SPARE_TIME: Duration = Duration::from_secs(900);
/// The kubelet waits at most this long before it starts a container again.
pub const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);
/// The deadline allows for this many restarts of a server that ends before the others are ready.
const EARLY_RESTARTS: u32 = 10;

/// Returns the `activeDeadlineSeconds` for the pods in `group`, which run at the same time. They
/// share one deadline, since all of them run until the last step of any.
pub fn deadline_seconds(group: &Group, pod_timeout: Span) -> i32 {
    let mut total = SPARE_TIME;
    for pod in &group.pods {
        total += pod_timeout.duration();
        for service in &pod.services {
            total += longest_life(pod, service, pod_timeout.duration());
        }
    }
    total.as_secs().try_into().unwrap_or(i32::MAX)
}

fn longest_life(pod: &Pod, service: &Service, time_to_open: Duration) -> Duration {
    let first_life = time_to_open + service.all_steps().map(longest_time).sum::<Duration>();
    let after_restart = service.start_up.iter().chain(service.steps.first()).map(longest_time);
    let later_life = LONGEST_BACK_OFF + LONGEST_WAIT_FOR_QUIET.duration() + after_restart.sum();
    let in_tails: u32 = service.tails.iter().filter_map(Tail::restarts).sum();
    let early =
        if pod.serves_others() { LONGEST_BACK_OFF * EARLY_RESTARTS } else { Duration::ZERO };
    first_life + later_life * in_tails + early
}

fn longest_time(step: &Step) -> Duration {
    if let Action::Wait(time) = step.action { time.duration() } else { step.timeout.duration() }
}
