//! `observe --on docker`, on containers that a script starts. Other tests share the engine, so each
//! test takes only the containers with a label of its own.

use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::docker::{Undo, docker, image_with, made_by, socket, tag, test_image};
use crate::support::proxy::{Fault, Proxy};
use crate::support::{MIB, Ran, Sandbox, assert_about, number, succeed, wait_until};

const SERVICE: &str = "com.docker.compose.service";

struct Eval {
    sandbox: Sandbox,
    label: String,
    _containers: Undo,
}

impl Eval {
    /// In `script`, `sample NAME COMMAND [FLAG]...` runs a container of the service `default`, whose name
    /// is `$ID-NAME`.
    fn new(script: &str) -> Self {
        Self::on(test_image(), script)
    }

    fn on(image: &str, script: &str) -> Self {
        let id = format!("eval{:08x}", fastrand::u32(..));
        let sandbox = Sandbox::new();
        let labels =
            format!("-l eval={id} -l {SERVICE}=default -l com.docker.compose.project=$ID-$name");
        let sample = format!(
            r#"sample() {{ name=$1 work=$2; shift 2; docker run --name "$ID-$name" --network none {labels} "$@" {image} sh -c "$work" >/dev/null; }}"#
        );
        sandbox.write_script("eval.sh", &format!("set -e\nID={id}\n{sample}\n{script}"));
        let names = ["a", "b"].map(|name| format!("{id}-{name}")).join(" ");
        Self { sandbox, label: format!("eval={id}"), _containers: Undo(format!("rm -fv {names}")) }
    }

    /// Only layersize goes through the proxy, so every request there is one of its own.
    fn through(self, proxy: &Proxy) -> Self {
        let direct = format!("set -e; export DOCKER_HOST=unix://{}", socket());
        self.sandbox.write("eval.sh", self.sandbox.read("eval.sh").replace("set -e", &direct));
        Self { sandbox: self.sandbox.env("DOCKER_HOST", proxy.address()), ..self }
    }

    fn arguments(&self, flags: &str) -> String {
        format!(
            "observe --on docker -l {} --out r.json {flags} -- ./eval.sh FAKE-argument",
            self.label
        )
    }

    fn observe(&self, flags: &str) -> Ran {
        self.sandbox.run(&self.arguments(flags)).leaves_nothing()
    }

    fn seen(&self) -> Value {
        self.sandbox.json("r.json")["pods"][0]["observed"].take()
    }

    fn doubts(&self) -> Vec<String> {
        let mut codes = self.sandbox.run("report r.json --format json").warnings();
        codes.retain(|code| !["storage_driver", "metacopy"].contains(&code.as_str()));
        codes
    }
}

fn fill(mebibytes: u64, path: &str) -> String {
    format!("head -c {mebibytes}M /dev/zero >{path}")
}

/// A script cannot know when it has been read, so each container stays for this long.
const STAY: &str = "sleep 3";

