//! What the observed cluster already knows: its evictions, its rules, its nodes and its requests.

use serde_json::{Value, json};

use crate::support::running_pods::{FakePod, eviction, peaks, serve_rounds, serving, stateful_set};
use crate::support::{MIB, Ran, Sandbox};

const PRESSURE: &str =
    "The node was low on resource: ephemeral-storage. Container app was using 6400Mi, request is 0";
const POD_LIMIT: &str =
    "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi. ";
const DOUBTS: &str = "--accept short_history,evicted_peak";

fn replica(owner: &str, number: u32, mib: u64) -> FakePod {
    FakePod::new(&format!("{owner}-{number}"), &[("app", mib)]).owned_by("StatefulSet", owner)
}

fn with_resources(pod: FakePod, section: &str, size: &str) -> FakePod {
    let container = json!({"name": "app", "image": "web:1", "resources": {section: {"ephemeral-storage": size}}});
    pod.with("spec.containers", json!([container]))
}

fn node(allocatable: &str) -> Vec<Value> {
    vec![
        json!({"metadata": {"name": "n1"}, "status": {"allocatable": {"ephemeral-storage": allocatable}}}),
    ]
}

/// Writes the StatefulSet `name` into `m.yaml`, and applies the observation to it.
fn apply(sandbox: &Sandbox, name: &str, keys: &str, flags: &str) -> Ran {
    sandbox.write("m.yaml", stateful_set(&format!("name: {name}"), &[("app", keys)]));
    sandbox.run(&format!("apply r.json --to m.yaml {flags}"))
}

#[track_caller]
fn assert_unchanged(sandbox: &Sandbox) {
    assert!(!sandbox.read("m.yaml").contains("requests"), "{}", sandbox.read("m.yaml"));
}

#[test]
fn an_eviction_from_before_the_watch_is_a_floor_whether_its_pod_is_there_or_gone() {
    let failed = replica("web", 1, 0)
        .with("status", json!({"phase": "Failed", "reason": "Evicted", "message": PRESSURE}));
    let event = vec![("/events", vec![eviction("web-0", "gone", PRESSURE)])];
    for (pods, lists) in
        [(vec![replica("web", 0, 5), failed], vec![]), (vec![replica("web", 0, 5)], event)]
    {
        let sandbox = Sandbox::observing(pods, lists);
        assert_eq!(peaks(&sandbox.json("r.json")["services"]), [("web", 6400)]);
        apply(&sandbox, "web", "", "--accept short_history").exits(2).raises("evicted_peak");
        assert!(sandbox.read("m.yaml").contains("12800Mi"));

        sandbox.edit_json("r.json", |result| {
            result["pods"][0]["observed"]["after_eviction"]["covered_ms"] = 90_000_000.into();
        });
        sandbox.run("check r.json --against m.yaml --accept short_history").exits(0);
    }
}

#[test]
fn pods_that_start_and_are_evicted_between_two_readings_are_counted() {
    let evicted = |number| {
        replica("web", number, 0)
            .with("status", json!({"phase": "Failed", "reason": "Evicted", "message": POD_LIMIT}))
    };
    let rounds =
        vec![vec![replica("web", 0, 5)], vec![replica("web", 0, 5), evicted(1), evicted(2)]];
    let drained = eviction("web-0", "web-0", "Evicted pod: Underutilized");
    let server = serve_rounds(rounds, serving(vec![("/events", vec![drained])]));
    let result = Sandbox::with_cluster(&server).observe_rounds(&server, 3).exits(130).json();
    assert_eq!(result["pods"][0]["observed"]["evicted_pods"], 2);
    assert_eq!(result["pods"][0]["on_disk"]["peak"], 1024 * MIB + 1);
}

#[test]
fn check_fails_while_a_limit_that_was_passed_stands() {
    let events = || vec![("/events", vec![eviction("web-0", "gone", POD_LIMIT)])];
    let limited = with_resources(replica("web", 0, 400), "limits", "1Gi");
    let sandbox = Sandbox::observing(vec![limited], events());
    let limit = "resources: {limits: {ephemeral-storage: 1Gi}}";
    apply(&sandbox, "web", limit, DOUBTS).exits(2).raises("limit_too_low");
    apply(&sandbox, "web", limit, &format!("{DOUBTS} --raise-limits")).exits(0);
    apply(&sandbox, "web", "", DOUBTS).exits(2).raises("limit_stands");

    let without_it = Sandbox::observing(vec![replica("web", 0, 400)], events());
    apply(&without_it, "web", "", DOUBTS).exits(0);
}

#[test]
fn a_size_limit_that_was_passed_is_too_low() {
    let message = r#"Usage of EmptyDir volume "tmp" exceeds the limit "1Gi". "#;
    let mut pod = replica("web", 0, 1)
        .with("spec.volumes", json!([{"name": "tmp", "emptyDir": {"sizeLimit": "1Gi"}}]))
        .with("spec.containers", json!([{"name": "app", "image": "web:1", "volumeMounts": [{"name": "tmp", "mountPath": "/t"}]}]));
    pod.volumes = vec![("tmp", 400)];
    let sandbox =
        Sandbox::observing(vec![pod], vec![("/events", vec![eviction("web-0", "gone", message)])]);
    let keys = "volumeMounts: [{name: tmp, mountPath: /t}]\n      volumes: [{name: tmp, emptyDir: {sizeLimit: 1Gi}}]";
    apply(&sandbox, "web", keys, DOUBTS).exits(2).raises("size_limit_too_low");
    apply(&sandbox, "web", "", DOUBTS).exits(2).raises("limit_stands");
}

