//! A finished measurement is not lost, and saving it loses nothing else.

use rustix::process::Signal;

use crate::support::docker::{self, Undo};
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Sandbox, wait_until};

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
