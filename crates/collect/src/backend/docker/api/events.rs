//! Tells which containers run on the engine, and when each starts, stops and is removed.

use std::collections::HashMap;

use bollard::models::EventMessage;
use bollard::query_parameters::{EventsOptions, ListContainersOptions};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, future};
use jiff::Timestamp;

use super::images::with_query;
use super::{Engine, EngineError, Result};
use crate::backend::owner::RUN;

pub struct ContainerEvent {
    pub container: ContainerIdentity,
    pub what: Happening,
    /// The time, by our own clock.
    pub at: Timestamp,
}

/// What an event tells of a container, and so what is known even of one that is gone.
pub struct ContainerIdentity {
    pub id: String,
    pub name: String,
    pub image: String,
    pub labels: HashMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Happening {
    Start,
    Stop,
    Removal,
}

impl Engine {
    /// Streams the events from `since` on, as far as the engine still has them, and for ever if it
    /// `follows`. Those of this run's own containers are left out.
    pub fn container_events(
        &self,
        since: Timestamp,
        follows: bool,
    ) -> BoxStream<'static, Result<ContainerEvent>> {
        let by_its_clock = |time: Timestamp| {
            let time = time + self.facts.clock_ahead;
            format!("{}.{:09}", time.as_second(), time.subsec_nanosecond())
        };
        let filters = Some(HashMap::from([("type".to_owned(), vec!["container".to_owned()])]));
        let options = EventsOptions { since: Some(by_its_clock(since)), until: None, filters };
        // Given an end that has passed, Podman would stop before it had replayed anything.
        let docker = match (follows, self.facts.is_podman) {
            (true, _) => self.docker.clone(),
            (false, true) => with_query(&self.docker, [("stream", "false".to_owned())]),
            (false, false) => with_query(&self.docker, [("until", by_its_clock(Timestamp::now()))]),
        };
        let engine = self.clone();
        let events = docker.events(Some(options));
        let events =
            events.map_err(|fault| EngineError::call("follow the engine's events")(fault.into()));
        events.try_filter_map(move |message| future::ok(engine.event_in(message))).boxed()
    }

    fn event_in(&self, message: EventMessage) -> Option<ContainerEvent> {
        // The second word of each pair is Podman's.
        let what = match message.action?.as_str() {
            "start" => Happening::Start,
            "die" | "died" => Happening::Stop,
            "destroy" | "remove" => Happening::Removal,
            _ => return None,
        };
        let actor = message.actor?;
        let mut labels = actor.attributes.unwrap_or_default();
        let [name, image] = ["name", "image"].map(|key| labels.remove(key).unwrap_or_default());
        let container = ContainerIdentity { id: actor.id?, name, image, labels };
        let at =
            Timestamp::from_nanosecond(message.time_nano?.into()).ok()? - self.facts.clock_ahead;
        (!self.has_made(&container)).then_some(ContainerEvent { container, what, at })
    }

    pub async fn running_containers(&self) -> Result<Vec<ContainerIdentity>> {
        let list = || self.docker.list_containers(None::<ListContainersOptions>);
        let listed = self.call("list containers", list).await?.into_iter().filter_map(|summary| {
            Some(ContainerIdentity {
                id: summary.id?,
                name: summary.names?.first()?.trim_start_matches('/').to_owned(),
                image: summary.image.unwrap_or_default(),
                labels: summary.labels.unwrap_or_default(),
            })
        });
        Ok(listed.filter(|container| !self.has_made(container)).collect())
    }

    fn has_made(&self, container: &ContainerIdentity) -> bool {
        container.labels.get(RUN) == Some(&self.claim.id)
    }
}
