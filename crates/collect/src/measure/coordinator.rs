//! Keeps the services of a group, and those of each pod, in step with each other.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use model::record::{Failure, FailureKind, Part};
use tokio::sync::{Barrier, watch};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use units::Bytes;
use workload::{Group, Pod, Service};

use super::trends::StepTime;
use crate::sampling::{PodUsage, Snapshot};

/// A pod is quiet once no file in it has grown for this long.
const QUIET_TIME: Duration = Duration::from_secs(20);
/// The time that a repeated probe is given to do its writing. The wait for a pod's files to stop
/// growing lasts at least a probe's period plus this.
const TIME_OF_A_PROBE: Duration = Duration::from_secs(2);

/// The time for which all servers must stay ready before the work begins. A server with no
/// readiness check counts as ready at once, and may be about to end.
const TIME_TO_SETTLE: Duration = Duration::from_secs(2);

pub struct GroupCoordinator<'a> {
    pub group: &'a Group<'a>,
    /// The token that stops the whole group. An interrupt cancels it, and so does the first
    /// failure.
    pub stop: CancellationToken,
    first_to_fail: Cell<Option<&'a Service>>,
    /// The point at which all the long-running services wait for each other.
    meeting: Barrier,
    pub readiness: Readiness<'a>,
    /// Whether the running tail turned out to be optional and missing from its image. The other
    /// services then record nothing for it.
    pub is_tail_absent: Cell<bool>,
    /// When each finished ordinary step began and ended.
    pub step_times: RefCell<Vec<StepTime>>,
}

impl<'a> GroupCoordinator<'a> {
    pub fn new(group: &'a Group<'a>, interrupt: &CancellationToken) -> Self {
        Self {
            group,
            stop: interrupt.child_token(),
            first_to_fail: Cell::default(),
            meeting: Barrier::new(group.long_running().count()),
            readiness: Readiness::of(group),
            is_tail_absent: Cell::default(),
            step_times: RefCell::default(),
        }
    }

    /// Waits until all of the group's long-running services have come to the same point.
    pub async fn meet(&self) {
        self.meeting.wait().await;
    }

    /// Stops the rest of the group, because `service` has failed.
    pub fn fail(&self, service: &'a Service) {
        if !self.stop.is_cancelled() {
            self.first_to_fail.set(Some(service));
            self.stop.cancel();
        }
    }

    /// Says why the services of `pod` were stopped.
    pub fn why_stopped(&self, pod: &Pod) -> Failure {
        match self.first_to_fail.get() {
            Some(failed) if failed.pod_name() == pod.name => Failure::of_neighbour(&failed.name),
            Some(failed) => Failure::new(
                FailureKind::Pod,
                format!("{}, which ran with it, failed", failed.name),
            ),
            None => Failure::new(FailureKind::Interrupted, "interrupted"),
        }
    }
}

/// Starts the services of one pod in the kubelet's order, and adds their sizes up.
pub struct PodCoordinator<'a> {
    pub pod: &'a Pod<'a>,
    /// The names of the services that no longer hold up the containers after them.
    cleared: watch::Sender<HashSet<String>>,
    last_growth: Cell<Instant>,
    pub usage: RefCell<PodUsage>,
}

impl<'a> PodCoordinator<'a> {
    pub fn new(pod: &'a Pod<'a>) -> Self {
        let mut usage = PodUsage::new();
        let files = |service: &&Service| (Part::Files(service.name.clone()), service.files_charge);
        usage.note(pod.services.iter().map(files));
        Self {
            pod,
            cleared: watch::Sender::default(),
            last_growth: Cell::new(Instant::now()),
            usage: RefCell::new(usage),
        }
    }

    /// Waits for all that the kubelet would finish before it starts `service`: the init containers,
    /// the sidecars' start, and the postStart hooks of the main containers before it.
    pub async fn wait_for_earlier_containers(&self, service: &Service) {
        let earlier = self.pod.services.iter().take_while(|other| other.name != service.name);
        let awaited = earlier.filter(|other| !other.role.is_main() || other.has_hook());
        let are_all_cleared =
            |cleared: &HashSet<String>| awaited.clone().all(|other| cleared.contains(&other.name));
        // This wait fails only if the channel's sender is dropped, and `self` holds it.
        let _ = self.cleared.subscribe().wait_for(are_all_cleared).await;
    }

    pub fn let_later_containers_start(&self, service: &Service) {
        self.cleared.send_modify(|cleared| {
            cleared.insert(service.name.clone());
        });
        if !service.role.is_long_running() {
            // The kubelet stops charging for a finished container, though its logs stay on disk.
            let parts = [Part::Layer(service.name.clone()), Part::Logs(service.name.clone())];
            self.usage.borrow_mut().note(parts.map(|part| (part, Bytes::ZERO)));
        }
    }

