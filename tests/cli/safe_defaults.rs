//! What a plain `apply` or `check` must neither harm nor pass.

use serde_json::{Value, json};

use crate::apply::generator;
use crate::limits::MOUNTS;
use crate::manifests::{deployment, with_manifests};
use crate::report::with_workload;
use crate::support::{MIB, Sandbox, UNRENDERED};

const SIZED: &str = "          resources: {requests: {ephemeral-storage: 1Gi}}\n";

/// Has two sandbox configs, of which only the second reads the constants.
const TWO_CONFIGS: &str = r#"import json, sys
AGENT_EPHEMERAL_STORAGE_GIB = 0
COMPARATOR_EPHEMERAL_STORAGE_GIB = 8
sizes = {"default": AGENT_EPHEMERAL_STORAGE_GIB, "comparator": COMPARATOR_EPHEMERAL_STORAGE_GIB}
def service(size):
    if sys.argv[1] == "compose":
        return {"init": True, "mem_limit": "32g"}
    resources = {"requests": {"ephemeral-storage": f"{size}Gi"}}
    return {"cpus": 1, "x-k8s": {"resources": resources}} if sys.argv[1] == "mended" else {"resources": resources}
print(json.dumps({"services": {name: service(size) for name, size in sizes.items()}}))
"#;

/// With `old.json`, which remembers `w.toml` and passes against `g.py`.
fn with_remembered_workload(old: &str, new: &str) -> Sandbox {
    let sandbox = with_workload(old, new);
    sandbox.edit_json("old.json", |result| result["workload_file"] = "w.toml".into());
    sandbox.write("g.py", generator("3", "1"));
    sandbox
}

#[test]
fn agent_env_values_keep_the_charts_fallback() {
    let sandbox = Sandbox::with_web_result();
    sandbox.write("v.yaml", "services:\n  default:\n    image: web:1\n");
    let values: Value =
        serde_saphyr::from_str(&sandbox.mends("v.yaml", "--key web=default")).unwrap();
    let requests = json!({"ephemeral-storage": "1Gi", "memory": "2Gi", "cpu": "500m"});
    let expected = json!({"requests": requests, "limits": {"memory": "2Gi", "cpu": "500m"}});
    assert_eq!(values["services"]["default"]["resources"], expected);
}

#[test]
fn values_with_no_chart_are_not_edited_until_that_is_accepted() {
    let sandbox = Sandbox::with_web_result();
    for (text, key) in [
        ("resources: {requests: {memory: 64Mi}}\n", "."),
        ("replicaCount: 2\nservices: {api: {image: 'web:1'}}\n", "api"),
        (
            "{apiVersion: a.io/v2, kind: HelmRelease, metadata: {name: r}, spec: {values: {resources: {}}}}",
            ".spec.values",
        ),
    ] {
        sandbox.write("v.yaml", text);
        sandbox.refuses("v.yaml", &format!("--key web={key}"), "[unrendered]");
        let edited = sandbox.mends("v.yaml", &format!("--key web={key} {UNRENDERED}=v.yaml"));
        assert!(edited.contains("1Gi") && !edited.contains("500m"), "{edited}");
    }
    sandbox.write("v.yaml", "other: 1");
    let ran = sandbox.run("check r.json --against v.yaml --format json").exits(2);
    assert_eq!(ran.warnings(), ["unrendered"]);
}

#[test]
fn a_chart_that_cannot_be_rendered_is_a_doubt_unless_a_flag_named_it() {
    let sandbox = Sandbox::with_web_result().env("PATH", "/nowhere");
    sandbox.write("chart/Chart.yaml", "name: c");
    sandbox.write("chart/v.yaml", "resources: {}");
    sandbox.refuses("chart/v.yaml", "", "[unrendered]");
    sandbox.refuses("chart/v.yaml", &format!("--chart chart {UNRENDERED}"), "cannot run helm");
    sandbox.mends("chart/v.yaml", UNRENDERED);
}

#[test]
fn a_request_that_is_larger_than_a_node_is_not_written() {
    let on_a_node_of = |mebibytes: u64, container: &str| {
        let sandbox = with_manifests(&deployment("a", container));
        let node = json!({
            "disk": 9000 * MIB, "allocatable_disk": mebibytes * MIB, "allocatable_memory": 9000 * MIB,
            "eviction_threshold": "10%", "samples": 1,
        });
        sandbox.edit_json("r.json", |result| result["node"] = node);
        sandbox
    };
    let neighbour = format!("        - name: proxy\n          image: p\n{SIZED}");
    for sandbox in [on_a_node_of(1000, ""), on_a_node_of(2000, &neighbour)] {
        sandbox.refuses("m.yaml", "", "[does_not_fit]");
        sandbox.mends("m.yaml", "--accept does_not_fit");
    }
    let too_generous = on_a_node_of(2000, &SIZED.replace("1Gi", "9Gi"));
    too_generous.refuses("m.yaml", "", "[does_not_fit]");
    too_generous.run("apply r.json --to m.yaml --allow-lower").exits(0);
}

