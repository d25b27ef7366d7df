//! `report --format pull-request`, and the node capacity that it leads with.

use std::fs;

use serde_json::json;

use crate::apply::generator;
use crate::support::{Sandbox, source};

const GIB: u64 = 1 << 30;
const DESCRIBE: &str = "report r.json --format pull-request";

/// With `r.json` sized again under the shipped workload, after one replacement in that.
fn with_shipped_workload(old: &str, new: &str) -> Sandbox {
    let sandbox = Sandbox::with_stand_in_result();
    let workload = fs::read_to_string(source("workloads/lean-open-problems.toml")).unwrap();
    assert!(workload.contains(old));
    sandbox.write("w.toml", workload.replace(old, new));
    let resized = sandbox.run("report r.json --workload w.toml --format json").exits(0);
    sandbox.write("r.json", resized.stdout);
    sandbox
}

/// Adds `NAME.json`: the same result at another pin and kind, with a copy-up of that many GB.
fn add_result(sandbox: &Sandbox, name: &str, pin: &str, kind: &str, gigabytes: u64) {
    let mut result = sandbox.json("r.json");
    result["pin"] = pin.into();
    result["variables"]["kind"] = kind.into();
    let agent = &mut result["services"][0];
    agent.as_object_mut().unwrap().remove("request_bytes");
    let bytes = gigabytes * 1_000_000_000;
    agent["tails"][0]["bytes"] = json!({"on_disk": bytes, "size_rw": bytes});
    sandbox.write(&format!("{name}.json"), result.to_string());
}

#[track_caller]
fn assert_short(description: &str) {
    let folded = regex_lite::Regex::new(r"(?s)</summary>.*?</details>").unwrap();
    let words = folded.replace_all(description, "").split_whitespace().count();
    let lines = description.lines().count();
    assert!(words < 600 && lines < 110, "{words} words and {lines} lines:\n{description}");
}

#[test]
fn the_shipped_workloads_description_is_short_and_in_order() {
    let sandbox = with_shipped_workload("", "");
    sandbox.write("g.py", generator("0", "8"));
    let description = sandbox.run(&format!("{DESCRIBE} --against g.py")).exits(0).stdout;
    assert_short(&description);
    let mut rest = description.split("<details>").next().unwrap();
    for part in [
        "Sandboxes with no ephemeral-storage request were evicted",
        "| AGENT_EPHEMERAL_STORAGE_GIB | agent | 0 | 1Gi | TOO LOW |",
        "| agent | lake build Submission.Spec",
        "- agent, submission at the cap: 104.86 MB, declared. The harness refuses a larger one.",
        "- agent: 2 x (",
        "- comparator: a node holds 7 pods at 8Gi each, reserving 56Gi of its 180Gi.",
        "- The reservation of 56Gi and 100 GB of images fit on the 200Gi disk.",
        "A Kueue queue needs 9Gi",
        "The images, which the kubelet does not charge",
        "No rendering has shown",
    ] {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("{part:?} in:\n{description}")).1;
    }
}

#[test]
fn a_larger_request_that_stays_is_the_one_that_is_counted() {
    let sandbox = with_shipped_workload("", "");
    sandbox.write("kept.py", generator("20", "8"));
    let flags = "--against kept.py --samples 200";
    sandbox
        .run(&format!("{DESCRIBE} {flags}"))
        .exits(0)
        .prints("Nothing changes")
        .never_shows("were evicted")
        .prints("agent: a node holds 7 pods at 20Gi each, reserving 140Gi of its 180Gi.")
        .prints("do not fit on the 200Gi disk: raise karpenterNodeDataVolumeSize to 260Gi.")
        .prints("needs 5600Gi of ephemeral-storage quota for 200 samples");
    let json = sandbox.run(&format!("report r.json {flags} --format json")).exits(0).json();
    assert_eq!(json["capacity"]["quota_bytes"], 5600 * GIB);
    assert_eq!(json["capacity"]["services"][0]["reserved_bytes"], 140 * GIB);
}

#[test]
fn pods_are_counted_by_the_memory_that_the_file_ships() {
    let sandbox = with_shipped_workload("", "");
    for (file, service) in
        [("v.yaml", "{resources: {limits: {memory: 16Gi}}}"), ("compose.yaml", "{mem_limit: 16g}")]
    {
        sandbox.write(file, format!("services: {{default: {service}, comparator: {service}}}"));
        sandbox.run(&format!("{DESCRIBE} --against {file}")).prints("agent: a node holds 14 pods");
    }
}

#[test]
fn an_unmeasured_container_counts_with_its_pod() {
    let sandbox = Sandbox::with_stand_in_result();
    let sized = |name, size| {
        format!(
            "{{name: {name}, image: i, resources: {{requests: {{ephemeral-storage: {size}}}}}}}"
        )
    };
    let containers = [sized("agent", "1Mi"), sized("proxy", "3Gi"), sized("comparator", "2Gi")];
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}";
    sandbox.write("pod.yaml", format!("{pod}\nspec: {{containers: [{}]}}", containers.join(", ")));
    let json = sandbox.run("report r.json --against pod.yaml --format json").exits(0).json();
    assert_eq!(json["capacity"]["quota_bytes"], (1 + 3 + 2) * GIB);
}

