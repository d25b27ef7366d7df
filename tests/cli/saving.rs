//! What `--out` may replace. None of this needs an engine, since a refusal comes before any work.

use crate::support::Sandbox;
use crate::support::running_pods::{FakePod, serve_rounds};

const WORKLOAD: &str = "format = 1\nname = 'w'\n[services.app]\nimage = 'app:1'
    steps = [{ name = 'a', run = 'true' }]";

#[test]
fn an_observation_replaces_only_an_observation_and_keeps_it() {
    let server = serve_rounds(vec![vec![FakePod::new("app", &[("app", 5)])]], |_| None);
    let sandbox = Sandbox::with_cluster(&server);
    sandbox.write("w.toml", WORKLOAD);
    sandbox.run("observe --for 1ms --out seen/r.json --workload w.toml").exits(0);
    assert_eq!(sandbox.files_in("seen"), ["r.json"]);
    assert_eq!(sandbox.json("seen/r.json")["workload_file"], "../w.toml");

    let first = sandbox.read("seen/r.json");
    sandbox.run("observe --for 1ms --out seen/r.json").exits(0);
    assert_eq!(sandbox.read("seen/r.json.old"), first);
    assert_eq!(sandbox.json("seen/r.json").get("workload_file"), None);

    // These would watch for an hour, were they not refused first.
    let measurement = Sandbox::with_result().read("old.json");
    for (name, out) in [("m.json", "m.json"), ("seen/r.json.old", "seen/r.json")] {
        sandbox.write(name, &measurement);
        sandbox.run(&format!("observe --for 1h --out {out}")).exits(2).says(name);
        assert_eq!(sandbox.read(name), measurement);
    }
}

#[test]
fn a_measurement_replaces_no_observation_and_no_other_workloads_result() {
    let server = serve_rounds(vec![vec![FakePod::new("app", &[("app", 5)])]], |_| None);
    let sandbox = Sandbox::with_cluster(&server);
    let no_engine = format!("unix://{}", sandbox.path("none.sock").display());
    let sandbox = sandbox.env("DOCKER_HOST", no_engine);
    sandbox.write("w.toml", WORKLOAD);
    // This observation bears the workload's name.
    sandbox.run("observe --for 1ms --out seen.json --workload w.toml").exits(0);
    sandbox.write("other.json", Sandbox::with_result().read("old.json"));
    sandbox.write("failed.incomplete.json", sandbox.read("other.json"));

    for (name, out) in [
        ("seen.json", "seen.json"),
        ("other.json", "other.json"),
        ("failed.incomplete.json", "failed.json"),
    ] {
        let before = sandbox.read(name);
        for command in ["measure w.toml", "run --image app:1 --for 1s", "demo"] {
            sandbox.run(&format!("{command} --out {out}")).exits(2).says(name);
        }
        assert_eq!(sandbox.read(name), before);
    }
}
