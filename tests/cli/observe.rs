//! `observe --for`, against the fake API server.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::api_server::Reply;
use crate::support::running_pods::{
    FakePod, controller, eviction, peaks, serve_rounds, serving, summary_of,
};
use crate::support::{MIB, Sandbox};

const ONCE: &str = "observe --for 1ms --out r.json --format json";

fn app(name: &str, mib: u64) -> FakePod {
    FakePod::new(name, &[("app", mib)])
}

fn unread_in(result: &Value) -> Vec<&str> {
    let workloads = result["observation"]["unread"].as_array().unwrap().iter();
    workloads.map(|workload| workload["name"].as_str().unwrap()).collect()
}

/// Observes `rounds`, and returns the codes of the doubts with their subjects.
fn doubts_after(rounds: Vec<Vec<FakePod>>) -> Vec<String> {
    let count = rounds.len();
    let server = serve_rounds(rounds, |_| None);
    doubts(&Sandbox::with_cluster(&server).observe_rounds(&server, count).exits(130).json())
}

fn doubts(result: &Value) -> Vec<String> {
    let doubts =
        result["warnings"].as_array().unwrap().iter().filter(|one| one["is_doubt"] == true);
    doubts.map(|one| format!("{} {}", one["subject"], one["kind"]).replace('"', "")).collect()
}

#[test]
fn pods_are_grouped_by_their_top_owner() {
    let pods = vec![
        app("a", 100).owned_by("ReplicaSet", "old"),
        app("b", 200).owned_by("ReplicaSet", "new"),
        app("c", 900).owned_by("ReplicaSet", "new"),
        app("d", 5).owned_by("Job", "once"),
        app("lone", 7),
    ];
    let server = serve_rounds(vec![pods], |request| {
        let child = |name, kind, parent| {
            let owners = controller(kind, parent);
            json!({"metadata": {"name": name, "namespace": "evals", "ownerReferences": owners}})
        };
        match request.path.rsplit('/').next()? {
            "replicasets" => {
                Some(request.page_of(&["old", "new"].map(|name| child(name, "Deployment", "web"))))
            }
            "jobs" => Some(request.page_of(&[child("once", "CronJob", "backup")])),
            _ => None,
        }
    });
    let sandbox = Sandbox::with_cluster(&server);
    let ran = sandbox.run(&format!("{ONCE} --margin 3 --round-to 100Mi --plot p.svg")).exits(0);
    let result = sandbox.json("r.json");
    assert_eq!(peaks(&result["pods"]), [("backup", 5), ("lone", 7), ("web", 900)]);
    let observed = &result["pods"][2]["observed"];
    assert_eq!(observed["pods"], 3);
    assert_eq!(observed["median_bytes"], 200 * MIB);
    assert_eq!(observed["p99_bytes"], 900 * MIB);
    assert_eq!(result["services"][0]["policy"]["object"], "CronJob/backup");
    assert_eq!(result["services"][2]["request_bytes"], 2700 * MIB);
    assert_eq!(ran.warnings(), ["short_history"; 3]);
    assert!(sandbox.read("p.svg").contains("request 2700Mi"));
}

#[test]
fn a_shared_emptydir_is_charged_once_and_a_pod_without_it_is_unknown() {
    let mounts = json!([{"name": "data", "mountPath": "/data"}]);
    let containers = ["app", "log"].map(|name| json!({"name": name, "volumeMounts": mounts}));
    let unread = FakePod::new("young", &[("app", 1), ("log", 2)])
        .with("spec.containers", json!(containers))
        .with("spec.volumes", json!([{"name": "data", "emptyDir": {}}]));
    let mut whole = unread.clone().with("metadata.name", "web").with("metadata.uid", "web");
    whole.volumes = vec![("data", 50), ("a-secret", 9)];
    let server = serve_rounds(vec![vec![whole, unread, app("empty", 0)]], |_| None);
    let result = Sandbox::with_cluster(&server).run(ONCE).exits(0).json();
    assert_eq!(unread_in(&result), ["empty", "young"]);
    assert_eq!(peaks(&result["pods"]), [("web", 53)]);
    assert_eq!(peaks(&result["services"]), [("web/app", 51), ("web/log", 2)]);
}

#[test]
fn a_refused_right_is_named() {
    let refusing = |ending: &'static str| {
        let pod = app("p", 1).owned_by("ReplicaSet", "web-7d4b9c8f6d");
        let server = serve_rounds(vec![vec![pod]], move |request| {
            request.path.ends_with(ending).then(|| Reply::Refusal(403, "forbidden".into()))
        });
        Sandbox::with_cluster(&server)
    };
    refusing("/summary").run("observe --for 1h").exits(2).says("`nodes/proxy`");
    refusing("/pods").run("observe --for 1h").exits(2).says("cannot list pods");
    let ran = refusing("/replicasets").run(ONCE).exits(0).says("`list` `replicasets`");
    assert_eq!(peaks(&ran.json()["pods"]), [("web", 1)]);
}

