//! Gathers the readings of one container's size while its steps run.
//!
//! To end a step, the sampler hands its meters a ticket, and waits for samples that bear it. Those
//! readings began after the step's work ended.

use std::time::Duration;

use agent::{Moment, Reading, ReadingRequest, Ticket};
use model::record::{
    Breakdown, EmptyDirRecord, Failure, FailureKind, Figure, LogPoint, PerFigure, Point, Sampling,
    Usage,
};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use units::{Bytes, Span};

use super::contents::Contents;
use super::figure_readings::FigureReadings;
use super::history::{History, LogHistory, Snapshot};
use super::meter::{Event, Latest, Meter, MeterChannels, Sample};

/// How many times a fresh reading is asked for before its figure is given up.
const CLOSING_TRIES: u32 = 8;

/// A check on each reading of the basis. It is given the reading, all that the container has
/// written, and the free disk space. An error from it stops the work.
pub type Guard<'a> = Box<dyn Fn(&Snapshot, Bytes, Option<Bytes>) -> Result<(), Failure> + 'a>;

pub struct Sampler<'a> {
    /// The figure on disk if that can be read, and otherwise SizeRw.
    pub basis: Figure,
    figures: Vec<FigureReadings>,
    contents: Contents,
    history: History,
    log_history: LogHistory,
    /// The size of the files that the pod is given, as a ConfigMap would give them. It counts
    /// towards the size on disk from the start, and no reading includes it.
    files: Bytes,
    guard: Guard<'a>,
    /// When the work of the first container began, once there has been one.
    started: Option<Instant>,
    requests: watch::Sender<ReadingRequest>,
    latest: watch::Sender<Latest>,
    events: mpsc::UnboundedReceiver<(Figure, Event)>,
    meters: JoinSet<()>,
    /// When the latest reading began, by the clock of the machine that took it.
    last_walk: Option<Moment>,
    first_ticket_of_phase: Ticket,
}

/// The disk use that was seen over one phase.
#[derive(Clone, Debug)]
pub struct Phase {
    pub usage: PerFigure<Usage>,
    /// The most that a reading stood above the phase's lowest reading before it.
    pub rise: PerFigure<Bytes>,
    pub breakdown: Option<Breakdown>,
    pub peak_inodes: Option<u64>,
    /// The highest size of the writable layer alone, and of the logs alone.
    pub peak_of_layer: Bytes,
    pub peak_of_logs: Bytes,
    pub empty_dirs: Vec<EmptyDirRecord>,
}

impl<'a> Sampler<'a> {
    pub fn new(files: Bytes, guard: Guard<'a>) -> Self {
        Self {
            basis: Figure::default(),
            figures: Vec::new(),
            contents: Contents::default(),
            history: History::new(),
            log_history: LogHistory::default(),
            files,
            guard,
            started: None,
            requests: watch::Sender::default(),
            latest: watch::Sender::default(),
            events: mpsc::unbounded_channel().1,
            meters: JoinSet::new(),
            last_walk: None,
            first_ticket_of_phase: 0,
        }
    }

    /// Starts the meters of a container whose work began at `started`. The service's first
    /// container settles which figures are read, and all samples are timed from its start.
    pub fn attach(&mut self, meters: Vec<Meter>, started: Instant) {
        if self.started.is_none() {
            let readings =
                |meter: &Meter| FigureReadings::new(meter.figure, meter.is_required, meter.timeout);
            self.figures = meters.iter().map(readings).collect();
            let is_on_disk = meters.iter().any(|meter| meter.figure == Figure::OnDisk);
            self.basis = if is_on_disk { Figure::OnDisk } else { Figure::SizeRw };
            self.started = Some(started);
        }
        let time = self.time_of(started);
        self.figures.iter_mut().for_each(|readings| readings.resume(time));
        self.contents.begin_container();
        self.log_history = LogHistory::default();
        let (sender, events) = mpsc::unbounded_channel();
        self.events = events;
        for Meter { figure, read, .. } in meters {
            if self.figures.iter().all(|readings| readings.figure != figure) {
                continue;
            }
            let running_meter = read(MeterChannels {
                requests: self.requests.subscribe(),
                latest: self.latest.subscribe(),
                figure,
                events: sender.clone(),
            });
            let events = sender.clone();
            self.meters.spawn(async move {
                let cause = running_meter.await;
                let _ = events.send((figure, Event::GaveUp(cause)));
            });
        }
    }

