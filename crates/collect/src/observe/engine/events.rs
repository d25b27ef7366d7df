//! Follows an engine's events through cut connections, and passes each on once.

use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use jiff::{SignedDuration, Timestamp};
use tokio::time::{Instant, sleep_until, timeout};

use crate::backend::docker::{ContainerEvent, Engine, EngineError, Happening};

const RECONNECT_AFTER: Duration = Duration::from_millis(50);
/// Docker replays only its last 256 events, which a busy engine can make in little more than this.
const LONGEST_SAFE_CUT: Duration = Duration::from_secs(1);
/// Events are not quite in order, and we know the engine's clock only so well.
const OVERLAP: SignedDuration = SignedDuration::from_secs(2);

pub struct Events {
    engine: Engine,
    stream: BoxStream<'static, Result<ContainerEvent, EngineError>>,
    began: Timestamp,
    latest: Timestamp,
    /// The events near `latest` that were passed on, and that a new stream repeats.
    recent: Vec<(String, Happening, Timestamp)>,
    /// When the current run of cuts began, and when the stream was last opened after one.
    cut: Option<(Instant, Instant)>,
    /// Why a container may have come and gone unnoticed.
    pub why_some_may_be_lost: Option<String>,
}

impl Events {
    /// The stream connects only when it is first polled, and the engine then replays what it missed.
    pub fn from_now(engine: &Engine) -> Self {
        let now = Timestamp::now();
        Self {
            engine: engine.clone(),
            stream: engine.container_events(now, true),
            began: now,
            latest: now,
            recent: Vec::new(),
            cut: None,
            why_some_may_be_lost: None,
        }
    }

    /// No event is lost if this future is dropped.
    pub async fn next(&mut self) -> ContainerEvent {
        loop {
            if let Some((_, reopened)) = self.cut {
                sleep_until(reopened).await;
            }
            match self.stream.next().await {
                Some(Ok(event)) if self.is_new(&event) => return event,
                Some(Ok(_)) => {}
                ending => self.reopen(ending.and_then(Result::err)),
            }
        }
    }

    /// Returns the events that have happened and have not reached us yet.
    pub async fn last_ones(&mut self) -> Vec<ContainerEvent> {
        let rest = self.engine.container_events(self.replay_from(), false).try_collect::<Vec<_>>();
        let cause = match timeout(self.engine.timeout, rest).await {
            Ok(Ok(events)) => {
                return events.into_iter().filter(|event| self.is_new(event)).collect();
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the engine did not give its last events".to_owned(),
        };
        self.why_some_may_be_lost = Some(cause);
        Vec::new()
    }

    fn is_cut(&self) -> bool {
        self.cut.is_some_and(|(_, reopened)| reopened.elapsed() < LONGEST_SAFE_CUT)
    }

    fn replay_from(&self) -> Timestamp {
        self.began.max(self.latest - OVERLAP)
    }

    fn reopen(&mut self, error: Option<EngineError>) {
        let now = Instant::now();
        let since = self.cut.filter(|_| self.is_cut()).map_or(now, |(since, _)| since);
        if since.elapsed() > LONGEST_SAFE_CUT {
            self.why_some_may_be_lost =
                Some(error.map_or("the engine kept ending its stream".to_owned(), |error| {
                    error.to_string()
                }));
        }
        self.cut = Some((since, now + RECONNECT_AFTER));
        self.stream = self.engine.container_events(self.replay_from(), true);
    }

    fn is_new(&mut self, event: &ContainerEvent) -> bool {
        let key = (event.container.id.clone(), event.what, event.at);
        if event.at < self.replay_from() || self.recent.contains(&key) {
            return false;
        }
        self.latest = self.latest.max(event.at);
        self.recent.push(key);
        self.recent.retain(|(.., at)| *at >= self.latest - OVERLAP);
        true
    }
}
