//! An observation in `report`, `apply` and `check`, alone and beside measurements.

use std::fs;

use serde_json::json;

use crate::support::running_pods::{FakePod, peaks, serve_rounds, stateful_set};
use crate::support::{MIB, Sandbox, source};

const WEB: &str = "\
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: log
          image: web:1
        - name: app
          image: web:1
";

fn observe(sandbox: Sandbox, pods: Vec<FakePod>, flags: &str) -> Sandbox {
    sandbox.write("kubeconfig", serve_rounds(vec![pods], |_| None).kubeconfig());
    let sandbox = sandbox.env("KUBECONFIG", "kubeconfig");
    sandbox.run(&format!("observe --for 1ms {flags}")).exits(0);
    sandbox
}

fn sandboxes(of_agent: u64) -> Vec<FakePod> {
    let pod = |service: &'static str, mib| {
        FakePod::new(&format!("{service}-0"), &[("coredns", 1), (service, mib)])
            .owned_by("StatefulSet", &format!("agent-env-abc-{service}"))
            .with("metadata.labels", json!({"inspect/service": service}))
    };
    vec![pod("default", of_agent), pod("comparator", 90)]
}

#[test]
fn containers_are_placed_by_object_and_name_and_other_workloads_are_skipped() {
    let web = FakePod::new("web-0", &[("app", 1500), ("log", 1)]).owned_by("StatefulSet", "web");
    let pods = vec![web, FakePod::new("other", &[("app", 9000)])];
    let sandbox = observe(Sandbox::new(), pods, "--out r.json");
    sandbox.write("web.yaml", WEB);
    let text = sandbox.mends("web.yaml", "--accept short_history");
    assert!(text.find("64Mi").unwrap() < text.find("3008Mi").unwrap(), "{text}");
    sandbox.run("check r.json --against web.yaml").exits(2).raises("short_history");
    for (image, code) in [("web:2", 0), ("other:1", 2)] {
        sandbox.write("web.yaml", text.replace("web:1", image));
        let ran = sandbox.run("check r.json --against web.yaml --accept short_history");
        ran.exits(code).raises("other_image");
    }
    sandbox.write("else.yaml", WEB.replace("name: web", "name: else"));
    sandbox.refuses("else.yaml", "", "none of the observed workloads");
}

#[test]
fn a_label_and_a_workload_lead_to_the_generators_constants() {
    let workload = format!("--workload {}", source("workloads/lean-open-problems.toml"));
    let by_label = "--group-by inspect/service";
    for (on_observe, on_apply) in [
        (format!("{by_label} {workload}"), ""),
        (by_label.to_owned(), workload.as_str()),
        (String::new(), workload.as_str()),
    ] {
        let sandbox =
            observe(Sandbox::new(), sandboxes(15_000), &format!("{on_observe} --out r.json"));
        sandbox.write("task.py", fs::read(source("tests/fixtures/generator.py")).unwrap());
        sandbox
            .run(&format!("apply r.json --to task.py --accept short_history {on_apply}"))
            .exits(0)
            .prints("from running pods");
        let text = sandbox.read("task.py");
        assert!(text.contains("AGENT_EPHEMERAL_STORAGE_GIB: Final[int] = 30"), "{text}");
        let report =
            sandbox.run(&format!("report r.json --format json {on_apply}")).exits(0).json();
        let mut services = peaks(&report["services"]);
        services.sort();
        assert_eq!(services, [("agent", 15_001), ("comparator", 91)]);
    }
}

#[test]
fn beside_a_measurement_the_larger_need_wins_and_is_named() {
    let flags = "--group-by inspect/service --out seen.json";
    let sandbox = observe(Sandbox::with_stand_in_result(), sandboxes(4000), flags);
    let both = sandbox.run("report r.json seen.json --format json").exits(0);
    let requests = both.json()["requests"].take();
    let agent = requests.as_array().unwrap().iter().find(|one| one["service"] == "agent");
    assert_eq!(
        agent,
        Some(&json!({"service": "agent", "request_bytes": 8000 * MIB, "set_by": "observed"}))
    );
    assert_eq!(both.warnings().iter().filter(|kind| *kind == "above_worst_case").count(), 1);
    assert!(!both.warns_of("storage_driver"));

    let alone = sandbox.run("report r.json --format json").json()["capacity"].take();
    let capacity = both.json()["capacity"].take();
    assert_eq!(capacity["node"], alone["node"]);
    assert_eq!(capacity["measured_images_bytes"], alone["measured_images_bytes"]);
    assert_eq!(
        capacity["quota_bytes"],
        (8000 + 1024) * MIB * alone["node"]["samples"].as_u64().unwrap()
    );
    sandbox.run("report r.json seen.json --format pull-request").exits(0).prints("observed peak");
}

#[test]
fn only_an_observation_of_the_same_container_clears_no_load() {
    for (owner, is_cleared) in [("web", true), ("another", false)] {
        let container = json!([{"name": "web", "image": "another:1"}]);
        let pod = FakePod::new("p", &[("web", 1)])
            .owned_by("DaemonSet", owner)
            .with("spec.containers", container);
        let sandbox = observe(Sandbox::with_web_result(), vec![pod], "--out seen.json");
        sandbox.edit_json("r.json", |result| result["services"][0]["only_watched"] = true.into());
        let ran = sandbox.run("report r.json seen.json --format json").exits(0);
        assert_eq!(ran.warns_of("no_load"), !is_cleared);
    }
}