    /// Adds one service's reading to the pod's usage.
    pub fn note(&self, service: &Service, snapshot: &Snapshot) {
        let mut parts = vec![(Part::Layer(service.name.clone()), snapshot.layer)];
        parts.extend(snapshot.empty_dirs.iter().filter_map(|(path, size)| {
            let directory = service.watched.iter().find(|directory| directory.path == *path)?;
            Some((Part::EmptyDir(directory.volume.name.clone()), *size))
        }));
        let mut usage = self.usage.borrow_mut();
        if parts.iter().any(|(part, size)| *size > usage.latest_of(part)) {
            self.last_growth.set(Instant::now());
        }
        parts.insert(1, (Part::Logs(service.name.clone()), snapshot.logs.on_disk));
        usage.note(parts);
    }

    /// Waits until no file in the pod has grown for a while. The wait is long enough for each
    /// repeated probe to run once, since one that writes may have a longer period.
    pub async fn wait_for_quiet(&self) {
        let probes = self.pod.services.iter().flat_map(|service| &service.probes);
        let periods = probes.map(|probe| probe.period.duration() + TIME_OF_A_PROBE);
        let quiet_time = periods.fold(QUIET_TIME, Duration::max);
        let start = Instant::now();
        let end = || self.last_growth.get().max(start) + quiet_time;
        while Instant::now() < end() {
            sleep_until(end()).await;
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum ServerState {
    /// The container has not been started yet, or waits to be started again.
    Down,
    StartingSince(Instant),
    /// The container has passed its checks or, if it is an init container, has done its work.
    ReadySince(Instant),
}

/// Follows which servers of a group are ready.
///
/// A server often ends because another is not there yet, and a kubelet then starts it again. So no
/// work begins until all have been ready for a moment.
pub struct Readiness<'a> {
    /// The services of every pod that is not a Job, which the others may depend on. There are none
    /// unless the workload runs all its pods at once.
    servers: Vec<&'a Service>,
    board: watch::Sender<Board<'a>>,
}

struct Board<'a> {
    states: HashMap<&'a str, ServerState>,
    /// Whether all servers have been ready at the same time for a moment. From then on, a server
    /// that ends is a failure, and is not started again.
    has_settled: bool,
}

impl<'a> Readiness<'a> {
    pub fn of(group: &Group<'a>) -> Self {
        let pods = group.pods.iter().filter(|pod| pod.serves_others());
        let servers: Vec<_> = pods.flat_map(|pod| pod.services.iter().copied()).collect();
        let states = servers.iter().map(|server| (server.name.as_str(), ServerState::Down));
        let board = Board { states: states.collect(), has_settled: servers.is_empty() };
        Self { servers, board: watch::Sender::new(board) }
    }

    /// Records the state of `service`, if it is one of the servers.
    pub fn set(&self, service: &Service, state: ServerState) {
        self.board.send_modify(|board| {
            if let Some(entry) = board.states.get_mut(service.name.as_str()) {
                *entry = state;
            }
        });
    }

    pub fn has_settled(&self) -> bool {
        self.board.borrow().has_settled
    }

    /// Waits until all servers have been ready for a moment.
    pub async fn wait_until_settled(&self) {
        let mut board = self.board.subscribe();
        // These waits fail only if the channel's sender is dropped, and `self` holds it.
        while !self.has_settled() {
            let _ = board.wait_for(|board| board.has_settled || board.are_all_ready()).await;
            let setback = board.wait_for(|board| board.has_settled || !board.are_all_ready());
            if timeout(TIME_TO_SETTLE, setback).await.is_err() {
                self.board.send_modify(|board| board.has_settled = true);
            }
        }
    }

    /// Says whether `service`, which began at `start` and has now ended, may have lacked a server
    /// of another pod that was still on its way.
    ///
    /// Of servers that all keep ending, at least one has no such excuse each time, so they cannot
    /// excuse each other for ever.
    pub fn excuses_the_end_of(&self, service: &Service, start: Instant) -> bool {
        let board = self.board.borrow();
        let mut others = self.servers.iter().filter(|other| other.pod_name() != service.pod_name());
        others.any(|other| match board.states[other.name.as_str()] {
            ServerState::Down => false,
            ServerState::StartingSince(since) => since < start,
            ServerState::ReadySince(since) => since > start,
        })
    }
}

impl Board<'_> {
    fn are_all_ready(&self) -> bool {
        self.states.values().all(|state| matches!(state, ServerState::ReadySince(_)))
    }
}
