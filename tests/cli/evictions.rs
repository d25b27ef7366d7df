//! `evictions`, from saved JSON and from a stand-in for the API server. The conformance suite brings
//! each cause about on a real kubelet.

use serde_json::{Value, json};

use crate::support::api_server::{ApiServer, Reply};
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
        ("apiVersion: v1\nitems: []", "-o json"),
        (&text[..40], "EOF while parsing"),
        (r#"{"kind": "List", "items": [{"kind": "Node"}]}"#, "no pod and no event"),
        ("[1]", "it has no `kind`"),
    ] {
        sandbox.write("bad.json", content);
        sandbox.run("evictions --from bad.json").exits(2).says("bad.json is not what").says(cause);
    }
}