#[test]
fn each_samples_peak_is_named_and_the_compose_file_gets_the_request_and_no_container_is_touched() {
    for flags in ["", "--probe helper"] {
        let eval = Eval::new(&format!(
            "sample a '{STAY}; {}; sleep 1; rm /tmp/spike; sleep 1' --rm -e TOKEN=FAKE-secret &\n\
             sample b '{}; yes | head -n 20000; {STAY}' --rm\nwait",
            fill(60, "/tmp/spike"),
            fill(9, "/tmp/kept")
        ));
        let since = jiff::Timestamp::now().as_second();
        let proxy = Proxy::without_faults();
        let eval = eval.through(&proxy);
        eval.observe(flags).exits(0).prints("-a ").prints("/tmp");
        assert!(!eval.sandbox.read("r.json").contains("FAKE"));

        let seen = eval.seen();
        let [spike, kept] = [0, 1].map(|rank| &seen["largest"][rank]);
        assert!(
            spike["name"].as_str().unwrap().ends_with("-a") && spike["project"] == spike["name"]
        );
        assert_about(&spike["peak_bytes"], 60 * MIB);
        assert_eq!(spike["directories"][0]["path"], "/tmp");
        // The kubelet stores 40 bytes before each line.
        assert_about(&kept["peak_bytes"], 9 * MIB + 20_000 * 42);
        assert_eq!((number(&seen["pods"]), number(&seen["ended_pods"])), (2, 2));
        assert_eq!(eval.doubts(), ["short_history"]);

        eval.sandbox
            .write("compose.yaml", format!("services:\n  default:\n    image: {}\n", test_image()));
        eval.sandbox.run("apply r.json --to compose.yaml --accept short_history,metacopy").exits(0);
        assert!(eval.sandbox.read("compose.yaml").contains("ephemeral-storage: 128Mi"));

        let until = jiff::Timestamp::now().as_second() + 1;
        let events = docker(&format!(
            "events --since {since} --until {until} --filter label={} --format '{{{{json .}}}}'",
            eval.label
        ));
        let events =
            Vec::from_iter(events.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
        let of_its_own_life =
            ["create", "init", "attach", "start", "die", "destroy", "remove", "cleanup"];
        assert!(
            events
                .iter()
                .all(|event| of_its_own_life.iter().any(|action| event["Action"] == *action)),
            "{events:?}"
        );
        for id in events.iter().map(|event| event["Actor"]["ID"].as_str().unwrap()) {
            let is_a_read = |line: &String| {
                line.starts_with("GET") && (line.contains("/json") || line.contains("/logs"))
            };
            assert!(proxy.requests().iter().filter(|line| line.contains(id)).all(is_a_read));
        }
    }
}

#[test]
fn ten_samples_that_are_removed_clear_the_short_history_and_their_images_may_differ() {
    let other = format!("layersize-test-sample:{:08x}", fastrand::u32(..));
    let _tag = tag(test_image(), &other);
    let outlier = format!(
        "docker run --rm --network none -l eval=$ID -l {SERVICE}=default {other} sh -c '{}; sleep 8'",
        fill(20, "/big")
    );
    let eval = Eval::new(&format!(
        "for n in 1 2 3 4 5 6 7 8 9; do sample $n 'sleep 8' --rm & done\n{outlier}\nwait"
    ));
    eval.observe("--plot p.svg").exits(0).prints(&other).prints("▁▁▁▁▁▁▁▁▁█");
    assert_eq!(eval.doubts(), [""; 0]);
    assert_eq!(eval.seen()["largest"].as_array().unwrap().len(), 5);
    assert!(eval.sandbox.read("p.svg").contains("the 10 peaks"));
    eval.sandbox
        .write("compose.yaml", "services:\n  default:\n    image: ${SAMPLE_IMAGE:-example/any}\n");
    eval.sandbox.run("apply r.json --to compose.yaml --accept metacopy").exits(0);
}

#[test]
fn a_container_of_50_ms_is_either_read_or_missed_data() {
    let eval = Eval::new(&format!("sample a '{STAY}' --rm; sample b 'sleep 0.05' --rm"));
    eval.observe("").exits(0);
    assert_eq!(eval.seen()["pods"] == 1, eval.doubts().contains(&"missed_data".to_owned()));

    // With no events until the end, the short one is sure to be gone before it is heard of.
    let proxy = Proxy::new("/events", Fault::Stall, |count| count == 0);
    let eval = Eval::new("sample a 'sleep 600' -d; sample b 'sleep 0.05' --rm").through(&proxy);
    eval.observe("").exits(0).says("-b was gone before it could be read").raises("missed_data");
}

#[test]
fn a_cut_stream_of_events_loses_no_container_and_a_long_cut_is_missed_data() {
    let cuts = [
        (Proxy::new("/events", Fault::CutAfter(Duration::from_millis(1500)), |_| true), false),
        (Proxy::new("/events", Fault::Cut, |count| count < 30), true),
    ];
    for (proxy, is_missed) in cuts {
        let eval = Eval::new(&format!(
            "sample a '{}; sleep 5' --rm; sample b '{STAY}' --rm",
            fill(7, "/a")
        ));
        let eval = eval.through(&proxy);
        eval.observe("").exits(0);
        assert!(proxy.spoiled() > 2);
        assert_eq!(eval.doubts().contains(&"missed_data".to_owned()), is_missed);
        assert!(is_missed || eval.seen()["ended_pods"] == 2);
    }
}

#[test]
fn a_restarted_container_is_one_and_keeps_its_highest_peak() {
    let work = format!("if [ -e /ran ]; then {}; else touch /ran; fi; {STAY}", fill(12, "/second"));
    let eval = Eval::new(&format!("sample a '{work}'; docker start -a $ID-a; docker rm $ID-a"));
    eval.observe("").exits(0);
    let seen = eval.seen();
    assert_eq!((number(&seen["pods"]), number(&seen["ended_pods"])), (1, 1));
    assert_about(&seen["largest"][0]["peak_bytes"], 12 * MIB);
}

#[test]
fn a_restart_that_is_gone_before_it_is_read_is_missed_data() {
    static RESTARTED: OnceLock<PathBuf> = OnceLock::new();
    let gone = Fault::Answer(404, r#"{"message": "no such container"}"#);
    let proxy =
        Proxy::new("/json HTTP", gone, |_| RESTARTED.get().is_some_and(|file| file.exists()));
    let script = format!("sample a '{STAY}'; touch restarted; docker start -a $ID-a");
    let eval = Eval::new(&script).through(&proxy);
    RESTARTED.get_or_init(|| eval.sandbox.path("restarted"));
    eval.observe("").exits(0).says("-a was gone before it could be read").raises("missed_data");
}

#[test]
fn an_images_volume_is_a_doubt_and_a_named_one_is_only_shown() {
    let volume = format!("layersize-test-{:08x}", fastrand::u32(..));
    let _volume = Undo(format!("volume rm {volume}"));
    let work = format!("{}; {}; {STAY}", fill(5, "/data/a"), fill(30, "/named/a"));
    let eval = Eval::on(
        &image_with(&["-c", "VOLUME /data"]),
        &format!("sample a '{work}' --rm -v {volume}:/named"),
    );
    for flags in ["", "--probe helper"] {
        eval.observe(flags).exits(0).raises("wrote_to_volume").prints("/named");
        assert_about(&eval.seen()["largest"][0]["peak_bytes"], 0);
    }
}

#[test]
fn a_command_that_fails_exits_2_with_its_result_saved_and_no_container_is_an_error() {
    let eval = Eval::new(&format!("sample a '{STAY}' --rm; exit 3"));
    eval.observe("").exits(2).says("./eval.sh failed");
    assert_eq!((number(&eval.seen()["pods"]), number(&eval.seen()["ended_pods"])), (1, 0));

    let eval = Eval::new("kill -QUIT $PPID; kill -USR1 $PPID; sleep 1");
    eval.sandbox.write(
        "eval.sh",
        eval.sandbox.read("eval.sh").replace("set -e", "trap 'echo passed on' QUIT USR1"),
    );
    eval.observe("").exits(2).prints("passed on");

    let eval = Eval::new("read -r line; echo \"heard $line\"");
    eval.sandbox
        .pipe("me\n", &eval.arguments(""))
        .exits(2)
        .prints("heard me")
        .says("no container")
        .leaves_nothing();
    eval.sandbox
        .run("observe --on docker -- ./absent")
        .exits(2)
        .says("cannot run ./absent")
        .leaves_nothing();
    assert!(!eval.sandbox.path("r.json").exists());
}

#[test]
fn a_watch_for_a_time_takes_what_runs_already_and_groups_by_a_label() {
    let eval = Eval::new(&format!(
        "sample a '{}; touch /ready; sleep 600' -d -l team=blue\nfor try in $(seq 200); do docker exec $ID-a ls /ready && break; done",
        fill(6, "/a")
    ));
    succeed(Command::new("./eval.sh").current_dir(eval.sandbox.path("")));
    eval.sandbox
        .run(&format!(
            "observe --on docker -l {} --for 3s --group-by team --out r.json",
            eval.label
        ))
        .exits(0)
        .leaves_nothing();
    assert_eq!(eval.sandbox.json("r.json")["pods"][0]["name"], "blue");
    assert_about(&eval.seen()["largest"][0]["peak_bytes"], 6 * MIB);
    assert_eq!(eval.seen()["ended_pods"], 0);

    eval.sandbox.write(
        "eval.sh",
        eval.sandbox.read("eval.sh").replace("sample a", &format!("sample b '{STAY}' --rm; exit;")),
    );
    eval.observe("").exits(0).says("-a, are left out").raises("not_observed");
}

#[test]
fn a_burst_of_output_that_the_engine_may_have_rotated_away_is_missed_data() {
    for (lines, is_missed) in [(100, false), (20_000, true)] {
        let eval = Eval::new(&format!(
            "sample a 'sleep 1; seq {lines}; {STAY}' --rm --log-opt max-size=100k --log-opt max-file=2"
        ));
        eval.observe("").exits(0);
        assert_eq!(eval.doubts().contains(&"missed_data".to_owned()), is_missed);
    }
}

#[test]
fn a_workload_leads_to_its_constants_unless_one_group_holds_two_of_its_services() {
    let repository = format!("layersize-test-{:08x}", fastrand::u32(..));
    let _tags =
        ["prover", "checker"].map(|name| tag(test_image(), &format!("{repository}:{name}")));
    let run = |name, mebibytes| {
        format!(
            "docker run --rm --network none -l eval=$ID -l role={name} {repository}:{name} sh -c '{}; {STAY}'",
            fill(mebibytes, "/a")
        )
    };
    let eval = Eval::new(&format!("{} &\n{}\nwait", run("prover", 1), run("checker", 40)));
    let service = |name: &str| {
        format!(
            "[services.{name}]\nimage = '{repository}:{name}'\nconstant = '{}'\nconstant_unit = 'Mi'\nsteps = [{{ name = 'a', run = 'true' }}]\n",
            name.to_uppercase()
        )
    };
    eval.sandbox.write(
        "w.toml",
        format!(
            "format = 1\nname = 'w'\npolicy.round_to = '16Mi'\n{}{}",
            service("prover"),
            service("checker")
        ),
    );
    eval.observe("--workload w.toml").exits(0).raises("missed_data");

    eval.observe("--workload w.toml --group-by role").exits(0);
    eval.sandbox.write("g.py", "PROVER = 0\nCHECKER = 0\n");
    eval.sandbox.run("apply r.json --to g.py --accept short_history,metacopy").exits(0);
    assert_eq!(eval.sandbox.read("g.py"), "PROVER = 16\nCHECKER = 96\n");
}

#[test]
fn a_signal_reaches_the_command_and_a_kill_of_layersize_leaves_its_containers_running() {
    let script = format!(
        "trap 'docker rm -f $ID-a; exit 130' INT TERM\nsample a '{}; sleep 600' -d\n{STAY}; echo started >&2\nwhile [ -e eval.sh ]; do sleep 0.1; done",
        fill(6, "/a")
    );
    let eval = Eval::new(&script);
    // Outside the terminal's foreground, layersize knows that only it got the signal.
    let running = eval.sandbox.spawn_in_the_background(&eval.arguments(""));
    running.wait_for("started");
    running.signal(Signal::INT);
    running.finish().exits(130).leaves_nothing();
    assert_about(&eval.seen()["largest"][0]["peak_bytes"], 6 * MIB);
    assert_eq!(eval.seen()["ended_pods"], 0, "a container that was cut short has not ended");

    let running = eval.sandbox.spawn_in_the_background(&eval.arguments("--probe helper"));
    running.wait_for("started");
    let pid = running.pid();
    let run = docker(&format!("ps --filter label=layersize.pid={pid} --format '{{{{.Names}}}}'"));
    running.signal(Signal::KILL);
    running.finish();
    wait_until("the helper to end", || {
        docker(&format!("ps -q --filter label=layersize.pid={pid}")).is_empty()
    });
    eval.sandbox.run(&format!("clean --run {}", run.split('-').nth(1).unwrap())).exits(0);
    assert!(made_by(pid).is_empty());
    assert!(!docker(&format!("ps -q --filter label={}", eval.label)).is_empty());
}
