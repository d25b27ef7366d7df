//! A backend with no containers, for testing timing and faults under paused time. Whether sizes are
//! right is tested on real engines instead.
//!
//! This backend reads a step's command as a script, such as `size 500; sleep 2s; oom; exit 3`. It
//! does the same with a service's `command`, as the container starts.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::time::Duration;

use agent::{Accounts, AwaitPort, FindProgram, Job, RemovedButOpen};
use model::record::{EngineRecord, Failure, Figure, ProbeKind, RunConditions};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use units::{Bytes, Span};
use workload::{Pod, Service};

use super::logs::LogCounter;
use super::*;
use crate::payload::Payload;
use crate::sampling::{Meter, MeterChannels, Sample};

pub const METER_TIMEOUT: Duration = Duration::from_secs(150);

#[derive(Clone, Copy)]
pub enum MeterFault {
    Lose,
    Hang,
    GiveUp,
}

#[derive(Clone, Copy)]
pub struct FakeMeter {
    /// How long a reading takes. It gives the size that the layer had when it began.
    pub cost: Duration,
    pub rest: Duration,
    /// Gives the fault, if any, for the reading with that number. The first is number 0.
    pub fault: fn(usize) -> Option<MeterFault>,
}

#[derive(Default)]
pub struct Fake {
    pub on_disk: FakeMeter,
    pub size_rw: FakeMeter,
    /// A log of each `open`, step's script, `crash` and `close`, as `SERVICE: CALL`.
    pub calls: RefCell<Vec<String>>,
}

struct FakeSandbox<'a> {
    fake: &'a Fake,
    service: &'a Service,
    size: watch::Sender<Bytes>,
    status: Cell<Status>,
    is_oom_killed: Cell<bool>,
    is_paused: Cell<bool>,
    busy_until: Cell<Instant>,
}

impl Default for FakeMeter {
    fn default() -> Self {
        Self { cost: Duration::from_millis(5), rest: Duration::from_millis(20), fault: |_| None }
    }
}

impl FakeMeter {
    fn of(self, figure: Figure, size: watch::Receiver<Bytes>) -> Meter {
        let read = Box::new(move |channels| Box::pin(self.read(size, channels)) as _);
        Meter { figure, is_required: figure == Figure::OnDisk, timeout: METER_TIMEOUT, read }
    }

    async fn read(self, size: watch::Receiver<Bytes>, mut channels: MeterChannels) -> String {
        for number in 0.. {
            let ticket = channels.requests.borrow_and_update().ticket;
            let seen = *size.borrow();
            sleep(self.cost).await;
            match (self.fault)(number) {
                None => channels.send(Sample::of_size(ticket, Ok(seen))),
                Some(MeterFault::Lose) => {
                    channels.send(Sample::of_size(ticket, Err("a bad walk".into())))
                }
                Some(MeterFault::Hang) => std::future::pending().await,
                Some(MeterFault::GiveUp) => break,
            }
            let _ = timeout(self.rest, channels.requests.changed()).await;
        }
        "the meter broke".to_owned()
    }
}

impl Fake {
    fn has_opened_its_port(&self, service: &str) -> bool {
        self.calls.borrow().contains(&format!("{service}: port"))
    }
}

impl Backend for Fake {
    fn engine(&self) -> EngineRecord {
        EngineRecord { storage_driver: "overlay2".into(), ..EngineRecord::default() }
    }

    fn image_of(&self, _: &Service) -> ImageFacts {
        ImageFacts::default()
    }

    async fn open<'a>(&'a self, _: &'a Pod<'a>) -> Result<impl PodSandbox + 'a, Failure> {
        Ok(self)
    }
}

impl PodSandbox for &Fake {
    async fn close(&self) {}

    async fn open<'a>(&'a self, service: &'a Service) -> Result<impl Sandbox + 'a, Failure> {
        let status = Cell::new(Status::Running);
        let size = watch::Sender::default();
        let sandbox = FakeSandbox {
            fake: self,
            service,
            size,
            status,
            is_oom_killed: Cell::default(),
            is_paused: Cell::default(),
            busy_until: Cell::new(Instant::now()),
        };
        sandbox.note("open");
        Ok(sandbox)
    }
}

