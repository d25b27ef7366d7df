//! `top` and `du` on a real node. The conformance suite has the other ways to fill one.

use serde_json::{Value, json};

use super::support::{IMAGE, kubeconfig, kubectl, made_by};
use crate::support::{MIB, Sandbox, number, source, wait_until};

fn as_user(context: &str) -> Sandbox {
    let sandbox = Sandbox::new().env("KUBECONFIG", "kubeconfig");
    let config =
        kubeconfig().replace("current-context: lab", &format!("current-context: {context}"));
    sandbox.write("kubeconfig", config);
    sandbox
}

/// Starts a pod that has a directory of the node's disk at /data, and waits for its script to end.
fn start(sandbox: &Sandbox, name: &str, script: &str) -> String {
    let directory = format!("{}/disk/{name}", std::env::var("LAB_CLUSTER").unwrap());
    let container = json!({
        "name": "main", "image": IMAGE, "command": ["sh", "-c", format!("{script}; touch /done; exec sleep 9999")],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "readinessProbe": {"exec": {"command": ["ls", "/done"]}, "periodSeconds": 1},
    });
    let volume =
        json!({"name": "data", "hostPath": {"path": directory, "type": "DirectoryOrCreate"}});
    let spec =
        json!({"terminationGracePeriodSeconds": 1, "containers": [container], "volumes": [volume]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
    sandbox.write("pod.json", pod.to_string());
    kubectl(&format!("create -f {}", sandbox.path("pod.json").display()));
    kubectl(&format!("wait --for=condition=Ready pod/{name} --timeout=3m"));
    directory
}

fn has_a_job(pid: u32) -> bool {
    kubectl("get jobs -A -o json").contains(&format!("\"layersize.pid\": \"{pid}\""))
}

fn du(sandbox: &Sandbox, flags: &str) -> Value {
    let ran =
        sandbox.run(&format!("du lab --format json {flags}")).exits(0).says("Creating the Job");
    assert!(made_by(ran.pid).is_empty() && !has_a_job(ran.pid));
    ran.json()
}

#[test]
#[ignore = "needs lab/cluster"]
fn a_host_path_and_a_removed_file_are_traced_to_their_pods() {
    let sandbox = as_user("lab");
    let directory = start(&sandbox, "hoarder", "head -c 700M /dev/zero >/data/hoard");
    let account = du(&sandbox, "");
    let first = &account["entries"][0];
    assert_eq!((&first["kind"], &first["pod"]), (&json!("host_path"), &json!("hoarder")));
    assert_eq!(first["largest"][0]["path"], format!("{directory}/hoard"));
    assert_eq!(number(&first["bytes"]) / MIB, 700);
    wait_until("top to suspect the pod", || {
        let node = sandbox.run("top --node lab --format json").exits(0).json()["nodes"][0].take();
        node["cause"]["part"] == "other" && node["suspects"][0]["name"] == "hoarder"
    });

    start(
        &sandbox,
        "holder",
        "head -c 900M /dev/zero >/tmp/gone; exec 3</tmp/gone 4>>/tmp/gone; tail -f /dev/null & exec 4>&-; \
         rm /tmp/gone; head -c 9M /dev/zero >/tmp/kept",
    );
    let first = du(&sandbox, "")["entries"][0].take();
    assert_eq!((&first["kind"], &first["pod"]), (&json!("removed_but_open"), &json!("holder")));
    assert_eq!(first["largest"][0]["path"], "/tmp/gone");
    // The container's first process only reads the file.
    assert_eq!(first["process"], "tail");
    assert_eq!(first["also_open_in"], json!(["sleep of default/holder"]));

    let entries = du(&sandbox, "--pod default/holder")["entries"].take();
    let entries = entries.as_array().unwrap();
    assert!(entries.iter().all(|entry| entry["pod"] == "holder" || entry["image"] == IMAGE));
    let layer = entries.iter().find(|entry| entry["kind"] == "layer").unwrap();
    assert_eq!(
        (&layer["largest"][0]["path"], &layer["kubelet"]),
        (&json!("/tmp/kept"), &json!("charges"))
    );

    start(
        &sandbox,
        "crasher",
        "ls /data/ran || { touch /data/ran; head -c 300M /dev/zero >/lost; exit 1; }",
    );
    let first = du(&sandbox, "--pod default/crasher")["entries"][0].take();
    assert_eq!(first["kind"], "not_in_use");
    assert!(number(&first["bytes"]) >= 300 * MIB);
    kubectl("delete pods hoarder holder crasher");
    std::fs::remove_dir_all(directory).unwrap();
}

#[test]
#[ignore = "needs lab/cluster"]
fn a_refusal_names_what_helps_and_the_shipped_role_is_enough() {
    let guest = as_user("guest");
    guest.run("du lab").exits(2).says("du-role.yaml");
    as_user("lab").run("du lab -n restricted").exits(2).says("PodSecurity").says("give -n");
    as_user("lab").run("du lab --pod a/b").exits(2).says("has no pod a/b").never_shows("Creating");
    as_user("lab").run("du lab --image layersize-test:odd").exits(2).says("Give --image");

    kubectl("create namespace inspection");
    kubectl("-n inspection wait --for=create serviceaccount/default --timeout=2m");
    kubectl(&format!("-n inspection apply -f {}", source("docs/du-role.yaml")));
    kubectl("-n inspection create rolebinding du --role layersize-du --user guest");
    kubectl("create clusterrolebinding du --clusterrole layersize-du --user guest");
    assert_eq!(du(&guest, "-n inspection")["node"], "lab");
    kubectl("delete clusterrolebinding du");
    kubectl("delete namespace inspection --wait=false");
}

#[test]
#[ignore = "needs lab/cluster"]
fn nothing_stays_after_sigkill() {
    let sandbox = as_user("lab");
    let running = sandbox.spawn("du lab");
    let pid = running.pid();
    wait_until("the Job", || has_a_job(pid));
    running.signal(rustix::process::Signal::KILL);
    wait_until("the Job and its pod to go", || !has_a_job(pid) && made_by(pid).is_empty());
}
