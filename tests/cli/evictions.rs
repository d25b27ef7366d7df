//! `evictions`, from saved JSON and from a stand-in for the API server. The conformance suite brings
//! each cause about on a real kubelet.

use serde_json::{Value, json};

use crate::support::api_server::{ApiServer, Reply};
use crate::support::running_pods::{FakePod, serve_rounds};
use crate::support::{Ran, Sandbox};

const PRESSURE: &str = "The node was low on resource: ephemeral-storage. Threshold quantity: 9, available: 8Ki. \
    Container a was using 3Mi, request is 1Mi, has larger consumption of ephemeral-storage. \
    Container b was using 1024Ki, request is 0, has larger consumption of ephemeral-storage. ";

fn pod(name: &str, status: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod", "status": status,
        "metadata": {"namespace": "evals", "name": name, "uid": name, "creationTimestamp": "2026-03-01T08:00:00Z"},
        "spec": {"nodeName": "a", "containers": [{"name": "a"}]},
    })
}

fn evicted(name: &str, message: &str) -> Value {
    pod(name, json!({"phase": "Failed", "reason": "Evicted", "message": message}))
}

fn event(name: &str, uid: &str, minute: u32, message: &str) -> Value {
    let time = format!("2026-03-01T09:{minute:02}:00Z");
    json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"namespace": "evals"}, "reason": "Evicted",
        "involvedObject": {"kind": "Pod", "namespace": "evals", "name": name, "uid": uid},
        "message": message, "source": {"host": "a"}, "firstTimestamp": time, "lastTimestamp": time,
    })
}

