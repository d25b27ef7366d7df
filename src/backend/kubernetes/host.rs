//! What all the pods of a run have in common.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;

use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use super::cluster::Cluster;
use super::exec::Container;
use super::options::KubernetesOptions;
use super::state::ContainerState;
use crate::backend::Packed;
use crate::backend::{ImageFacts, Observer};
use crate::record::{Failure, FailureKind, Node};
use crate::units::{Percent, Platform};

pub struct Host<'a> {
    pub cluster: &'a Cluster,
    pub options: &'a KubernetesOptions,
    pub observer: &'a dyn Observer,
    pub secrets: &'a [(String, String)],
    pub eviction_threshold: Percent,
    pub agent: Packed,
    /// The agent's, and so that of the nodes that can be used.
    pub platform: Platform,
    /// By service, once its container has started.
    pub images: RefCell<HashMap<String, ImageFacts>>,
    pub node: OnceCell<Node>,
    pub removals: RefCell<Vec<JoinHandle<()>>>,
}

impl Host<'_> {
    /// The run's clean-up removes whatever this leaves, and reports a failure.
    pub fn remove_in_background(&self, pod: String) {
        let cluster = self.cluster.clone();
        self.removals
            .borrow_mut()
            .push(tokio::spawn(async move { drop(cluster.remove_own(pod).await) }));
    }

    /// Tells `subject`'s observer why it is waiting. `if_ended` is the advice for a container that
    /// has ended by then.
    pub async fn wait_until_running(
        &self,
        container: &Container,
        subject: &str,
        if_ended: &str,
    ) -> Result<(), Failure> {
        let (mut state, mut reason) = (container.state.clone(), String::new());
        let (limit, began) = (self.options.pod_timeout, Instant::now());
        loop {
            let (ending, found) = {
                let pod = state.borrow_and_update();
                (pod.ending(), pod.container(&container.name))
            };
            let stopped = |message| Err(Failure::new(FailureKind::ContainerStopped, message));
            match (ending, found) {
                (Some(cause), _) => return stopped(cause),
                (_, ContainerState::Running) => return Ok(()),
                (_, ContainerState::Ended { code, message, .. }) => {
                    return stopped(format!(
                        "the container ended at once, with exit code {code} ({message}): {if_ended}"
                    ));
                }
                (_, ContainerState::CannotStart(cause)) => {
                    let advice = match &cause {
                        cause if cause.contains("Image") => {
                            ". Mend its name, or pass --pull-secret"
                        }
                        cause if cause.contains("runAsNonRoot") => {
                            ". This namespace takes no root: give `user` as a number"
                        }
                        _ => "",
                    };
                    return Err(Failure::new(
                        FailureKind::Setup,
                        format!("the pod cannot start: {cause}{advice}"),
                    ));
                }
                (_, ContainerState::Waiting(new)) if new != reason => {
                    self.observer.event(subject, &format!("waiting: {new}"));
                    reason = new;
                }
                (_, ContainerState::Waiting(_)) => {}
            }
            if !matches!(timeout_at(began + limit.duration(), state.changed()).await, Ok(Ok(()))) {
                let message =
                    format!("still waiting after {limit} (--pod-timeout allows more): {reason}");
                return Err(Failure::new(FailureKind::Timeout, message));
            }
        }
    }
}