    /// Stops the meters, so that the container can be removed without a reading being counted as
    /// lost.
    pub async fn detach(&mut self) {
        self.meters.shutdown().await;
    }

    pub fn now(&self) -> Span {
        self.time_of(Instant::now())
    }

    fn time_of(&self, moment: Instant) -> Span {
        moment.saturating_duration_since(self.started.unwrap_or(moment)).into()
    }

    /// Returns how the log of the current container has grown.
    pub fn log_history(&self) -> Vec<LogPoint> {
        self.log_history.points()
    }

    pub fn begin_step(&mut self) {
        self.figures.iter_mut().for_each(FigureReadings::begin_step);
    }

    pub async fn begin_phase(&mut self) -> Result<(), Failure> {
        self.figures.iter_mut().for_each(FigureReadings::begin_phase);
        self.contents.begin_phase();
        self.requests.send_modify(|request| request.born_since = self.last_walk);
        self.first_ticket_of_phase = self.request();
        self.read_afresh().await
    }

    pub fn step(&self) -> PerFigure<Usage> {
        self.both(|readings| Some(readings.step?.usage()))
    }

    pub fn phase(&self) -> Phase {
        let seen = self.both(|readings| Some(readings.phase?.rise));
        // The work may remove files and at once write others, with no reading at the low point in
        // between. The size has still risen by at least that of the files which it created.
        // That does not cover a file that is truncated and written again, or a probe that gives
        // only totals.
        let on_disk = seen.on_disk.map(|rise| rise.max(self.contents.most_born()));
        Phase {
            usage: self.both(|readings| Some(readings.phase?.usage())),
            rise: PerFigure { on_disk, ..seen },
            breakdown: self.contents.breakdown().cloned(),
            peak_inodes: self.contents.peak_inodes(),
            peak_of_layer: self.contents.peak_of_layer,
            peak_of_logs: self.contents.peak_of_logs,
            empty_dirs: self.contents.empty_dirs(),
        }
    }

    pub fn sampling(&self) -> PerFigure<Sampling> {
        let mut both = self.both(FigureReadings::sampling);
        if let Some(on_disk) = &mut both.on_disk {
            on_disk.fell_back_to_walking = self.contents.fell_back_to_walking.clone();
        }
        both
    }

    pub fn snapshots_between(&self, from: Instant, to: Instant) -> &[Snapshot] {
        self.history.between(from, to)
    }

    /// Returns how much was written to the volume at `path`, or `None` if it was not watched.
    pub fn written_to_volume(&self, path: &str) -> Option<Bytes> {
        self.contents.written_to(path)
    }

