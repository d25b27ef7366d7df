//! Follows which containers run on an engine, and has each one read from its start to its end.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use agent::{LayerOrder, LayerReport, News};
use futures_util::future::{LocalBoxFuture, join_all};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use jiff::Timestamp;
use model::identity::ContainerRef;
use model::image_name::{is_same_repository, repository_of};
use model::record::{ObservationRecord, ProbeKind, RunConditions, time_between};
use tokio::time::{Interval, MissedTickBehavior, interval, sleep, timeout};
use tokio_util::sync::CancellationToken;
use units::{Bytes, Span};

use super::container::WatchedContainer;
use super::events::Events;
use super::log::WatchedLog;
use crate::backend::docker::{
    ContainerEvent, ContainerIdentity, ContainerView, Engine, EngineError, Happening, LayerReaders,
    NoReader, State,
};
use crate::observe::selector::{BadSelector, Requirement};
use crate::observe::{Observation, Tally};

const COMPOSE_SERVICE: &str = "com.docker.compose.service";
const TICK: Duration = Duration::from_secs(1);
/// SizeRw is given up for good once a reading of it takes longer than this.
const CHEAP_SIZE_RW: Duration = Duration::from_millis(500);
/// A command's length is unknown, so its curve starts this short and widens as it runs.
const FIRST_LENGTH_OF_A_CURVE: Span = Span::seconds(12);
const TRIES_OF_A_LOG: u32 = 3;
/// The time that the last readings, and the ends of the logs, may take to arrive.
const TIME_TO_FINISH: Duration = Duration::from_secs(10);
/// The log of a container that still runs has no end, so it gets this long to catch up.
const TIME_FOR_OPEN_LOGS: Duration = Duration::from_millis(200);