#[test]
fn several_groups_of_one_service_all_count_for_it() {
    let pod = |name: &str, mib| FakePod::new(name, &[("main", mib)]);
    let sandbox = Sandbox::new();
    sandbox.write(
        "w.toml",
        "format = 1\nname = 'w'\n[services.s]\nimage = 'x'\nalso = ['twin']\nsteps = [{ name = 'a', run = ['true'] }]",
    );
    let sandbox =
        observe(sandbox, vec![pod("s", 1), pod("twin", 1000)], "--workload w.toml --out r.json");
    let report =
        sandbox.run("report r.json --workload w.toml --service s --format json").exits(0).json();
    assert_eq!(peaks(&report["services"]), [("observed/s", 1), ("s", 1000)]);
    assert_eq!(report["requests"].as_array().unwrap().len(), 1);
}

const SHORT: &str = "--accept short_history";

fn web_in(namespace: &str, mib: u64) -> FakePod {
    let pod = FakePod::new(namespace, &[("app", mib)]).owned_by("StatefulSet", "web");
    pod.with("metadata.namespace", namespace)
}

fn request_in(sandbox: &Sandbox, metadata: &str, flags: &str) -> String {
    sandbox.write("m.yaml", stateful_set(metadata, &[("app", "")]));
    let text = sandbox.mends("m.yaml", &format!("{SHORT} {flags}"));
    text.split("ephemeral-storage: ").nth(1).unwrap().trim().replace('"', "")
}

#[test]
fn each_namespace_gets_its_own_figure_and_a_file_with_none_must_choose() {
    let both = Sandbox::observing(vec![web_in("blog", 10), web_in("shop", 700)], vec![]);
    let older = Sandbox::observing(vec![web_in("blog", 10), web_in("shop", 700)], vec![]);
    older.edit_json("r.json", |result| {
        result["observation"].as_object_mut().unwrap().remove("cluster");
        for service in result["services"].as_array_mut().unwrap() {
            service["observed"].as_object_mut().unwrap().remove("namespace");
        }
    });
    for sandbox in [both, older] {
        assert_eq!(request_in(&sandbox, "name: web, namespace: blog", ""), "64Mi");
        assert_eq!(request_in(&sandbox, "name: web, namespace: shop", ""), "1408Mi");
        assert_eq!(request_in(&sandbox, "name: web", "--service shop/StatefulSet/web"), "1408Mi");
        sandbox.refuses("m.yaml", SHORT, "observed in several: blog, shop");
    }
    let blog = Sandbox::observing(vec![web_in("blog", 10)], vec![]);
    assert_eq!(request_in(&blog, "name: web", ""), "64Mi");
    blog.write("m.yaml", stateful_set("name: web, namespace: shop", &[("app", "")]));
    blog.refuses("m.yaml", SHORT, "of the namespace blog");
}

#[test]
fn flags_size_a_result_again() {
    let sandbox = Sandbox::observing(vec![web_in("shop", 700)], vec![]);
    assert_eq!(request_in(&sandbox, "name: web", "--margin 1.5 --round-to 100Mi"), "1100Mi");
    let measured = Sandbox::with_web_result().run("report r.json --round-to 5Gi --format json");
    assert_eq!(measured.json()["requests"][0]["request_bytes"], 5 * 1024 * MIB);
}

#[test]
fn the_workloads_that_a_file_lacks_share_one_line() {
    let others =
        (0..30).map(|number| FakePod::new(&format!("other{number}"), &[("a", 1), ("b", 1)]));
    let sandbox = Sandbox::observing(others.chain([web_in("shop", 1)]).collect(), vec![]);
    request_in(&sandbox, "name: web", "");
    let ran = sandbox.run(&format!("check r.json --against m.yaml {SHORT} --format json")).exits(0);
    assert_eq!(ran.warnings(), ["short_history", "not_in_file"]);
}

#[test]
fn a_pods_requests_cover_a_container_that_was_injected_or_renamed() {
    for layers in [&[("app", 1), ("proxy", 6000)][..], &[("old", 6001)]] {
        let pod = FakePod::new("p", layers).owned_by("StatefulSet", "web");
        let sandbox = Sandbox::observing(vec![pod], vec![]);
        assert_eq!(request_in(&sandbox, "name: web", ""), "12032Mi");
        sandbox.run(&format!("apply r.json --to m.yaml {SHORT} --allow-lower")).exits(0);
        assert!(sandbox.read("m.yaml").contains("12032Mi"));
    }
}

#[test]
fn a_container_that_runs_a_services_image_counts_towards_it() {
    let workload = format!("--workload {}", source("workloads/lean-open-problems.toml"));
    let measured = Sandbox::with_stand_in_result().json("r.json")["services"][0]["image"].take();
    let prover = FakePod::new("prover-1", &[("main", 1500)])
        .with("spec.containers", json!([{"name": "main", "image": measured}]));
    let sandbox = observe(Sandbox::with_stand_in_result(), vec![prover], "--out seen.json");
    for results in
        ["r.json seen.json".to_owned(), format!("seen.json {workload} --except comparator")]
    {
        sandbox.write("task.py", fs::read(source("tests/fixtures/generator.py")).unwrap());
        sandbox.write(
            "task.py",
            sandbox.read("task.py").replace("Final[int] = ", "Final[int] = 1  # "),
        );
        sandbox.run(&format!("apply {results} --to task.py {SHORT}")).exits(0);
        assert!(sandbox.read("task.py").contains("AGENT_EPHEMERAL_STORAGE_GIB: Final[int] = 3 "));
    }
    for flag in [
        "--key prover-1=no-name",
        "--also agent=no-name",
        "--key agent=default",
        "--key agent=x --except agent",
    ] {
        sandbox
            .run(&format!("check r.json seen.json --against task.py {SHORT} {flag}"))
            .exits(2)
            .says("would do nothing");
    }
}
