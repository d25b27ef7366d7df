//! Workloads that grow, flood, linger or run out of memory, and disks that fill.

use std::fs;

use procfs_core::FromRead;
use procfs_core::process::Status;
use rustix::process::Signal;

use crate::support::{BINARY, MIB, Sandbox, number};

#[test]
fn a_service_is_stopped_at_the_cap_or_before_the_disk_fills() {
    let grow = "for i in $(seq 300); do head -c 1M /dev/zero >>/tmp/f; sleep 0.02; done";
    let sandbox = Sandbox::with_service(&format!("steps = [{{ name = 'grow', run = '{grow}' }}]"));
    let (ran, service) = sandbox.measure("--max-size 20Mi", 2);
    ran.says("past the cap of 20Mi: --max-size");
    assert!((20 * MIB..100 * MIB).contains(&number(&service["on_disk"]["peak"])));
    for probe in ["auto", "du"] {
        let (ran, service) = sandbox.measure(&format!("--min-free 1Pi --probe {probe}"), 2);
        ran.says("free on the engine's disk").says("--min-free");
        assert_eq!(service["failure"]["kind"], "disk_full");
    }
}

/// Our own peak resident size, in bytes, once a step has printed `output` bytes.
fn peak_memory_after_printing(output: u64) -> u64 {
    let sandbox = Sandbox::with_service(&format!(
        "steps = [{{ name = 'print', run = 'head -c {output} /dev/zero' }}, {{ name = 'nap', run = 'sleep 600' }}]",
    ));
    let running = sandbox.spawn("measure w.toml");
    running.wait_for("s: nap");
    let status = Status::from_file(format!("/proc/{}/status", running.pid())).unwrap();
    running.signal(Signal::INT);
    running.finish().exits(130).leaves_nothing();
    status.vmhwm.unwrap() * 1024
}

#[test]
fn a_flood_of_output_does_not_grow_our_memory() {
    // The resident size includes the executable's own pages, so only the difference is judged.
    let flood = 300 * MIB;
    let quiet_peak = peak_memory_after_printing(1);
    let flooded_peak = peak_memory_after_printing(flood);
    assert!(flooded_peak < quiet_peak + flood / 10, "{quiet_peak} B, then {flooded_peak} B");
}

#[test]
fn a_process_that_holds_the_output_open_does_not_hang_its_step() {
    let sandbox =
        Sandbox::with_service("steps = [{ name = 'a', run = 'sleep 600 & echo started' }]");
    assert!(sandbox.measure("", 0).0.warns_of("outlived_step"));
}

#[test]
fn an_out_of_memory_kill_is_named() {
    let sandbox = Sandbox::with_service(
        "memory = '32Mi'\nsteps = [{ name = 'hog', run = 'head -c 500M /dev/zero | tail' }]",
    );
    let (ran, service) = sandbox.measure("", 2);
    ran.says("running out of memory at its 32Mi limit");
    assert_eq!(service["failure"]["kind"], "out_of_memory");

    sandbox.write_service("memory = '32Mi'\nsteps = [{ name = 'forgiving', run = 'head -c 500M /dev/zero | tail; true' }]");
    assert_eq!(sandbox.measure("", 2).1["failure"]["kind"], "out_of_memory");
}

#[test]
fn what_can_be_checked_is_checked_before_any_container_starts() {
    let sandbox = Sandbox::with_service("steps = [{ name = 'a', run = 'true' }]");
    let refused = |flags: &str| {
        sandbox.run(&format!("measure w.toml {flags}")).exits(2).never_shows("starting")
    };
    refused("--out w.toml/r.json").says("cannot write w.toml/r.json");
    refused("--out w.toml").says("would overwrite w.toml");
    refused("--out .").says("not a regular file");
    refused("--plot w.toml/p.svg").says("cannot write");
    refused("--helper-image 127.0.0.1:1/none").says("cannot be pulled");
    sandbox.write_service("steps = [{ name = 'a', files = [{ path = 'f', from = 'gone.txt' }] }]");
    refused("").says("cannot read gone.txt");
}

#[test]
#[ignore = "needs root, to mount a disk that can be filled"]
fn on_a_full_disk_nothing_is_half_written() {
    let mut sandbox = Sandbox::with_result();
    let generator = "AGENT_EPHEMERAL_STORAGE_GIB = 0\nCOMPARATOR_EPHEMERAL_STORAGE_GIB = 0\n";
    sandbox.write("g.py", generator);
    sandbox.run("report old.json --plot p.svg").exits(0);
    fs::create_dir(sandbox.path("full")).unwrap();
    // The mount ends with its namespace, so what it holds is copied out.
    let script = r#"mount -t tmpfs -o size=1m none full && cp g.py p.svg old.json full
        cat /dev/zero >full/filler 2>/dev/null
        "$@"; code=$?; cp -r full/. after; exit $code"#;
    sandbox.program =
        ["unshare", "--mount", "sh", "-c", script, "sh", BINARY].map(String::from).into();
    for command in [
        "apply old.json --to full/g.py",
        "report old.json --plot full/p.svg",
        "demo --out full/old.json",
    ] {
        sandbox.run(command).exits(2).says("No space left on device");
        assert_eq!(sandbox.files_in("after"), ["filler", "g.py", "old.json", "p.svg"]);
        for name in ["g.py", "old.json", "p.svg"] {
            assert_eq!(sandbox.read(&format!("after/{name}")), sandbox.read(name));
        }
    }
}
