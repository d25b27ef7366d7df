//! Starts the services of one pod in the kubelet's order, and adds their sizes up.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::time::Duration;

use model::record::Part;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use units::Bytes;
use workload::{Pod, Service};

use crate::sampling::{PodUsage, Snapshot};

/// A pod is quiet once no file in it has grown for this long.
const QUIET_TIME: Duration = Duration::from_secs(20);
/// The time that a kubelet's exec probe is given to do its writing. The wait for a pod's files to
/// stop growing lasts at least a probe's period plus this.
const TIME_OF_A_PROBE: Duration = Duration::from_secs(2);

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

    /// Waits until no file in the pod has grown for a while. The wait is long enough for each of
    /// the kubelet's exec probes to run once, since one that writes may have a longer period.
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
