//! `top` and `observe` on large clusters, which a stand-in for the API server plays.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::api_server::{ApiServer, Reply};
use crate::harness::{TIME, binary, peak_megabytes, seconds};
use crate::table::{at_most, row, same_code};

const NODES: usize = 500;
const PODS_PER_NODE: usize = 30;
const PODS_PER_WORKLOAD: usize = 3;
pub const WORKLOADS_PER_NODE: usize = PODS_PER_NODE / PODS_PER_WORKLOAD;
const PAGE_LENGTH: usize = 500;
const TIME_OF_A_SUMMARY: Duration = Duration::from_millis(50);

/// Returns about `length` bytes of fields that `top` must read past, as it must in real objects.
fn ballast(length: usize) -> Value {
    (0..length / 40)
        .map(|index| (format!("example.com/field-{index:03}"), "0123456789ab"))
        .collect()
}

fn pod(number: usize) -> Value {
    let name = format!("pod-{number}");
    let request = json!({"ephemeral-storage": format!("{}Mi", number % 900)});
    let owner = format!("workload-{}", number / PODS_PER_WORKLOAD);
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": owner, "uid": owner, "controller": true});
    json!({
        "metadata": {"namespace": "evals", "name": name, "uid": name, "ownerReferences": [owner], "labels": {"app": "agent"}, "annotations": ballast(5000)},
        "spec": {
            "nodeName": format!("node-{}", number / PODS_PER_NODE),
            "containers": [{"name": "main", "image": "example/agent:1", "resources": {"requests": request}}],
        },
        "status": {"phase": "Running"},
    })
}

fn summary(node: usize) -> Value {
    let pods = (node * PODS_PER_NODE..(node + 1) * PODS_PER_NODE).map(|number| {
        let used = json!({"usedBytes": 4096 + number * 99_991 % (1 << 30), "inodesUsed": 40});
        json!({
            "podRef": {"uid": format!("pod-{number}")}, "ephemeral-storage": used, "cpu": ballast(3400),
            "containers": [{"name": "main", "rootfs": used}],
        })
    });
    let disk = json!({"capacityBytes": 200_u64 << 30, "availableBytes": (30 + node % 100) << 30});
    json!({"node": {"fs": disk}, "pods": Vec::from_iter(pods)})
}

/// Every answer is written out beforehand, so that the server takes little of the two cores.
pub fn serve(nodes: usize) -> ApiServer {
    let text = |value: Value| Arc::<str>::from(value.to_string());
    let pod_count = nodes * PODS_PER_NODE;
    let page_count = pod_count.div_ceil(PAGE_LENGTH);
    let pages = Vec::from_iter((0..page_count).map(|page| {
        let numbers = (page * PAGE_LENGTH..pod_count).take(PAGE_LENGTH);
        let items = Vec::from_iter(numbers.map(pod));
        let token = (page + 1 < page_count).then(|| (page + 1).to_string());
        text(json!({"metadata": {"continue": token}, "items": items}))
    }));
    let summaries = Vec::from_iter((0..nodes).map(summary).map(text));
    let all_nodes = Vec::from_iter((0..nodes).map(|number| {
        json!({"metadata": {"name": format!("node-{number}")}, "status": {"allocatable": {"ephemeral-storage": "180Gi"}}})
    }));
    ApiServer::start(move |request| match request.of_kubelet() {
        Some((_, "configz")) => Reply::Json(json!({"kubeletconfig": {}})),
        Some((node, _)) => {
            std::thread::sleep(TIME_OF_A_SUMMARY);
            Reply::Text(summaries[node["node-".len()..].parse::<usize>().unwrap()].clone())
        }
        None if request.path.ends_with("/nodes") => request.page_of(&all_nodes),
        None if !request.path.ends_with("/pods") => request.page_of(&[]),
        None => {
            let page = request.query.get("continue").map_or(0, |token| token.parse().unwrap());
            Reply::Text(pages[page].clone())
        }
    })
}

pub fn run() {
    let server = serve(NODES);
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&kubeconfig, server.kubeconfig()).unwrap();
    let run = |argv: &[&str]| {
        let mut command = Command::new(argv[0]);
        command.args(&argv[1..]).env("KUBECONFIG", kubeconfig.path()).stdout(Stdio::null());
        let output = command.output().unwrap_or_else(|error| panic!("{}: {error}", argv[0]));
        let printed = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(output.status.success() && !printed.contains("warning"), "{printed}");
        printed
    };
    let mut printed = String::new();
    let top = [&TIME[..], &[binary(), "top", "-A"]].concat();
    let ours = seconds(|| printed = run(&top));
    let by_hand = seconds(|| {
        for node in 0..NODES {
            run(&[
                "kubectl",
                "get",
                "--raw",
                &format!("/api/v1/nodes/node-{node}/proxy/stats/summary"),
            ]);
        }
    });
    let share = ours / by_hand;
    row(
        "`top -A` on 500 nodes and 15,000 pods",
        "at most a tenth of the baseline",
        [at_most(share, 0.1, format!("{ours:.2} s, {share:.3}x")), same_code()],
        &format!("{by_hand:.1} s for a loop of `kubectl get --raw`"),
    );
    let megabytes = peak_megabytes(&printed);
    let memory = at_most(megabytes, 200.0, format!("{megabytes:.0} MB"));
    row("Memory of that `top -A`", "under 200 MB", [memory, same_code()], "");
}

/// Observes one round of a cluster and opens the result. Returns the seconds and the megabytes.
fn observe_and_open(nodes: usize) -> (f64, f64) {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("kubeconfig"), serve(nodes).kubeconfig()).unwrap();
    let mut megabytes = 0_f64;
    let time = seconds(|| {
        for arguments in ["observe -A --for 1ms --out seen.json", "report seen.json"] {
            let mut command = Command::new(TIME[0]);
            command.args(&TIME[1..]).arg(binary()).args(arguments.split(' '));
            command.current_dir(&directory).env("KUBECONFIG", "kubeconfig").stdout(Stdio::null());
            let output = command.output().unwrap();
            let printed = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success() && !printed.contains("missed_data"), "{printed:.2000}");
            megabytes = megabytes.max(peak_megabytes(&printed));
        }
    });
    (time, megabytes)
}

pub fn observe() {
    let [small, large] = [NODES, NODES * 10].map(observe_and_open);
    for (title, unit, small, large) in [
        ("`observe` of 150,000 pods, and `report` of its result", "s", small.0, large.0),
        ("Memory of those", "MB", small.1, large.1),
    ] {
        let growth = large / small;
        let cell = at_most(growth, 12.0, format!("{large:.1} {unit}, {growth:.1}x"));
        row(
            title,
            "at most 12x the baseline",
            [cell, same_code()],
            &format!("{small:.1} {unit} for 15,000"),
        );
    }
}
