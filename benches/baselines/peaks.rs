//! How many of 20 short spikes are caught.

use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::Value;

use crate::harness::{ByHand, IMAGE, PROBES, Workload, make_files, output, polling};
use crate::speed;
use crate::table::{Cell, row};

const SPIKE: u64 = 200 << 20;

/// Its title, how long it is held, and how many must be caught.
pub struct Spikes(pub &'static str, pub &'static str, pub usize);

pub fn run() {
    beside(0, &[Spikes("200 MiB held for 100 ms, on a small layer", "0.1", 20)]);
    let kinds = [
        Spikes("The same, beside 100,000 files", "0.1", 20),
        Spikes("200 MiB held for 500 ms, beside 100,000 files", "0.5", 19),
    ];
    speed::one_walk("100,000", &beside(100, &kinds).upper_directory());
}

fn beside(thousands: usize, kinds: &[Spikes]) -> ByHand {
    let files = make_files(thousands, false);
    let scripts: Vec<_> = [files.clone()]
        .into_iter()
        .chain(kinds.iter().flat_map(|kind| kind.scripts(1000)))
        .collect();
    let services = PROBES.map(|probe| Workload::new(IMAGE, &[&scripts]).measure(probe));
    let container = ByHand::start(IMAGE);
    container.exec(&files);
    for (index, kind) in kinds.iter().enumerate() {
        kind.row(&services, 1 + 20 * index, &container);
    }
    output(&["sync"]);
    container
}

impl Spikes {
    /// The random pause keeps each out of step with the samplers. We look harder in a step's first
    /// second, so for us `least_pause_ms` passes over that.
    pub fn scripts(&self, least_pause_ms: u32) -> Vec<String> {
        let mut random = fastrand::Rng::with_seed(7);
        let spike = |_| {
            let (pause, hold) = (least_pause_ms + random.u32(..1000), self.1);
            format!(
                "sleep {pause}e-3; dd if=/dev/zero of=/tmp/spike bs=1M count=200; sleep {hold}; rm /tmp/spike"
            )
        };
        (0..20).map(spike).collect()
    }

    /// The spikes are the steps from `first` on. `container` has the same files as they had.
    pub fn row(&self, services: &[Value; 2], first: usize, container: &ByHand) {
        let ours = services.each_ref().map(|service| {
            let on_disk = |step: usize, key| {
                service["steps"][step]["usage"]["on_disk"][key].as_u64().unwrap()
            };
            let caught = (first..first + 20)
                .filter(|step| on_disk(*step, "peak") >= on_disk(0, "final") + SPIKE)
                .count();
            Cell(format!("{caught} of 20"), Some(caught >= self.2))
        });
        let upper = container.upper_directory();
        let du = || {
            // It fails when the spike vanishes under it, and still prints its total.
            let printed = Command::new("du").args(["-sB1", &upper]).output().unwrap().stdout;
            String::from_utf8(printed).unwrap().split('\t').next().unwrap().parse().unwrap()
        };
        let caught_by = |read: &(dyn Fn() -> u64 + Sync)| {
            let (floor, highest) = (read(), AtomicU64::new(0));
            let is_caught = |script: &String| {
                container.exec(script);
                // `docker ps -s` prints three digits.
                highest.swap(0, Ordering::SeqCst) >= floor + SPIKE / 100 * 99
            };
            let poll = || _ = highest.fetch_max(read(), Ordering::SeqCst);
            polling(poll, || self.scripts(0).into_iter().filter(is_caught).count())
        };
        let by_hand = format!(
            "each second: `docker ps -s` {}, `du` {}",
            caught_by(&|| container.ps_size()),
            caught_by(&du)
        );
        row(self.0, &format!("{} of 20", self.2), ours, &by_hand);
    }
}