impl FakeSandbox<'_> {
    fn note(&self, call: &str) {
        self.fake.calls.borrow_mut().push(format!("{}: {call}", self.service.name));
    }

    async fn perform(&self, script: &str) -> Exit {
        let mut exit = Exit { code: 0, never_started: false };
        for action in script.split("; ") {
            match action.split_once(' ').unwrap_or((action, "")) {
                ("size", bytes) => drop(self.size.send_replace(Bytes(bytes.parse().unwrap()))),
                ("sleep", time) => sleep(time.parse::<Span>().unwrap().duration()).await,
                ("leave", time) => {
                    self.busy_until.set(Instant::now() + time.parse::<Span>().unwrap().duration())
                }
                ("exit", code) => exit.code = code.parse().unwrap(),
                ("stop", code) => self.status.set(Status::Ended(code.parse().ok())),
                ("needs", other) if !self.fake.has_opened_its_port(other) => {
                    self.status.set(Status::Ended(Some(1)))
                }
                ("needs", _) => {}
                ("grow", bytes) => {
                    self.size.send_modify(|size| size.0 += bytes.parse::<u64>().unwrap())
                }
                ("paused", is) => self.is_paused.set(is == "yes"),
                ("oom", _) => self.is_oom_killed.set(true),
                _ => exit = Exit { code: 127, never_started: true },
            }
        }
        exit
    }
}

impl Sandbox for FakeSandbox<'_> {
    fn inspector(&self) -> &impl Inspector {
        self
    }

    async fn start(&self, _: &LogCounter) -> Result<Started, Failure> {
        if let Some(argv) = self.service.main.argv()
            && !self.service.is_idle()
        {
            self.perform(&argv[0]).await;
        }
        let meters = [(self.fake.on_disk, Figure::OnDisk), (self.fake.size_rw, Figure::SizeRw)];
        let meters = meters.map(|(meter, figure)| meter.of(figure, self.size.subscribe())).into();
        let probe = Ok(ProbeKind::Direct);
        Ok(Started { meters, at: Instant::now(), probe, conditions: RunConditions::default() })
    }

    async fn exec(&self, mut job: Job, _: &mut JobOutput<'_>) -> Result<Exit, Failure> {
        let script = job.argv.pop().unwrap();
        self.note(&script);
        let limit = job.limit.unwrap_or(Duration::MAX);
        let killed = Exit { code: 137, never_started: false };
        Ok(timeout(limit, self.perform(&script)).await.unwrap_or(killed))
    }

    async fn status(&self) -> Result<Status, Failure> {
        Ok(self.status.get())
    }

    fn has_heard_of_oom(&self) -> bool {
        self.is_oom_killed.get()
    }

    async fn was_oom_killed(&self) -> Option<bool> {
        Some(self.is_oom_killed.get())
    }

    async fn crash(&self) -> Result<(), Failure> {
        self.note("crash");
        Ok(())
    }

    async fn close(&self, _: bool) {
        self.note("close");
    }

    async fn is_paused(&self) -> bool {
        self.is_paused.get()
    }
}

impl FileAccess for FakeSandbox<'_> {
    async fn accounts(&self) -> Result<Accounts, Failure> {
        Ok(Accounts::default())
    }

    async fn unpack(&self, _: &str, _: &Payload) -> Result<(), Failure> {
        Ok(())
    }
}

impl Inspector for FakeSandbox<'_> {
    async fn size_trees(&self, paths: &[PathBuf]) -> Result<Vec<Option<Tree>>, Failure> {
        Ok(vec![None; paths.len()])
    }

    /// A port opens after as many seconds as its number.
    async fn await_port(&self, question: AwaitPort) -> Result<Result<(), String>, Failure> {
        let opened =
            timeout(question.limit, sleep(Duration::from_secs(question.port.into()))).await;
        self.note("port");
        Ok(opened.map_err(|_| "refused".to_owned()))
    }

    async fn find_program(&self, question: FindProgram) -> Result<bool, Failure> {
        Ok(question.name == "broken-tool")
    }

    async fn left_running(&self, _: bool) -> Result<Vec<String>, Failure> {
        Ok(Vec::from_iter((self.busy_until.get() > Instant::now()).then(|| "worker".to_owned())))
    }

    async fn removed_but_open(&self, _: RemovedButOpen) -> Result<Option<Bytes>, Failure> {
        Ok(None)
    }
}

impl ProgressListener for Fake {
    fn event(&self, _: &str, _: &str) {}

    fn status(&self, _: &str, _: &str) {}
}
