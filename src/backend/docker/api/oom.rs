//! Hears when the kernel kills one of a container's processes for want of memory.
//!
//! Older engines set `OOMKilled` only when the whole container ends; all of them send an event.

use std::collections::HashMap;
use std::time::Duration;

use bollard::query_parameters::EventsOptions;
use futures_util::StreamExt;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::Container;

/// How long an event may trail the exit that it caused.
const LAG: Duration = Duration::from_millis(200);

pub struct OomWatch(AbortOnDropHandle<()>);

impl Container {
    pub fn watch_for_oom(&self) -> OomWatch {
        let filters = [("container", self.id.as_str()), ("event", "oom")];
        let filters =
            HashMap::from(filters.map(|(key, value)| (key.to_owned(), vec![value.to_owned()])));
        // From the dawn of time, so that a new connection hears what a cut one missed.
        let options =
            EventsOptions { since: Some("1".to_owned()), until: None, filters: Some(filters) };
        let docker = self.engine.docker.clone();
        OomWatch(AbortOnDropHandle::new(tokio::spawn(async move {
            while !matches!(docker.events(Some(options.clone())).boxed().next().await, Some(Ok(_)))
            {
                sleep(LAG).await;
            }
        })))
    }
}

impl OomWatch {
    pub fn has_seen(&self) -> bool {
        self.0.is_finished()
    }

    pub async fn catch_up(&self) {
        sleep(LAG).await;
    }
}
