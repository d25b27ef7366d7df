//! `top` on a large cluster, which a stand-in for the API server plays.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::api_server::{ApiServer, Reply};
use crate::harness::{TIME, binary, peak_megabytes, seconds};
use crate::table::{at_most, row, same_code};

const NODES: usize = 500;
const PODS_PER_NODE: usize = 30;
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
    json!({
        "metadata": {"namespace": "evals", "name": name, "uid": name, "labels": {"app": "agent"}, "annotations": ballast(5000)},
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
fn serve() -> ApiServer {
    let text = |value: Value| Arc::<str>::from(value.to_string());
    let page_count = NODES * PODS_PER_NODE / PAGE_LENGTH;
    let pages = Vec::from_iter((0..page_count).map(|page| {
        let items = Vec::from_iter((page * PAGE_LENGTH..(page + 1) * PAGE_LENGTH).map(pod));
        let token = (page + 1 < page_count).then(|| (page + 1).to_string());
        text(json!({"metadata": {"continue": token}, "items": items}))
    }));
    let summaries = Vec::from_iter((0..NODES).map(summary).map(text));
    ApiServer::start(move |request| match request.of_kubelet() {
        Some((_, "configz")) => Reply::Json(json!({"kubeletconfig": {}})),
        Some((node, _)) => {
            std::thread::sleep(TIME_OF_A_SUMMARY);
            Reply::Text(summaries[node["node-".len()..].parse::<usize>().unwrap()].clone())
        }
        None => {
            let page = request.query.get("continue").map_or(0, |token| token.parse().unwrap());
            Reply::Text(pages[page].clone())
        }
    })
}

pub fn run() {
    let server = serve();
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