#[test]
fn only_a_proved_edit_is_said_to_be_verified_by_rendering() {
    const CLAIM: &str = "verified by rendering";
    let sandbox = Sandbox::with_stand_in_result();
    // The chart gives each constant to a pod. In the second, the agent's also sets a label.
    let pod = |name: &str, constant: &str, label: &str| {
        format!(
            "echo \"{{apiVersion: v1, kind: Pod, metadata: {{name: {name}, labels: {{a: '{label}'}}}}, \
             spec: {{containers: [{{name: {name}, image: i, resources: {{requests: \
             {{ephemeral-storage: $(sed -n 's/^{constant}.* = //p' \"$1\")Gi}}}}}}]}}}}\"; echo ---\n"
        )
    };
    let comparator = pod("comparator", "COMPARATOR", "");
    sandbox.write("chart", pod("agent", "AGENT", "") + &comparator);
    sandbox.write("odd-chart", pod("agent", "AGENT", "$(head -1 \"$1\")") + &comparator);
    let describe = |flags: &str| sandbox.run(&format!("{DESCRIBE} {flags}")).exits(0);

    sandbox.write("g.py", generator("0", "0"));
    describe("").never_shows(CLAIM);
    describe("--against g.py").never_shows(CLAIM);
    describe("--against g.py --render 'sh chart {}'").prints(CLAIM);
    describe("--against g.py --render 'sh odd-chart {}'")
        .never_shows(CLAIM)
        .prints("apply refuses this edit");
    assert_eq!(sandbox.read("g.py"), generator("0", "0"));
    sandbox.write("g.py", generator("1", "1"));
    describe("--against g.py --render 'sh chart {}'").never_shows(CLAIM).prints("There is no edit");
}

#[test]
fn a_doubt_and_a_failure_are_never_folded() {
    let sandbox = Sandbox::with_stand_in_result();
    sandbox.edit_json("r.json", |result| {
        result["services"][0]["sampling"]["on_disk"]["longest_gap_ms"] = 19_000.into();
        result["services"][1]["failure"] =
            json!({"kind": "timeout", "message": "timed out", "output": ""});
    });
    let description = sandbox.run(DESCRIBE).exits(0).stdout;
    let above_the_sizing = description.split("### Sizing").next().unwrap();
    for part in ["9 s apart", "No recommendation for comparator: timed out"] {
        assert!(above_the_sizing.contains(part), "{description}");
    }
}

#[test]
fn any_order_of_the_results_gives_the_same_bytes() {
    let sandbox = with_shipped_workload("", "");
    sandbox.write("g.py", generator("0", "0"));
    add_result(&sandbox, "a", "aaaaaaaaaaaa", "agent", 7);
    add_result(&sandbox, "b", "bbbbbbbbbbbb", "agent", 7);
    add_result(&sandbox, "c", "aaaaaaaaaaaa", "agent_corpus", 6);
    let orders = ["r.json a.json b.json c.json", "c.json b.json r.json a.json"];
    for command in [
        "report @ --details --plot p.svg",
        "report @ --format markdown --against g.py",
        "report @ --format pull-request --against g.py",
        "check @ --against g.py",
        "apply @ --to g.py --dry-run",
    ] {
        let [first, second] = orders.map(|order| {
            let ran = sandbox.run(&command.replace('@', order));
            (ran.stdout, ran.stderr, sandbox.read("p.svg"))
        });
        assert!(!first.0.is_empty() && first == second, "{command}");
    }
    let ran = sandbox.run(&format!("report {} --format pull-request --against g.py", orders[1]));
    assert_short(&ran.stdout);
    assert_eq!(ran.stdout.matches("| 14Gi (largest) |").count(), 1, "{}", ran.stdout);
    let json = sandbox.run(&format!("report {} --format json", orders[1])).exits(0).json();
    let pins = json["results"].as_array().unwrap().iter().map(|result| &result["pin"]);
    assert_eq!(
        Vec::from_iter(pins),
        ["aaaaaaaaaaaa", "bbbbbbbbbbbb", "67338a157bbb", "aaaaaaaaaaaa"]
    );
}

#[test]
fn without_images_a_node_holds_the_measured_ones_for_each_pin() {
    let sandbox = with_shipped_workload("images = \"100GB\"", "pins = 4");
    let capacity = sandbox.json("r.json")["capacity"].take();
    let measured = capacity["measured_images_bytes"].as_u64().unwrap();
    assert!(measured > 0 && capacity["node"]["images"] == 4 * measured, "{capacity}");
}

#[test]
fn the_fit_is_unknown_where_a_cluster_gave_no_sizes() {
    let sandbox = Sandbox::with_stand_in_result();
    sandbox.edit_json("r.json", |result| {
        result["node"]["images"] = json!(null);
        for service in result["services"].as_array_mut().unwrap() {
            service["image_bytes"] = 0.into();
            service["image_layers"] = json!({"digests": [], "sizes": []});
            service["node"] = json!({"name": "n", "container_runtime": "containerd"});
        }
    });
    sandbox.run(DESCRIBE).exits(0).prints("on the 200Gi disk is unknown");
}

#[test]
fn a_background_is_kept_whole_and_stays_text() {
    let long = "Evicted. ".repeat(200);
    let background = format!("background = \"\"\"\n{long}\n\n- @team <b>\n");
    let sandbox = with_shipped_workload("background = \"\"\"\n", &background);
    let ran = sandbox.run(DESCRIBE).exits(0).prints(long.trim());
    ran.prints("\n\n\\- @&#8203;team &lt;b&gt;");
}