pub struct WatchOptions {
    pub selector: Option<String>,
    pub group_by: Option<String>,
    pub probe: Option<ProbeKind>,
    pub agent: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum WatchError {
    #[error(transparent)]
    Selector(#[from] BadSelector),
    #[error(transparent)]
    Reader(#[from] NoReader),
    #[error(transparent)]
    Engine(#[from] EngineError),
}

#[derive(Debug, thiserror::Error)]
#[error("no container{0} was seen on the engine")]
pub struct NoContainer(String);

pub struct EngineWatch {
    engine: Engine,
    selector: Vec<Requirement>,
    group_by: Option<String>,
    /// Once this is cancelled, a container that goes was cut short, and has not ended.
    interrupt: CancellationToken,
    events: Events,
    readers: LayerReaders,
    /// Each call gives the id of its container, and the answer.
    calls: FuturesUnordered<LocalBoxFuture<'static, (String, Answer)>>,
    ticks: Interval,
    /// The containers that have not been removed, or whose last news is still to come.
    containers: HashMap<String, WatchedContainer>,
    /// The containers whose layers are being read.
    being_read: HashSet<String>,
    may_ask_for_size_rw: bool,
    began: Timestamp,
    tally: Tally,
    conditions: RunConditions,
    unlabelled: Option<String>,
    gaps: Vec<String>,
}

enum Answer {
    State(Result<Option<State>, EngineError>),
    EndOfTheLog(Result<(), EngineError>),
    SizeRw(Option<Bytes>),
}

impl EngineWatch {
    /// Every container that starts after this returns is seen.
    pub async fn start(
        engine: &Engine,
        options: WatchOptions,
        interrupt: CancellationToken,
    ) -> Result<Self, WatchError> {
        let selector = Requirement::parse_all(options.selector.as_deref().unwrap_or_default())?;
        let readers = LayerReaders::start(engine, options.probe, options.agent).await?;
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self {
            engine: engine.clone(),
            selector,
            group_by: options.group_by,
            interrupt,
            events: Events::from_now(engine),
            readers,
            calls: FuturesUnordered::new(),
            ticks,
            containers: HashMap::new(),
            being_read: HashSet::new(),
            may_ask_for_size_rw: true,
            began: Timestamp::now(),
            tally: Tally::over(FIRST_LENGTH_OF_A_CURVE),
            conditions: RunConditions::default(),
            unlabelled: None,
            gaps: Vec::new(),
        })
    }

    pub async fn take_running_containers(&mut self) -> Result<(), WatchError> {
        for container in self.engine.running_containers().await? {
            self.note_a_start(container, Timestamp::now(), false);
        }
        Ok(())
    }

    /// Warns of the containers that run already, since a command may put those to work too.
    pub async fn note_running_containers(&mut self) -> Result<(), WatchError> {
        let mut running = self.engine.running_containers().await?;
        running.retain(|container| self.selects(container));
        self.gaps.extend(running.first().map(|first| {
            format!("The containers that ran before the command, such as {}, are left out: --for takes them.", first.name)
        }));
        Ok(())
    }

    /// Watches for this `time`, or until the interrupt.
    pub async fn run_for(&mut self, time: Span) {
        let interrupt = self.interrupt.clone();
        self.run_until(interrupt.run_until_cancelled(sleep(time.duration()))).await;
    }

    pub async fn run_until<T>(&mut self, end: impl Future<Output = T>) -> T {
        let mut end = std::pin::pin!(end);
        loop {
            tokio::select! {
                outcome = &mut end => return outcome,
                event = self.events.next() => self.note_event(event),
                Some(report) = self.readers.reports.recv() => self.note_report(report),
                Some((id, answer)) = self.calls.next() => self.note_answer(&id, answer),
                _ = self.ticks.tick() => self.tick(),
            }
        }
    }

    fn selects(&self, container: &ContainerIdentity) -> bool {
        self.selector
            .iter()
            .all(|term| term.allows(container.labels.get(&term.label).map(String::as_str)))
    }

    fn group_of(&mut self, container: &ContainerIdentity) -> Option<ContainerRef> {
        let label = |name: &str| container.labels.get(name).map(String::as_str);
        if !self.selects(container) {
            return None;
        }
        let name = match &self.group_by {
            None => label(COMPOSE_SERVICE).or(Some(repository_of(&container.image))),
            Some(wanted) => label(wanted).filter(|value| !value.is_empty()),
        };
        if name.is_none() {
            self.unlabelled.get_or_insert(container.name.clone());
        }
        name.map(ContainerRef::named)
    }

    fn note_event(&mut self, ContainerEvent { container, what, at }: ContainerEvent) {
        if what == Happening::Start {
            return self.note_a_start(container, at, true);
        }
        let Some(watched) = self.containers.get_mut(&container.id) else { return };
        if watched.is_running {
            watched.stop(at);
            watched.has_ended = !self.interrupt.is_cancelled();
        }
        watched.is_removed |= what == Happening::Removal;
        self.finish_reading(&container.id);
        self.retire_if_done(&container.id);
    }

    fn note_a_start(&mut self, container: ContainerIdentity, at: Timestamp, is_its_start: bool) {
        let Some(group) = self.group_of(&container) else { return };
        let id = container.id.clone();
        let watched = self
            .containers
            .entry(id.clone())
            .or_insert_with(|| WatchedContainer::new(container, group, at));
        // A container that starts just as the running ones are listed is told of twice.
        watched.is_seen_from_its_start |=
            is_its_start && (watched.is_running || !watched.was_read());
        if watched.is_running {
            return;
        }
        watched.start(at);
        let view = self.view_of(&id);
        self.call(&id, async move { Answer::State(view.state().await) });
        self.count_the_log(&id);
    }

    fn view_of(&self, id: &str) -> ContainerView {
        ContainerView { engine: self.engine.clone(), id: id.to_owned() }
    }

    fn call(&mut self, id: &str, call: impl Future<Output = Answer> + 'static) {
        if let Some(watched) = self.containers.get_mut(id) {
            watched.awaited += 1;
            let id = id.to_owned();
            self.calls.push(call.map(|answer| (id, answer)).boxed_local());
        }
    }

    /// Counts the whole log afresh, and so may follow a cut or a restart.
    fn count_the_log(&mut self, id: &str) {
        let view = self.view_of(id);
        let Some(watched) = self.containers.get_mut(id) else { return };
        watched.log = WatchedLog::new();
        let counting = watched.log.clone().count(view);
        self.call(id, counting.map(Answer::EndOfTheLog));
    }

    fn note_answer(&mut self, id: &str, answer: Answer) {
        let Some(watched) = self.containers.get_mut(id) else { return };
        watched.awaited -= 1;
        let name = watched.largest.name.clone();
        match answer {
            Answer::State(Ok(Some(state))) if self.being_read.insert(id.to_owned()) => {
                watched.awaited += 1;
                self.readers.order(watched.order_to_watch(id, state));
                if !watched.is_running {
                    self.finish_reading(id);
                }
            }
            Answer::State(Ok(Some(_))) => {}
            Answer::State(Ok(None)) => watched.note_that_it_went_unread(),
            Answer::State(Err(error)) => {
                drop(watched.missed.insert("unread", format!("{name} could not be read: {error}")))
            }
            Answer::EndOfTheLog(Ok(())) => drop(watched.charge()),
            Answer::EndOfTheLog(Err(error)) => {
                watched.charge();
                watched.log_failures += 1;
                if watched.log_failures < TRIES_OF_A_LOG && !watched.is_removed {
                    self.count_the_log(id);
                } else {
                    watched
                        .missed
                        .insert("log", format!("the output of {name} was not counted, which takes a log driver such as json-file: {error}"));
                }
            }
            Answer::SizeRw(size) => {
                watched.largest.size_rw_bytes = watched.largest.size_rw_bytes.max(size);
                self.may_ask_for_size_rw = size.is_some() || !watched.is_running;
            }
        }
        self.retire_if_done(id);
    }

    fn finish_reading(&mut self, id: &str) {
        if let Some(container) = self.being_read.take(id) {
            self.readers.order(LayerOrder::Finish { container });
        }
    }

    fn note_report(&mut self, LayerReport { container: id, news }: LayerReport) {
        let Some(watched) = self.containers.get_mut(&id) else { return };
        match news {
            News::Reading(mut reading) => {
                if let Some(filesystem) = reading.filesystem.take() {
                    self.conditions.metacopy =
                        self.readers.has_metacopy.unwrap_or(filesystem.has_metacopy_by_default);
                    self.conditions.compressed_filesystem = filesystem.compressing;
                }
                let now = Timestamp::now();
                watched.read(*reading, now);
                let charged = watched.charge().unwrap_or_default();
                self.tally.draw(&watched.group, now, charged);
                self.tally.cover_until(&watched.group, now);
            }
            News::Finished(cause) => {
                watched.awaited = watched.awaited.saturating_sub(1);
                if let Some(cause) = cause {
                    watched.missed.insert(
                        "unread",
                        format!("{} could not be read: {cause}", watched.largest.name),
                    );
                }
                self.retire_if_done(&id);
            }
        }
    }

    fn tick(&mut self) {
        let now = Timestamp::now();
        self.tally.widen_to(time_between(self.began, now));
        let mut at_a_peak = None;
        for (id, watched) in
            self.containers.iter_mut().filter(|(_, one)| one.is_running && one.was_read())
        {
            watched.trace_its_growth(now);
            if self.may_ask_for_size_rw && at_a_peak.is_none() && watched.claims_size_rw() {
                at_a_peak = Some(id.clone());
            }
        }
        if let Some(id) = at_a_peak {
            self.may_ask_for_size_rw = false;
            let view = self.view_of(&id);
            self.call(&id, async move { Answer::SizeRw(view.size_rw(CHEAP_SIZE_RW).await.ok()) });
        }
        self.tally.drop_small_past_workloads(
            &self.containers.values().map(|watched| &watched.group).collect(),
        );
    }

    fn retire_if_done(&mut self, id: &str) {
        if self.containers.get(id).is_some_and(|watched| watched.is_removed && watched.awaited == 0)
        {
            self.retire(id);
        }
    }

    fn retire(&mut self, id: &str) {
        let Some(watched) = self.containers.remove(id) else { return };
        let group = watched.group.clone();
        if watched.is_removed
            && watched.has_ended
            && watched.is_seen_from_its_start
            && watched.was_read()
        {
            self.tally.count_an_end(&group, Timestamp::now());
        }
        self.tally.workload(&group).add(watched.into_peaks());
    }

    /// Takes a last reading of every container, and gives all that was seen.
    pub async fn finish(mut self) -> Result<Observation, NoContainer> {
        for event in self.events.last_ones().await {
            self.note_event(event);
        }
        self.find_the_last_removals().await;
        let now = Timestamp::now();
        let mut open_logs = HashMap::new();
        for (id, watched) in &mut self.containers {
            open_logs.insert(id.clone(), u32::from(watched.is_running));
            watched.stop(now);
        }
        Vec::from_iter(self.being_read.clone()).iter().for_each(|id| self.finish_reading(id));
        let has_all_news =
            |watch: &Self| watch.containers.iter().all(|(id, one)| one.awaited <= open_logs[id]);
        let _ = timeout(TIME_TO_FINISH, self.take_news_until(has_all_news)).await;
        let _ =
            timeout(TIME_FOR_OPEN_LOGS, self.take_news_until(|watch| watch.calls.is_empty())).await;
        Vec::from_iter(self.containers.keys().cloned()).iter().for_each(|id| self.retire(id));
        self.into_observation()
    }

    /// Docker tells a client that its container is removed a moment before it records the event.
    async fn find_the_last_removals(&mut self) {
        let stopped =
            self.containers.iter_mut().filter(|(_, one)| !one.is_running && !one.is_removed);
        let look_for = async |(id, watched): (&String, &mut WatchedContainer)| {
            let view = ContainerView { engine: self.engine.clone(), id: id.clone() };
            watched.is_removed = view.state().await.is_ok_and(|state| state.is_none());
        };
        join_all(stopped.map(look_for)).await;
    }

    async fn take_news_until(&mut self, is_enough: impl Fn(&Self) -> bool) {
        while !is_enough(self) {
            tokio::select! {
                Some(report) = self.readers.reports.recv() => self.note_report(report),
                Some((id, answer)) = self.calls.next() => self.note_answer(&id, answer),
                else => return,
            }
        }
    }

    fn into_observation(mut self) -> Result<Observation, NoContainer> {
        let label = self.group_by.as_ref().map(|label| format!("the label {label}"));
        if self.tally.workloads.is_empty() {
            let wanted = label.or((!self.selector.is_empty()).then(|| "those labels".to_owned()));
            return Err(NoContainer(
                wanted.map(|text| format!(" with {text}")).unwrap_or_default(),
            ));
        }
        for workload in self.tally.workloads.values_mut() {
            if let Some(cause) = &self.events.why_some_may_be_lost {
                workload.missed.insert(
                    "events",
                    format!("for a time, new containers could not be found: {cause}"),
                );
            }
            // A dataset may have an image for each sample, and then no one of them is the service's.
            let first = workload.images.first().cloned().unwrap_or_default();
            if workload
                .images
                .iter()
                .any(|image| *image != first && !is_same_repository(image, &first))
            {
                workload.containers.values_mut().for_each(|container| container.image.clear());
            }
        }
        let grouped_by = label.unwrap_or("Compose service, or else by image".to_owned());
        let gap = self
            .unlabelled
            .map(|name| format!("Containers without {grouped_by}, such as {name}, are left out."));
        let engine = self.engine.facts.record.clone();
        let about = ObservationRecord {
            source: format!("{} {}", engine.name(), engine.version),
            grouped_by,
            gaps: self.gaps.into_iter().chain(gap).collect(),
            engine: Some(engine),
            conditions: self.conditions,
            ..ObservationRecord::default()
        };
        Ok(Observation { tally: self.tally, about, knows_roles: true })
    }
}