fn saved(pods: &[Value], events: &[Value]) -> Sandbox {
    let sandbox = Sandbox::new();
    for (name, items) in [("pods.json", pods), ("events.json", events)] {
        sandbox
            .write(name, json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
    }
    sandbox
}

/// Gives each eviction as `NAME CAUSE`.
fn causes(ran: Ran) -> Vec<String> {
    let evictions = ran.exits(0).json()["evictions"].take();
    let line = |one: &Value| format!("{} {}", one["name"], one["cause"]).replace('"', "");
    evictions.as_array().unwrap().iter().map(line).collect()
}

#[test]
fn each_cause_is_named_and_memory_is_left_out() {
    let pods = [
        evicted("a", PRESSURE),
        evicted("b", "The node was low on resource: inodes. Threshold quantity: 5, available: 4. "),
        evicted("c", r#"Container c exceeded its local ephemeral storage limit "20Mi". "#),
        evicted(
            "d",
            "Pod ephemeral local storage usage exceeds the total limit of containers 30Mi. ",
        ),
        evicted("e", r#"Usage of EmptyDir volume "v" exceeds the limit "1G". "#),
        evicted("f", "Pod was rejected: The node had condition: [MemoryPressure DiskPressure]. "),
        evicted(
            "g",
            "The node was low on resource: memory. Container a was using 3Mi, request is 0. ",
        ),
        evicted("h", "Pod was rejected: The node had condition: [MemoryPressure]. "),
    ];
    let sandbox = saved(&pods, &[]);
    let ran = sandbox.run("evictions --from pods.json events.json --format json");
    let all = ran.json()["evictions"].take();
    let expected = [
        "a node_pressure",
        "b inodes",
        "c container_limit",
        "d pod_limit",
        "e size_limit",
        "f rejected",
    ];
    assert_eq!(causes(ran), expected);
    let sizes = [
        &all[0]["used_bytes"],
        &all[0]["request_bytes"],
        &all[3]["limit_bytes"],
        &all[3]["used_bytes"],
    ];
    assert_eq!(sizes, [&json!(4 << 20), &json!(1 << 20), &json!(30 << 20), &json!(null)]);
    sandbox
        .run("evictions --from pods.json")
        .prints("size_limit of v")
        .prints("Raise the sizeLimit")
        .prints("no events")
        .prints("are left out: 2");
}

#[test]
fn pods_and_events_give_each_eviction_once_live_or_saved() {
    let limit = "Pod ephemeral local storage usage exceeds the total limit of containers 30Mi. ";
    let pods = vec![
        evicted("both", PRESSURE),
        pod("polite", json!({"phase": "Succeeded"})),
        pod("db-0", json!({"phase": "Running"})),
    ];
    let events = vec![
        event("both", "both", 2, PRESSURE),
        event("both", "both", 1, PRESSURE),
        event("polite", "polite", 3, limit),
        event("db-0", "first", 4, PRESSURE),
        event("db-0", "second", 9, PRESSURE),
        event("db-0", "third", 30, PRESSURE),
    ];
    let files = saved(&pods, &events);
    let server = ApiServer::start(move |request| {
        request.page_of(if request.path.ends_with("/events") { &events } else { &pods })
    });
    let live = Sandbox::with_cluster(&server);
    let expected = [
        "both node_pressure",
        "polite pod_limit",
        "db-0 node_pressure",
        "db-0 node_pressure",
        "db-0 node_pressure",
    ];
    for (sandbox, command) in
        [(&files, "evictions --from pods.json events.json events.json"), (&live, "evictions")]
    {
        assert_eq!(causes(sandbox.run(&format!("{command} --format json"))), expected);
        sandbox.run(command).prints("2 of evals/db").prints("reach back to 2026-03-01 09:01 UTC");
        for elsewhere in ["-n other", "--node b"] {
            sandbox.run(&format!("{command} {elsewhere}")).exits(0).prints("No pod or event tells");
        }
    }
}

#[test]
fn without_the_right_to_events_the_pods_still_tell() {
    let server = ApiServer::start(|request| {
        if request.path.ends_with("/events") {
            return Reply::Refusal(403, "forbidden".into());
        }
        request.page_of(&[evicted("a", PRESSURE)])
    });
    Sandbox::with_cluster(&server)
        .run("evictions")
        .exits(0)
        .prints("evals/a")
        .prints("right to `list` `events`");
}

#[test]
fn a_file_is_read_as_people_save_it_or_refused_by_name() {
    let newer_event = json!({
        "apiVersion": "events.k8s.io/v1", "kind": "Event", "metadata": {}, "reason": "Evicted", "note": PRESSURE,
        "regarding": {"kind": "Pod", "namespace": "evals", "name": "a", "uid": "a"},
    });
    let text = format!("{newer_event:#}\n{:#}\n", evicted("a", PRESSURE));
    let from_powershell = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let sandbox = Sandbox::new();
    sandbox.write(
        "both.json",
        Vec::from_iter(from_powershell.encode_utf16().flat_map(u16::to_le_bytes)),
    );
    assert_eq!(
        causes(sandbox.run("evictions --from both.json --format json")),
        ["a node_pressure"]
    );
    for (content, cause) in [
        ("", "it is empty"),
        ("NAME READY\nweb-0 1/1", "no message of a kubelet"),
        (&text[..40], "EOF while parsing"),
        (r#"{"kind": "List", "items": [{"kind": "Node"}]}"#, "no pod and no event"),
        ("[1]", "it has no `kind`"),
    ] {
        sandbox.write("bad.json", content);
        sandbox.run("evictions --from bad.json").exits(2).says("bad.json is not what").says(cause);
    }
}

#[test]
fn any_text_with_the_kubelets_messages_is_read() {
    let size_limit = r#"Usage of EmptyDir volume "cache" exceeds the limit "8Mi"."#;
    let described = format!(
        "Name:  job-a\nNamespace:  batch\nNode:  n7/10.0.0.7\nMessage:  {PRESSURE}\nVolumes:\n  c:\n    Name:  conf\n\
         Events:\n  Warning  Evicted  2m  kubelet  {PRESSURE}\n"
    );
    let table = format!(
        "NAMESPACE  LAST SEEN  TYPE  REASON  OBJECT  MESSAGE\nshop  4s  Warning  Evicted  pod/cart-0  {size_limit}\n"
    );
    let log = format!(
        "I1231 eviction_manager.go:616] \"pod is evicted\" pod=\"ci/runner\" message={size_limit:?}"
    );
    let yaml = format!(
        "kind: Pod\napiVersion: v1\nmetadata: {{name: w, namespace: apps}}\nstatus:\n  reason: Evicted\n  message: '{}'",
        PRESSURE.replace(" was ", "\n    was ")
    );
    for (text, expected) in [
        (described, json!(["batch", "job-a", "n7", "node_pressure", 4 << 20])),
        (table, json!(["shop", "cart-0", null, "size_limit", null])),
        (log, json!(["ci", "runner", null, "size_limit", null])),
        (yaml, json!(["apps", "w", null, "node_pressure", 4 << 20])),
        (PRESSURE.replace(" on ", "\r\n  on "), json!(["", "", null, "node_pressure", 4 << 20])),
    ] {
        let found = Sandbox::new().pipe(&text, "evictions --from - --format json").exits(0).json();
        let [eviction] = &found["evictions"].as_array().unwrap()[..] else { panic!("{found}") };
        let keys = ["namespace", "name", "node", "cause", "used_bytes"];
        assert_eq!(json!(keys.map(|key| &eviction[key])), expected);
    }
}

#[test]
fn a_nodes_own_events_and_the_origin_of_a_limit_are_shown() {
    let of_node = |reason, message| json!({"kind": "Event", "apiVersion": "v1", "metadata": {}, "involvedObject": {"kind": "Node", "name": "n7"}, "reason": reason, "message": message, "count": 3});
    let events = [
        of_node("ImageGCFailed", "nothing to free"),
        of_node("EvictionThresholdMet", "Attempting to reclaim memory"),
    ];
    let mut limited = evicted(
        "a",
        "Pod ephemeral local storage usage exceeds the total limit of containers 50Mi. ",
    );
    limited["metadata"]["annotations"]["kubernetes.io/limit-ranger"] =
        "LimitRanger plugin set: cpu request for container a; ephemeral-storage limit for container a".into();
    let mut with_a_volume = evicted("b", PRESSURE);
    with_a_volume["spec"]["volumes"] = json!([{"name": "v", "emptyDir": {}}]);
    let sandbox = saved(&[limited, with_a_volume, evicted("c", PRESSURE)], &events);
    let command = "evictions --from pods.json events.json";
    sandbox.run(command).exits(0).prints("ImageGCFailed").prints("from a LimitRange");
    let found = sandbox.run(&format!("{command} --format json")).json();
    assert_eq!(found["node_events"].as_array().unwrap().len(), 1);
    assert_eq!(found["evictions"][0]["limit_from"], "limit_range");
    assert_eq!(
        [1, 2].map(|index| &found["evictions"][index]["leaves_out_empty_dirs"]),
        [true, false]
    );
    let row = "9m  Warning  FreeDiskSpaceFailed  node/n8  Failed to free 4 GB";
    assert_eq!(
        sandbox.pipe(row, "evictions --from - --format json").exits(0).json()["node_events"][0]["node"],
        "n8"
    );
}

#[test]
fn each_suggested_command_works_as_printed() {
    let pods = [
        evicted("a", PRESSURE),
        evicted("b", r#"Usage of EmptyDir volume "v" exceeds the limit "1G". "#),
    ];
    let found = saved(&pods, &[]).run("evictions --from pods.json --format json").json();
    let server = serve_rounds(
        vec![vec![FakePod::new("web", &[("app", 1)]).with("spec.nodeName", "a")]],
        |_| None,
    );
    let steps =
        found["evictions"].as_array().unwrap().iter().map(|one| one["next_step"].as_str().unwrap());
    let commands: Vec<_> = steps.flat_map(|step| step.split('`').skip(1).step_by(2)).collect();
    assert_eq!(commands.len(), 3);
    for command in commands {
        let arguments = command.strip_prefix("layersize ").unwrap().replace("25h", "1ms");
        Sandbox::with_cluster(&server).run(&arguments).exits(0).prints("web");
    }
}
