//! Kubernetes manifests, as files and from a pipe.

use serde_json::{Value, json};

use crate::support::Sandbox;

/// A Deployment, whose container `web` has these further lines.
pub fn deployment(name: &str, container: &str) -> String {
    format!(
        "---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: {name}}}
spec:
  selector: {{matchLabels: {{app: {name}}}}}
  template:
    metadata: {{labels: {{app: {name}}}}}
    spec:
      containers:
        - name: web
          image: web:1
{container}"
    )
}

pub fn limit_range(rules: &str) -> String {
    format!(
        "\n---\n{{apiVersion: v1, kind: LimitRange, metadata: {{name: lr}}, spec: {{limits: [{{{rules}}}]}}}}\n"
    )
}

pub fn with_manifests(text: &str) -> Sandbox {
    let sandbox = Sandbox::with_web_result();
    sandbox.write("m.yaml", text);
    sandbox
}

#[test]
fn every_built_in_kind_is_edited_alone_and_in_a_list() {
    let pod = json!({"restartPolicy": "Never", "initContainers": [{"name": "web", "image": "web:1"}], "containers": []});
    let template = json!({"selector": {}, "template": {"spec": pod}});
    let mut kinds = vec![
        ("v1", "Pod", "spec", pod.clone(), "/spec"),
        ("v1", "PodTemplate", "template", json!({"spec": pod}), "/template/spec"),
        (
            "batch/v1",
            "CronJob",
            "spec",
            json!({"schedule": "@daily", "jobTemplate": {"spec": template}}),
            "/spec/jobTemplate/spec/template/spec",
        ),
    ];
    for kind in
        ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job"]
    {
        kinds.push(("apps/v1", kind, "spec", template.clone(), "/spec/template/spec"));
    }
    for (version, kind, key, body, spec) in kinds {
        let object =
            json!({"apiVersion": version, "kind": kind, "metadata": {"name": "x"}, key: body});
        let list = json!({"apiVersion": "v1", "kind": "List", "items": [object]});
        for (mut document, prefix) in [(object, ""), (list, "/items/0")] {
            let edited = with_manifests(&format!("{document:#}")).mends("m.yaml", "");
            let container =
                document.pointer_mut(&format!("{prefix}{spec}/initContainers/0")).unwrap();
            container["resources"] = json!({"requests": {"ephemeral-storage": "1Gi"}});
            assert_eq!(serde_json::from_str::<Value>(&edited).unwrap(), document);
        }
    }
}

#[test]
fn no_match_or_several_lists_what_is_there_and_names_settle_it() {
    let text = format!("# Source: a\n---\n{}{}", deployment("a", ""), deployment("b", ""));
    let sandbox = with_manifests(&text);
    sandbox.refuses("m.yaml", "", "Deployment/a container web, Deployment/b container web");
    let set = |key: &str, value: &str| {
        sandbox.edit_json("r.json", |result| result["services"][0]["policy"][key] = value.into());
    };
    set("container", "nginx");
    sandbox.refuses("m.yaml", "", "no container `nginx` (found: Deployment/a container web, ");
    set("container", "web");
    set("object", "Deployment/b");
    let request =
        "          resources:\n            requests:\n              ephemeral-storage: 1Gi\n";
    assert_eq!(sandbox.mends("m.yaml", "--accept unsized_pod"), text + request);
}

#[test]
fn a_pipe_is_judged_by_its_effective_request() {
    let (sandbox, storage) =
        (Sandbox::with_web_result(), |size| format!("{{ephemeral-storage: {size}}}"));
    let sizes = |section, size| format!("          resources: {{{section}: {}}}", storage(size));
    let rule = |key, size| limit_range(&format!("type: Container, {key}: {}", storage(size)));
    let elsewhere = rule("defaultRequest", "2Gi").replace("name: lr", "name: lr, namespace: other");
    for (container, rest, code, said) in [
        (String::new(), String::new(), 1, "has no request"),
        (sizes("requests", "1024Mi"), String::new(), 0, ""),
        (sizes("limits", "2Gi"), String::new(), 0, "evicts the pod"),
        (sizes("limits", "1G"), String::new(), 2, "--raise-limits"),
        (String::new(), rule("defaultRequest", "2Gi"), 0, ""),
        (String::new(), rule("defaultRequest", "200Mi"), 1, "is 200Mi, and needs 1Gi"),
        (String::new(), elsewhere, 1, "has no request"),
        (String::new(), rule("default", "2Gi"), 0, ""),
        (sizes("requests", "1Gi"), rule("default", "500Mi"), 2, "a LimitRange's default"),
        (sizes("requests", "1Gi"), rule("min", "3Gi"), 1, "needs 3Gi"),
        (sizes("limits", "9Gi"), rule("max", "4Gi"), 2, "demands a limit of at most 4Gi"),
    ] {
        let pod = deployment("a", &container).replace("{name: a}", "{name: a, namespace: ours}");
        sandbox.pipe(&(pod + &rest), "check r.json --against -").exits(code).says(said);
    }
    sandbox.pipe(&deployment("a", ""), "report r.json --against -").exits(0).prints("MISSING");
    sandbox.pipe("", "check r.json --against -").exits(2).says("standard input is empty");
    sandbox.run("apply r.json --to -").exits(2).says("needs a file");
}