#[test]
fn a_limit_in_the_way_takes_the_flag_that_check_names() {
    let limited = "          resources: {limits: {ephemeral-storage: 128Mi}}\n";
    for (container, code, raised) in [
        (limited, "limit_too_low", "limits: {ephemeral-storage: 1Gi}"),
        (MOUNTS, "size_limit_too_low", "emptyDir: {sizeLimit: 200Mi}"),
    ] {
        let sandbox = with_manifests(&deployment("a", container));
        let dirs = json!([{"path": "/cache", "peak": 100 * MIB}]);
        sandbox.edit_json("r.json", |result| result["services"][0]["empty_dirs"] = dirs);
        sandbox.run("apply r.json --to m.yaml --dry-run").exits(2);
        sandbox.run("apply r.json --to m.yaml").exits(2).raises(code);
        let ran = sandbox.run("check r.json --against m.yaml --format json").exits(2);
        assert_eq!(ran.json()["mend"], "layersize apply r.json --to m.yaml --raise-limits");
        sandbox.run("apply r.json --to m.yaml --raise-limits").exits(0);
        assert!(sandbox.read("m.yaml").contains(raised), "{}", sandbox.read("m.yaml"));
        sandbox.run("check r.json --against m.yaml").exits(0);
    }
    let sandbox = with_manifests(&deployment("a", ""));
    sandbox.run("apply r.json --to m.yaml --raise-limits").exits(0);
    assert!(!sandbox.read("m.yaml").contains("limits"));
}

#[test]
fn a_service_with_no_result_is_unplaced_unless_it_is_left_out() {
    let sandbox = with_manifests(&deployment("a", SIZED));
    sandbox.edit_json("r.json", |result| result["omitted_services"] = json!(["db"]));
    sandbox.refuses("m.yaml", "", "[unplaced]");
    for flag in ["--service web", "--except db"] {
        sandbox.run(&format!("check r.json --against m.yaml {flag}")).exits(0);
    }
    sandbox.refuses("m.yaml", "--service db", "measure db");
    sandbox.refuses("m.yaml", "--except db --except web", "no result has a service");
}

#[test]
fn a_pod_of_a_measured_image_needs_a_request_unless_its_service_is_left_out() {
    let other = deployment("b", "").replace("name: web", "name: db");
    let sandbox = with_manifests(&(deployment("a", SIZED) + &other));
    sandbox.refuses("m.yaml", "", "[unsized_pod]");
    sandbox.name_services(&["web", "db"]);
    sandbox.run("check r.json --against m.yaml --except db").exits(0).raises("unsized_pod");
    sandbox.write("m.yaml", deployment("a", SIZED) + &other.replace("name: db", "name: third"));
    sandbox.refuses("m.yaml", "--except db", "[unsized_pod]");
}

#[test]
fn a_result_is_stale_only_if_its_workload_would_be_refused() {
    let check = "check old.json --against g.py";
    with_remembered_workload("", "").run(check).exits(0);
    let with_new_margin = with_remembered_workload("margin = 2", "margin = 9");
    with_new_margin.run(check).exits(1).never_shows("stale_result");
    for (old, new) in
        [("[services.agent]", "[services.agent]\nuser = '7'"), ("format = 1", "format = [")]
    {
        let sandbox = with_remembered_workload(old, new);
        sandbox.run(check).exits(2).raises("stale_result");
        sandbox.run(&format!("{check} --accept stale_result")).exits(0);
        std::fs::remove_file(sandbox.path("w.toml")).unwrap();
        sandbox.run(check).exits(0);
    }
}

#[test]
fn a_later_run_that_failed_makes_a_result_stale() {
    let sandbox = with_remembered_workload("", "");
    for (measured_at, code) in [("2001-01-01T00:00:00Z", 0), ("2999-01-01T00:00:00Z", 2)] {
        sandbox.write("old.incomplete.json", sandbox.read("old.json"));
        sandbox.edit_json("old.incomplete.json", |result| {
            (result["complete"], result["measured_at"]) = (false.into(), measured_at.into());
        });
        let ran = sandbox.run("check old.json --against g.py --format json").exits(code);
        assert_eq!(ran.warns_of("stale_result"), code == 2);
    }
}

