//! Which results `apply` and `check` trust.

use serde_json::{Value, json};

use crate::apply::generator;
use crate::manifests::{deployment, with_manifests};
use crate::report::with_workload;
use crate::support::Sandbox;

fn pod(resources: &str) -> String {
    deployment("a", &format!("          resources: {resources}\n"))
}

fn generous_pod() -> String {
    pod("{requests: {ephemeral-storage: 20Gi}}")
}

fn with_change(change: fn(&mut Value)) -> Sandbox {
    let sandbox = with_manifests(&generous_pod());
    sandbox.edit_json("r.json", change);
    sandbox
}

fn web(result: &mut Value) -> &mut Value {
    &mut result["services"][0]
}

fn keep_growing(result: &mut Value) {
    let step = &mut web(result)["steps"][0];
    (step["started_at_ms"], step["duration_ms"]) = (0.into(), 1000.into());
    step["usage"]["on_disk"]["final"] = 9_000_000.into();
}

#[test]
fn a_doubt_stops_whatever_could_leave_a_pod_too_small() {
    type Change = fn(&mut Value);
    let doubts: [(&str, Change); 11] = [
        ("gvisor", |r| web(r)["runtime"] = "runsc".into()),
        ("sized_on_size_rw", |r| {
            (web(r)["basis"], web(r)["basis_reason"]) = ("size_rw".into(), "x".into())
        }),
        ("long_gap", |r| web(r)["sampling"]["on_disk"]["longest_gap_ms"] = 10_001.into()),
        ("metacopy", |r| r["engine"]["metacopy"] = true.into()),
        ("wrote_to_volume", |r| web(r)["volumes"] = json!([{"path": "/v", "written": 9}])),
        ("unwatched_volume", |r| web(r)["volumes"] = json!([{"path": "/v", "written": null}])),
        ("storage_driver", |r| r["engine"]["storage_driver"] = "zfs".into()),
        ("still_growing", keep_growing),
        ("no_load", |r| web(r)["only_watched"] = true.into()),
        ("not_carried", |r| web(r)["not_carried"] = json!(["its device"])),
        ("entrypoint_ended", |r| web(r)["entrypoint_ended"] = true.into()),
    ];
    for (kind, change) in doubts {
        let (sandbox, accept) = (with_change(change), format!("--accept {kind}"));
        sandbox.run("check r.json --against m.yaml").exits(2).raises(kind).says(&accept);
        sandbox.run("apply r.json --to m.yaml --allow-lower").exits(2).raises(kind);
        assert_eq!(sandbox.read("m.yaml"), generous_pod());
        for command in [
            "apply r.json --to m.yaml",
            "report r.json --against m.yaml --format pull-request",
            "report r.json --against m.yaml --format json",
        ] {
            let ran = sandbox.run(command).raises(kind);
            ran.never_shows("allow-lower").never_shows("would do").never_shows("far_above");
        }
        sandbox
            .run(&format!("check r.json --against m.yaml {accept}"))
            .exits(0)
            .raises("far_above");
        sandbox.run(&format!("apply r.json --to m.yaml --allow-lower {accept}")).exits(0);
        assert_eq!(sandbox.read("m.yaml"), pod("{requests: {ephemeral-storage: 1Gi}}"));

        // A request helps whatever the doubt, and a limit may harm.
        sandbox.write("m.yaml", pod("{requests: {cpu: 1}}"));
        sandbox.edit_json("r.json", |result| result["policy"]["limit"] = 2.into());
        sandbox.run("check r.json --against m.yaml").exits(2);
        sandbox.run("apply r.json --to m.yaml").exits(2);
        assert_eq!(sandbox.read("m.yaml"), pod("{requests: {cpu: 1, ephemeral-storage: 1Gi}}"));
        assert!(sandbox.mends("m.yaml", &accept).contains("limits: {ephemeral-storage: 2Gi}"));
    }
}

#[test]
fn other_warnings_are_no_doubts() {
    let sandbox = with_change(|result| {
        result["engine"]["storage_driver"] = "fuse-overlayfs".into();
        web(result)["sampling"]["on_disk"]["longest_gap_ms"] = 10_000.into();
    });
    let ran = sandbox.run("check r.json --against m.yaml --format json").exits(0);
    assert_eq!(ran.warnings(), ["storage_driver"]);
    assert_eq!(ran.json()["warnings"][0]["is_doubt"], false);
    sandbox.run("apply r.json --to m.yaml --allow-lower").exits(0).prints("20Gi -> 1Gi");
}

