//! Gathers one container's figures while its steps run.
//!
//! To close a step, the sampler hands its meters a new ticket and waits for samples that bear it.
//! Those began after the step ended.

use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::contents::Contents;
use super::history::{History, Snapshot};
use super::meter::{Event, Feed, Latest, Meter, Sample};
use super::track::Track;
use crate::agent::{Moment, Reading, Request, Ticket};
use crate::record::{
    Both, Breakdown, EmptyDirRecord, Failure, FailureKind, Figure, Point, Sampling, Usage,
};
use crate::units::{Bytes, Span};

/// How often a closing reading is asked for before its figure is given up.
const CLOSING_TRIES: u32 = 8;

/// Sees each reading of the basis, all that the container has written, and the free space beside
/// it. An error stops the work.
pub type Guard<'a> = Box<dyn Fn(&Snapshot, Bytes, Option<Bytes>) -> Result<(), Failure> + 'a>;

pub struct Sampler<'a> {
    /// The figure that the request rests on: on disk, if a meter reads that.
    pub basis: Figure,
    tracks: Vec<Track>,
    contents: Contents,
    history: History,
    /// Charged from the start, and no part of any reading.
    files: Bytes,
    guard: Guard<'a>,
    started: Instant,
    requests: watch::Sender<Request>,
    latest: watch::Sender<Latest>,
    events: mpsc::UnboundedReceiver<(Figure, Event)>,
    _meters: JoinSet<()>,
    /// When the latest walk began, by the walker's own clock.
    last_walk: Option<Moment>,
    first_ticket_of_phase: Ticket,
}

/// What was seen over the ordinary steps, or over one measured tail.
#[derive(Clone, Debug)]
pub struct Phase {
    pub usage: Both<Usage>,
    /// The most that a reading stood above the lowest one before it.
    pub rise: Both<Bytes>,
    pub breakdown: Option<Breakdown>,
    pub peak_inodes: Option<u64>,
    pub empty_dirs: Vec<EmptyDirRecord>,
}

impl<'a> Sampler<'a> {
    /// Times count from `started`, when the container's work began.
    pub fn new(meters: Vec<Meter>, started: Instant, files: Bytes, guard: Guard<'a>) -> Self {
        let (requests, latest) = (watch::Sender::default(), watch::Sender::default());
        let (sender, events) = mpsc::unbounded_channel();
        let (mut tracks, mut tasks) = (Vec::new(), JoinSet::new());
        for Meter { figure, is_required, timeout, read } in meters {
            let events = sender.clone();
            let feed =
                Feed { requests: requests.subscribe(), latest: latest.subscribe(), figure, events };
            let (events, reading) = (sender.clone(), read(feed));
            tasks.spawn(async move { drop(events.send((figure, Event::GaveUp(reading.await)))) });
            tracks.push(Track::new(figure, is_required, timeout));
        }
        let is_on_disk = tracks.iter().any(|track| track.figure == Figure::OnDisk);
        Self {
            basis: if is_on_disk { Figure::OnDisk } else { Figure::SizeRw },
            tracks,
            contents: Contents::default(),
            history: History::new(),
            files,
            guard,
            started,
            requests,
            latest,
            events,
            _meters: tasks,
            last_walk: None,
            first_ticket_of_phase: 0,
        }
    }

    pub fn now(&self) -> Span {
        self.started.elapsed().into()
    }

    pub fn begin_step(&mut self) {
        self.tracks.iter_mut().for_each(Track::begin_step);
    }

    pub async fn begin_phase(&mut self) -> Result<(), Failure> {
        self.tracks.iter_mut().for_each(Track::begin_phase);
        self.contents.begin_phase();
        self.requests.send_modify(|request| request.born_since = self.last_walk);
        self.first_ticket_of_phase = self.request();
        self.read_afresh().await
    }

    pub fn step(&self) -> Both<Usage> {
        self.both(|track| Some(track.step?.usage()))
    }

    pub fn phase(&self) -> Phase {
        let seen = self.both(|track| Some(track.phase?.rise));
        // A tail that removes files and at once writes others may have no reading at its low
        // point, but it has risen by at least what its own files hold.
        let on_disk = seen.on_disk.map(|rise| rise.max(self.contents.most_born()));
        Phase {
            usage: self.both(|track| Some(track.phase?.usage())),
            rise: Both { on_disk, ..seen },
            breakdown: self.contents.breakdown().cloned(),
            peak_inodes: self.contents.peak_inodes(),
            empty_dirs: self.contents.empty_dirs(),
        }
    }

    pub fn sampling(&self) -> Both<Sampling> {
        let mut both = self.both(Track::sampling);
        if let Some(on_disk) = &mut both.on_disk {
            on_disk.fell_back_to_walking = self.contents.fell_back_to_walking.clone();
        }
        both
    }

    pub fn snapshots_between(&self, from: Instant, to: Instant) -> &[Snapshot] {
        self.history.between(from, to)
    }

    /// `None` if that volume was not watched.
    pub fn written_to_volume(&self, path: &str) -> Option<Bytes> {
        self.contents.written_to(path)
    }