#[test]
fn a_limit_ranges_larger_default_is_not_undercut() {
    let text = deployment("a", "")
        + &limit_range("type: Container, defaultRequest: {ephemeral-storage: 5Gi}");
    with_manifests(&text)
        .run("apply r.json --to m.yaml")
        .exits(0)
        .prints("kept at 5Gi")
        .says("unchanged");
}

#[test]
fn another_image_is_a_doubt() {
    let pod = deployment("a", "          resources: {requests: {ephemeral-storage: 9Gi}}");
    let sandbox = with_manifests(&pod.replace("web:1", "docker.io/library/web:1"));
    sandbox.run("check r.json --against m.yaml").exits(0);
    sandbox.write("m.yaml", pod.replace("web:1", "web:2"));
    let said = "Deployment/a container web runs web:2, and web:1 was measured";
    sandbox.run("check r.json --against m.yaml").exits(2).says(said);
    sandbox.run("report r.json --against m.yaml --format markdown").exits(0).prints(said);
    sandbox.run("apply r.json --to m.yaml --allow-lower").exits(2).says("--accept other_image");
    assert!(sandbox.read("m.yaml").contains("9Gi"));
    sandbox.run("check r.json --against m.yaml --accept other_image").exits(0);
}

#[test]
fn a_patch_is_not_edited_blind() {
    let patch = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {template: {spec: {containers: [{name: web}]}}}}";
    with_manifests(patch).refuses("m.yaml", "", "looks like a patch");
    let with_more = patch
        .replace("{name: web}", "{name: web, image: 'web:1'}")
        .replace("template: {", "template: {metadata: {annotations: {a: b}}, ");
    with_manifests(&with_more).refuses("m.yaml", "", "looks like a patch");
    let sized =
        patch.replace("name: web", "name: web, resources: {requests: {ephemeral-storage: 1Gi}}");
    with_manifests(&sized).run("check r.json --against m.yaml").exits(2).raises("unrendered");
    with_manifests(patch).mends("m.yaml", "--accept unrendered");
    with_manifests("- {op: add, path: /a, value: 1}").refuses("m.yaml", "", "JSON patch");
}

#[test]
fn a_service_that_ships_elsewhere_can_be_left_out() {
    let pod = deployment("a", "").replace("name: web", "name: default");
    let sandbox = with_manifests(&pod.replace("web:1", "layersize-test:agent_1.0_67338a157bbb"));
    sandbox.run("apply old.json --to m.yaml").exits(2).raises("unplaced").prints("none -> 3Gi");
    for flag in ["--service agent", "--except comparator", "--accept unplaced=comparator"] {
        sandbox.run(&format!("check old.json --against m.yaml {flag}")).exits(0);
    }
    sandbox.run("check old.json --against m.yaml --except agent").exits(2).raises("unplaced");
}

#[test]
fn a_key_given_now_names_the_container() {
    let sandbox = with_manifests(&deployment("a", "        - {name: app, image: 'web:1'}"));
    sandbox
        .run("apply r.json --to m.yaml --key web=app")
        .exits(0)
        .prints("container app: none -> 1Gi");
    sandbox.refuses("m.yaml", "--key web=typo", "no container `typo`");
}

#[test]
fn a_namespace_that_is_only_assumed_is_named() {
    let range = limit_range("type: Container, defaultRequest: {ephemeral-storage: 2Gi}");
    let text = deployment("a", "") + &range.replace("name: lr", "name: lr, namespace: jobs");
    with_manifests(&text).run("check r.json --against m.yaml").exits(0).says("LimitRange of jobs");
}
