//! One container of our pod, and what the cluster says of it and of the pod, kept up to date.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use agent::{Question, View};
use k8s_openapi::api::core::v1::{
    ContainerStateTerminated, ContainerStateWaiting, ContainerStatus, Pod, PodCondition, PodStatus,
};
use model::record::Failure;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::pod_agent::PodAgent;
use crate::backend::AgentLink;
use crate::cluster::{Cluster, PodNews};
use crate::payload::Payload;

/// A container that waits for one of these reasons will not start however long we wait.
const HOPELESS_REASONS: [&str; 7] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
];

#[derive(Clone)]
pub struct PodContainer {
    pub cluster: Cluster,
    pub pod: String,
    pub name: String,
    /// The container's restart count, which tells it from earlier and later containers of the same
    /// name.
    pub restarts: i32,
    pub agent_argv: Arc<[String]>,
    pub view: View,
    pub state: watch::Receiver<PodState>,
}

impl PodContainer {
    pub fn agent(&self) -> PodAgent<'_> {
        PodAgent::new(&self.cluster, &self.pod, &self.name, &self.agent_argv).until(self.end())
    }

    /// Waits until the container or its pod has ended, and returns the cause.
    pub async fn end(&self) -> String {
        let mut state = self.state.clone();
        loop {
            let pod = state.borrow_and_update().clone();
            if let Some(cause) = pod.ending() {
                return cause;
            }
            if matches!(pod.container(&self.name, self.restarts), ContainerState::Ended { .. }) {
                return "the container has ended".to_owned();
            }
            if state.changed().await.is_err() {
                return "the pod was closed".to_owned();
            }
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.own_state(), ContainerState::Ended { .. })
    }

    pub fn own_state(&self) -> ContainerState {
        self.state.borrow().container(&self.name, self.restarts)
    }
}

impl AgentLink for PodContainer {
    fn container_name(&self) -> &str {
        &self.name
    }

    fn view(&self) -> &View {
        &self.view
    }

    fn timeout(&self) -> Duration {
        self.cluster.timeout
    }

    async fn ask_with<Q: Question>(
        &self,
        question: Q,
        file: Option<&Payload>,
        limit: Duration,
    ) -> Result<Q::Answer, Failure> {
        self.agent().ask(question, file, limit).await
    }
}

#[derive(Clone, Default)]
pub struct PodState {
    /// The pod as it was last seen. It is empty until the first reply has come.
    pod: Arc<Pod>,
    is_deleted: bool,
}

#[derive(Debug, PartialEq)]
pub enum ContainerState {
    /// The container has not started yet, for this reason.
    Waiting(String),
    CannotStart(String),
    Running,
    Ended {
        code: i64,
        is_oom_killed: bool,
        message: String,
    },
}

/// Follows the pod `name` in a task, which ends when the returned handle is dropped.
pub fn follow_pod(
    cluster: Cluster,
    name: String,
) -> (watch::Receiver<PodState>, AbortOnDropHandle<()>) {
    let (sender, state) = watch::channel(PodState::default());
    let task = tokio::spawn(async move {
        let on_news = |news| match news {
            PodNews::Changed(pod) => sender.send_modify(|state| state.pod = pod.into()),
            PodNews::Deleted => sender.send_modify(|state| state.is_deleted = true),
        };
        cluster.follow_pod(&name, on_news).await;
    });
    (state, AbortOnDropHandle::new(task))
}

impl PodState {
    pub fn pod(&self) -> Arc<Pod> {
        self.pod.clone()
    }

    pub fn uid(&self) -> &str {
        text(&self.pod.metadata.uid)
    }

    /// Returns the name of the pod's node, which is empty until the pod is scheduled.
    pub fn node(&self) -> &str {
        self.pod.spec.as_ref().map_or("", |spec| text(&spec.node_name))
    }

    pub fn image_digest(&self, container: &str) -> &str {
        let image_id = self.status_of(container).map_or("", |status| &status.image_id);
        image_id.rsplit('@').next().unwrap_or_default()
    }

    /// Returns the name of the node's container runtime, with which a container's id begins.
    pub fn runtime_name(&self, container: &str) -> &str {
        let id = self.status_of(container).map_or("", |status| text(&status.container_id));
        id.split(':').next().unwrap_or_default()
    }

