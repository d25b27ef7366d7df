//! `top`, on a stand-in for the API server: its rules, and its faults. The conformance suite holds its
//! figures and its order to a real kubelet.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::api_server::{ApiServer, Reply, Request};
use crate::support::{MIB, Ran, Sandbox};

/// One node's objects. Its disk has 1000 MiB and as many inodes.
#[derive(Clone)]
struct Node {
    pods: Vec<Value>,
    summary: Value,
    status: Value,
}

impl Node {
    fn new() -> Self {
        let disk = json!({
            "capacityBytes": 1000 * MIB, "availableBytes": 300 * MIB, "usedBytes": 700 * MIB,
            "inodes": 1000, "inodesFree": 900,
        });
        let images = json!({"capacityBytes": 1000 * MIB, "usedBytes": 600 * MIB});
        Self {
            pods: Vec::new(),
            status: json!({"allocatable": {"ephemeral-storage": "900Mi"}}),
            summary: json!({"node": {"fs": disk, "runtime": {"imageFs": images}}, "pods": []}),
        }
    }

    /// Adds a pod in `evals` on the node `a`, whose layer has as many inodes as MiB. Returns its object
    /// and its figures.
    fn add(&mut self, name: &str, used: u64, request: u64) -> (&mut Value, &mut Value) {
        let mut container = json!({"name": "main"});
        if request > 0 {
            container["resources"]["requests"]["ephemeral-storage"] = format!("{request}Mi").into();
        }
        self.pods.push(json!({
            "metadata": {"namespace": "evals", "name": name, "uid": name},
            "spec": {"nodeName": "a", "containers": [container]},
            "status": {"phase": "Running"},
        }));
        let all_stats = self.summary["pods"].as_array_mut().unwrap();
        all_stats.push(json!({
            "podRef": {"namespace": "evals", "name": name, "uid": name},
            "containers": [{"name": "main", "rootfs": {"usedBytes": used * MIB, "inodesUsed": used}}],
            "ephemeral-storage": {"usedBytes": used * MIB},
        }));
        (self.pods.last_mut().unwrap(), all_stats.last_mut().unwrap())
    }

    fn answer(&self, request: &Request) -> Reply {
        match request.of_kubelet() {
            Some((_, "configz")) => {
                let hard = json!({"nodefs.available": "10%", "imagefs.available": "150Mi", "nodefs.inodesFree": "5%"});
                Reply::Json(json!({"kubeletconfig": {"evictionHard": hard}}))
            }
            Some(_) => Reply::Json(self.summary.clone()),
            None if request.path.ends_with("/nodes") => {
                request.page_of(&[json!({"metadata": {"name": "a"}, "status": self.status})])
            }
            None if request.path.ends_with("/persistentvolumes") => {
                let claim = json!({"namespace": "evals", "name": "local"});
                request.page_of(&[json!({"spec": {"local": {"path": "/mnt"}, "claimRef": claim}})])
            }
            None => request.page_of(&self.pods),
        }
    }

    fn serve(
        &self,
        fault: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static,
    ) -> ApiServer {
        let node = self.clone();
        ApiServer::start(move |request| fault(request).unwrap_or_else(|| node.answer(request)))
    }

    fn top(&self, flags: &str) -> Ran {
        Sandbox::with_cluster(&self.serve(|_| None)).run(&format!("top {flags}")).exits(0)
    }
}

/// Gives the first node's pods as `RANK NAME`, in the order in which they are listed.
fn order(ran: &Ran) -> Vec<String> {
    let pods = ran.json()["nodes"][0]["pods"].take();
    pods.as_array()
        .unwrap()
        .iter()
        .map(|pod| format!("{} {}", pod["rank"], pod["name"].as_str().unwrap()))
        .collect()
}

