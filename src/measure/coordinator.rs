//! Keeps the services of one pod in step with each other, and adds their sizes up.

use std::cell::{Cell, RefCell};

use tokio::sync::{Barrier, watch};
use tokio_util::sync::CancellationToken;

use super::trends::StepTime;
use crate::record::{Failure, FailureKind, Part};
use crate::sampling::{PodUsage, Snapshot};
use crate::units::Bytes;
use crate::workload::{Pod, Service};

pub struct PodCoordinator<'a> {
    pub pod: &'a Pod<'a>,
    /// This token is cancelled by an interrupt, or by the first failure in the pod.
    pub stop: CancellationToken,
    first_to_fail: Cell<Option<&'a str>>,
    /// How many init containers have ended, plus how many sidecars have got ready.
    started_in_order: watch::Sender<usize>,
    /// The point at which all the long-running services wait for each other.
    meeting: Barrier,
    /// Whether the running tail is an optional one whose command its owner's image lacks.
    pub is_tail_absent: Cell<bool>,
    /// The start and the end of each ordinary step that has ended.
    pub step_times: RefCell<Vec<StepTime>>,
    pub usage: RefCell<PodUsage>,
}

impl<'a> PodCoordinator<'a> {
    pub fn new(pod: &'a Pod<'a>, interrupt: &CancellationToken) -> Self {
        let mut usage = PodUsage::new();
        let files = |service: &&Service| (Part::Files(service.name.clone()), service.files_charge);
        usage.note(pod.services.iter().map(files));
        Self {
            pod,
            stop: interrupt.child_token(),
            first_to_fail: Cell::default(),
            started_in_order: watch::Sender::default(),
            meeting: Barrier::new(pod.long_running().count()),
            is_tail_absent: Cell::default(),
            step_times: RefCell::default(),
            usage: RefCell::new(usage),
        }
    }

    /// Waits for the init containers and sidecars that the kubelet would start before `service`.
    pub async fn wait_for_earlier_containers(&self, service: &Service) {
        let earlier = self.pod.services.iter().take_while(|other| other.name != service.name);
        let needed = earlier.filter(|other| !other.role.is_main()).count();
        // The sender is ours, so this wait cannot fail.
        let _ = self.started_in_order.subscribe().wait_for(|count| *count >= needed).await;
    }

    /// Notes that `service` has got ready or, if it is an init container, has ended.
    pub fn let_later_containers_start(&self, service: &Service) {
        if !service.role.is_main() {
            self.started_in_order.send_modify(|count| *count += 1);
        }
        if !service.role.is_long_running() {
            // The kubelet stops charging for a finished container, though its logs stay on disk.
            let parts = [Part::Layer(service.name.clone()), Part::Logs(service.name.clone())];
            self.usage.borrow_mut().note(parts.map(|part| (part, Bytes::ZERO)));
        }
    }

    /// Waits until every long-running service of the pod has come to the same point.
    pub async fn meet(&self) {
        self.meeting.wait().await;
    }

    /// Adds one service's reading to the pod's usage.
    pub fn note(&self, service: &Service, snapshot: &Snapshot) {
        let own = [
            (Part::Layer(service.name.clone()), snapshot.layer),
            (Part::Logs(service.name.clone()), snapshot.logs.on_disk),
        ];
        let empty_dirs = snapshot.empty_dirs.iter().filter_map(|(path, size)| {
            let directory = service.watched.iter().find(|directory| directory.path == *path)?;
            Some((Part::EmptyDir(directory.volume.name.clone()), *size))
        });
        self.usage.borrow_mut().note(own.into_iter().chain(empty_dirs));
    }

    /// Stops the pod's other services, because `service` has failed.
    pub fn fail(&self, service: &'a Service) {
        if !self.stop.is_cancelled() {
            self.first_to_fail.set(Some(&service.name));
            self.stop.cancel();
        }
    }

    pub fn why_stopped(&self) -> Failure {
        match self.first_to_fail.get() {
            Some(service) => Failure::of_neighbour(service),
            None => Failure::new(FailureKind::Interrupted, "interrupted"),
        }
    }
}
