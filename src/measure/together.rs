//! What keeps the services of one pod in step, and adds them up.

use std::cell::{Cell, RefCell};

use tokio::sync::{Barrier, watch};
use tokio_util::sync::CancellationToken;

use super::trends::StepTime;
use crate::record::{Failure, FailureKind, Part};
use crate::sampling::{Ledger, Snapshot};
use crate::units::Bytes;
use crate::workload::{Pod, Service};

pub struct Together<'a> {
    pub pod: &'a Pod<'a>,
    /// Cancelled by an interrupt, or by the first failure.
    pub stop: CancellationToken,
    first_to_fail: Cell<Option<&'a str>>,
    /// How many of the init containers and sidecars have ended or got ready.
    through: watch::Sender<usize>,
    lasting: Barrier,
    /// What the owner of the tail that is running has found.
    pub is_tail_absent: Cell<bool>,
    /// Of the ordinary steps that have ended.
    pub step_times: RefCell<Vec<StepTime>>,
    pub ledger: RefCell<Ledger>,
}

impl<'a> Together<'a> {
    pub fn new(pod: &'a Pod<'a>, interrupt: &CancellationToken) -> Self {
        let mut ledger = Ledger::new();
        ledger.note(pod.services.iter().map(|s| (Part::Files(s.name.clone()), s.files_charge)));
        Self {
            pod,
            stop: interrupt.child_token(),
            first_to_fail: Cell::default(),
            through: watch::Sender::default(),
            lasting: Barrier::new(pod.lasting().count()),
            is_tail_absent: Cell::default(),
            step_times: RefCell::default(),
            ledger: RefCell::new(ledger),
        }
    }

    pub async fn wait_for_turn(&self, service: &Service) {
        let earlier = self.pod.services.iter().take_while(|other| other.name != service.name);
        let count = earlier.filter(|other| !other.role.is_main()).count();
        // The sender is ours, so this cannot fail.
        let _ = self.through.subscribe().wait_for(|through| *through >= count).await;
    }

    pub fn end_turn(&self, service: &Service) {
        self.through.send_modify(|through| *through += usize::from(!service.role.is_main()));
        if !service.role.lasts() {
            // The kubelet stops charging for a finished container, though its logs stay on disk.
            self.ledger.borrow_mut().note(
                [Part::Layer, Part::Logs].map(|part| (part(service.name.clone()), Bytes::ZERO)),
            );
        }
    }

    /// Waits until every lasting service has come to the same point.
    pub async fn meet(&self) {
        self.lasting.wait().await;
    }

    pub fn note(&self, service: &Service, snapshot: &Snapshot) {
        let own = [
            (Part::Layer(service.name.clone()), snapshot.layer),
            (Part::Logs(service.name.clone()), snapshot.logs.on_disk),
        ];
        let empty_dirs = snapshot.empty_dirs.iter().filter_map(|(path, size)| {
            let dir = service.watched.iter().find(|dir| dir.path == *path)?;
            Some((Part::EmptyDir(dir.volume.name.clone()), *size))
        });
        self.ledger.borrow_mut().note(own.into_iter().chain(empty_dirs));
    }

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
