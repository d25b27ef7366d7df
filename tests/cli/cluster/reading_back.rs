//! The lab's API server must read from an edited file the request that `check` reports.

use std::process::Command;

use serde_json::{Value, json};

use super::support::kubectl;
use crate::manifests::{deployment, with_manifests};
use crate::support::Sandbox;
use crate::yaml_mistakes::ambiguous_pods;

/// Returns the request of the container `web`, wherever it is in `value`.
fn request_in(value: &Value) -> Option<&Value> {
    match value {
        Value::Object(map) if map.contains_key("image") && map["name"] == "web" => {
            Some(&value["resources"]["requests"]["ephemeral-storage"])
        }
        Value::Object(map) => map.values().find_map(request_in),
        Value::Array(items) => items.iter().find_map(request_in),
        _ => None,
    }
}

fn dry_run(sandbox: &Sandbox) -> String {
    format!("create --dry-run=server -o json -f {}", sandbox.path("m.yaml").display())
}

#[track_caller]
fn assert_read_back(text: &str) {
    let sandbox = with_manifests(text);
    sandbox.mends("m.yaml", "");
    let checked = sandbox.run("check r.json --against m.yaml --format json").exits(0);
    assert_eq!(checked.json()["against"][0]["current_bytes"], 1 << 30);
    let admitted: Value = serde_json::from_str(&kubectl(&dry_run(&sandbox))).unwrap();
    assert_eq!(request_in(&admitted).unwrap(), "1Gi", "{text}");
}

#[test]
#[ignore = "needs lab/cluster"]
fn each_built_in_kind_is_admitted_with_the_request() {
    let labels = json!({"app": "x"});
    let template = |restart_policy| {
        let containers = json!([{"name": "web", "image": "web:1"}]);
        json!({"metadata": {"labels": labels}, "spec": {"restartPolicy": restart_policy, "containers": containers}})
    };
    let controller = json!({"selector": {"matchLabels": labels}, "template": template("Always")});
    let job = json!({"template": template("Never")});
    for (version, kind, key, body) in [
        ("v1", "Pod", "spec", template("Never")["spec"].take()),
        ("v1", "PodTemplate", "template", template("Never")),
        ("v1", "ReplicationController", "spec", json!({"template": template("Always")})),
        ("apps/v1", "Deployment", "spec", controller.clone()),
        ("apps/v1", "StatefulSet", "spec", controller.clone()),
        ("apps/v1", "DaemonSet", "spec", controller.clone()),
        ("apps/v1", "ReplicaSet", "spec", controller.clone()),
        ("batch/v1", "Job", "spec", job.clone()),
        (
            "batch/v1",
            "CronJob",
            "spec",
            json!({"schedule": "@daily", "jobTemplate": {"spec": job}}),
        ),
    ] {
        let object =
            json!({"apiVersion": version, "kind": kind, "metadata": {"name": "x"}, key: body});
        assert_read_back(&format!("{object:#}"));
    }
}

#[test]
#[ignore = "needs lab/cluster"]
fn yaml_that_passes_is_read_alike_and_what_is_refused_is_read_otherwise() {
    let merge = "<<: {ephemeral-storage: 2Mi, cpu: 1}";
    for lines in [
        format!("          resources: {{requests: {{{merge}, ephemeral-storage: 5Mi}}}}\n"),
        format!("          resources: {{requests: {{{merge}}}}}\n"),
        "          resources: {requests: {ephemeral-storage: 5Mi, <<: {cpu: 1}}}\n".to_owned(),
        "          <<: {resources: {requests: {cpu: 1}}}\n".to_owned(),
        "        - {name: 'on', image: b}\n".to_owned(),
    ] {
        assert_read_back(&deployment("a", &lines));
    }
    // Each of these seems to ask for 5Mi or 1Gi, or for nothing, and the server sees something else.
    for (text, _) in ambiguous_pods() {
        let sandbox = with_manifests(&text);
        let output = Command::new("kubectl").args(dry_run(&sandbox).split(' ')).output().unwrap();
        let admitted = serde_json::from_slice::<Value>(&output.stdout).unwrap_or_default();
        let request = request_in(&admitted).and_then(Value::as_str);
        assert!(matches!(request, None | Some("2Mi")), "{text}: {request:?}");
    }
}