#[test]
fn what_the_pods_request_now_is_a_floor() {
    let sandbox =
        Sandbox::observing(vec![with_resources(replica("web", 0, 5), "requests", "20Gi")], vec![]);
    for (flags, code, written) in [
        ("--accept short_history", 0, "20Gi"),
        ("--allow-lower", 2, "20Gi"),
        ("--allow-lower --accept short_history", 0, "64Mi"),
    ] {
        apply(&sandbox, "web", "", flags).exits(code);
        assert!(sandbox.read("m.yaml").contains(written), "{flags}");
    }
    apply(&sandbox, "web", "", "--dry-run");
    sandbox.run("check r.json --against m.yaml --accept short_history").exits(1).raises("missing");
}

#[test]
fn a_limit_range_and_a_quota_that_only_the_cluster_has_are_obeyed() {
    let metadata =
        json!({"name": "rule", "namespace": "evals", "annotations": {"note": "FAKE1secret"}});
    let default = json!([{"type": "Container", "default": {"ephemeral-storage": "50Mi"}}]);
    let limit_range = json!({"metadata": metadata, "spec": {"limits": default}});
    let sandbox =
        Sandbox::observing(vec![replica("web", 0, 220)], vec![("/limitranges", vec![limit_range])]);
    assert!(!sandbox.read("r.json").contains("FAKE"));
    apply(&sandbox, "web", "", DOUBTS).exits(2).says("a LimitRange's default");
    assert_unchanged(&sandbox);

    for (used, code) in [("600Mi", 0), ("700Mi", 2)] {
        let size = |size| json!({"requests.ephemeral-storage": size});
        let quota = json!({"metadata": metadata, "spec": {"hard": size("1Gi")}, "status": {"used": size(used)}});
        let pod = with_resources(replica("web", 0, 220), "requests", "100Mi");
        let sandbox = Sandbox::observing(vec![pod], vec![("/resourcequotas", vec![quota])]);
        let ran = apply(&sandbox, "web", "", DOUBTS).exits(code);
        assert_eq!(ran.stderr.contains("[over_quota]"), code == 2);
    }
}

#[test]
fn an_edit_that_the_nodes_could_not_schedule_is_refused() {
    let pods = vec![
        replica("web", 0, 2048),
        replica("web", 1, 5),
        replica("small", 0, 512),
        replica("huge", 0, 9000),
        with_resources(replica("db", 0, 5), "requests", "2Gi"),
    ];
    let sandbox = Sandbox::observing(pods, vec![("/nodes", node("10752Mi"))]);
    apply(&sandbox, "small", "", DOUBTS).exits(0);
    for (name, cause) in [("web", "512 MiB too little"), ("huge", "would stay Pending")] {
        apply(&sandbox, name, "", DOUBTS).exits(2).raises("does_not_fit").says(cause);
        assert_unchanged(&sandbox);
        sandbox
            .run(&format!("check r.json --against m.yaml {DOUBTS}"))
            .exits(2)
            .raises("does_not_fit");
        apply(&sandbox, name, "", &format!("{DOUBTS},does_not_fit")).exits(0);
    }
    apply(&sandbox, "web", "", &format!("{DOUBTS} --except small")).exits(0);
}

#[test]
fn more_replicas_must_fit_too_and_a_surge_that_does_not_is_a_warning() {
    let pod = with_resources(replica("web", 0, 5), "requests", "4Gi");
    let sandbox = Sandbox::observing(vec![pod], vec![("/nodes", node("10Gi"))]);
    for (replicas, code) in [(2, 0), (3, 2)] {
        let keys = "resources: {requests: {ephemeral-storage: 4Gi}}";
        let manifest = stateful_set("name: web", &[("app", keys)]);
        sandbox.write(
            "m.yaml",
            manifest.replacen("spec:\n", &format!("spec:\n  replicas: {replicas}\n"), 1),
        );
        let ran = sandbox.run(&format!("check r.json --against m.yaml {DOUBTS}")).exits(code);
        assert_eq!(ran.stderr.contains("[does_not_fit]"), code == 2);
    }

    let pod = FakePod::new("web-x2k9p", &[("app", 3000)]).owned_by("Deployment", "web");
    let sandbox = Sandbox::observing(vec![pod], vec![("/nodes", node("10Gi"))]);
    sandbox.write(
        "m.yaml",
        stateful_set("name: web", &[("app", "")]).replace("StatefulSet", "Deployment"),
    );
    sandbox.run(&format!("apply r.json --to m.yaml {DOUBTS}")).exits(0).says("[does_not_fit]");
}

#[test]
fn the_edits_of_several_files_keep_to_a_quota_together() {
    let size = |size| json!({"requests.ephemeral-storage": size});
    let quota = json!({
        "metadata": {"name": "rule", "namespace": "evals"},
        "spec": {"hard": size("300Mi")}, "status": {"used": size("0")},
    });
    let pods = vec![replica("web", 0, 60), replica("web", 1, 60), replica("db", 0, 60)];
    let sandbox = Sandbox::observing(pods, vec![("/resourcequotas", vec![quota])]);
    apply(&sandbox, "db", "", DOUBTS).exits(0);
    apply(&sandbox, "web", "", DOUBTS).exits(2).raises("over_quota");
    apply(&sandbox, "other", "", DOUBTS).exits(2).raises("unplaced").says("none of the observed");
}
