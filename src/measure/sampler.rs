//! Gathers both figures for one container while its steps run.
//!
//! Each figure has a reader of its own, which sets its own pace and sends events here. To close a
//! step we ask both for a reading that begins after it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::Subject;
use super::contents::Contents;
use super::diagnosis::fail;
use super::feed::{Event, Inbox};
use super::logs::LogMeter;
use super::size_rw::SizeRwPoller;
use super::track::Track;
use crate::engine::Container;
use crate::layer::{Message, Moment, Reading, Ticket};
use crate::record::{Both, Failure, FailureKind, Figure, Point};
use crate::units::{Bytes, Span};

/// How often a closing reading is asked for before its figure is given up.
const CLOSING_TRIES: u32 = 8;
/// In engine timeouts: how long the basis may go unread, and a step may take to close.
const SILENCE_FACTOR: u32 = 5;
const CLOSING_FACTOR: u32 = 9;

pub struct Sampler<'a> {
    subject: Subject<'a>,
    inbox: Inbox,
    pub basis: Figure,
    pub logs: LogMeter,
    pub contents: Contents,
    started: Instant,
    peak_bell: Arc<Notify>,
    size_rw: Track,
    on_disk: Track,
    /// When the latest walk began, by the walker's own clock.
    last_walk: Option<Moment>,
    /// The first ticket of this phase.
    phase_ticket: Ticket,
    step_title: String,
}

/// What one event was.
struct Taken {
    figure: Figure,
    ticket: Ticket,
    is_reading: bool,
}

impl<'a> Sampler<'a> {
    /// `probe` already has its on-disk reader, if that figure can be had.
    pub fn new(
        subject: Subject<'a>,
        container: &Container,
        probe: Option<Inbox>,
        logs: LogMeter,
    ) -> Self {
        let basis = if probe.is_some() { Figure::OnDisk } else { Figure::SizeRw };
        let (mut inbox, peak_bell) = (probe.unwrap_or_else(Inbox::new), Arc::<Notify>::default());
        let poller = SizeRwPoller {
            container: container.clone(),
            patience: subject.run.engine.patience,
            is_basis: basis == Figure::SizeRw,
            peak_bell: peak_bell.clone(),
        };
        inbox.add_reader(|feed| poller.run(feed));
        Self {
            subject,
            inbox,
            basis,
            logs,
            contents: Contents::default(),
            started: Instant::now(),
            peak_bell,
            size_rw: Track::default(),
            on_disk: Track::default(),
            last_walk: None,
            phase_ticket: 0,
            step_title: "starting".to_owned(),
        }
    }

    pub fn now(&self) -> Span {
        self.started.elapsed().into()
    }

    pub fn both<T>(&self, value: impl Fn(&Track) -> Option<T>) -> Both<T> {
        Both { size_rw: value(&self.size_rw), on_disk: value(&self.on_disk) }
    }

    fn track(&mut self, figure: Figure) -> &mut Track {
        match figure {
            Figure::OnDisk => &mut self.on_disk,
            Figure::SizeRw => &mut self.size_rw,
        }
    }

    pub fn begin_step(&mut self, title: String) {
        self.subject.run.observer.event(&self.subject.service.name, &title);
        self.step_title = title;
        self.size_rw.begin_step();
        self.on_disk.begin_step();
    }

    pub async fn begin_tail(&mut self) -> Result<(), Failure> {
        self.size_rw.begin_phase();
        self.on_disk.begin_phase();
        self.contents.begin_phase();
        self.phase_ticket = self.inbox.count_births_since(self.last_walk);
        self.settle().await
    }

    /// The largest rise of this tail. One that removes files and at once writes others may have no
    /// reading at its low point, but it has risen by at least what its own files hold.
    pub fn rise(&self) -> Both<Bytes> {
        let seen = self.both(|track| Some(track.phase?.rise));
        Both { on_disk: seen.on_disk.map(|rise| rise.max(self.contents.most_born())), ..seen }
    }

