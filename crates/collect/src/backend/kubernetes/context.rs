//! What all the pods of a run in a cluster have in common.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;

use model::record::{Failure, FailureKind, Node};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};
use units::Percent;
use workload::Workload;

use super::container::{ContainerState, PodContainer};
use super::manifest::LONGEST_BACK_OFF;
use super::objects::RunObjects;
use super::options::KubernetesOptions;
use crate::backend::{Bundle, ImageFacts, ProgressListener};

pub struct ClusterContext<'a> {
    pub objects: &'a RunObjects,
    pub options: &'a KubernetesOptions,
    pub progress: &'a dyn ProgressListener,
    pub workload: &'a Workload,
    pub eviction_threshold: Percent,
    /// The agent, for each architecture of node that may be used. There is at least one, and the
    /// same command line starts them all.
    pub agents: Vec<Bundle>,
    /// The facts of each service's image, by the service's name, once its container has started.
    pub images: RefCell<HashMap<String, ImageFacts>>,
    pub node: OnceCell<Node>,
    /// The tasks that are removing the pods which have ended.
    pub removals: RefCell<Vec<JoinHandle<()>>>,
}

impl ClusterContext<'_> {
    /// Starts to remove a pod. If that fails, the run's clean-up tries again and reports it.
    pub fn remove_in_background(&self, pod: String) {
        let objects = self.objects.clone();
        let removal = tokio::spawn(async move { drop(objects.remove_own(pod).await) });
        self.removals.borrow_mut().push(removal);
    }

    /// Waits for `container` to run, and reports each reason for the wait under `subject`.
    ///
    /// `advice_if_ended` goes into the failure for a container that ends before it is seen to run.
    pub async fn wait_until_running(
        &self,
        container: &PodContainer,
        subject: &str,
        advice_if_ended: &str,
    ) -> Result<(), Failure> {
        let limit = self.options.pod_timeout;
        let mut deadline = Instant::now() + limit.duration();
        if container.restarts > 0 {
            deadline += LONGEST_BACK_OFF;
        }
        let mut state = container.state.clone();
        let mut last_reason = String::new();
        loop {
            let pod = state.borrow_and_update().clone();
            if let Some(cause) = pod.ending() {
                return Err(Failure::new(FailureKind::ContainerStopped, cause));
            }
            match pod.container(&container.name, container.restarts) {
                ContainerState::Running => return Ok(()),
                ContainerState::Ended { code, message, .. } => {
                    let message = format!(
                        "the container ended at once, with exit code {code} ({message}): \
                         {advice_if_ended}"
                    );
                    return Err(Failure::new(FailureKind::ContainerStopped, message));
                }
                ContainerState::CannotStart(cause) => return Err(cannot_start(&cause)),
                ContainerState::Waiting(reason) if reason != last_reason => {
                    self.progress.event(subject, &format!("waiting: {reason}"));
                    last_reason = reason;
                }
                ContainerState::Waiting(_) => {}
            }
            if !matches!(timeout_at(deadline, state.changed()).await, Ok(Ok(()))) {
                let message = format!(
                    "still waiting after {limit} (--pod-timeout allows more): {last_reason}"
                );
                return Err(Failure::new(FailureKind::Timeout, message));
            }
        }
    }
}

fn cannot_start(cause: &str) -> Failure {
    let advice = if cause.contains("no match for platform") {
        ". Pass --platform, to use only the nodes that the image is built for"
    } else if cause.contains("Image") {
        ". Mend its name, or pass --pull-secret"
    } else if cause.contains("runAsNonRoot") {
        ". This namespace takes no root: give `user` as a number"
    } else {
        ""
    };
    Failure::new(FailureKind::Setup, format!("the pod cannot start: {cause}{advice}"))
}
