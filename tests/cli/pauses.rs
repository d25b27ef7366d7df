//! A container is paused when SizeRw keeps failing. That must cost neither the run nor its figure.

use std::collections::HashSet;
use std::time::Duration;

use crate::support::docker::{self, docker};
use crate::support::proxy::{ERROR_500, Fault, Proxy};
use crate::support::{MIB, Sandbox, assert_about};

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
        let proxy = failing_twice();
        let sandbox = Sandbox::with_service(LATE_WRITER).env("DOCKER_HOST", proxy.address());
        let (_, service) = sandbox.measure(&format!("--probe {probe}"), 0);
        assert_about(&service["size_rw"]["final"], 8 * MIB);
        let pauses = ["/pause", "/unpause"].map(|call| count(&proxy.requests(), call));
        assert_eq!(pauses, [1, 1], "{probe}");
    }
}

#[test]
fn no_pause_meets_a_command_that_is_still_starting() {
    // The removed file makes us look inside the container. That command is held up until after
    // the step, when SizeRw is asked for and fails.
    let slow_start = Proxy::new("POST /exec/", Fault::Delay(Duration::from_secs(6)), |n| n > 0);
    let proxy = slow_start.and(SIZE_RW, ERROR_500, |n| n > 0);
    let work = "exec 3>/tmp/spool; rm /tmp/spool; head -c 600M /dev/zero >&3; \
                head -c 8M /dev/zero >/tmp/f; sleep 1";
    let sandbox = Sandbox::with_service(&format!("steps = [{{ name = 'a', run = '{work}' }}]"))
        .env("DOCKER_HOST", proxy.address());
    let (ran, service) = sandbox.measure("", 0);
    assert_about(&service["on_disk"]["final"], 8 * MIB);
    assert!(ran.warns_of("lost_readings") && slow_start.spoiled() > 0);

    // A command has ended only once we have asked the engine how.
    let requests = proxy.requests();
    for (index, _) in requests.iter().enumerate().filter(|(_, line)| line.contains("/pause")) {
        let followed = requests[..index].iter().filter(|line| line.starts_with("GET /exec/"));
        let followed: HashSet<_> = followed.collect();
        assert_eq!(followed.len(), count(&requests[..index], "/exec "), "{requests:#?}");
    }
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
    let sandbox = Sandbox::with_service(&LATE_WRITER.replace("6s", "60s"));
    let running = sandbox.spawn("measure w.toml --format json");
    running.wait_for("s: watch");
    docker(&format!("pause {}", docker::containers_of(running.pid(), false)[0]));
    let ran = running.finish().exits(2).leaves_nothing().says("paused from outside");
    assert!(ran.json()["services"][0].get("request_bytes").is_none());
}