    /// Takes readings until `work` ends, or until one of them says to stop.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let mut work = std::pin::pin!(work);
        loop {
            let (basis, started) = (self.basis, self.started);
            let last_reading = self.track(basis).latest.map_or(Span(0), |point| point.0).duration();
            let deadline =
                started + last_reading + self.subject.run.engine.patience * SILENCE_FACTOR;
            tokio::select! {
                biased;
                output = &mut work => return Ok(output),
                (at, event) = self.inbox.next() => self.take(at, event)?,
                () = tokio::time::sleep_until(deadline.into()) => return Err(self.lost(basis)),
            };
        }
    }

    /// Waits for a reading of each figure that begins after this call.
    pub async fn settle(&mut self) -> Result<(), Failure> {
        self.logs.catch_up().await;
        let mut awaited = vec![Figure::SizeRw];
        awaited.extend((self.basis == Figure::OnDisk).then_some(Figure::OnDisk));
        let deadline =
            tokio::time::Instant::now() + self.subject.run.engine.patience * CLOSING_FACTOR;
        for attempt in 0..CLOSING_TRIES {
            let wanted = self.inbox.request();
            let mut unanswered = awaited.clone();
            while let Some(&first) = unanswered.first() {
                let next = tokio::time::timeout_at(deadline, self.inbox.next()).await;
                let (at, event) = next.map_err(|_| self.lost(first))?;
                let Taken { figure, ticket, is_reading } = self.take(at, event)?;
                if ticket >= wanted {
                    unanswered.retain(|other| *other != figure);
                    awaited.retain(|other| *other != figure || !is_reading);
                }
            }
            if awaited.is_empty() {
                return Ok(());
            }
            self.during(tokio::time::sleep(Duration::from_millis(10 << attempt))).await?;
        }
        Err(self.lost(awaited[0]))
    }

    fn lost(&mut self, figure: Figure) -> Failure {
        let silence = "no reading came in time (--engine-timeout allows more)";
        let cause = self.track(figure).last_loss.as_deref().unwrap_or(silence);
        fail(FailureKind::ReadingsLost, format!("the {} figure was lost: {cause}", figure.label()))
    }

    fn lose_on_disk(&mut self, cause: String) -> Failure {
        self.on_disk.lose(cause);
        self.lost(Figure::OnDisk)
    }

    fn take(&mut self, at: Instant, event: Event) -> Result<Taken, Failure> {
        let (figure, ticket, outcome) = match event {
            Event::SizeRw { ticket, outcome } => (Figure::SizeRw, ticket, outcome),
            Event::OnDisk(Message { ticket, outcome: Ok(reading) }) => {
                (Figure::OnDisk, ticket, Ok(self.charge(ticket, reading)?))
            }
            Event::OnDisk(Message { ticket, outcome: Err(cause) }) => {
                (Figure::OnDisk, ticket, Err(cause))
            }
            Event::ProbeGone(cause) => return Err(self.lose_on_disk(cause)),
        };
        let taken = Taken { figure, ticket, is_reading: outcome.is_ok() };
        match outcome {
            Ok(size) => {
                self.book(figure, Point(at.saturating_duration_since(self.started).into(), size))?
            }
            Err(cause) => self.track(figure).lose(cause),
        }
        Ok(taken)
    }

    fn book(&mut self, figure: Figure, point @ Point(_, size): Point) -> Result<(), Failure> {
        if figure == Figure::OnDisk
            && self.on_disk.step.is_some_and(|step| size > step.usage().peak)
        {
            self.peak_bell.notify_one();
        }
        self.track(figure).add(point);
        if figure != self.basis {
            return Ok(());
        }
        let Subject { run, service, .. } = self.subject;
        run.observer.status(&service.name, &format!("{}: {size}", self.step_title));
        run.options.check_size(Bytes(size.0.saturating_add(self.contents.written_to_volumes().0)))
    }

    fn charge(&mut self, ticket: Ticket, mut reading: Reading) -> Result<Bytes, Failure> {
        reading.free.map_or(Ok(()), |free| self.subject.run.options.check_free_space(free))?;
        if self.logs.followed().is_broken {
            let cause = "the container's output was cut off, so its logs cannot be counted";
            return Err(self.lose_on_disk(cause.to_owned()));
        }
        if ticket < self.phase_ticket {
            // It still counts the files of the phase before.
            reading.born = Bytes::ZERO;
            reading.empty_dirs.iter_mut().for_each(|dir| dir.born = Bytes::ZERO);
        }
        self.last_walk = reading.began_at;
        Ok(self.contents.add(reading, self.logs.on_disk()))
    }
}