#[test]
fn pods_are_ranked_by_the_kubelets_rules_and_those_out_of_scope_count() {
    let mut node = Node::new();
    node.add("within", 90, 100);
    node.add("far-within", 10, 100);
    node.add("small", 5, 0);
    node.add("above", 60, 50);
    node.add("elsewhere", 30, 0).0["metadata"]["namespace"] = "other".into();
    node.add("important", 80, 0).0["spec"]["priority"] = 1000.into();
    node.add("critical", 99, 0).0["spec"]["priority"] = 2_000_000_000.into();
    node.add("overlooked", 40, 500).0["spec"]["resources"] = json!({"limits": {"memory": "1Gi"}});
    let (pod, _) = node.add("static", 98, 0);
    pod["metadata"]["uid"] = "of the mirror".into();
    pod["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "static"});
    node.add("ended", 1, 0).0["status"]["phase"] = "Succeeded".into();

    let expected =
        ["1 overlooked", "3 above", "4 small", "5 important", "6 within", "7 far-within"];
    assert_eq!(
        order(&node.top("--format json")),
        [&expected[..], &["null critical", "null static"]].concat()
    );
    assert_eq!(order(&node.top("-A --format json"))[1], "2 elsewhere");
    node.top("")
        .prints("evals/overlooked goes first")
        .prints("overlook its request")
        .prints("exempt");

    // For inodes, the kubelet takes a request in bytes off the count.
    node.summary["node"]["fs"]["inodesFree"] = 60.into();
    let expected =
        ["1 overlooked", "3 small", "4 above", "5 within", "6 far-within", "7 important"];
    assert_eq!(order(&node.top("--format json"))[..6], expected);
    node.top("").prints("evicts after 10 inodes more");
}

#[test]
fn a_nodes_disk_is_split_and_held_to_its_own_threshold() {
    let mut node = Node::new();
    node.add("only", 50, 0);
    let disk = node.top("--format json").json()["nodes"][0]["disks"][0].take();
    let sizes = ["until_eviction_bytes", "pods_bytes", "images_bytes", "other_bytes"]
        .map(|key| disk[key].clone());
    assert_eq!(sizes, [150, 50, 550, 100].map(|mebibytes| json!(mebibytes * MIB)));
    node.top("")
        .prints("evals/only goes first: it uses 52.43 MB and has no request")
        .prints("Images and ended containers hold 576.72 MB");

    let images = &mut node.summary["node"]["runtime"]["imageFs"];
    images["capacityBytes"] = (2000 * MIB).into();
    images["availableBytes"] = (100 * MIB).into();
    node.add("logger", 1, 0).1["containers"][0]["logs"]["usedBytes"] = (90 * MIB).into();
    node.top("")
        .prints("past its eviction threshold")
        .prints("evals/only goes first")
        .says("less sure");
}

#[test]
fn a_pod_near_a_limit_is_marked_and_only_its_spec_tells_which_volumes_count() {
    let mut node = Node::new();
    let (pod, stats) = node.add("cache", 1, 0);
    pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "disk", "mountPath": "/a"}]);
    pod["spec"]["volumes"] = json!([{"name": "disk", "emptyDir": {"sizeLimit": "20Mi"}}, {"name": "ram", "emptyDir": {"medium": "Memory"}}]);
    stats["volume"] =
        json!([{"name": "ram", "usedBytes": 500 * MIB}, {"name": "disk", "usedBytes": 18 * MIB}]);
    node.add("capped", 95, 0).0["spec"]["containers"][0]["resources"] =
        json!({"requests": {"ephemeral-storage": "1Mi"}, "limits": {"ephemeral-storage": "100Mi"}});
    node.top("--containers")
        .prints("evals/capped goes first")
        .prints("evals/capped is at 95% of its limit (100Mi)")
        .prints("90% of the sizeLimit of disk (20Mi)")
        .prints("- emptyDir disk")
        .never_shows("ram");
}

#[test]
fn a_pod_that_is_new_gone_or_has_a_reused_name_is_unknown() {
    let mut node = Node::new();
    node.add("read", 5, 0);
    node.add("layer-unread", 0, 0);
    node.add("reused", 70, 0).1["podRef"]["uid"] = "its forerunner's".into();
    let (pod, _) = node.add("volume-unread", 9, 0);
    pod["spec"]["volumes"] = json!([{"name": "disk", "emptyDir": {}}]);
    pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "disk", "mountPath": "/a"}]);
    node.add("gone", 9, 0);
    node.summary["pods"].as_array_mut().unwrap().pop();

    let pods =
        node.top("--format json").says("not been read yet").json()["nodes"][0]["pods"].take();
    assert_eq!((&pods[0]["rank"], pods.as_array().unwrap().len()), (&json!(1), 5));
    for pod in &pods.as_array().unwrap()[1..] {
        assert!(pod["used_bytes"].is_null() && pod["rank"].is_null(), "{pod}");
    }
    node.top("").prints("has not read go before all. Of the others, evals/read goes first");
}

#[test]
fn a_missing_right_is_named_and_what_is_allowed_is_shown() {
    let mut node = Node::new();
    node.add("sized", 5, 10);
    node.add("bare", 5, 0);
    node.add("elsewhere", 30, 0).0["metadata"]["namespace"] = "other".into();
    let refusing = |is_refused: fn(&Request) -> bool| {
        let server = node.serve(move |request| {
            is_refused(request).then(|| Reply::Refusal(403, "forbidden".into()))
        });
        Sandbox::with_cluster(&server)
    };
    let no_kubelets = refusing(|request| request.of_kubelet().is_some());
    no_kubelets
        .run("top")
        .exits(0)
        .says("nodes/proxy")
        .prints("evals/bare")
        .never_shows("evals/sized");

    let one_namespace = refusing(|request| request.path == "/api/v1/pods");
    let ran = one_namespace.run("top --format json").exits(0).says("in all namespaces");
    assert_eq!(order(&ran), ["null sized", "null bare"]);
    one_namespace
        .run("top -A")
        .exits(2)
        .says("cannot list pods: the cluster answered 403: forbidden");
}

