//! Which results `apply` and `check` trust.

use serde_json::{Value, json};

use crate::apply::generator;
use crate::report::with_workload;
use crate::support::Sandbox;

const GENEROUS: &str = "resources: {requests: {ephemeral-storage: 20Gi}}";

fn with_change(change: fn(&mut Value)) -> Sandbox {
    let sandbox = Sandbox::with_web_result();
    sandbox.edit_json("r.json", change);
    sandbox.write("v.yaml", GENEROUS);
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
    let doubts: [(&str, i32, Change); 11] = [
        ("gvisor", 2, |r| web(r)["runtime"] = "runsc".into()),
        ("sized_on_size_rw", 2, |r| {
            (web(r)["basis"], web(r)["basis_reason"]) = ("size_rw".into(), "x".into())
        }),
        ("long_gap", 0, |r| web(r)["sampling"]["on_disk"]["longest_gap_ms"] = 9000.into()),
        ("metacopy", 0, |r| r["engine"]["metacopy"] = true.into()),
        ("wrote_to_volume", 0, |r| web(r)["volumes"] = json!([{"path": "/v", "written": 9}])),
        ("unwatched_volume", 0, |r| web(r)["volumes"] = json!([{"path": "/v", "written": null}])),
        ("storage_driver", 0, |r| r["engine"]["storage_driver"] = "zfs".into()),
        ("still_growing", 0, keep_growing),
        ("no_load", 0, |r| web(r)["only_watched"] = true.into()),
        ("not_carried", 0, |r| web(r)["not_carried"] = json!(["its device"])),
        ("entrypoint_ended", 0, |r| web(r)["entrypoint_ended"] = true.into()),
    ];
    for (kind, plain_check, change) in doubts {
        let (sandbox, accept) = (with_change(change), format!("--accept {kind}"));
        sandbox.run("check r.json --against v.yaml").exits(plain_check);
        sandbox.run("check r.json --against v.yaml --strict").exits(2).says(&accept);
        sandbox.run(&format!("check r.json --against v.yaml --strict {accept}")).exits(0);
        sandbox.run("apply r.json --to v.yaml --allow-lower").exits(2).says(&accept);
        assert_eq!(sandbox.read("v.yaml"), GENEROUS);
        for command in [
            "apply r.json --to v.yaml",
            "report r.json --against v.yaml --format pull-request",
            "report r.json --against v.yaml --format json",
        ] {
            let ran = sandbox.run(command).exits(0);
            let said = format!("{}{}", ran.stdout, ran.stderr);
            let advice = ["allow-lower", "would do", "far above", "far_above"];
            assert!(!advice.iter().any(|words| said.contains(words)), "{kind}: {said}");
        }
        sandbox.run(&format!("check r.json --against v.yaml {accept}")).says("--allow-lower");
        sandbox
            .run(&format!("apply r.json --to v.yaml --allow-lower {accept}"))
            .exits(0)
            .prints("20Gi -> 1Gi");

        sandbox.write("v.yaml", "resources: {}");
        sandbox.run("apply r.json --to v.yaml").exits(0).prints("none -> 1Gi");
        sandbox.edit_json("r.json", |result| result["policy"]["limit"] = 2.into());
        sandbox.refuses("v.yaml", "", &accept);
        sandbox.mends("v.yaml", &accept);
    }
}

#[test]
fn other_warnings_are_no_doubts() {
    let changes: [fn(&mut Value); 2] = [
        |result| result["engine"]["storage_driver"] = "fuse-overlayfs".into(),
        |result| {
            keep_growing(result);
            let bytes = json!({"on_disk": 9, "size_rw": 9});
            web(result)["tails"] = json!([{"name": "life", "kind": "declared", "counted": true, "absent": false, "bytes": bytes}]);
        },
    ];
    for change in changes {
        let sandbox = with_change(change);
        sandbox.run("check r.json --against v.yaml --strict").exits(0).says("warning: ");
        sandbox.run("apply r.json --to v.yaml --allow-lower").exits(0).prints("20Gi -> 1Gi");
        sandbox.run("check r.json --against v.yaml --accept typo").exits(2).says("long_gap");
    }
}

#[test]
fn of_a_stored_and_a_recomputed_request_the_larger_counts() {
    for (stored, used) in [(5_u64 << 30, "5Gi"), (1 << 20, "1Gi")] {
        let sandbox = Sandbox::with_web_result();
        sandbox.edit_json("r.json", |result| web(result)["request_bytes"] = stored.into());
        sandbox.write("v.yaml", "resources: {}");
        let ran = sandbox.run("apply r.json --to v.yaml").exits(0).says("The larger is used");
        ran.prints(&format!("none -> {used}")).never_shows("damaged");
    }
    let sandbox = with_workload("", "");
    sandbox.edit_json("old.json", |result| web(result)["request_bytes"] = (5_u64 << 30).into());
    sandbox.run("report old.json --workload w.toml").exits(0).prints("the result holds 5Gi");
}

#[test]
fn a_service_of_the_workload_with_no_result_fails_the_check() {
    let sandbox = with_workload(
        "[services.comparator]",
        "[services.third]\nimage = 'x'\nsteps = [{ name = 'a', wait = '1s' }]\n[services.comparator]",
    );
    sandbox.write("g.py", generator("3", "1"));
    let check = "check old.json --against g.py --workload w.toml";
    sandbox.run(check).exits(2).says("third is in the workload but in no result");
    sandbox.run(&format!("{check} --service agent")).exits(0);
}

#[test]
fn an_older_result_is_doubted_for_load_only_if_none_of_its_steps_did_any_work() {
    let sandbox =
        with_change(|result| drop(web(result).as_object_mut().unwrap().remove("only_watched")));
    sandbox.run("check r.json --against v.yaml --strict").exits(2).says("--accept no_load");
    let stand_in = Sandbox::with_stand_in_result();
    for (sandbox, name) in [(&sandbox, "old.json"), (&stand_in, "r.json")] {
        let report = sandbox.run(&format!("report {name} --format json")).exits(0);
        assert!(!report.stdout.contains("no_load"));
    }
}
