//! What the cluster says of one pod, kept up to date.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{WatchEvent, WatchParams};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::cluster::Cluster;

/// A connection can die in silence, so the pod is fetched afresh this often.
const WATCH_SECONDS: u32 = 30;
/// Waiting does not mend these.
const HOPELESS: [&str; 7] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
];

#[derive(Clone)]
pub enum PodState {
    Unknown,
    Seen(Value),
    Deleted,
}

#[derive(Debug, PartialEq)]
pub enum ContainerState {
    /// For this reason.
    Waiting(String),
    CannotStart(String),
    Running,
    Ended {
        code: i64,
        is_oom_killed: bool,
        message: String,
    },
}

pub fn follow(
    cluster: Cluster,
    name: String,
) -> (watch::Receiver<PodState>, AbortOnDropHandle<()>) {
    let (sender, state) = watch::channel(PodState::Unknown);
    let task = tokio::spawn(async move {
        let limit = cluster.timeout + Duration::from_secs(WATCH_SECONDS.into());
        while !matches!(*sender.borrow(), PodState::Deleted) {
            if let Ok(Err(error)) = timeout(limit, watch_once(&cluster, &name, &sender)).await {
                tracing::debug!(
                    "cannot follow the pod {name}: {}",
                    super::error::Fault::from(error)
                );
            }
            sleep(Duration::from_millis(300)).await;
        }
    });
    (state, AbortOnDropHandle::new(task))
}

async fn watch_once(
    cluster: &Cluster,
    name: &str,
    state: &watch::Sender<PodState>,
) -> kube::Result<()> {
    let pods = cluster.api::<Pod>();
    let Some(pod) = pods.get_opt(name).await? else {
        state.send_replace(PodState::Deleted);
        return Ok(());
    };
    state.send_replace(PodState::Seen(json!(pod)));
    let only_it =
        WatchParams::default().fields(&format!("metadata.name={name}")).timeout(WATCH_SECONDS);
    let mut events =
        pods.watch(&only_it, &pod.metadata.resource_version.unwrap_or_default()).await?.boxed();
    while let Some(WatchEvent::Added(pod) | WatchEvent::Modified(pod)) = events.try_next().await? {
        state.send_replace(PodState::Seen(json!(pod)));
    }
    Ok(())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default().trim()
}

fn explained(status: &Value) -> String {
    format!("{}: {}", text(&status["reason"]), text(&status["message"]))
        .trim_matches([':', ' '])
        .to_owned()
}

impl PodState {
    /// Null where there is no such field.
    fn at(&self, pointer: &str) -> &Value {
        let Self::Seen(pod) = self else { return &Value::Null };
        pod.pointer(pointer).unwrap_or(&Value::Null)
    }

    fn find(&self, list: &str, key: &str, name: &str) -> Option<&Value> {
        self.at(list).as_array()?.iter().find(|item| item[key] == name)
    }

    fn condition(&self, kind: &str) -> &Value {
        self.find("/status/conditions", "type", kind).unwrap_or(&Value::Null)
    }

    fn status_of(&self, container: &str) -> &Value {
        let lists = ["/status/initContainerStatuses", "/status/containerStatuses"];
        lists
            .into_iter()
            .find_map(|list| self.find(list, "name", container))
            .unwrap_or(&Value::Null)
    }

    pub fn uid(&self) -> &str {
        text(self.at("/metadata/uid"))
    }

    pub fn node(&self) -> &str {
        text(self.at("/spec/nodeName"))
    }

    /// The image's digest, and the name of the node's container runtime.
    pub fn origin_of(&self, container: &str) -> (&str, &str) {
        let status = self.status_of(container);
        let digest = text(&status["imageID"]).rsplit('@').next().unwrap_or_default();
        (digest, text(&status["containerID"]).split(':').next().unwrap_or_default())
    }

    /// What has taken the whole pod from us, if anything has.
    pub fn ending(&self) -> Option<String> {
        let (status, disruption) = (self.at("/status"), self.condition("DisruptionTarget"));
        if status["reason"] == "Evicted" {
            Some(format!("the pod was evicted: {}", text(&status["message"])))
        } else if status["phase"] == "Failed" && !status["reason"].is_null() {
            Some(format!("the node ended the pod: {}", explained(status)))
        } else if disruption["status"] == "True" {
            Some(format!("the pod was evicted: {}", explained(disruption)))
        } else if matches!(self, Self::Deleted) || !self.at("/metadata/deletionTimestamp").is_null()
        {
            Some("the pod was deleted from outside".to_owned())
        } else {
            // A kubelet changes both at once. Only the controller of silent nodes changes one.
            let is_lost = self.condition("Ready")["status"] == "False"
                && self.condition("ContainersReady")["status"] == "True";
            is_lost.then(|| format!("the node {} was lost", self.node()))
        }
    }

    pub fn container(&self, name: &str) -> ContainerState {
        let status = self.status_of(name);
        // A sidecar that ends is started again.
        let ends = [&status["lastState"]["terminated"], &status["state"]["terminated"]];
        if let Some(end) = ends.into_iter().find(|end| end.is_object()) {
            let (code, is_oom_killed) =
                (end["exitCode"].as_i64().unwrap_or(-1), end["reason"] == "OOMKilled");
            return ContainerState::Ended { code, is_oom_killed, message: explained(end) };
        }
        if status["state"]["running"].is_object() {
            return ContainerState::Running;
        }
        // One container that fails, or cannot start, holds up those after it.
        let list = |pointer| self.at(pointer).as_array().into_iter().flatten();
        let mut ends = list("/status/initContainerStatuses")
            .map(|one| (&one["name"], &one["state"]["terminated"]));
        if let Some((name, end)) = ends.find(|(_, end)| end.is_object() && end["exitCode"] != 0) {
            return ContainerState::CannotStart(format!(
                "its container {name} ended with exit code {}",
                end["exitCode"]
            ));
        }
        let all = list("/status/initContainerStatuses").chain(list("/status/containerStatuses"));
        let waits = all.map(|one| &one["state"]["waiting"]);
        let is_hopeless = |wait: &&Value| {
            HOPELESS.contains(&text(&wait["reason"])) && !text(&wait["message"]).contains("QPS")
        };
        match (waits.into_iter().find(is_hopeless), self.condition("PodScheduled")) {
            (Some(wait), _) => ContainerState::CannotStart(explained(wait)),
            (None, scheduling) if scheduling["status"] == "False" => {
                ContainerState::Waiting(explained(scheduling))
            }
            _ if self.node().is_empty() => ContainerState::Waiting("for the scheduler".to_owned()),
            _ => ContainerState::Waiting(format!(
                "for {} to pull its image and start it",
                self.node()
            )),
        }
    }
}
