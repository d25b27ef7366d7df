//! Gathers both figures for one container while its steps run.
//!
//! Each figure has a reader of its own, which sets its own pace and sends events here. To close a
//! step we ask both for a reading that begins after it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::Run;
use super::diagnosis::fail;
use super::feed::{Event, Inbox};
use super::logs::LogMeter;
use super::size_rw::SizeRwPoller;
use super::track::Track;
use crate::engine::Container;
use crate::layer::{Message, Reading, Ticket, VolumeReading};
use crate::record::{Both, Breakdown, Failure, FailureKind, Figure, Point};
use crate::units::{Bytes, Quantity, Span};

/// How often a closing reading is asked for before its figure is given up.
const CLOSING_TRIES: u32 = 8;

pub struct Sampler<'a> {
    run: &'a Run<'a>,
    service: &'a str,
    inbox: Inbox,
    pub basis: Figure,
    pub logs: LogMeter,
    started: Instant,
    peak_bell: Arc<Notify>,
    size_rw: Track,
    on_disk: Track,
    /// Of the largest reading of this phase that had one.
    pub breakdown: Option<(Bytes, Breakdown)>,
    pub peak_inodes: Option<u64>,
    /// For each volume: its size at first, and the most that was written to it.
    pub volumes: BTreeMap<String, (Bytes, Bytes)>,
    pub activity: String,
}

impl<'a> Sampler<'a> {
    /// `probe` already has its on-disk reader, if that figure can be had.
    pub fn new(run: &'a Run<'a>, service: &'a str, probe: Option<Inbox>, logs: LogMeter) -> Self {
        Self {
            run,
            service,
            basis: if probe.is_some() { Figure::OnDisk } else { Figure::SizeRw },
            inbox: probe.unwrap_or_else(Inbox::new),
            logs,
            started: Instant::now(),
            peak_bell: Arc::default(),
            size_rw: Track::default(),
            on_disk: Track::default(),
            breakdown: None,
            peak_inodes: None,
            volumes: Default::default(),
            activity: String::new(),
        }
    }

    pub fn poll_size_rw(&mut self, container: &Container) {
        let poller = SizeRwPoller {
            container: container.clone(),
            patience: self.run.engine.patience,
            is_basis: self.basis == Figure::SizeRw,
            peak_bell: self.peak_bell.clone(),
        };
        self.inbox.add_reader(|feed| poller.run(feed));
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

    pub fn begin_step(&mut self) {
        self.size_rw.begin_step();
        self.on_disk.begin_step();
    }

    pub fn begin_phase(&mut self) {
        self.size_rw.begin_phase();
        self.on_disk.begin_phase();
        self.breakdown = None;
    }

    /// Takes readings until `work` ends, or until one of them says to stop.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                output = &mut work => return Ok(output),
                (at, event) = self.inbox.next() => self.take(at, event).map(drop)?,
            }
        }
    }

    /// Waits for a reading of each figure that begins after this call.
    pub async fn settle(&mut self) -> Result<(), Failure> {
        self.logs.catch_up().await;
        let mut awaited = vec![Figure::SizeRw];
        awaited.extend((self.basis == Figure::OnDisk).then_some(Figure::OnDisk));
        // One slow reading may be under way, and ours comes after it.
        let deadline = tokio::time::Instant::now() + self.run.engine.patience * 9;
        for attempt in 0..CLOSING_TRIES {
            let wanted = self.inbox.request();
            let mut unanswered = awaited.clone();
            while let Some(&first) = unanswered.first() {
                let next = tokio::time::timeout_at(deadline, self.inbox.next()).await;
                let (at, event) = next.map_err(|_| self.lost(first))?;
                let (figure, ticket, is_good) = self.take(at, event)?;
                if ticket >= wanted {
                    unanswered.retain(|other| *other != figure);
                    awaited.retain(|other| *other != figure || !is_good);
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
        let cause = self.track(figure).last_loss.as_deref().unwrap_or("no reading came in time");
        fail(FailureKind::ReadingsLost, format!("the {} figure was lost: {cause}", figure.label()))
    }

    /// Books one event. Gives its figure, its ticket, and whether it was a reading.
    fn take(&mut self, at: Instant, event: Event) -> Result<(Figure, Ticket, bool), Failure> {
        let at = Span::from(at.saturating_duration_since(self.started));
        let (figure, ticket, outcome) = match event {
            Event::SizeRw { ticket, outcome } => (Figure::SizeRw, ticket, outcome),
            Event::OnDisk(Message { ticket, outcome: Ok(reading) }) => {
                (Figure::OnDisk, ticket, Ok(self.charge(reading)?))
            }
            Event::OnDisk(Message { ticket, outcome: Err(cause) }) => {
                (Figure::OnDisk, ticket, Err(cause))
            }
            Event::ProbeGone(cause) => {
                self.on_disk.lose(cause);
                return Err(self.lost(Figure::OnDisk));
            }
        };
        let is_good = outcome.is_ok();
        match outcome {
            Ok(size) => self.track(figure).add(Point(at, size)),
            Err(cause) => self.track(figure).lose(cause),
        }
        if figure == self.basis {
            self.check_basis(at)?;
        }
        Ok((figure, ticket, is_good))
    }

    fn check_basis(&mut self, now: Span) -> Result<(), Failure> {
        let (basis, cap) = (self.basis, self.run.options.max_size);
        if self.track(basis).silence(now).duration() > self.run.engine.patience * 4 {
            return Err(self.lost(basis));
        }
        let Some(Point(_, size)) = self.track(basis).latest else { return Ok(()) };
        self.run.observer.status(self.service, &format!("{}: {size}", self.activity));
        if size > cap {
            let message = format!(
                "stopped at {size}, past the cap of {}: --max-size raises it",
                Quantity(cap)
            );
            return Err(fail(FailureKind::SizeCap, message));
        }
        Ok(())
    }

    /// What the kubelet would charge: the reading and the logs.
    fn charge(&mut self, reading: Reading) -> Result<Bytes, Failure> {
        let floor = self.run.options.min_free;
        if let Some(free) = reading.free.filter(|free| *free < floor) {
            let message = format!(
                "stopped with {free} free on the engine's disk: make room, or lower --min-free from {}",
                Quantity(floor)
            );
            return Err(fail(FailureKind::DiskFull, message));
        }
        if self.logs.followed().is_broken {
            self.on_disk
                .lose("the container's output was cut off, so its logs cannot be counted".into());
            return Err(self.lost(Figure::OnDisk));
        }
        let logs = self.logs.on_disk();
        let charged = Bytes(reading.bytes.0.saturating_add(logs.0));
        if self.on_disk.step.is_some_and(|step| charged > step.usage().peak) {
            self.peak_bell.notify_one();
        }
        for VolumeReading { path, bytes, new } in reading.volumes {
            let (at_first, written) = self.volumes.entry(path).or_insert((bytes, Bytes::ZERO));
            *written = (*written).max(new).max(bytes.above(*at_first));
        }
        if let Some(breakdown) = reading.breakdown {
            self.peak_inodes = self.peak_inodes.max(Some(breakdown.inodes));
            if self.breakdown.as_ref().is_none_or(|(best, _)| charged >= *best) {
                self.breakdown = Some((charged, Breakdown { logs, ..breakdown }));
            }
        }
        Ok(charged)
    }
}
