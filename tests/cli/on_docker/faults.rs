//! A real engine behind a proxy that injects faults.

use std::time::Duration;

use crate::support::docker::{self, docker};
use crate::support::proxy::{ERROR_500, Fault, Proxy};
use crate::support::{MIB, Sandbox, assert_about, number};

const SIZE_RW: &str = "size=true";
/// Each with the cause that must be named.
const SIZE_FAULTS: [(Fault, &str); 5] = [
    (ERROR_500, "injected fault"),
    (Fault::Answer(200, r#"{"SizeRw": -1}"#), "a SizeRw of -1"),
    (Fault::Answer(200, "{}"), "has no SizeRw"),
    (Fault::Cut, "connection closed"),
    (Fault::Stall, "no answer in"),
];

/// The step lasts long enough for a fault to strike while it runs.
fn behind(proxy: &Proxy) -> Sandbox {
    with_step_behind(proxy, "sleep 1.5")
}

/// The step runs `first` and then appends to a file, so a step that ran twice would show.
fn with_step_behind(proxy: &Proxy, first: &str) -> Sandbox {
    let steps = format!(
        "steps = [{{ name = 'work', run = '{first}; head -c 8M /dev/zero >>/tmp/f', files = [{{ path = '/x', text = 'x' }}] }}]"
    );
    Sandbox::with_service(&steps).env("DOCKER_HOST", proxy.address())
}

#[test]
fn a_passing_size_fault_costs_only_samples() {
    for (fault, cause) in SIZE_FAULTS {
        let proxy = Proxy::new(SIZE_RW, fault, |n| n == 2);
        let (ran, service) = behind(&proxy).measure("--probe size-rw", 0);
        assert_about(&service["size_rw"]["final"], 8 * MIB);
        assert!(
            proxy.spoiled() == 1 && number(&service["sampling"]["size_rw"]["lost"]) >= 1,
            "{fault:?}"
        );
        ran.says("readings were lost").says(cause);
    }
}

#[test]
#[ignore = "is slow on FUSE, and so runs on lab/engine"]
fn a_lasting_size_fault_costs_only_that_figure_unless_the_request_rests_on_it() {
    for (fault, cause) in SIZE_FAULTS {
        let proxy = Proxy::new(SIZE_RW, fault, |_| true);
        let (ran, service) = behind(&proxy).measure("--engine-timeout 2s", 0);
        assert_about(&service["on_disk"]["final"], 8 * MIB);
        assert!(service.get("size_rw").is_none() && ran.warns_of("lost_readings"), "{fault:?}");

        let (ran, service) = behind(&proxy).measure("--engine-timeout 2s --probe size-rw", 2);
        ran.says("the SizeRw figure was lost").says(cause);
        assert_eq!(service["failure"]["kind"], "readings_lost", "{fault:?}");
        assert!(service.get("request_bytes").is_none() && service.get("size_rw").is_none());
    }
}

#[test]
fn our_own_rest_between_slow_walks_is_not_taken_for_silence() {
    let (image, _undo) =
        docker::image_with_slow_du(r#"case $1 in -s*) [ ! -e "$2/tmp/a" ] || sleep 4 ;; esac"#);
    let flags = "--probe du --engine-timeout 2s --format json";
    let work = "head -c 8M /dev/zero >/tmp/a; sleep 18";
    let ran =
        Sandbox::new().run(&format!("run --image {image} {flags} -- sh -c '{work}'")).exits(0);
    assert_about(&ran.json()["services"][0]["on_disk"]["final"], 8 * MIB);
}

#[test]
#[ignore = "is slow on FUSE, and so runs on lab/engine"]
fn any_call_may_fail_once() {
    let calls = [
        "/info",
        "GET /images/",
        "/create",
        "/attach",
        "POST /containers/",
        "PUT ",
        "/exec ",
        "POST /exec/",
        "GET /exec/",
        "DELETE ",
    ];
    for (needle, fault) in
        calls.into_iter().flat_map(|call| [(call, ERROR_500), (call, Fault::LoseReply)])
    {
        let proxy = Proxy::new(needle, fault, |n| n == 0);
        // Only the calls that start and follow the step care whether it is still running.
        let first = if needle.contains("/exec/") { "sleep 1.5" } else { "true" };
        let (_, service) = with_step_behind(&proxy, first).measure("", 0);
        assert_eq!(proxy.spoiled(), 1, "{needle}");
        assert_about(&service["on_disk"]["final"], 8 * MIB);
    }
}

#[test]
fn a_call_that_keeps_failing_ends_the_service() {
    for (needle, fault, cause) in [
        ("/create", Fault::LoseReply, "cannot create a container: connection closed"),
        ("/start", ERROR_500, "cannot start the container: the engine answered 500: injected"),
        ("POST /exec/", Fault::Cut, "cannot run the command: connection closed"),
        ("POST /exec/", Fault::Stall, "cannot run the command: no answer in 2 s"),
        ("GET /exec/", Fault::Stall, "cannot follow the command: no answer in 2 s"),
        ("GET /exec/", Fault::Answer(200, "{}"), "the engine's answer has no exit code"),
    ] {
        let proxy = Proxy::new(needle, fault, |_| true);
        let (ran, service) = behind(&proxy).measure("--engine-timeout 2s", 2);
        ran.says(cause);
        assert_eq!(
            (&service["failure"]["kind"], service.get("request_bytes")),
            (&"engine".into(), None)
        );
    }
}

#[test]
fn an_exec_stream_that_ends_early_does_not_end_the_step() {
    let proxy = Proxy::new("POST /exec/", Fault::CutAfter(Duration::from_millis(500)), |_| true);
    assert_about(&behind(&proxy).measure("", 0).1["on_disk"]["final"], 8 * MIB);
}

#[test]
fn a_cut_connection_to_the_helper_costs_only_samples() {
    let proxy = Proxy::new("stdin=true", Fault::CutAfter(Duration::from_secs(3)), |_| true);
    let sandbox = behind(&proxy);
    sandbox.write_service(
        "steps = [{ name = 'work', run = 'sleep 4; head -c 8M /dev/zero >/tmp/f' }]",
    );
    let (_, service) = sandbox.measure("--probe helper", 0);
    assert_about(&service["on_disk"]["final"], 8 * MIB);
    assert!(number(&service["sampling"]["on_disk"]["lost"]) >= 1);
}

#[test]
fn a_cut_in_a_servers_output_loses_the_figure() {
    let proxy = Proxy::new("stdin=false", Fault::CutAfter(Duration::from_secs(4)), |_| true);
    let sandbox = behind(&proxy);
    sandbox.write_service(
        "entrypoint = true\nargs = ['sleep', '600']\nsteps = [{ name = 'serve', wait = '60s' }]",
    );
    sandbox.measure("", 2).0.says("its logs cannot be counted");
}

#[test]
fn a_container_ended_from_outside_gets_no_recommendation() {
    for (verb, cause) in [("kill", "the container was killed"), ("rm -f", "removed from outside")] {
        let sandbox =
            Sandbox::with_service("steps = [{ name = 'nap', run = 'sleep 60', exit_code = 137 }]");
        let running = sandbox.spawn("measure w.toml --format json");
        running.wait_for("s: nap");
        docker(&format!("{verb} {}", docker::containers_of(running.pid(), false)[0]));
        let ran = running.finish().exits(2).leaves_nothing();
        // A removal kills first, and we may look in between.
        assert!(ran.stderr.contains(cause) || ran.stderr.contains("was killed"), "{}", ran.stderr);
        assert!(ran.json()["services"][0].get("request_bytes").is_none());
    }
}

#[test]
fn a_failed_clean_up_is_an_error_that_keeps_the_result() {
    let proxy = Proxy::new("DELETE ", ERROR_500, |_| true);
    let sandbox = behind(&proxy);
    let ran = sandbox.run("measure w.toml");
    let _undo = docker::Undo(format!("rm -fv {}", docker::made_by(ran.pid).join(" ")));
    ran.exits(2).says("Run `layersize clean`");
    assert_eq!(sandbox.json("results/w.json")["complete"], true);
}

#[test]
fn a_removal_may_take_longer_than_other_calls() {
    let proxy = Proxy::new("DELETE ", Fault::Stall, |n| n < 3);
    behind(&proxy).measure("--engine-timeout 2s --probe size-rw", 0);
    assert_eq!(proxy.spoiled(), 3);
}