    /// Says why the whole pod has ended, if it was evicted, failed, deleted or lost with its node.
    pub fn ending(&self) -> Option<String> {
        if let Some(PodStatus { phase, reason: reason @ Some(_), message, .. }) = &self.pod.status {
            if text(reason) == "Evicted" {
                return Some(format!("the pod was evicted: {}", text(message)));
            }
            if text(phase) == "Failed" {
                return Some(format!("the node ended the pod: {}", explained(reason, message)));
            }
        }
        if let Some(disruption) = self.condition("DisruptionTarget", "True") {
            let cause = explained(&disruption.reason, &disruption.message);
            return Some(format!("the pod was evicted: {cause}"));
        }
        if self.is_deleted || self.pod.metadata.deletion_timestamp.is_some() {
            return Some("the pod was deleted from outside".to_owned());
        }
        // A kubelet changes these two conditions together. The controller that notices a silent
        // node changes only the first.
        let is_node_lost = self.condition("Ready", "False").is_some()
            && self.condition("ContainersReady", "True").is_some();
        is_node_lost.then(|| format!("the node {} was lost", self.node()))
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()
    }

    pub fn restart_count(&self, container: &str) -> i32 {
        self.status_of(container).map_or(0, |status| status.restart_count)
    }

    /// Returns the state of the container that has this name, and comes after that many `restarts`.
    pub fn container(&self, name: &str, restarts: i32) -> ContainerState {
        let Some(status) = self.status_of(name) else { return self.state_of_unstarted() };
        let is_running = status.state.as_ref().is_some_and(|state| state.running.is_some());
        let wait = status.state.as_ref().and_then(|state| state.waiting.as_ref());
        let last_end = status.last_state.as_ref().and_then(|state| state.terminated.as_ref());
        // Once the kubelet means to restart a container, that container's end shows only in
        // `lastState`.
        let is_superseded = status.restart_count > restarts
            || restarts == 0
            || wait.is_some_and(|wait| text(&wait.reason) == "CrashLoopBackOff");
        let end = if is_superseded {
            last_end.or(termination_of(status))
        } else {
            termination_of(status)
        };
        let has_come = status.restart_count >= restarts;
        match end {
            Some(end) if has_come => ContainerState::Ended {
                code: end.exit_code.into(),
                is_oom_killed: text(&end.reason) == "OOMKilled",
                message: explained(&end.reason, &end.message),
            },
            _ if has_come && is_running => ContainerState::Running,
            _ if restarts > 0 => {
                ContainerState::Waiting("for the kubelet to start it again".into())
            }
            _ => self.state_of_unstarted(),
        }
    }

    /// Says why a container has not started. It looks at the whole pod, because one container that
    /// fails holds up those after it.
    fn state_of_unstarted(&self) -> ContainerState {
        for status in self.init_statuses() {
            if let Some(end) = termination_of(status).filter(|end| end.exit_code != 0) {
                return ContainerState::CannotStart(format!(
                    "its container \"{}\" ended with exit code {}",
                    status.name, end.exit_code
                ));
            }
        }
        let mut waits =
            self.statuses().filter_map(|status| status.state.as_ref()?.waiting.as_ref());
        if let Some(wait) = waits.find(|wait| is_hopeless(wait)) {
            ContainerState::CannotStart(explained(&wait.reason, &wait.message))
        } else if let Some(scheduling) = self.condition("PodScheduled", "False") {
            ContainerState::Waiting(explained(&scheduling.reason, &scheduling.message))
        } else if self.node().is_empty() {
            ContainerState::Waiting("for the scheduler".to_owned())
        } else {
            ContainerState::Waiting(format!("for {} to pull its image and start it", self.node()))
        }
    }

    /// Returns the condition of that kind, if it has that status.
    fn condition(&self, kind: &str, status: &str) -> Option<&PodCondition> {
        let conditions = self.pod.status.as_ref()?.conditions.as_ref()?;
        conditions.iter().find(|condition| condition.type_ == kind && condition.status == status)
    }

    fn init_statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.pod.status.iter().flat_map(|status| &status.init_container_statuses).flatten()
    }

    fn statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        let main = self.pod.status.iter().flat_map(|status| &status.container_statuses).flatten();
        self.init_statuses().chain(main)
    }

    fn status_of(&self, container: &str) -> Option<&ContainerStatus> {
        self.statuses().find(|status| status.name == container)
    }
}

fn termination_of(status: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    status.state.as_ref()?.terminated.as_ref()
}

/// Says whether a waiting container will never start. A pull that the kubelet's own rate limit has
/// put off, whose message names "QPS", is tried again later and so does not count.
pub fn is_hopeless(wait: &ContainerStateWaiting) -> bool {
    HOPELESS_REASONS.contains(&text(&wait.reason)) && !text(&wait.message).contains("QPS")
}

fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default().trim()
}

fn explained(reason: &Option<String>, message: &Option<String>) -> String {
    format!("{}: {}", text(reason), text(message)).trim_matches([':', ' ']).to_owned()
}
