//! `observe --prometheus`, for the faults that a real Prometheus does not have on demand.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::support::api_server::{ApiServer, Reply, Request};
use crate::support::running_pods::{eviction, peaks};
use crate::support::{MIB, Sandbox};

const OBSERVE: &str = "observe --prometheus svc/mon/prom:9090 --out r.json --format json";

/// Answers as if one pod of 700 MiB were all that OpenTelemetry's collector had seen.
fn one_pod(request: &Request) -> Reply {
    if !request.query.contains_key("query") {
        return request.page_of(&[]);
    }
    assert!(request.path.contains("/services/prom:9090/proxy/api/v1/query"));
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
    assert!(sandbox.mends("web.yaml", "--accept short_history").contains("1408Mi"));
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

#[test]
fn a_partial_answer_is_missed_data() {
    for (key, value) in [("warnings", json!(["a store is down"])), ("isPartial", json!(true))] {
        let server = ApiServer::start(move |request| match one_pod(request) {
            Reply::Json(mut answer) => {
                answer[key] = value.clone();
                Reply::Json(answer)
            }
            other => other,
        });
        assert!(Sandbox::with_cluster(&server).run(OBSERVE).exits(0).warns_of("missed_data"));
    }
}

#[test]
fn a_refusal_has_the_servers_own_reason_and_a_busy_server_is_waited_for() {
    let refusing = ApiServer::start(|request| match request.query["query"].as_str() {
        "vector(1)" => one_pod(request),
        _ => Reply::Refusal(422, "no tenant was given".into()),
    });
    Sandbox::with_cluster(&refusing)
        .run(OBSERVE)
        .exits(2)
        .says("no tenant")
        .never_shows("even a minute");
    let refusals = AtomicUsize::new(0);
    let busy = ApiServer::start(move |request| {
        if refusals.fetch_add(1, Ordering::SeqCst) < 12 { Reply::Busy(0) } else { one_pod(request) }
    });
    Sandbox::with_cluster(&busy).run(OBSERVE).exits(0);
}

#[test]
fn the_cluster_behind_a_service_gives_its_evictions() {
    let message =
        "The node was low on resource: ephemeral-storage. Container a was using 6Gi, request is 0";
    let event = eviction("web-7d4b9c8f6d-bcdfg", "gone", message);
    let server = ApiServer::start(move |request| {
        if request.path.ends_with("/events") {
            request.page_of(std::slice::from_ref(&event))
        } else {
            one_pod(request)
        }
    });
    let ran = Sandbox::with_cluster(&server).run(OBSERVE).exits(0).raises("evicted_peak");
    assert_eq!(peaks(&ran.json()["pods"]), [("web", 6144)]);
}

#[test]
fn dotted_names_are_read() {
    let server = ApiServer::start(|request| {
        let labels = json!({"k8s.namespace.name": "evals", "k8s.pod.name": "web-0"});
        let is_asked_for = request.query["query"].contains("\"k8s.pod.filesystem.usage\"");
        let result = Vec::from_iter(
            is_asked_for.then(|| json!({"metric": labels, "value": [1, MIB.to_string()]})),
        );
        Reply::Json(json!({"data": {"result": result}}))
    });
    let observe = format!(
        "observe --prometheus http://{} -n evals --out r.json --format json",
        server.address
    );
    assert_eq!(peaks(&Sandbox::new().run(&observe).exits(0).json()["pods"]), [("web", 1)]);
}

#[test]
fn a_proxy_is_used_and_a_redirect_takes_no_header_to_another_host() {
    let moved = ApiServer::start(one_pod);
    let new_address = moved.address;
    let first = ApiServer::start(move |request| {
        let query = serde_urlencoded::to_string(&request.query).unwrap();
        let path = request.path.rsplit_once("/services/").unwrap().1;
        Reply::Redirect(format!("http://{new_address}/services/{path}?{query}"))
    });
    let sandbox = Sandbox::new().env("LAYERSIZE_PROMETHEUS_HEADER", "X-Key: hunter2");
    let observe = |host: &str| {
        format!("observe --prometheus http://{host}/services/prom:9090/proxy --out r.json")
    };
    sandbox.run(&observe(&first.address.to_string())).exits(0);
    let has_the_key =
        |request: &Request| request.headers.iter().any(|line| line.contains("hunter2"));
    assert!(first.requests().iter().all(has_the_key));
    assert!(!moved.requests().iter().any(has_the_key));

    let proxy = format!("http://{new_address}");
    Sandbox::new()
        .env("http_proxy", &proxy)
        .env("HTTP_PROXY", proxy)
        .run(&observe("prometheus.invalid"))
        .exits(0);
}
