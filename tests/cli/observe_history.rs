//! `observe --prometheus`, for the faults that a real Prometheus does not have on demand.

use serde_json::json;

use crate::support::api_server::{ApiServer, Reply, Request};
use crate::support::running_pods::peaks;
use crate::support::{MIB, Sandbox};

const OBSERVE: &str = "observe --prometheus svc/mon/prom:9090 --out r.json --format json";

/// Answers as if one pod of 700 MiB were all that OpenTelemetry's collector had seen.
fn one_pod(request: &Request) -> Reply {
    assert!(
        request.path.starts_with("/api/v1/namespaces/mon/services/prom:9090/proxy/api/v1/query")
    );
    let mut result = Vec::new();
    if request.query["query"].contains("\"k8s_pod_filesystem_usage_bytes\"") {
        let labels = json!({"k8s_namespace_name": "evals", "k8s_pod_name": "web-7d4b9c8f6d-x2k9p"});
        let time: u64 =
            request.query.get("time").or(request.query.get("end")).unwrap().parse().unwrap();
        result.push(json!({"metric": labels, "value": [time, (700 * MIB).to_string()]}));
    }
    Reply::Json(json!({"status": "success", "data": {"result": result}}))
}

#[test]
fn a_pods_total_goes_to_its_first_container_and_the_grouping_is_told() {
    let sandbox = Sandbox::with_cluster(&ApiServer::start(one_pod));
    let ran = sandbox.run(OBSERVE).exits(0).says("grouped by their names");
    assert_eq!(peaks(&ran.json()["pods"]), [("web", 700)]);
    sandbox.write(
        "web.yaml",
        "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec:\n  containers:\n    - name: a\n      image: x\n",
    );
    assert!(sandbox.mends("web.yaml", "--accept short_history").contains("2Gi"));
}

#[test]
fn no_series_is_an_error_that_names_what_was_looked_for() {
    let sandbox = Sandbox::with_cluster(&ApiServer::start(one_pod));
    let ran = sandbox.run(&format!("{OBSERVE} -n other")).exits(2);
    ran.says("namespace other").says("ephemeral_storage_pod_usage, kube_summary_pod_");
    sandbox.run(&format!("{OBSERVE} --metric mine")).exits(2).says("Looked for mine.");
    sandbox.run(&format!("{OBSERVE} -l app!=x")).exits(2).says("label_app in kube_pod_labels");
    assert!(!sandbox.path("r.json").exists());
}

#[test]
fn a_header_is_never_shown() {
    let server = ApiServer::start(|_| Reply::Refusal(403, "hunter2 is not allowed".into()));
    let sandbox =
        Sandbox::with_cluster(&server).env("LAYERSIZE_PROMETHEUS_HEADER", "X-Key: hunter2");
    sandbox.run(&format!("{OBSERVE} -v")).exits(2).says("services/proxy").never_shows("hunter2");
    sandbox.run("observe --help").exits(0).never_shows("hunter2");
    for (header, cause) in [("hunter2", "Name: value"), ("Authorization: hunter2", "give a URL")] {
        sandbox
            .run(&format!("{OBSERVE} --header '{header}'"))
            .exits(2)
            .says(cause)
            .never_shows("hunter2");
    }
}

#[test]
fn a_cut_reply_or_a_query_that_is_always_too_large_gives_no_figure() {
    let cut = ApiServer::start(|_| Reply::Cut(json!({"data": {"result": []}})));
    Sandbox::with_cluster(&cut).run(OBSERVE).exits(2).says("cannot query Prometheus");
    let small = ApiServer::start(|request| match request.query["query"].as_str() {
        "vector(1)" => one_pod(request),
        _ => Reply::Refusal(422, "too many samples".into()),
    });
    Sandbox::with_cluster(&small).run(OBSERVE).exits(2).says("even a minute of");
}
