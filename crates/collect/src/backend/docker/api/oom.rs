//! Hears when the kernel kills one of a container's processes for want of memory.
//!
//! Older engines set `OOMKilled` only when the whole container ends; all of them send an event.

use std::collections::HashMap;
use std::time::Duration;

use bollard::query_parameters::EventsOptions;
use futures_util::StreamExt;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::DockerContainer;

const RECONNECT_AFTER: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq)]
pub enum OomNews {
    /// It is not known whether a process was killed: the engine's event stream is not connected, or
    /// may have missed something.
    Unknown,
    NoKill,
    Kill,
}

pub struct OomWatch {
    news: watch::Receiver<OomNews>,
    _task: AbortOnDropHandle<()>,
}

impl DockerContainer {
    pub fn watch_for_oom(&self) -> OomWatch {
        let filters = HashMap::from([
            ("container".to_owned(), vec![self.id.clone()]),
            ("event".to_owned(), vec!["start".to_owned(), "oom".to_owned()]),
        ]);
        // The engine replays the past events that it still has. A stream that holds the
        // container's start has therefore missed nothing since.
        let options =
            EventsOptions { since: Some("1".to_owned()), until: None, filters: Some(filters) };
        let docker = self.engine.docker.clone();
        let (sender, news) = watch::channel(OomNews::Unknown);
        let task = tokio::spawn(async move {
            loop {
                let mut events = docker.events(Some(options.clone())).boxed();
                while let Some(Ok(event)) = events.next().await {
                    match event.action.as_deref() {
                        Some("oom") => {
                            sender.send_modify(|news| *news = OomNews::Kill);
                            return;
                        }
                        Some("start") => sender.send_modify(|news| *news = OomNews::NoKill),
                        _ => {}
                    }
                }
                sender.send_replace(OomNews::Unknown);
                sleep(RECONNECT_AFTER).await;
            }
        });
        OomWatch { news, _task: AbortOnDropHandle::new(task) }
    }
}

impl OomWatch {
    pub fn news(&self) -> OomNews {
        *self.news.borrow()
    }
}
