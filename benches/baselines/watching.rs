//! `observe --on docker`, beside a loop of `docker ps -s` each second.

use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;

use crate::harness::*;
use crate::table::{Cell, at_most, row};

const ALIVE: usize = 50;
const SPIKES: usize = 20;
const COMING_AND_GOING: u64 = 500;
const SPIKE: u64 = 200 << 20;

pub fn run() {
    let containers: Vec<_> =
        (0..ALIVE).map(|number| ByHand::labelled(IMAGE, &format!("bench={number}"))).collect();
    output(&["sync"]);
    while_idle();
    spikes(&containers[..SPIKES]);
    drop(containers);
    coming_and_going();
}

fn list_sizes() -> String {
    output(&["docker", "ps", "-s", "--filter", "label=bench", "--format", "{{.Size}}"])
}

/// Returns the workloads of the result, and what `wrapper` and layersize printed on stderr.
fn observed(wrapper: &[&str], flags: &[&str], meanwhile: impl FnOnce(u32)) -> (Vec<Value>, String) {
    let scratch = tempfile::tempdir().unwrap();
    let argv = [
        wrapper,
        &[binary(), "observe", "--on", "docker", "--group-by", "bench", "--out", "r.json"],
        flags,
    ]
    .concat();
    let mut command = Command::new(argv[0]);
    command.args(&argv[1..]).current_dir(&scratch).stdout(Stdio::null()).stderr(Stdio::piped());
    let child = command.spawn().unwrap();
    meanwhile(child.id());
    let printed = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    let saved =
        std::fs::read(scratch.path().join("r.json")).unwrap_or_else(|_| panic!("{printed}"));
    (serde_json::from_slice::<Value>(&saved).unwrap()["pods"].as_array().unwrap().clone(), printed)
}

/// Does `work` while all the running containers are being watched.
fn watching<T>(probe: &str, work: impl FnOnce() -> T) -> (Vec<Value>, T) {
    let mut outcome = None;
    let (workloads, _) = observed(&[], &["--probe", probe, "--for", "1h"], |pid| {
        sleep(Duration::from_secs(5));
        outcome = Some(work());
        output(&["kill", &pid.to_string()]);
    });
    assert_eq!(workloads.len(), ALIVE);
    (workloads, outcome.unwrap())
}

fn while_idle() {
    // The engine stays busy for a while after it has started so many containers.
    sleep(CPU_WINDOW * 2);
    let by_hand = polling(|| drop(list_sizes()), busy_cores);
    let cells = PROBES.map(|probe| {
        let busy = watching(probe, busy_cores).1;
        at_most(busy, by_hand.min(0.1), format!("{busy:.3} core"))
    });
    let baseline =
        format!("`docker ps -s` each second: {by_hand:.3} core; at rest: {:.3} core", busy_cores());
    row(
        "CPU of the whole machine, while 50 watched containers idle",
        "0.1 core, and the baseline",
        cells,
        &baseline,
    );
}

/// Each container has one spike, so its peak tells whether that was caught.
fn spikes(containers: &[ByHand]) {
    let spike_in = |(number, container): (usize, &ByHand)| {
        // The pause keeps each spike out of step with the readers.
        let pause = 100 + number * 37 % 400;
        container.exec(&format!("sleep {pause}e-3; dd if=/dev/zero of=/tmp/spike bs=1M count=200; sleep 0.1; rm /tmp/spike"));
    };
    let cells = PROBES.map(|probe| {
        let (workloads, ()) = watching(probe, || containers.iter().enumerate().for_each(spike_in));
        let caught =
            workloads.iter().filter(|one| one["on_disk"]["peak"].as_u64() >= Some(SPIKE)).count();
        Cell(format!("{caught} of {SPIKES}"), Some(caught == SPIKES))
    });
    let was_seen = AtomicBool::new(false);
    let poll = || {
        _ = was_seen
            .fetch_or(list_sizes().lines().any(|size| size.starts_with("210MB")), Ordering::SeqCst)
    };
    let is_caught = |one: &(usize, &ByHand)| {
        spike_in(*one);
        was_seen.swap(false, Ordering::SeqCst)
    };
    let by_hand = polling(poll, || containers.iter().enumerate().filter(is_caught).count());
    row(
        "200 MiB held for 100 ms, among 50 watched containers",
        "20 of 20",
        cells,
        &format!("`docker ps -s` each second: {by_hand}"),
    );
}

fn coming_and_going() {
    let each = format!(
        "docker run --rm --network none -l bench=all {IMAGE} sh -c 'head -c 1M /dev/zero >/a; sleep 1'"
    );
    let command = ["sh", "-c", &format!("seq {COMING_AND_GOING} | xargs -P 16 -I % {each}")];
    let unwatched = seconds(|| output(&command));
    let runs = PROBES.map(|probe| {
        let mut outcome = Default::default();
        let flags = [&["--probe", probe, "--"][..], &command].concat();
        let time = seconds(|| outcome = observed(&TIME, &flags, drop));
        let (workloads, printed) = outcome;
        let seen = &workloads[0]["observed"];
        let is_whole =
            seen["missed"].is_null() && seen["spread_bytes"][0].as_u64() >= Some(1 << 20);
        (seen["ended_pods"].as_u64().unwrap(), is_whole, peak_megabytes(&printed), time / unwatched)
    });
    let read = runs.map(|(ended, is_whole, ..)| {
        Cell(format!("{ended} of {COMING_AND_GOING}"), Some(is_whole && ended == COMING_AND_GOING))
    });
    row("Containers of 1 s that are read, 16 at a time", "500 of 500", read, "");
    row(
        "Our memory over those 500",
        "100 MB",
        runs.map(|(_, _, peak, _)| at_most(peak, 100.0, format!("{peak:.0} MB"))),
        "",
    );
    let slowdown =
        runs.map(|(.., ratio)| at_most(ratio, 1.05, format!("{:+.1}%", (ratio - 1.0) * 100.0)));
    row(
        "Slowdown of the command that runs them, with our start and end",
        "5%",
        slowdown,
        &format!("unwatched: {unwatched:.1} s"),
    );
}
