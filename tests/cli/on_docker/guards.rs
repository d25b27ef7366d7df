//! A guard that cannot watch must fail the service or raise a doubt.

use std::time::Duration;

use crate::support::docker::{self, is_containerd_store};
use crate::support::proxy::{Fault, Proxy};
use crate::support::{MIB, Sandbox, assert_about, number};

const FORBIDDEN: Fault = Fault::Answer(403, r#"{"message": "not allowed"}"#);

#[test]
fn work_that_was_killed_for_memory_fails_even_with_no_events() {
    let hog = "head -c 200M /dev/zero | tail -c 200M >/tmp/out; true";
    for fault in [FORBIDDEN, Fault::Stall, Fault::Cut] {
        let proxy = Proxy::new("/events", fault, |_| true);
        let sandbox = Sandbox::with_service(&format!(
            "memory = '32Mi'\nsteps = [{{ name = 'a', run = '{hog}' }}]"
        ))
        .env("DOCKER_HOST", proxy.address());
        assert_eq!(sandbox.measure("", 2).1["failure"]["kind"], "out_of_memory", "{fault:?}");

        sandbox.write_service("memory = '32Mi'\nsteps = [{ name = 'a', run = 'true' }]");
        assert!(!sandbox.measure("", 0).0.warns_of("oom_unwatched"));
    }
}

#[test]
fn with_no_events_and_no_shell_a_kill_would_go_unnoticed_and_that_is_a_doubt() {
    let (proxy, image) = (
        Proxy::new("/events", FORBIDDEN, |_| true),
        docker::image_with(&["-c", "ENV PATH=/nowhere"]),
    );
    let run = format!("run --image {image} --idle '/bin/sleep 600' --format json -- /bin/true");
    let ran = Sandbox::new().env("DOCKER_HOST", proxy.address()).run(&run).exits(0);
    // Podman never has events, so there the agent is put in the container to look.
    assert_eq!(ran.warns_of("oom_unwatched"), !docker::is_podman());
}

#[test]
fn an_entrypoint_is_watched_from_its_start_on_a_slow_engine_or_there_is_a_doubt() {
    let proxy = Proxy::new("/pause", Fault::Delay(Duration::from_secs(11)), |_| true);
    let sandbox = Sandbox::with_service(
        "entrypoint = true
        args = ['sh', '-c', 'head -c 60M /dev/zero >/tmp/f; sleep 2; rm /tmp/f; exec sleep 600']
        steps = [{ name = 'watch', wait = '4s' }]",
    )
    .env("DOCKER_HOST", proxy.address());
    for probe in ["auto", "helper", "du"] {
        let (ran, service) = sandbox.measure(&format!("--probe {probe}"), 0);
        assert!(!ran.warns_of("unwatched_start"), "{probe}");
        assert_about(&service["on_disk"]["peak"], 60 * MIB);
    }

    // The containerd store shows a layer only once it runs, and here nothing can hold it back.
    let image = docker::image_with(&["-c", "ENV PATH=/nowhere"]);
    let flags = format!("--probe du --helper-image {} --format json", docker::test_image());
    let ran =
        sandbox.run(&format!("run --image {image} --for 1s {flags} -- /bin/sleep 600")).exits(0);
    let gap = number(&ran.json()["services"][0]["sampling"]["on_disk"]["longest_gap_ms"]);
    assert_eq!([ran.warns_of("unwatched_start"), gap >= 11_000], [is_containerd_store(); 2]);
}

#[test]
fn an_entrypoint_is_process_1_as_in_a_pod() {
    let sandbox = Sandbox::with_service(
        "entrypoint = true\nargs = ['sh', '-c', '[ $$ = 1 ] && exec sleep 600']
        steps = [{ name = 'watch', wait = '500ms' }]",
    );
    for probe in ["auto", "du", "size-rw"] {
        let (_, service) = sandbox.measure(&format!("--probe {probe}"), 0);
        assert_eq!(service.get("entrypoint_ended"), None);
    }
}

#[test]
fn empty_args_leave_the_images_own_command_and_an_image_with_none_is_refused() {
    let service = "entrypoint = true\nargs = []\nsteps = [{ name = 'a', wait = 'end' }]";
    let image = docker::image_with(&["-c", "CMD head -c 3M /dev/zero >/tmp/f; sleep 1"]);
    let sandbox = Sandbox::with_services_on(&image, &format!("[services.s]\n{service}"));
    assert_about(&sandbox.measure("", 0).1["on_disk"]["peak"], 3 * MIB);

    let (ran, _) = Sandbox::with_service(service).measure("", 2);
    ran.says("the image has no ENTRYPOINT and no CMD: give the service a `command`");
}

#[test]
fn a_helper_that_is_given_another_directory_than_the_layer_is_not_believed() {
    let (layer, other) =
        if is_containerd_store() { ("/fs\"", "/./\"") } else { ("/diff\"", "/work\"") };
    let proxy = Proxy::new("-helper-", Fault::RewriteRequest(layer, other), |_| true);
    let sandbox =
        Sandbox::with_service("steps = [{ name = 'a', run = 'head -c 9M /dev/zero >/tmp/f' }]")
            .env("DOCKER_HOST", proxy.address());
    for probe in ["helper", "du"] {
        sandbox.measure(&format!("--probe {probe}"), 2).0.says("is not the container's layer");
    }
}

#[test]
fn the_log_says_why_a_probe_was_passed_over() {
    let image = docker::image_with(&["-c", "ENV PATH=/nowhere"]);
    let run = |flags| {
        Sandbox::new()
            .run(&format!("run --image {image} --idle '/bin/sleep 600' {flags} -- /bin/true"))
    };
    run("-v --probe du").exits(2).says("passed over the du probe: ");
    run("-v --probe helper").exits(0).says("chose the helper probe");
    run("--probe helper").exits(0).never_shows("chose the");
}

#[test]
#[ignore = "needs root on the engine's host"]
fn root_reads_the_layer_directly_with_no_helper() {
    let proxy = Proxy::new("-helper-", FORBIDDEN, |_| true);
    let sandbox =
        Sandbox::with_service("steps = [{ name = 'a', run = 'head -c 9M /dev/zero >/tmp/f' }]")
            .env("DOCKER_HOST", proxy.address());
    let (_, service) = sandbox.measure("", 0);
    assert_eq!(sandbox.json("results/w.json")["engine"]["name"] == "Podman", docker::is_podman());
    // On Podman we ask for one container that is never started, to look for a shell, and do without it.
    assert_eq!(
        (&service["probe"], proxy.spoiled()),
        (&"direct".into(), docker::is_podman().into())
    );
    assert_about(&service["on_disk"]["final"], 9 * MIB);
}