#[test]
fn a_doubt_is_accepted_for_all_for_one_service_or_for_one_file() {
    let sandbox = with_change(|result| web(result)["only_watched"] = true.into());
    sandbox.name_services(&["web", "db"]);
    sandbox.write("m.yaml", generous_pod() + &generous_pod().replace("name: web", "name: db"));
    for (accepted, code) in [
        ("no_load", 0),
        ("no_load=web", 2),
        ("no_load=web,no_load=db", 0),
        ("no_load=./m.yaml", 0),
        ("no_load=old.json", 2),
        ("long_gap", 2),
    ] {
        sandbox.run(&format!("check r.json --against m.yaml --accept {accepted}")).exits(code);
    }
    sandbox.refuses("m.yaml", "--accept typo", "long_gap");
    sandbox.refuses("m.yaml", "--accept too_low", "is no doubt");
    sandbox.refuses("m.yaml", "--accept no_load=wbe", "did you mean `web`?");
}

#[test]
fn a_workload_accepts_a_doubt_with_a_reason_that_strict_ignores() {
    let accept = "[services.agent]\naccept = { metacopy = 'It runs no chown.' }";
    let sandbox = with_workload("[services.agent]", accept);
    sandbox.edit_json("old.json", |result| result["engine"]["metacopy"] = true.into());
    sandbox.write("g.py", generator("3", "1"));
    let flags = "old.json --workload w.toml --against g.py";
    sandbox.run(&format!("check {flags}")).exits(2).raises("metacopy");
    let flags = format!("{flags} --service agent");
    let warnings =
        sandbox.run(&format!("check {flags} --format json")).exits(0).json()["warnings"].take();
    let metacopy =
        warnings.as_array().unwrap().iter().find(|one| one["kind"] == "metacopy").unwrap();
    assert_eq!([&metacopy["is_doubt"], &metacopy["is_accepted"]], [true, true]);
    for format in ["markdown", "pull-request", "json"] {
        sandbox.run(&format!("report {flags} --format {format}")).prints("It runs no chown");
    }
    sandbox.run(&format!("check {flags} --strict")).exits(2).raises("metacopy");
    sandbox.run(&format!("check {flags} --strict --accept metacopy")).exits(0);

    for mistake in ["accept = { metacopy = ' ' }", "accept = { too_low = 'why' }"] {
        let sandbox = with_workload("[services.agent]", &format!("[services.agent]\n{mistake}"));
        sandbox.run("validate w.toml").exits(2).says("w.toml:");
    }
}

#[test]
fn of_a_stored_and_a_recomputed_request_the_larger_counts() {
    for (stored, used) in [(5_u64 << 30, "5Gi"), (1 << 20, "1Gi")] {
        let sandbox = Sandbox::with_web_result();
        sandbox.edit_json("r.json", |result| web(result)["request_bytes"] = stored.into());
        sandbox.write("m.yaml", pod("{}"));
        let ran = sandbox.run("apply r.json --to m.yaml").exits(0).says("The larger is used");
        ran.prints(&format!("none -> {used}")).never_shows("damaged");
    }
    let sandbox = with_workload("", "");
    sandbox.edit_json("old.json", |result| web(result)["request_bytes"] = (5_u64 << 30).into());
    sandbox
        .run("report old.json --workload w.toml --details")
        .exits(0)
        .prints("the result holds 5Gi");
}

#[test]
fn a_service_of_the_workload_with_no_result_fails_the_check() {
    let sandbox = with_workload(
        "[services.comparator]",
        "[services.third]\nimage = 'x'\nsteps = [{ name = 'a', wait = '1s' }]\n[services.comparator]",
    );
    sandbox.write("g.py", generator("3", "1"));
    let check = "check old.json --against g.py --workload w.toml";
    sandbox.run(check).exits(2).raises("unplaced");
    sandbox.run(&format!("{check} --except third")).exits(0);
    sandbox.run(&format!("{check} --service agent")).exits(0);
}

#[test]
fn an_older_result_is_doubted_for_load_only_if_none_of_its_steps_did_any_work() {
    let sandbox =
        with_change(|result| drop(web(result).as_object_mut().unwrap().remove("only_watched")));
    sandbox.run("check r.json --against m.yaml").exits(2).raises("no_load");
    let stand_in = Sandbox::with_stand_in_result();
    for (sandbox, name) in [(&sandbox, "old.json"), (&stand_in, "r.json")] {
        let report = sandbox.run(&format!("report {name} --format json")).exits(0);
        assert!(!report.stdout.contains("no_load"));
    }
}