#[test]
fn a_node_that_hangs_or_cuts_its_reply_costs_only_its_own_pods() {
    let pods = ["cut", "hung", "well"].map(|name| app(name, 3).with("spec.nodeName", name));
    let of_cut = summary_of(&pods, "cut");
    let server = serve_rounds(vec![pods.into()], move |request| match request.of_kubelet()?.0 {
        "cut" => Some(Reply::Cut(of_cut.clone())),
        "hung" => Some(Reply::Silence),
        _ => None,
    });
    let ran = Sandbox::with_cluster(&server).run(&format!("{ONCE} --engine-timeout 2s"));
    let result = ran.exits(0).raises("missed_data").json();
    assert_eq!(unread_in(&result), ["cut", "hung"]);
    assert_eq!(peaks(&result["pods"]), [("well", 3)]);
}

#[test]
fn an_empty_answer_is_an_error_and_saves_nothing() {
    let no_pods = Sandbox::with_cluster(&serve_rounds(vec![vec![]], |_| None));
    no_pods.run(&format!("{ONCE} -l a=b")).exits(2).says("namespace evals with the labels a=b");

    // This pod goes between the list and the kubelet's answer.
    let server = serve_rounds(vec![vec![app("brief", 1)]], |request| {
        request.of_kubelet().map(|_| Reply::Json(json!({"pods": null})))
    });
    let sandbox = Sandbox::with_cluster(&server);
    sandbox.run(ONCE).exits(2).says("no pod has a figure").says("brief: its pods are new");
    assert!(!sandbox.path("r.json").exists());
}

#[test]
fn a_reused_name_is_another_pod_and_an_interrupt_keeps_both() {
    let db = |uid, mib| app("db-0", mib).owned_by("StatefulSet", "db").with("metadata.uid", uid);
    let rounds = vec![vec![db("one", 800)], vec![db("one", 10)], vec![db("two", 20)]];
    let event = eviction("db-0", "one", "The node was low on resource: ephemeral-storage.");
    let server = serve_rounds(rounds, serving(vec![("/events", vec![event])]));
    let sandbox = Sandbox::with_cluster(&server);
    assert!(sandbox.observe_rounds(&server, 3).exits(130).warns_of("evicted_peak"));
    let result = sandbox.json("r.json");
    assert_eq!(peaks(&result["pods"]), [("db", 800)]);
    assert_eq!(result["pods"][0]["observed"]["pods"], 2);
    assert_eq!(result["pods"][0]["observed"]["median_bytes"], 20 * MIB);
}

#[test]
fn only_pods_that_were_seen_from_their_start_to_their_end_are_history() {
    let ten = |make: &dyn Fn(u64) -> FakePod| (1..=10).map(make).collect::<Vec<_>>();
    let job = |number| app(&format!("p{number}"), number).owned_by("Job", "batch");
    let ended = ten(&|number| job(number).with("status.phase", "Succeeded"));
    assert_eq!(doubts_after(vec![vec![], ten(&job), ended.clone()]), [""; 0]);
    assert_eq!(doubts_after(vec![ten(&job), ended]), ["batch short_history"]);

    let replica =
        |name: &str, number| app(&format!("{name}{number}"), 5).owned_by("StatefulSet", "web");
    let old = ten(&|number| replica("old", number));
    let new = ten(&|number| replica("new", number));
    assert_eq!(doubts_after(vec![vec![], old.clone(), new]), ["web short_history"]);
    assert_eq!(doubts_after(vec![vec![], old, vec![]]), [""; 0]);
}

#[test]
fn an_untouched_layer_on_xfs_has_been_read() {
    let pod = FakePod { inodes: 13, ..FakePod::new("web", &[("app", 700), ("dns", 0)]) };
    let result = Sandbox::observing(vec![pod], vec![]).json("r.json");
    assert_eq!(peaks(&result["services"]), [("web/app", 700), ("web/dns", 0)]);
}

#[test]
fn a_failed_node_puts_only_its_own_workloads_in_doubt_and_a_new_pod_none() {
    let replica = |name, owner, node, mib| {
        app(name, mib).owned_by("DaemonSet", owner).with("spec.nodeName", node)
    };
    let old = "2020-01-01T00:00:00Z";
    let pods = vec![
        replica("a", "web", "well", 1),
        replica("b", "web", "broken", 6000),
        replica("c", "api", "well", 1),
        replica("just-made", "api", "well", 0),
        replica("d", "db", "well", 1),
        replica("never-read", "db", "well", 0).with("status.startTime", old),
    ];
    let server = serve_rounds(vec![pods], |request| {
        (request.of_kubelet()?.0 == "broken").then(|| Reply::Refusal(404, "no such node".into()))
    });
    let mut found = doubts(&Sandbox::with_cluster(&server).run(ONCE).exits(0).json());
    found.retain(|doubt| !doubt.ends_with("short_history"));
    assert_eq!(found, ["db missed_data", "web missed_data"]);
}