#[test]
fn a_compose_file_that_runs_another_image_is_a_doubt() {
    let sandbox = Sandbox::with_web_result();
    for (image, code) in [
        ("web:1", 0),
        ("web:${TAG:-1}", 0),
        ("web:2", 2),
        ("other:${TAG}", 2),
        ("${REPOSITORY}:2", 2),
    ] {
        sandbox
            .write("compose.yaml", format!("services: {{default: {{image: '{image}', cpus: 1}}}}"));
        let ran = sandbox.run("apply r.json --to compose.yaml --key web=default").exits(code);
        assert_eq!(ran.stderr.contains("[other_image]"), code == 2);
    }
}

#[test]
fn each_config_that_a_generator_prints_is_gated() {
    let sandbox = Sandbox::with_stand_in_result();
    sandbox.write("g.py", TWO_CONFIGS);
    let render = |config: &str| format!("--render 'python3 {{}} {config} --token=hunter2'");
    sandbox.refuses("g.py", &render("compose"), "[missing]");
    sandbox.refuses("g.py", &[render("values"), render("compose")].join(" "), "[missing]");
    let both = [render("values"), render("mended")].join(" ");
    let description =
        sandbox.run(&format!("report r.json --against g.py {both} --format pull-request"));
    let unfolded = description.stdout.split("<details>").next().unwrap();
    for part in
        ["python3 g.py values --token=***\npython3 g.py mended", "agent: layersize-stand-in:"]
    {
        assert!(unfolded.contains(part), "{unfolded}");
    }
    sandbox.run(&format!("check r.json --against g.py {both}")).exits(1).never_shows("hunter2");
    assert_eq!(sandbox.mends("g.py", &both), TWO_CONFIGS.replace("GIB = 0", "GIB = 1"));
}

#[test]
fn lowering_is_advised_only_where_the_file_shows_the_measured_image() {
    let sandbox = Sandbox::with_stand_in_result();
    sandbox.write("g.py", generator("20", "8"));
    for command in [
        "check r.json --against g.py",
        "apply r.json --to g.py",
        "report r.json --against g.py --format pull-request",
    ] {
        sandbox.run(command).exits(0).never_shows("allow-lower").never_shows("would do");
    }
    sandbox.run("apply r.json --to g.py --allow-lower").exits(0);
    assert_eq!(sandbox.read("g.py"), generator("1", "1"));
}

#[test]
fn each_host_of_a_ray_replica_counts_towards_the_quota() {
    let pod = "{spec: {containers: [{name: job, image: i, resources: {requests: {ephemeral-storage: 10Gi}}}]}}";
    for (hosts, code) in [(2, 0), (8, 2)] {
        let sandbox = with_manifests(&format!(
            "{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: q}}, spec: {{hard: {{ephemeral-storage: 50Gi}}}}}}\n---\n\
             {{apiVersion: ray.io/v1, kind: RayCluster, metadata: {{name: job}}, \
             spec: {{workerGroupSpecs: [{{replicas: 2, numOfHosts: {hosts}, template: {pod}}}]}}}}"
        ));
        let ran = sandbox.run("check --all-pods --against m.yaml --format json").exits(code);
        assert_eq!(ran.warns_of("over_quota"), code == 2);
    }
}

#[test]
fn runs_of_apply_on_one_file_lose_no_edit() {
    let names = ["a", "b", "c", "d", "e", "f"];
    let sandbox = Sandbox::with_web_result();
    sandbox.name_services(&names);
    let pods =
        names.map(|name| deployment(name, "").replace("name: web", &format!("name: {name}")));
    for _ in 0..5 {
        sandbox.write("m.yaml", pods.concat());
        let running =
            names.map(|name| sandbox.spawn(&format!("apply r.json --to m.yaml --service {name}")));
        for one in running {
            one.finish().exits(0);
        }
        assert_eq!(sandbox.read("m.yaml").matches("1Gi").count(), names.len());
    }
}

#[test]
fn a_line_that_is_saved_during_a_rendering_is_not_erased() {
    let sandbox = with_manifests(&deployment("a", ""));
    let ran = sandbox.run("apply r.json --to m.yaml --render 'echo \"# saved\" >>m.yaml; cat {}'");
    ran.exits(2).says("has changed since it was read");
    let text = sandbox.read("m.yaml");
    assert!(text.contains("# saved") && !text.contains("1Gi"), "{text}");
}