#[test]
fn a_node_that_hangs_costs_only_its_own_rows() {
    let mut node = Node::new();
    node.add("read", 5, 0);
    node.add("stuck", 5, 0).0["spec"]["nodeName"] = "b".into();
    let server = node
        .serve(|request| matches!(request.of_kubelet(), Some(("b", _))).then_some(Reply::Silence));
    let ran = Sandbox::with_cluster(&server).run("top -A --format json --engine-timeout 3s");
    let nodes = ran.exits(0).says("b did not answer").json()["nodes"].take();
    assert_eq!(
        [&nodes[0]["pods"][0]["used_bytes"], &nodes[1]["pods"][0]["used_bytes"]],
        [&json!(5 * MIB), &json!(null)]
    );
}

#[test]
fn lists_are_paged_and_a_cut_reply_or_a_429_is_tried_again() {
    let mut node = Node::new();
    for number in 1..=501 {
        node.add(&format!("pod-{number}"), number, 0);
    }
    let summary = node.summary.clone();
    let tries = AtomicUsize::new(0);
    let server = node.serve(move |request| {
        if !request.path.ends_with("summary") {
            return None;
        }
        [Reply::Cut(summary.clone()), Reply::Busy(0)]
            .into_iter()
            .nth(tries.fetch_add(1, Ordering::SeqCst))
    });
    let sandbox = Sandbox::with_cluster(&server);
    sandbox.run("top -A").exits(0).prints("evals/pod-501 goes first").prints("481 of the pods");
    assert_eq!(
        server.requests().iter().filter(|request| request.path == "/api/v1/pods").count(),
        2
    );

    // A server that asks for a longer wait than we have is left alone.
    let server =
        node.serve(|request| request.path.ends_with("summary").then_some(Reply::Busy(3600)));
    Sandbox::with_cluster(&server).run("top -A").exits(2).says("429");
    assert_eq!(
        server.requests().iter().filter(|request| request.path.ends_with("summary")).count(),
        1
    );
}

#[test]
fn an_empty_answer_is_no_use_of_zero_and_names_stay_text() {
    let mut node = Node::new();
    node.top("").prints("No pod is running in the namespace evals");
    node.add("unread", 5, 0);
    node.summary = json!({"node": {}, "pods": null});
    assert_eq!(order(&node.top("--format json")), ["null unread"]);
    let sandbox = Sandbox::with_cluster(&node.serve(|_| None));
    for flags in ["-n ../secrets", "--node a,spec.x=b"] {
        sandbox.run(&format!("top {flags}")).exits(2).says("cannot be the name of anything");
    }
}

#[test]
fn with_a_split_image_filesystem_the_nodes_disk_counts_layers() {
    let mut node = Node::new();
    node.add("small", 5, 0);
    node.add("large", 80, 0);
    node.summary["node"]["runtime"] = json!({
        "imageFs": {"capacityBytes": 5000 * MIB, "availableBytes": 4000 * MIB, "usedBytes": 900 * MIB},
        "containerFs": node.summary["node"]["fs"],
    });
    let ran = node.top("--format json");
    assert_eq!(order(&ran), ["1 large", "2 small"]);
    assert_eq!(ran.json()["nodes"][0]["disks"][0]["pods_bytes"], 85 * MIB);
}

#[test]
fn old_figures_have_their_age_and_a_refusal_its_reason() {
    let mut node = Node::new();
    node.add("web", 5, 0).1["containers"][0]["rootfs"]["time"] = "2020-01-01T00:00:00Z".into();
    assert!(node.top("--format json").warns_of("figures_old"));
    node.top("").prints("The kubelet's figures are ");
    let server = node.serve(|request| {
        request.of_kubelet().map(|_| Reply::Refusal(403, "the platform denies it".into()))
    });
    Sandbox::with_cluster(&server).run("top").says("the platform denies it");
}

#[test]
fn the_first_screen_has_one_table_and_the_details_add_the_nodes() {
    let mut node = Node::new();
    node.add("bare", 50, 0);
    node.add("sized", 20, 100);
    insta::assert_snapshot!("first_screen", node.top("").stdout);
    node.top("--details").prints("Until pressure");
}