    /// Takes samples until `work` ends, or until one of them says to stop.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let (mut work, basis) = (std::pin::pin!(work), self.basis);
        let timeout = self.track(basis).timeout;
        let (mut heard_at, mut is_asked) = (Instant::now(), false);
        loop {
            // A meter may be resting after a slow walk, so it is asked before it is given up.
            let deadline = heard_at + if is_asked { timeout + timeout / 2 } else { timeout / 2 };
            tokio::select! {
                biased;
                output = &mut work => return Ok(output),
                Some((figure, event)) = self.events.recv() => {
                    if self.take(figure, event)? && figure == basis {
                        (heard_at, is_asked) = (Instant::now(), false);
                    }
                }
                () = sleep_until(deadline) => {
                    if std::mem::replace(&mut is_asked, true) {
                        self.give_up(basis)?;
                    }
                    self.request();
                }
            };
        }
    }

    /// Waits for a reading of each figure that begins after this call.
    pub async fn read_afresh(&mut self) -> Result<(), Failure> {
        let (asked_at, first_ticket) = (Instant::now(), self.request());
        let is_unread = |track: &&Track| !track.is_given_up && track.last_read < first_ticket;
        let mut ticket = first_ticket;
        for attempt in 1..=CLOSING_TRIES {
            while let Some(silent) =
                self.tracks.iter().filter(is_unread).find(|t| t.last_answered < ticket)
            {
                // It may have to finish one reading before it can begin ours.
                let (figure, deadline) = (silent.figure, asked_at + silent.timeout * 2);
                match timeout_at(deadline, self.events.recv()).await {
                    Ok(Some((figure, event))) => drop(self.take(figure, event)?),
                    _ => self.give_up(figure)?,
                }
            }
            if attempt == CLOSING_TRIES || !self.tracks.iter().any(|track| is_unread(&track)) {
                break;
            }
            self.during(sleep(Duration::from_millis(5 << attempt))).await?;
            ticket = self.request();
        }
        let unread: Vec<_> =
            self.tracks.iter().filter(is_unread).map(|track| track.figure).collect();
        unread.into_iter().try_for_each(|figure| self.give_up(figure))
    }

    fn request(&self) -> Ticket {
        self.requests.send_modify(|request| request.ticket += 1);
        self.requests.borrow().ticket
    }

    fn both<T>(&self, value: impl Fn(&Track) -> Option<T>) -> Both<T> {
        Both::from_fn(|figure| value(self.tracks.iter().find(|track| track.figure == figure)?))
    }

    fn track(&mut self, figure: Figure) -> &mut Track {
        let found = self.tracks.iter_mut().find(|track| track.figure == figure);
        found.expect("only a figure with a meter is asked for")
    }

    fn give_up(&mut self, figure: Figure) -> Result<(), Failure> {
        let track = self.track(figure);
        if track.last_loss.is_none() {
            track.lose(0, "no reading came in time (--engine-timeout allows more)".to_owned());
        }
        if !track.is_required {
            track.give_up();
            return Ok(());
        }
        let cause = track.last_loss.as_deref().unwrap_or_default();
        let message = format!("the {} figure was lost: {cause}", figure.label());
        Err(Failure::new(FailureKind::ReadingsLost, message))
    }

    /// Returns whether the event was a reading.
    fn take(&mut self, figure: Figure, event: Event) -> Result<bool, Failure> {
        let Sample { ticket, at, reading, logs } = match event {
            _ if self.track(figure).is_given_up => return Ok(false),
            Event::Sample(sample) => *sample,
            Event::GaveUp(cause) => {
                self.track(figure).lose(0, cause);
                return self.give_up(figure).map(|()| false);
            }
        };
        let reading = match reading {
            Ok(reading) => reading,
            Err(cause) => {
                self.track(figure).lose(ticket, cause);
                return Ok(false);
            }
        };
        let files = if figure == Figure::OnDisk { self.files } else { Bytes::ZERO };
        let size = Bytes::saturating_total([reading.bytes, logs.on_disk, files]);
        let is_peak = self.track(figure).step.is_some_and(|step| size > step.usage().peak);
        let point = Point(at.saturating_duration_since(self.started).into(), size);
        self.track(figure).add(ticket, point);
        if figure != self.basis {
            return Ok(true);
        }
        self.latest.send_modify(|latest| latest.peaks_seen += u64::from(is_peak));
        let (snapshot, free) = (Snapshot::of(at, &reading, logs), reading.free);
        let shared = reading.empty_dirs.iter().filter(|dir| !dir.is_charged).map(|dir| dir.bytes);
        let written = Bytes::saturating_total(shared.chain([size]));
        self.take_contents(ticket, reading, logs.on_disk);
        let written = Bytes::saturating_total([written, self.contents.written_to_volumes()]);
        (self.guard)(&snapshot, written, free)?;
        self.history.add(snapshot);
        Ok(true)
    }

    fn take_contents(&mut self, ticket: Ticket, mut reading: Reading, logs: Bytes) {
        if ticket < self.first_ticket_of_phase {
            // It still counts the files that were made in the phase before.
            reading.born = Bytes::ZERO;
            reading.empty_dirs.iter_mut().for_each(|dir| dir.born = Bytes::ZERO);
        }
        self.last_walk = reading.began_at;
        self.contents.add(reading, logs, self.files);
    }
}
