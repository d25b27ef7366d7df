//! A repository with one of each kind is deployed, observed, mended and deployed again.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;

use super::support::{kubeconfig, kubectl};
use crate::support::{MIB, Sandbox, source, succeed, wait_until};

/// Each Deployment of tests/fixtures/repository, with the MiB that it writes and the request for that.
const EXPECTED: [(&str, u64, &str); 7] = [
    ("worker", 10, "64Mi"),
    ("prod-api", 40, "128Mi"),
    ("staging-api", 40, "128Mi"),
    ("site", 70, "192Mi"),
    ("blog", 100, "256Mi"),
    ("queue", 130, "320Mi"),
    ("mail", 160, "384Mi"),
];

const RENDER_ALL: &str = "set -e; cd repo
for file in plain/worker.yaml mail/mail.yaml; do echo ---; cat $file; done
for overlay in api/prod api/staging; do echo ---; kustomize build $overlay; done
helm template site charts/site
helm template blog charts/shared --values ../blog.yaml
helm template queue charts/shared --values ../queue.yaml";

fn shell(sandbox: &Sandbox, script: &str) -> String {
    succeed(Command::new("sh").args(["-c", script]).current_dir(sandbox.path("")))
}

/// Does the work of Flux's and Argo CD's controllers. Returns each Deployment's spec as the cluster has it.
fn deploy(sandbox: &Sandbox) -> BTreeMap<String, Value> {
    let spec_in =
        |file| serde_saphyr::from_str::<Value>(&sandbox.read(file)).unwrap()["spec"].take();
    sandbox.write("blog.yaml", spec_in("repo/flux/apps/blog.yaml")["values"].to_string());
    sandbox.write(
        "queue.yaml",
        spec_in("repo/argo/queue.yaml")["source"]["helm"]["values"].as_str().unwrap(),
    );
    sandbox.write("all.yaml", shell(sandbox, RENDER_ALL));
    kubectl(&format!("-n mended apply -f {}", sandbox.path("all.yaml").display()));
    kubectl("-n mended rollout status deployment --timeout=3m");
    let named = |mut object: Value| {
        (object["metadata"]["name"].as_str().unwrap().to_owned(), object["spec"].take())
    };
    listed("deployments").into_iter().map(named).collect()
}

fn listed(what: &str) -> Vec<Value> {
    let list: Value =
        serde_json::from_str(&kubectl(&format!("-n mended get {what} -o json"))).unwrap();
    list["items"].as_array().unwrap().clone()
}

#[test]
#[ignore = "needs lab/cluster, helm and kustomize"]
fn two_commands_give_every_pod_its_request_and_change_nothing_else() {
    let sandbox = Sandbox::new().env("KUBECONFIG", "kubeconfig");
    sandbox.write("kubeconfig", kubeconfig());
    succeed(
        Command::new("cp")
            .args(["-R", &source("tests/fixtures/repository")])
            .arg(sandbox.path("repo")),
    );
    shell(
        &sandbox,
        "cd repo && git init -q && git remote add origin https://git.invalid/repository",
    );
    kubectl("create namespace mended");
    let mut expected = deploy(&sandbox);
    let written: u64 = EXPECTED.iter().map(|(_, mebibytes, _)| mebibytes * MIB).sum();
    wait_until("the kubelet to read every pod", || {
        let top = sandbox.run("top -n mended --format json").exits(0).json();
        let pods = top["nodes"][0]["pods"].as_array().unwrap().iter();
        pods.filter_map(|pod| pod["used_bytes"].as_u64()).sum::<u64>() >= written
    });

    sandbox.run("observe -A -l part-of=repository --for 1s --out seen.json").exits(0);
    sandbox.run("apply seen.json --to repo --accept short_history").exits(0);

    for (name, _, request) in EXPECTED {
        let container = &mut expected.get_mut(name).unwrap()["template"]["spec"]["containers"][0];
        container["resources"]["requests"]["ephemeral-storage"] = request.into();
    }
    assert_eq!(deploy(&sandbox), expected);
    wait_until("only pods with a request to run", || {
        let pods = listed("pods --field-selector status.phase=Running");
        let has_one =
            |pod: &Value| pod["spec"]["containers"][0]["resources"]["requests"].is_object();
        pods.len() == EXPECTED.len() && pods.iter().all(has_one)
    });
    kubectl("delete namespace mended --wait=false");
}
