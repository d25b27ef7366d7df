//! Keeps all the services that run at the same time in step with each other.

use std::cell::{Cell, RefCell};

use model::record::{Failure, FailureKind};
use tokio::sync::Barrier;
use tokio_util::sync::CancellationToken;
use workload::{Group, Pod, Service};

use super::readiness::Readiness;
use super::trends::StepTime;

pub struct GroupCoordinator<'a> {
    pub group: &'a Group<'a>,
    /// The token that stops all the services that run at the same time. An interrupt cancels it,
    /// and so does the first failure among them.
    pub stop: CancellationToken,
    first_to_fail: Cell<Option<&'a Service>>,
    /// The point at which all the long-running services wait for each other.
    meeting: Barrier,
    pub readiness: Readiness<'a>,
    /// Whether the tail (a piece of rare extra work) that one service is running turned out to be
    /// optional and missing from its image. The other services then record nothing for it.
    pub is_tail_absent: Cell<bool>,
    /// The start and end times of each finished step of the services' ordinary work.
    pub step_times: RefCell<Vec<StepTime>>,
}

impl<'a> GroupCoordinator<'a> {
    pub fn new(group: &'a Group<'a>, interrupt: &CancellationToken) -> Self {
        Self {
            group,
            stop: interrupt.child_token(),
            first_to_fail: Cell::default(),
            meeting: Barrier::new(group.long_running().count()),
            readiness: Readiness::of(group),
            is_tail_absent: Cell::default(),
            step_times: RefCell::default(),
        }
    }

    /// Waits until all the services that run at the same time, but for init containers, have come
    /// to the same point.
    pub async fn meet(&self) {
        self.meeting.wait().await;
    }

    /// Stops the other services that run at the same time, because `service` has failed.
    pub fn fail(&self, service: &'a Service) {
        if !self.stop.is_cancelled() {
            self.first_to_fail.set(Some(service));
            self.stop.cancel();
        }
    }

    /// Says why the services of `pod` were stopped.
    pub fn why_stopped(&self, pod: &Pod) -> Failure {
        match self.first_to_fail.get() {
            Some(failed) if failed.pod_name() == pod.name => Failure::of_neighbour(&failed.name),
            Some(failed) => Failure::new(
                FailureKind::Pod,
                format!("{}, which ran with it, failed", failed.name),
            ),
            None => Failure::new(FailureKind::Interrupted, "interrupted"),
        }
    }
}
