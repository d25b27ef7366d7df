//! Signals, and `clean` after the one that cannot be caught.

use std::time::Duration;

use rustix::process::Signal;

use crate::support::docker::{self, Undo, docker, test_image};
use crate::support::proxy::{Fault, Proxy};
use crate::support::{MIB, Sandbox, assert_about, wait_until};

const NAP: &str = "empty_dirs = ['/scratch']
    steps = [{ name = 'write', run = 'head -c 6M /dev/zero >/tmp/f' }, { name = 'nap', run = 'sleep 600' }]";

#[test]
#[ignore = "is slow on FUSE, and so runs on lab/engine"]
fn fifty_runs_interrupted_at_random_leave_nothing_and_damage_nothing() {
    let tail = "tails = [{ name = 't', copy_up = '/opt/library' }]";
    let proxy = Proxy::without_faults();
    let sandbox = Sandbox::with_service(&format!(
        "{NAP}\n[services.t]\nimage = '{}'\n{NAP}\n{tail}",
        test_image()
    ))
    .env("DOCKER_HOST", proxy.address())
    .heeding_hangups();
    sandbox.write("out/r.json", Sandbox::with_result().read("old.json"));
    // Only a result of the same workload may be replaced.
    sandbox.edit_json("out/r.json", |result| result["workload"] = "w".into());
    let earlier = sandbox.read("out/r.json");
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..50 {
        let signal = random.choice([Signal::INT, Signal::TERM, Signal::HUP]).unwrap();
        let probe = random.choice(["auto", "helper", "du"]).unwrap();
        let calls_before = proxy.requests().len();
        let running = sandbox.spawn(&format!("measure w.toml --out out/r.json --probe {probe}"));
        running.wait_for("s: layersize-test");
        // The moment is counted in calls to the engine, and the early ones are the likeliest.
        let calls = calls_before + (random.usize(..80) >> random.u32(..3));
        wait_until("the moment", || proxy.requests().len() >= calls || running.has_said("t: nap"));
        running.signal(signal);
        running.finish().exits(128 + signal.as_raw()).leaves_nothing();

        assert_eq!(sandbox.read("out/r.json"), earlier);
        for other in sandbox.files_in("out").iter().filter(|name| *name != "r.json") {
            assert_eq!(other, "r.incomplete.json");
            sandbox.run("report out/r.incomplete.json").exits(0).prints("interrupted");
        }
    }
}

#[test]
fn what_was_measured_before_a_signal_is_saved_as_incomplete() {
    let sandbox = Sandbox::with_service(NAP);
    let running = sandbox.spawn("measure w.toml");
    running.wait_for("s: nap");
    running.signal(Signal::INT);
    running.signal(Signal::INT);
    running.finish().exits(130).leaves_nothing();
    let service = &sandbox.json("results/w.incomplete.json")["services"][0];
    assert_about(&service["on_disk"]["peak"], 6 * MIB);
    assert_eq!(
        (&service["failure"]["kind"], service.get("request_bytes")),
        (&"interrupted".into(), None)
    );
}

#[test]
fn under_nohup_a_run_outlives_its_terminal() {
    let mut sandbox = Sandbox::with_service("steps = [{ name = 'nap', run = 'sleep 2' }]");
    sandbox.program.insert(0, "nohup".into());
    let running = sandbox.spawn("measure w.toml");
    running.wait_for("s: nap");
    running.signal(Signal::HUP);
    running.finish().exits(0).leaves_nothing();
}

#[test]
fn a_signal_while_a_create_call_is_in_flight_leaves_nothing() {
    for (call, command) in [("/containers/create", "measure w.toml"), ("/images/create", "demo")] {
        let proxy = Proxy::new(call, Fault::Delay(Duration::from_secs(1)), |_| true);
        let sandbox = Sandbox::with_service(NAP).env("DOCKER_HOST", proxy.address());
        let running = sandbox.spawn(command);
        wait_until("the call", || proxy.spoiled() > 0);
        running.signal(Signal::TERM);
        let ran = running.finish().exits(143);
        wait_until("the engine's late answer", || proxy.open_requests() == 0);
        ran.leaves_nothing();
        // A late create makes any volume that it names anew, and may do so without our labels.
        let requests = proxy.requests().join("\n");
        let run = regex_lite::Regex::new("[0-9a-f]{12}").unwrap();
        let run = run.find(&requests[requests.find(call).unwrap()..]).unwrap().as_str();
        assert_eq!(docker(&format!("volume ls -q --filter name={run}")), "");
    }
}

fn run_of(container: &str) -> String {
    docker(&format!(
        "inspect --format '{{{{index .Config.Labels \"layersize.run\"}}}}' {container}"
    ))
}

#[test]
fn clean_removes_a_killed_run_with_its_image_and_spares_a_live_one() {
    let temporary = tempfile::tempdir().unwrap();
    let sandbox = Sandbox::with_service(NAP).env("TMPDIR", temporary.path().display());
    let (live, killed) = (sandbox.spawn("measure w.toml"), sandbox.spawn("demo --probe helper"));
    killed.wait_for("builder: write 2,000");
    killed.signal(Signal::KILL);
    let killed = killed.finish();
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
    live.wait_for("s: nap");
    let [live_run, killed_run] =
        [live.pid(), killed.pid].map(|pid| run_of(&docker::containers_of(pid, false)[0]));

    let plan = sandbox.run("clean --dry-run --kept --other-hosts").exits(0);
    plan.prints(&format!("{live_run}: its run is still at work")).prints("would remove image");
    sandbox
        .run(&format!("clean --kept --other-hosts --run {live_run}"))
        .exits(0)
        .never_shows("removed");
    sandbox.run(&format!("clean --run {killed_run}")).exits(0).prints("removed image");
    killed.leaves_nothing();
    live.signal(Signal::TERM);
    live.finish().exits(143).says("interrupted");
}

#[test]
fn clean_leaves_kept_containers_and_other_hosts_unless_told() {
    let sandbox = Sandbox::with_service("steps = [{ name = 'a', run = 'true' }]");
    let ran = sandbox.run("measure w.toml --keep").exits(0);
    let (kept, _undo) = docker::kept_by(ran.pid);
    let run = run_of(&kept[0]);
    let create = |flags: &str| {
        docker(&format!("create --label layersize.run={run} {flags} {} true", test_image()))
    };
    let foreign = create(&format!(
        "--name layersize-{run}-x --label layersize.host=elsewhere --label layersize.pid=1"
    ));
    // As when someone commits a kept container, and starts their own from that.
    let inherited = create("");
    let _undo = Undo(format!("rm -f {foreign} {inherited}"));

    let clean = |flags: &str| sandbox.run(&format!("clean --run {run} {flags}")).exits(0);
    clean("").prints("--kept removes it").prints("--other-hosts removes it").never_shows("removed");
    clean("--kept")
        .prints(&format!("removed container {}", kept[0]))
        .prints("--other-hosts removes it");
    clean("--other-hosts").prints(&format!("removed container {foreign:.12}"));
    assert_eq!(docker(&format!("ps -aq --no-trunc --filter label=layersize.run={run}")), inherited);
}
