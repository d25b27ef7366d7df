//! `observe --for`, against the fake API server.

use serde_json::json;

use crate::support::api_server::Reply;
use crate::support::running_pods::{FakePod, controller, peaks, serve_rounds, summary_of};
use crate::support::{MIB, Sandbox};

const ONCE: &str = "observe --for 1ms --out r.json --format json";

fn app(name: &str, mib: u64) -> FakePod {
    FakePod::new(name, &[("app", mib)])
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
    let result =
        Sandbox::with_cluster(&server).run(ONCE).exits(0).says("1 of empty, 1 of young").json();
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
    let result = ran.exits(0).says("may be missed: cut, hung.").json();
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
    sandbox.run(ONCE).exits(2).says("no pod has a figure").says("1 of brief");
    assert!(!sandbox.path("r.json").exists());
}

#[test]
fn a_reused_name_is_another_pod_and_an_interrupt_keeps_both() {
    let db = |uid, mib| app("db-0", mib).owned_by("StatefulSet", "db").with("metadata.uid", uid);
    let rounds = vec![vec![db("one", 800)], vec![db("one", 10)], vec![db("two", 20)]];
    let server = serve_rounds(rounds, |request| {
        let involved = json!({"uid": "one"});
        let event = json!({"metadata": {"namespace": "evals"}, "reason": "Evicted", "involvedObject": involved});
        request.path.ends_with("/events").then(|| request.page_of(&[event]))
    });
    let sandbox = Sandbox::with_cluster(&server);
    assert!(sandbox.observe_rounds(&server, 3).exits(130).warns_of("evicted_peak"));
    let result = sandbox.json("r.json");
    assert_eq!(peaks(&result["pods"]), [("db", 800)]);
    assert_eq!(result["pods"][0]["observed"]["pods"], 2);
    assert_eq!(result["pods"][0]["observed"]["median_bytes"], 20 * MIB);
}

#[test]
fn ten_pods_that_ran_to_their_end_are_history_enough() {
    let job = |number: u64| app(&format!("p{number}"), number).owned_by("Job", "batch");
    let ended = (1..=10).map(|number| job(number).with("status.phase", "Succeeded"));
    let server = serve_rounds(vec![(1..=10).map(job).collect(), ended.collect()], |_| None);
    let ran = Sandbox::with_cluster(&server).observe_rounds(&server, 2).exits(130);
    assert!(ran.warnings().is_empty(), "{}", ran.stderr);
}
