//! The on-disk figure: its helper, its fallback, and where the bytes went.

use crate::support::docker::{self, docker, test_image};
use crate::support::{MIB, Sandbox, assert_about, number};

#[test]
fn a_chown_of_an_image_directory_is_named_as_copy_up() {
    let sandbox = Sandbox::with_service(
        "steps = [{ name = 'a', run = 'chown -R app /opt/library; mkdir /tmp/out; head -c 9M /dev/zero >/tmp/out/f' }]",
    );
    for probe in ["auto", "helper", "du"] {
        let (_, service) = sandbox.measure(&format!("--probe {probe}"), 0);
        assert_about(&service["breakdown"]["copied_up"], 32 * MIB);
        assert!(number(&service["peak_inodes"]) >= 40);
        let table = sandbox.run("report results/w.json --details").exits(0).stdout;
        let row = |path: &str| {
            table.lines().find(|line| line.contains(&format!("{path} "))).expect(&table)
        };
        assert!(row("/opt/library").contains("┆ copy-up"), "{probe}: {table}");
        assert!(row("/tmp/out").contains("┆ new files"), "{probe}: {table}");
    }
}

#[test]
fn new_files_in_a_directory_that_the_image_deleted_are_no_copy_up() {
    let sandbox = Sandbox::new();
    let layers = "RUN mkdir /old /remade && head -c 10000000 /dev/zero >/old/f && cp /old/f /remade
                  RUN mv /old /pristine && rm -r /remade
                  RUN mkdir /remade && touch /remade/other";
    sandbox.write("Dockerfile", format!("FROM {}\n{layers}", test_image()));
    let (image, _removal) = docker::build(&sandbox.path(""));
    let copy = "cp -r /pristine /old && cp /pristine/f /remade";
    for probe in ["auto", "helper", "du"] {
        let run = format!("run --image {image} --probe {probe} --format json -- sh -c '{copy}'");
        let breakdown = sandbox.run(&run).exits(0).json()["services"][0]["breakdown"].take();
        assert_about(&breakdown["layer"], 20_000_000);
        assert_about(&breakdown["copied_up"], 0);
    }
}

#[test]
fn the_helper_has_no_network_no_write_access_and_one_capability() {
    let sandbox = Sandbox::with_service("steps = [{ name = 'nap', run = 'sleep 3' }]");
    let running = sandbox.spawn("measure w.toml --probe helper");
    running.wait_for("s: nap");
    let format = "{{with .HostConfig}}{{.NetworkMode}} {{.ReadonlyRootfs}} {{.CapDrop}} {{.CapAdd}}{{end}}\
                  {{range .Mounts}}{{if eq .Type \"bind\"}} rw={{.RW}}{{end}}{{end}}";
    // The newest: on the containerd store, a short-lived one finds the layer first.
    let helper = &docker::containers_of(running.pid(), true)[0];
    let settings = docker(&format!("inspect --format '{format}' {helper}"));
    // Podman spells out each of its default capabilities.
    let dropped = if docker::is_podman() {
        "CHOWN DAC_OVERRIDE FOWNER FSETID KILL NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT"
    } else {
        "ALL"
    };
    assert_eq!(
        settings.replace("CAP_", ""),
        format!("none true [{dropped}] [DAC_READ_SEARCH] rw=false")
    );
    running.finish().exits(0).leaves_nothing();
}

#[test]
fn a_peak_is_right_while_files_come_and_go() {
    let sandbox = Sandbox::with_service(
        "[[services.s.steps]]
        name = 'churn'
        run = '''
        (while :; do mkdir /tmp/c; for i in $(seq 200); do : >/tmp/c/$i; done; rm -r /tmp/c; done) >/dev/null 2>&1 &
        head -c 60M /dev/zero >/tmp/peak; sleep 1.5; rm /tmp/peak'''",
    );
    for probe in ["auto", "du"] {
        let (_, service) = sandbox.measure(&format!("--probe {probe}"), 0);
        assert_about(&service["on_disk"]["peak"], 60 * MIB);
        assert_eq!(service["sampling"]["on_disk"]["lost"], 0);
    }
}

#[test]
fn exec_output_is_no_log() {
    let sandbox =
        Sandbox::with_service("steps = [{ name = 'talk', run = 'yes | head -n 500000' }]");
    assert_about(&sandbox.measure("", 0).1["on_disk"]["peak"], 0);
}

