//! What a newcomer runs first: `demo`, `init` and `run`.

use crate::support::docker::{is_podman, tag, test_image};
use crate::support::{MIB, Sandbox, assert_about, number};

#[test]
fn the_demo_makes_its_own_image_and_really_writes_spikes_and_copies_up() {
    let sandbox = Sandbox::new();
    sandbox.run("demo").exits(0).prints("Worst case").leaves_nothing();
    assert_eq!(sandbox.files_in("results"), ["demo"]);
    let result = sandbox.json("results/demo/demo.json");
    assert_eq!(result.get("workload_file"), None);
    let services = &result["services"];
    assert!(
        number(&services[0]["on_disk"]["peak"])
            > number(&services[0]["on_disk"]["final"]) + 50 * MIB
    );
    assert_about(&services[1]["breakdown"]["copied_up"], 16 * MIB);

    let with_shell = sandbox.run(&format!("demo --format json --image {}", test_image())).exits(0);
    assert!(number(&with_shell.json()["services"][0]["on_disk"]["peak"]) > 64 * MIB);
}

#[test]
fn init_writes_a_workload_that_runs_as_it_stands_but_is_no_load() {
    let (sandbox, init) = (Sandbox::new(), format!("init --image {}", test_image()));
    sandbox.run(&init).exits(0);
    sandbox.run(&init).exits(2).says("--force");
    assert!(sandbox.run("measure layersize.toml --format json").exits(0).warns_of("no_load"));

    let work = "[[services.app.steps]]\nname = 'real'\nrun = 'true'";
    sandbox.write("loaded.toml", sandbox.read("layersize.toml") + work);
    assert!(!sandbox.run("measure loaded.toml --format json").exits(0).warns_of("no_load"));

    let is_example = |line: &&str| line.starts_with("# [") || line.split(' ').nth(2) == Some("=");
    let text = sandbox.read("layersize.toml");
    let lines = text.lines().map(|line| if is_example(&line) { &line[2..] } else { line });
    sandbox.write("all.toml", lines.collect::<Vec<_>>().join("\n"));
    sandbox.run("validate all.toml").exits(0);
}

#[test]
fn init_and_run_take_a_values_key_and_a_policy() {
    let (sandbox, image) = (Sandbox::new(), test_image());
    sandbox
        .run(&format!("init --image {image} --values-key .web --out -"))
        .prints("values_key = \".web\"");
    let run = format!("run --image {image} --format json --margin 3 --round-to 16Mi");
    let ran = sandbox.run(&format!("{run} -- sh -c 'head -c 10M /dev/zero >/tmp/f'")).exits(0);
    assert_eq!(ran.json()["services"][0]["request_bytes"], 32 * MIB);
    sandbox.run(&format!("run --image {image} --margin 0.5 -- true")).exits(2).says("not a margin");
}

#[test]
fn a_failure_is_stated_once() {
    let sandbox = Sandbox::with_service("steps = [{ name = 'a', run = 'echo the cause; exit 7' }]");
    let ran = sandbox.run("measure w.toml").exits(2).prints("INCOMPLETE");
    let all = format!("{}{}", ran.stdout, ran.stderr);
    assert_eq!(["exit code 7", "the cause"].map(|text| all.matches(text).count()), [1, 1], "{all}");
    sandbox.run("report results/w.incomplete.json").exits(0).prints("exit code 7");
}

#[test]
fn an_image_that_was_loaded_from_a_file_is_found_by_its_short_name() {
    let (sandbox, name) = (Sandbox::new(), format!("layersize-loaded-{:08x}", fastrand::u32(..)));
    // Podman puts this in front of a name that it loads with no registry, and Docker nothing.
    let registry = if is_podman() { "localhost/" } else { "" };
    let _undo = tag(test_image(), &format!("{registry}{name}:7"));
    sandbox.write(
        "w.toml",
        format!(
            "format = 1\nname = 'w'\nvars.version = {{ wildcard = '[0-9]+' }}
            [services.s]\nimage = '{name}:{{{{version}}}}'\nsteps = [{{ name = 'a', run = 'true' }}]"
        ),
    );
    assert_eq!(sandbox.measure("", 0).1["image"], format!("{name}:7"));
}
