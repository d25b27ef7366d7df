//! Follows one pod: its changes, and its containers' logs.

use std::time::Duration;

use futures_util::{AsyncBufRead, StreamExt, TryStreamExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, LogParams, WatchEvent, WatchParams};
use tokio::time::{sleep, timeout};

use super::{Cluster, ClusterFault};

/// A connection can die in silence, so a watched pod is fetched afresh after this many seconds.
const WATCH_SECONDS: u32 = 30;
const TIME_BETWEEN_WATCHES: Duration = Duration::from_millis(300);

pub enum PodNews {
    Changed(Box<Pod>),
    Deleted,
}

/// The part of a container's log to read. Each line starts with the time at which it was stored.
pub enum LogRequest {
    /// The lines that were stored since this time, or all of them, and then each new line for as
    /// long as the connection lasts.
    Follow { since: Option<Timestamp> },
    /// At most this many bytes, from the start of the last line.
    StartOfLastLine(i64),
}

impl Cluster {
    /// Tells `on_news` of each state of the pod, and returns once the pod has been deleted.
    pub async fn follow_pod(&self, name: &str, on_news: impl Fn(PodNews)) {
        let limit = self.timeout + Duration::from_secs(WATCH_SECONDS.into());
        loop {
            match timeout(limit, self.watch_pod_once(name, &on_news)).await {
                Ok(Ok(false)) => return on_news(PodNews::Deleted),
                Ok(Err(fault)) => tracing::debug!("cannot follow the pod {name}: {fault}"),
                Ok(Ok(true)) | Err(_) => {}
            }
            sleep(TIME_BETWEEN_WATCHES).await;
        }
    }

    /// Lists the pod, and watches it until the watch ends or answers 410. Returns whether the pod was there.
    async fn watch_pod_once(
        &self,
        name: &str,
        on_news: &impl Fn(PodNews),
    ) -> Result<bool, ClusterFault> {
        let pods = self.api::<Pod>();
        let by_name = format!("metadata.name={name}");
        // The watch starts from the list's version. The pod's own may be so old that the server
        // answers 410.
        let mut listed = pods.list(&ListParams::default().fields(&by_name)).await?;
        let Some(pod) = listed.items.pop() else { return Ok(false) };
        let version = listed.metadata.resource_version.unwrap_or_default();
        on_news(PodNews::Changed(pod.into()));
        let only_this_pod = WatchParams::default().fields(&by_name).timeout(WATCH_SECONDS);
        let mut events = pods.watch(&only_this_pod, &version).await?.boxed();
        while let Some(WatchEvent::Added(pod) | WatchEvent::Modified(pod)) =
            events.try_next().await?
        {
            on_news(PodNews::Changed(pod.into()));
        }
        Ok(true)
    }

    /// Opens a container's log, with one try.
    pub async fn open_log(
        &self,
        pod: &str,
        container: &str,
        request: LogRequest,
    ) -> Result<impl AsyncBufRead + Unpin + use<>, ClusterFault> {
        let mut parameters = LogParams {
            container: Some(container.to_owned()),
            timestamps: true,
            ..Default::default()
        };
        match request {
            LogRequest::Follow { since } => {
                parameters.follow = true;
                parameters.since_time = since.and_then(|time| time.to_string().parse().ok());
            }
            LogRequest::StartOfLastLine(length) => {
                parameters.tail_lines = Some(1);
                parameters.limit_bytes = Some(length);
            }
        }
        Ok(Box::pin(self.api::<Pod>().log_stream(pod, &parameters).await?))
    }
}