#[test]
fn an_images_volume_goes_with_the_run_under_every_probe() {
    let image = docker::image_with(&["-c", "VOLUME /opt/library /data"]);
    for probe in ["auto", "helper", "du"] {
        let sandbox = Sandbox::new();
        let running = sandbox.spawn(&format!("run --image {image} --probe {probe} -- sleep 2"));
        running.wait_for("main: command");
        let container = &docker::containers_of(running.pid(), false)[0];
        let volumes = docker(&format!(
            "inspect --format '{{{{range .Mounts}}}}{{{{.Name}}}} {{{{end}}}}' {container}"
        ));
        running.finish().exits(0);
        let remaining = docker("volume ls -q");
        assert!(
            !volumes.is_empty() && volumes.split(' ').all(|name| !remaining.contains(name)),
            "{probe}"
        );
    }
}

#[test]
fn a_write_to_an_images_volume_is_warned_of() {
    let image = docker::image_with(&["-c", "VOLUME /opt/library /data"]);
    let sandbox = Sandbox::new();
    let write = "sh -c 'head -c 5M /dev/zero >/data/f; sleep 2'";
    sandbox
        .run(&format!("run --image {image} --out r.json -- {write}"))
        .exits(0)
        .says("to /data, a VOLUME of the image")
        .says("CRI-O charges")
        .never_shows("to /opt/library");
    assert_about(&sandbox.json("r.json")["services"][0]["on_disk"]["peak"], 0);
    let rewrite =
        format!("run --image {image} --max-size 5Mi -- cp /opt/linked/one /opt/library/a/aa");
    sandbox.run(&rewrite).exits(2).says("past the cap");
    let in_place = format!("run --image {image} -- cp /opt/library/b/aa /opt/library/a/aa");
    sandbox.run(&in_place).exits(0).says("wrote 1.05 MB to /opt/library");

    sandbox
        .run(&format!("run --image {image} --empty-dir /data --out r.json -- {write}"))
        .exits(0)
        .never_shows("VOLUME");
    assert_about(&sandbox.json("r.json")["services"][0]["on_disk"]["peak"], 5 * MIB);
}

#[test]
fn a_result_on_size_rw_says_so_everywhere_and_is_trusted_only_with_a_flag() {
    let sandbox = Sandbox::with_service(
        "constant = 'S'\nsteps = [{ name = 'a', run = 'head -c 7M /dev/zero >/tmp/f' }]",
    );
    let (_, service) = sandbox.measure("--probe size-rw --out r.json", 0);
    assert_eq!(service["basis"], "size_rw");
    assert!(service.get("on_disk").is_none() && service["basis_reason"].is_string());
    assert_eq!(service["tail_bytes"], service["size_rw"]["peak"]);
    sandbox.run("report r.json").prints("sized_on_size_rw").raises("sized_on_size_rw");
    sandbox.run("report r.json --format markdown").prints("--probe size-rw was given");

    sandbox.write("g.py", "S = 5\n");
    for command in [
        "check r.json --against g.py",
        "apply r.json --to g.py",
        "apply r.json --to g.py --allow-lower",
    ] {
        sandbox.run(command).exits(2).raises("sized_on_size_rw");
        assert_eq!(sandbox.read("g.py"), "S = 5\n");
        sandbox.run(&format!("{command} --accept sized_on_size_rw")).exits(0);
    }
    assert_eq!(sandbox.read("g.py"), "S = 1\n");
}

#[test]
fn du_can_come_from_a_helper_image() {
    let without_du = docker::image_with(&["-c", "ENV PATH=/nowhere"]);
    let sandbox = Sandbox::new();
    let run = |flags: &str| {
        let idle = "--idle '/bin/sleep 600'";
        sandbox.run(&format!("run --image {without_du} {idle} --probe du --format json {flags} -- /bin/cp -r /opt/library /tmp"))
    };
    run("").exits(2).says("--probe cannot be used here").leaves_nothing();
    let ran = run(&format!("--helper-image {}", test_image())).exits(0).leaves_nothing();
    assert_about(&ran.json()["services"][0]["on_disk"]["final"], 32 * MIB);
}

#[test]
fn losing_the_helper_fails_the_service() {
    let sandbox = Sandbox::with_service("steps = [{ name = 'nap', run = 'sleep 60' }]");
    let running = sandbox.spawn("measure w.toml --probe helper --format json");
    running.wait_for("s: nap");
    docker(&format!("kill {}", docker::containers_of(running.pid(), true)[0]));
    let ran = running.finish().exits(2).says("the on disk figure was lost").leaves_nothing();
    assert!(ran.json()["services"][0].get("request_bytes").is_none());
}

#[test]
fn a_helper_that_falls_silent_fails_the_service() {
    let sandbox = Sandbox::with_service("steps = [{ name = 'nap', run = 'sleep 100' }]");
    let running = sandbox.spawn("measure w.toml --probe helper --engine-timeout 3s");
    running.wait_for("s: nap");
    docker(&format!("pause {}", docker::containers_of(running.pid(), true)[0]));
    running.finish().exits(2).says("no reading came in time").leaves_nothing();
}
