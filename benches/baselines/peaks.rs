//! How many of 20 short spikes are caught.

use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::harness::{ByHand, IMAGE, PROBES, Workload, make_files, output, polling, row};

const SPIKE: u64 = 200 << 20;

pub fn run() {
    spikes("200 MiB held for 100 ms, on a small layer", "20 of 20", 0, "0.1");
    spikes("200 MiB held for 500 ms, beside 100,000 files", "19 of 20", 100, "0.5");
}

fn spikes(title: &str, target: &str, thousands: usize, hold: &str) {
    let mut random = fastrand::Rng::with_seed(7);
    // The pause keeps each spike out of step with the samplers, and away from its step's start.
    let spike = |_| {
        let pause = random.u32(1000..2000);
        format!(
            "sleep {pause}e-3; dd if=/dev/zero of=/tmp/spike bs=1M count=200; sleep {hold}; rm /tmp/spike"
        )
    };
    let scripts: Vec<String> =
        [make_files(thousands, false)].into_iter().chain((0..20).map(spike)).collect();
    let workload = Workload::new(IMAGE, &[&scripts]);
    let [direct, helper] = PROBES.map(|probe| {
        let service = workload.measure(probe);
        let on_disk =
            |step: usize, key| service["steps"][step]["usage"]["on_disk"][key].as_u64().unwrap();
        let caught = (1..=20).filter(|step| on_disk(*step, "peak") >= on_disk(0, "final") + SPIKE);
        format!("{} of 20", caught.count())
    });

    let container = ByHand::start(IMAGE);
    container.exec(&scripts[0]);
    let mounts = container.exec("cat /proc/self/mountinfo");
    let upper =
        mounts.split("upperdir=").nth(1).expect("a kernel overlay").split(',').next().unwrap();
    let du = || {
        // It fails when the spike vanishes under it, and still prints its total.
        let printed = Command::new("du").args(["-sB1", upper]).output().unwrap().stdout;
        String::from_utf8(printed).unwrap().split('\t').next().unwrap().parse().unwrap()
    };
    let caught_by = |read: &(dyn Fn() -> u64 + Sync)| {
        let (floor, highest) = (read(), AtomicU64::new(0));
        let is_caught = |script: &&String| {
            container.exec(script);
            // `docker ps -s` prints three digits.
            highest.swap(0, Ordering::SeqCst) >= floor + SPIKE / 100 * 99
        };
        let poll = || _ = highest.fetch_max(read(), Ordering::SeqCst);
        polling(poll, || scripts[1..].iter().filter(is_caught).count())
    };
    let by_hand = format!(
        "each second: `docker ps -s` {}, `du` {}",
        caught_by(&|| container.ps_size()),
        caught_by(&du)
    );
    row([title, target, &direct, &helper, &by_hand]);
    output(&["sync"]);
}