    /// Takes samples until `work` ends. Fails early if the guard rejects one, or if a required
    /// figure can no longer be read.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let mut work = std::pin::pin!(work);
        let basis = self.basis;
        let timeout = self.readings_of(basis).timeout;
        let mut heard_at = Instant::now();
        let mut is_asked = false;
        loop {
            // The meter may only be resting after a slow walk, so it is asked for a reading before
            // it is given up.
            let allowed_silence = if is_asked { timeout + timeout / 2 } else { timeout / 2 };
            let deadline = heard_at + allowed_silence;
            tokio::select! {
                biased;
                output = &mut work => return Ok(output),
                Some((figure, event)) = self.events.recv() => {
                    let is_a_reading = self.take(figure, event)?;
                    if is_a_reading && figure == basis {
                        heard_at = Instant::now();
                        is_asked = false;
                    }
                }
                () = sleep_until(deadline) => {
                    if is_asked {
                        self.give_up(basis)?;
                    }
                    is_asked = true;
                    self.request();
                }
            };
        }
    }

    /// Waits for a reading of each figure that begins after this call.
    pub async fn read_afresh(&mut self) -> Result<(), Failure> {
        let asked_at = Instant::now();
        let first_ticket = self.request();
        let is_unread =
            |readings: &&FigureReadings| !readings.is_given_up && readings.last_read < first_ticket;
        let mut ticket = first_ticket;
        for attempt in 1..=CLOSING_TRIES {
            while let Some(silent) = self
                .figures
                .iter()
                .filter(is_unread)
                .find(|readings| readings.last_answered < ticket)
            {
                // The time limit is doubled, since a reading that is under way may have to finish
                // before ours can begin.
                let figure = silent.figure;
                let deadline = asked_at + silent.timeout * 2;
                match timeout_at(deadline, self.events.recv()).await {
                    Ok(Some((figure, event))) => drop(self.take(figure, event)?),
                    _ => self.give_up(figure)?,
                }
            }
            let are_all_read = !self.figures.iter().any(|readings| is_unread(&readings));
            if attempt == CLOSING_TRIES || are_all_read {
                break;
            }
            self.during(sleep(Duration::from_millis(5 << attempt))).await?;
            ticket = self.request();
        }
        let unread: Vec<_> =
            self.figures.iter().filter(is_unread).map(|readings| readings.figure).collect();
        unread.into_iter().try_for_each(|figure| self.give_up(figure))
    }

    fn request(&self) -> Ticket {
        self.requests.send_modify(|request| request.ticket += 1);
        self.requests.borrow().ticket
    }

    fn both<T>(&self, value: impl Fn(&FigureReadings) -> Option<T>) -> PerFigure<T> {
        PerFigure::from_fn(|figure| {
            value(self.figures.iter().find(|readings| readings.figure == figure)?)
        })
    }

    fn readings_of(&mut self, figure: Figure) -> &mut FigureReadings {
        let found = self.figures.iter_mut().find(|readings| readings.figure == figure);
        found.expect("only a figure with a meter is asked for")
    }

    fn give_up(&mut self, figure: Figure) -> Result<(), Failure> {
        let readings = self.readings_of(figure);
        if readings.last_loss.is_none() {
            readings.lose(0, "no reading came in time (--engine-timeout allows more)".to_owned());
        }
        if !readings.is_required {
            readings.give_up();
            return Ok(());
        }
        let cause = readings.last_loss.as_deref().unwrap_or_default();
        let message = format!("the {} figure was lost: {cause}", figure.label());
        Err(Failure::new(FailureKind::ReadingsLost, message))
    }

    /// Records one event of a meter, and returns whether it was a successful reading.
    fn take(&mut self, figure: Figure, event: Event) -> Result<bool, Failure> {
        if self.readings_of(figure).is_given_up {
            return Ok(false);
        }
        let Sample { ticket, at, reading, logs } = match event {
            Event::Sample(sample) => *sample,
            Event::GaveUp(cause) => {
                self.readings_of(figure).lose(0, cause);
                self.give_up(figure)?;
                return Ok(false);
            }
        };
        let reading = match reading {
            Ok(reading) => reading,
            Err(cause) => {
                self.readings_of(figure).lose(ticket, cause);
                return Ok(false);
            }
        };
        let files = if figure == Figure::OnDisk { self.files } else { Bytes::ZERO };
        let size = Bytes::saturating_total([reading.bytes, logs.on_disk, files]);
        let is_peak = self.readings_of(figure).step.is_some_and(|step| size > step.usage().peak);
        let point = Point(self.time_of(at), size);
        self.readings_of(figure).add(ticket, point);
        if figure != self.basis {
            return Ok(true);
        }
        self.latest.send_modify(|latest| latest.peaks_seen += u64::from(is_peak));
        let snapshot = Snapshot::of(at, &reading, logs);
        self.contents.note_parts(snapshot.layer, logs.on_disk);
        let at_ms = self.time_of(at);
        self.log_history.add(LogPoint { at_ms, written: logs.written, beside: snapshot.stored });
        let free = reading.free;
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
            // This reading began before the phase did, so the files that it counts as new belong to
            // the previous one.
            reading.born = Bytes::ZERO;
            reading.empty_dirs.iter_mut().for_each(|dir| dir.born = Bytes::ZERO);
        }
        self.last_walk = reading.began_at;
        self.contents.add(reading, logs, self.files);
    }
}
