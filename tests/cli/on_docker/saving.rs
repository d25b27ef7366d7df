//! A finished measurement is not lost, and saving it loses nothing else.

use rustix::process::Signal;

use crate::support::docker::{self, Undo};
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Sandbox, source, wait_until};

const WORK: &str = "steps = [{ name = 'a', run = 'true' }]";

#[test]
fn a_run_that_is_killed_during_a_slow_clean_up_has_saved_its_result() {
    let proxy = Proxy::new("DELETE ", Fault::Stall, |_| true);
    let sandbox = Sandbox::with_service(WORK).env("DOCKER_HOST", proxy.address());
    let running = sandbox.spawn("measure w.toml --engine-timeout 10m");
    running.wait_for("s: done");
    wait_until("the removal", || proxy.spoiled() > 0);
    let _undo = Undo(format!("rm -fv {}", docker::made_by(running.pid()).join(" ")));
    running.signal(Signal::TERM);
    wait_until("the result", || sandbox.path("results/w.json").exists());
    running.signal(Signal::KILL);
    running.finish();
    assert_eq!(sandbox.json("results/w.json")["complete"], true);
}

#[test]
fn only_a_result_a_plot_of_ours_or_an_empty_file_is_replaced() {
    let sandbox = Sandbox::with_service(WORK);
    for (name, text, flags) in [
        ("package.json", r#"{"name": "app", "format": 1}"#, "--out package.json"),
        ("r.incomplete.json", "notes", "--out r.json"),
        ("logo.svg", "<svg xmlns='http://www.w3.org/2000/svg'/>", "--plot logo.svg"),
    ] {
        sandbox.write(name, text);
        let ran = sandbox.run(&format!("measure w.toml {flags}")).exits(2);
        ran.says(&format!("would overwrite {name}")).never_shows("starting");
        assert_eq!(sandbox.read(name), text);
    }
    sandbox.run("measure w.toml --out both.svg --plot ./both.svg").exits(2).says("the same file");

    sandbox.write("empty.json", "");
    sandbox.write("empty.svg", "");
    for _ in 0..2 {
        sandbox.run("measure w.toml --out empty.json --plot empty.svg").exits(0);
    }
    sandbox.run("report empty.json --plot logo.svg").exits(2).says("not a plot of ours");
}

#[test]
fn a_result_remembers_its_workload_file_if_that_can_be_read_again() {
    let sandbox = Sandbox::with_service(WORK);
    let absolute = sandbox.path("w.toml");
    sandbox.run(&format!("measure {} --out a/b/r.json", absolute.display())).exits(0);
    assert_eq!(sandbox.json("a/b/r.json")["workload_file"], "../../w.toml");

    sandbox.pipe(&sandbox.read("w.toml"), "measure /dev/stdin --out piped.json").exits(0);
    sandbox.run(&format!("run --image {} --out run.json -- true", docker::test_image())).exits(0);
    for name in ["piped.json", "run.json"] {
        assert_eq!(sandbox.json(name).get("workload_file"), None);
    }

    sandbox.write_service("steps = [{ name = 'a', run = 'false' }]");
    sandbox.run("measure w.toml").exits(2);
    assert_eq!(sandbox.json("results/w.incomplete.json")["workload_file"], "../w.toml");
}

#[test]
fn the_default_name_does_not_replace_another_workloads_result() {
    let sandbox = Sandbox::with_service(WORK);
    let other = std::fs::read_to_string(source("tests/fixtures/format-1/result.json")).unwrap();
    sandbox.write("results/w.json", &other);
    sandbox.run("measure w.toml").exits(2).never_shows("starting");
    assert_eq!(sandbox.read("results/w.json"), other);
}

#[test]
fn a_file_that_appears_during_the_run_is_not_replaced_and_the_result_is_kept() {
    let waits = "steps = [{ name = 'waits', run = 'until [ -e /tmp/go ]; do sleep 0.1; done' }]";
    let sandbox = Sandbox::with_service(waits);
    let spare = sandbox.path("spare");
    std::fs::create_dir(&spare).unwrap();
    let sandbox = sandbox.env("TMPDIR", spare.display());
    let running = sandbox.spawn("measure w.toml --out r.json");
    running.wait_for("s: waits");
    sandbox.write("r.json", "notes");
    docker::docker(&format!(
        "exec {} touch /tmp/go",
        docker::containers_of(running.pid(), false)[0]
    ));
    running.finish().exits(2);
    assert_eq!(sandbox.read("r.json"), "notes");
    assert_eq!(sandbox.json(&format!("spare/{}", sandbox.files_in("spare")[0]))["complete"], true);
}
