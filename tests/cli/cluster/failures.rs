//! Each of these ends its service with the cause, and no request.

use super::support::*;
use crate::support::{Running, Sandbox, assert_about, wait_until};

#[test]
#[ignore = "needs lab/cluster"]
fn a_pod_that_cannot_start_says_why() {
    let missing = with_services_on("layersize-test:no-such-tag", &format!("[services.s]\n{NAP}"));
    measure(&missing, "", 2).0.says("ErrImagePull").says("--pull-secret");
    for (flags, cause) in [
        ("--namespace quota", "exceeded quota"),
        ("--namespace restricted", "This namespace takes no root"),
        ("--namespace default --allow-network", "cannot create resource \"pods\""),
        ("--node-selector disk=large --pod-timeout 5s", "waiting: Unschedulable: 0/1 nodes"),
    ] {
        measure(&with_service(NAP), flags, 2).0.says(cause);
    }
    measure(&with_service(NAP), "--namespace quota", 2).0.never_shows("as a restricted pod");
    let root = with_service(&format!("user = '0'\n{NAP}"));
    measure(&root, "--namespace restricted", 2).0.says("violates PodSecurity");
}

#[test]
#[ignore = "needs lab/cluster"]
fn work_that_fails_times_out_or_runs_out_of_memory_gets_no_request() {
    let sandbox = with_services(
        "[services.fails]\nsteps = [{ name = 'a', run = 'echo last words; exit 3' }]
        [services.slow]\nsteps = [{ name = 'a', run = 'sleep 600', timeout = '1s' }]
        [services.hog]\nmemory = '64Mi'\nsteps = [{ name = 'a', run = 'head -c 300M /dev/zero | tail; true' }]
        [services.job]\ncommand = ['sh', '-c', 'echo job words; exit 4']\nsteps = [{ name = 'a', wait = 'end' }]
        [services.early]\ncommand = ['sleep', '1']\nsteps = [{ name = 'a', wait = '60s' }]
        [services.runaway]\nsteps = [{ name = 'a', run = 'head -c 80M /dev/zero >/tmp/f; sleep 600' }]",
    );
    let (ran, _) = measure(&sandbox, "--max-size 64Mi --jobs 6", 2);
    let services = ran.json()["services"].take();
    let kinds: Vec<_> = services
        .as_array()
        .unwrap()
        .iter()
        .map(|s| s["failure"]["kind"].as_str().unwrap())
        .collect();
    assert_eq!(
        kinds,
        ["exit_code", "timeout", "out_of_memory", "container_stopped", "readings_lost", "size_cap"]
    );
    ran.says("| last words").says("| job words").says("If its process is meant to end");
}

#[test]
#[ignore = "needs lab/cluster"]
fn an_eviction_or_a_deletion_is_named() {
    // We leave a volume out of the figure, and the kubelet does not.
    let fill = "volumes = ['/data']\nsteps = [{ name = 'a', run = 'head -c 80M /dev/zero >/data/f; sleep 600' }]";
    measure(&with_service(fill), "--max-size 32Mi", 2).0.says("the pod was evicted");

    let sandbox = with_service(NAP);
    let running = spawn(&sandbox, "");
    running.wait_for("s: nap");
    kubectl(&format!("-n guest delete pod {}", pod_of(&running)["metadata"]["name"]));
    finish(running, 2).says("the pod was deleted from outside");
}

/// Starts a measurement, and cuts its connection three times during the step `watch`.
fn measure_and_cut_three_times(sandbox: &Sandbox) -> (Wire, Running) {
    let wire = Wire::lay(sandbox);
    let running = spawn(sandbox, "-v");
    running.wait_for("s: watch");
    for _ in 0..3 {
        let connections = running.times_said("read the layer: ");
        wire.cut();
        wait_until("the agent to be reached again", || {
            running.times_said("read the layer: ") > connections || running.has_said("Saved")
        });
    }
    (wire, running)
}

#[test]
#[ignore = "needs lab/cluster"]
fn a_cut_connection_costs_samples_or_fails_and_never_runs_a_step_twice() {
    let sandbox = with_service(
        "command = ['sh', '-c', 'seq 50000; until [ -e /tmp/go ]; do sleep 0.1; done; seq 50000']
        steps = [{ name = 'watch', wait = 'end' }]",
    );
    let (_wire, running) = measure_and_cut_three_times(&sandbox);
    kubectl(&format!("-n guest exec {} -- touch /tmp/go", pod_of(&running)["metadata"]["name"]));
    let ran = finish(running, 0);
    assert!(ran.warns_of("lost_readings"));
    assert_about(&ran.json()["services"][0]["on_disk"]["final"], 4_577_788);

    let sandbox =
        with_service("steps = [{ name = 'nap', run = 'echo ran >/proc/1/fd/1; sleep 600' }]");
    let wire = Wire::lay(&sandbox);
    let running = spawn(&sandbox, "--keep");
    running.wait_for("s: nap");
    let metadata = pod_of(&running)["metadata"].take();
    let runs = || kubectl(&format!("-n guest logs {}", metadata["name"]));
    wait_until("the step", || !runs().is_empty());
    wire.cut();
    running.finish().exits(2).says("was cut").says("it was not run again");
    assert_eq!(runs(), "ran");
    sandbox
        .run(&format!("clean --on kubernetes --kept --run {}", metadata["labels"]["layersize.run"]))
        .exits(0)
        .prints("removed pod");
}

#[test]
#[ignore = "needs lab/cluster"]
fn a_cut_connection_loses_nothing_of_a_long_log_and_counts_nothing_twice() {
    let burst = "seq 1000000 1019999";
    let sandbox = with_service(&format!(
        "command = ['sh', '-c', 'for n in $(seq 12); do {burst}; sleep 0.5; done']
        steps = [{{ name = 'watch', wait = 'end' }}]
        [logs]
        max_size = '100Mi'"
    ));
    let (_wire, running) = measure_and_cut_three_times(&sandbox);
    // Each line has seven digits, a line end, and a prefix of 40 bytes.
    assert_about(&finish(running, 0).json()["services"][0]["on_disk"]["peak"], 12 * 20_000 * 48);
}
