//! A container is paused when SizeRw keeps failing. That must cost neither the run nor its figure.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::support::docker::docker;
use crate::support::proxy::{ERROR_500, Fault, Proxy};
use crate::support::{MIB, Sandbox, assert_about, wait_until};

const SIZE_RW: &str = "size=true";
/// Paused at its start, it would be read as holding nothing.
const LATE_WRITER: &str = "entrypoint = true
    args = ['sh', '-c', 'sleep 1; sleep 1; sleep 1; head -c 8M /dev/zero >/tmp/f; exec sleep 600']
    steps = [{ name = 'watch', wait = '6s' }]";

/// The first reading is one that was asked for, so its third try is made in a pause.
fn failing_twice() -> Proxy {
    Proxy::new(SIZE_RW, ERROR_500, |n| n < 2)
}

fn count(requests: &[String], call: &str) -> usize {
    requests.iter().filter(|line| line.contains(call)).count()
}

#[test]
fn a_size_that_keeps_failing_is_read_in_one_pause() {
    for probe in ["auto", "size-rw"] {
        // It lasts long enough to be mistaken for someone else's.
        let sizes = failing_twice();
        let proxy = sizes.and("/unpause", Fault::Delay(Duration::from_secs(2)), |_| true);
        let sandbox = Sandbox::with_service(LATE_WRITER).env("DOCKER_HOST", proxy.address());
        let (_, service) = sandbox.measure(&format!("--probe {probe}"), 0);
        assert_about(&service["size_rw"]["final"], 8 * MIB);
        let pauses = ["/pause", "/unpause"].map(|call| count(&proxy.requests(), call));
        assert_eq!(pauses, [1, 1], "{probe}");
    }
}

#[test]
fn a_size_that_can_be_read_only_in_a_pause_is_read_during_a_long_step() {
    static IS_PAUSED: AtomicBool = AtomicBool::new(false);
    let sizes = Proxy::new(SIZE_RW, ERROR_500, |_| !IS_PAUSED.load(Ordering::SeqCst));
    let proxy = sizes.and("pause", ERROR_500, |n| {
        IS_PAUSED.store(n % 2 == 0, Ordering::SeqCst);
        false
    });
    let work = "head -c 8M /dev/zero >/tmp/f; sleep 26; rm /tmp/f";
    let sandbox = Sandbox::with_service(&format!("steps = [{{ name = 'a', run = '{work}' }}]"))
        .env("DOCKER_HOST", proxy.address());
    let (_, service) = sandbox.measure("--probe size-rw --engine-timeout 3s", 0);
    assert_about(&service["size_rw"]["peak"], 8 * MIB);
}

#[test]
fn a_pause_waits_for_a_command_that_is_still_starting() {
    // The removed file makes us look inside the container. That command is held up until after
    // the step, when SizeRw is asked for and fails.
    let starts = Proxy::new("POST /exec/", Fault::Delay(Duration::from_secs(6)), |_| true);
    let proxy = starts.and(SIZE_RW, ERROR_500, |n| n > 0);
    let work = "exec 3>/tmp/spool; rm /tmp/spool; head -c 600M /dev/zero >&3; \
                head -c 8M /dev/zero >/tmp/f; sleep 1";
    let sandbox = Sandbox::with_service(&format!("steps = [{{ name = 'a', run = '{work}' }}]"))
        .env("DOCKER_HOST", proxy.address());
    assert_about(&sandbox.measure("", 0).1["on_disk"]["final"], 8 * MIB);

    // We ask after a command only once the engine has answered its start.
    let requests = proxy.requests();
    let before = &requests[..requests.iter().position(|line| line.contains("/pause")).unwrap()];
    let started: HashSet<_> = before.iter().filter(|line| line.starts_with("GET /exec/")).collect();
    assert!(started.len() > 1 && started.len() == count(before, "/exec "), "{before:#?}");
}

#[test]
fn a_pause_that_takes_hold_late_is_waited_for() {
    let sizes = failing_twice();
    let proxy = sizes.and("/pause", Fault::Delay(Duration::from_secs(5)), |_| true);
    let sandbox = Sandbox::with_service(LATE_WRITER).env("DOCKER_HOST", proxy.address());
    assert_about(&sandbox.measure("--engine-timeout 3s", 0).1["on_disk"]["final"], 8 * MIB);
}

#[test]
fn a_container_that_stays_paused_gets_no_recommendation() {
    let sizes = failing_twice();
    let proxy = sizes.and("/unpause", ERROR_500, |_| true);
    let sandbox = Sandbox::with_service(LATE_WRITER).env("DOCKER_HOST", proxy.address());
    let (ran, service) = sandbox.measure("", 2);
    ran.says("the engine did not unpause it");
    assert!(service.get("request_bytes").is_none());
}

#[test]
fn a_container_paused_from_outside_gets_no_recommendation() {
    let neighbours = "[services.s]\npod = 'p'\nentrypoint = true\nargs = ['sleep', '600']
        [services.t]\npod = 'p'\nsteps = [{ name = 'work', wait = '60s' }]";
    for (sandbox, process) in [
        (Sandbox::with_service("steps = [{ name = 'work', wait = '60s' }]"), "tail"),
        (Sandbox::with_service("steps = [{ name = 'work', run = ['sleep', '77'] }]"), "sleep 77"),
        (Sandbox::with_services(neighbours), "sleep"),
    ] {
        // Our pause must not meet a command that is starting either, and this probe runs none.
        let running = sandbox.spawn("measure w.toml --format json --probe size-rw");
        running.wait_for(": work");
        let id = docker(&format!("ps -q -f label=layersize.pid={} -f name=-s-", running.pid()));
        wait_until(process, || docker(&format!("top {id}")).contains(process));
        docker(&format!("pause {id}"));
        let ran = running.finish().exits(2).leaves_nothing().says("paused from outside");
        assert!(ran.json()["services"][0].get("request_bytes").is_none());
    }
}