fn mount(pod: &mut Value, volume: Value, is_read_only: bool) {
    pod["spec"]["volumes"] = json!([volume]);
    pod["spec"]["containers"][0]["volumeMounts"] =
        json!([{"name": "v", "mountPath": "/v", "readOnly": is_read_only}]);
}

#[test]
fn the_cause_comes_before_the_victim_and_only_possible_writers_are_suspects() {
    let mut node = Node::new();
    node.summary["node"]["runtime"]["imageFs"]["usedBytes"] = (100 * MIB).into();
    node.add("innocent", 50, 0);
    let host_path = |path| json!({"name": "v", "hostPath": {"path": path}});
    let claim = |name| json!({"name": "v", "persistentVolumeClaim": {"claimName": name}});
    for (name, volume, is_read_only) in [
        ("reader", host_path("/data"), true),
        ("socket", host_path("/run/agent"), false),
        ("remote", claim("remote"), false),
        ("database", claim("local"), false),
        ("proxy", host_path("/var/lib/proxy"), false),
        ("writer", host_path("/data"), false),
    ] {
        let (pod, _) = node.add(name, 1, 0);
        pod["metadata"]["namespace"] = match name {
            "writer" => "ops",
            "proxy" => "kube-system",
            _ => "evals",
        }
        .into();
        mount(pod, volume, is_read_only);
    }
    let top = node.top("--format json").json()["nodes"][0].take();
    let suspects = top["suspects"].as_array().unwrap().iter().map(|one| one["name"].clone());
    assert_eq!(
        (&top["cause"]["part"], suspects.collect()),
        (&json!("other"), json!(["writer", "database", "proxy"]))
    );
    let printed = node.top("--node a --context fake").says("all namespaces").stdout;
    let places = ["ops/writer may", "layersize du a --context fake", "evals/innocent goes first"];
    assert!(places.map(|text| printed.find(text).unwrap()).is_sorted(), "{printed}");

    // The rest may be the compressed copy of an image that does not compress.
    node.status["images"] = json!([{"names": ["noise:1"], "sizeBytes": 500 * MIB}]);
    assert_eq!(node.top("--format json").json()["nodes"][0]["cause"]["part"], "unknown");

    node.add("hog", 600, 700);
    node.summary["node"]["runtime"]["imageFs"]["usedBytes"] = (690 * MIB).into();
    let top = node.top("--format json").json()["nodes"][0].take();
    assert_eq!(
        (&top["cause"]["largest_pod"]["name"], &top["suspects"]),
        (&json!("hog"), &json!([]))
    );
}

#[test]
fn a_node_shows_its_pressure_what_is_reserved_what_it_can_free_and_who_waits() {
    let mut node = Node::new();
    node.add("web", 5, 300).0["spec"]["containers"][0]["image"] = "web:1".into();
    node.top("").prints("evicts after");
    let image = |name: &str| json!({"names": [format!("{name}@sha256:{}", "0".repeat(64)), name]});
    node.status["images"] =
        ["docker.io/library/web:1", "old:1", "registry.k8s.io/pause:3"].map(image).into();
    node.top("").prints("before pressure starts").prints("Images that no pod uses: old:1");

    node.status["conditions"] = json!([{"type": "DiskPressure", "status": "True"}]);
    for (name, cause) in
        [("waiting", "1 Insufficient ephemeral-storage."), ("hungry", "1 Insufficient cpu.")]
    {
        let (pod, _) = node.add(name, 0, 800);
        pod["spec"]["nodeName"] = Value::Null;
        let condition = json!({"type": "PodScheduled", "status": "False", "message": cause});
        pod["status"] = json!({"phase": "Pending", "conditions": [condition]});
    }
    for flags in ["", "--node a"] {
        let json = node.top(&format!("{flags} --format json")).json();
        assert_eq!(
            json["pending"],
            json!([{"namespace": "evals", "name": "waiting", "request_bytes": 800 * MIB}])
        );
        let keys = ["has_pressure", "reserved_bytes", "allocatable_bytes", "unused_images"];
        let expected =
            json!([true, 300 * MIB, 900 * MIB, [{"name": "old:1", "compressed_bytes": 0}]]);
        assert_eq!(Value::from(keys.map(|key| json["nodes"][0][key].clone())), expected);
    }
    node.pods.clear();
    node.top("-A").prints("under DiskPressure");
}

#[test]
fn a_request_above_the_disk_of_the_layers_is_warned_of() {
    let mut node = Node::new();
    node.add("large", 5, 800);
    assert!(!node.top("--format json").warns_of("request_above_disk"));
    node.summary["node"]["runtime"]["imageFs"] =
        json!({"capacityBytes": 700 * MIB, "availableBytes": 600 * MIB, "usedBytes": 90 * MIB});
    assert!(node.top("--format json").warns_of("request_above_disk"));
}