#[test]
fn a_crash_loop_and_an_init_container_that_has_ended_are_named() {
    let waiting = json!([{"name": "app", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]);
    let mut crashy = app("crashy", 400).with("status.containerStatuses", waiting);
    crashy.layers.clear();
    let web = app("web", 1).with("spec.initContainers", json!([{"name": "seed"}]));
    let sandbox = Sandbox::with_cluster(&serve_rounds(vec![vec![crashy, web]], |_| None));
    let ran = sandbox
        .run(ONCE)
        .exits(0)
        .says("app of crashy is in a crash loop")
        .says("unseen, since they had ended: seed");
    assert!(doubts(&ran.json()).contains(&"crashy missed_data".to_owned()));

    let pod = |name| {
        format!(
            "---\napiVersion: v1\nkind: Pod\nmetadata: {{name: {name}}}\nspec: {{containers: [{{name: app, image: 'web:1', resources: {{requests: {{ephemeral-storage: 1Gi}}}}}}]}}\n"
        )
    };
    let check = "check r.json --against m.yaml --accept short_history";
    for (text, code) in [(pod("web"), 0), (pod("crashy"), 2), (pod("web") + &pod("crashy"), 2)] {
        sandbox.write("m.yaml", text);
        assert_eq!(sandbox.run(check).exits(code).stderr.contains("[missed_data]"), code == 2);
    }
}

#[test]
fn a_busy_server_is_waited_for_and_an_expired_list_starts_again() {
    let pods = Vec::from_iter(
        (0..600).map(|number| app(&format!("p{number}"), 1).owned_by("DaemonSet", "web")),
    );
    let (refusals, expiries) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let server = serve_rounds(vec![pods], move |request| {
        if request.query.contains_key("continue") && expiries.fetch_add(1, Ordering::SeqCst) == 0 {
            return Some(Reply::Refusal(410, "the token has expired".into()));
        }
        (refusals.fetch_add(1, Ordering::SeqCst) < 12).then_some(Reply::Busy(0))
    });
    let result = Sandbox::with_cluster(&server).run(ONCE).exits(0).json();
    assert_eq!(result["pods"][0]["observed"]["pods"], 600);
    assert!(result["observation"]["gaps"].is_null());
}

#[test]
fn a_result_larger_than_32_mb_opens() {
    let sandbox = Sandbox::observing(vec![app("web", 1)], vec![]);
    sandbox.write("r.json", sandbox.read("r.json") + &" ".repeat(34_000_000));
    sandbox.run("report r.json").exits(0).prints("web");
}

#[test]
fn the_five_highest_peaks_are_named_with_their_labels_and_an_annotation_can_group_them() {
    let sample = |number: u64| {
        app(&format!("sandbox-{number}"), number)
            .with(
                "metadata.labels",
                json!({"inspectSampleUUID": format!("u{number}"), "pod-template-hash": "1"}),
            )
            .with(
                "metadata.annotations",
                json!({"inspectTaskName": "prove", "note": "FAKE-secret"}),
            )
    };
    let sandbox =
        Sandbox::with_cluster(&serve_rounds(vec![(1..=7).map(sample).collect()], serving(vec![])));
    sandbox
        .run("observe -A --for 1ms --group-by inspectTaskName --out r.json")
        .exits(0)
        .prints("inspectSampleUUID=u7");
    let workload = sandbox.json("r.json")["pods"][0].take();
    assert_eq!(workload["name"], "prove");
    let largest = workload["observed"]["largest"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(largest.iter().map(|one| one["name"].as_str().unwrap())),
        [7, 6, 5, 4, 3].map(|number| format!("sandbox-{number}"))
    );
    assert_eq!(
        largest[0]["labels"],
        json!({"inspectSampleUUID": "u7", "inspectTaskName": "prove"})
    );
    assert_eq!(workload["observed"]["spread_bytes"].as_array().unwrap().len(), 7);
    assert!(!sandbox.read("r.json").contains("FAKE"));
}

#[test]
fn a_flag_of_the_other_source_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.run("observe -- true").exits(2).says("needs --on docker");
    sandbox
        .run("observe --on docker -n shop --for 1s")
        .exits(2)
        .says("--namespace needs --on kubernetes");
}
