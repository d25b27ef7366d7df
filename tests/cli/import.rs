//! Tests of `init --from`, which writes a workload from manifests.

mod compose;
mod life;
mod secrets;
mod several_pods;

use serde_json::Value;

use crate::support::Sandbox;

/// Runs `init --from` on `text`, and returns the workload and the warnings.
pub fn import(text: &str, flags: &str) -> (Value, Vec<String>) {
    let ran = Sandbox::new().pipe(text, &format!("init --from - --out - {flags}")).exits(0);
    let workload: toml::Table = ran.stdout.parse().unwrap();
    let warnings = ran.stderr.lines().filter(|line| line.starts_with("warning"));
    (serde_json::to_value(workload).unwrap(), warnings.map(String::from).collect())
}

/// Runs `init --from` on `file`, and returns the workload. Nothing with `FAKE` in it may come out.
#[track_caller]
fn import_from(sandbox: &Sandbox, file: &str) -> Value {
    sandbox.run(&format!("init --from {file}")).exits(0).never_shows("FAKE");
    let text = sandbox.read("layersize.toml");
    assert!(!text.contains("FAKE"), "{text}");
    serde_json::to_value(text.parse::<toml::Table>().unwrap()).unwrap()
}

fn object(kind: &str, name: &str, fields: &str) -> String {
    format!("---\napiVersion: v1\nkind: {kind}\nmetadata: {{name: {name}}}\n{fields}\n")
}

fn pod(spec: &str) -> String {
    format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: p}}\nspec: {spec}\n")
}

#[test]
fn probes_become_ready_and_a_server_has_a_place_for_its_load() {
    let manifest = pod("{initContainers: [{name: proxy, image: p, restartPolicy: Always, \
        startupProbe: {tcpSocket: {port: 9}}}], containers: [{name: web, image: w, \
        ports: [{name: http, containerPort: 81}], readinessProbe: {httpGet: {path: /up, port: http}}}]}");
    let custom = "{apiVersion: example.com/v1, kind: Cache, metadata: {name: p}, spec: {image: c, resources: {}}}";
    let ran = Sandbox::new().pipe(&format!("{manifest}---\n{custom}"), "init --from - --out -");
    let ran = ran.exits(0).says("Cache/p: only its operator knows its whole pod");
    let ran = ran.prints("init = \"sidecar\"").prints("startup = { tcp = 9 }");
    let ran = ran.prints("wait = \"quiet\"").prints("`no_load`").says("Add a load step");
    ran.prints(r#"ready = { http = "/up", port = 81 }"#).prints("YOUR LOAD GOES HERE");
}

#[test]
fn malformed_or_huge_manifests_get_a_clear_error_and_no_file() {
    let one = pod("{containers: [{name: a, image: i}]}");
    let doubling: String =
        (1..40).map(|n| format!(",{{name: V{n}, value: '$(V{0})$(V{0})'}}", n - 1)).collect();
    let container = |keys: &str| pod(&format!("{{containers: [{{name: a, image: i, {keys}}}]}}"));
    for (text, cause) in [
        (String::new(), "holds no pod"),
        ("a: [".to_owned(), "line 1"),
        (pod("{containers: 5}"), "`containers` must be a list of maps"),
        (pod("{containers: [{name: a}]}"), "container a: `image` is missing"),
        (container("command: run"), "`command` must be a list of strings"),
        (container("volumeMounts: [{name: v, mountPath: /v}]"), "not among the pod's volumes"),
        (container("resources: {limits: {memory: 1GB}}"), "its memory limit"),
        (container(&format!("env: [{{name: V0, value: x}}{doubling}]")), "more than 1 MiB"),
        (vec![one.as_str(); 5000].join("---\n"), "5000 containers"),
        (one.clone() + &"#".repeat(17 << 20), "16"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("app.yaml", text);
        sandbox.run("init --from app.yaml").exits(2).says("app.yaml").says(cause);
        assert_eq!(sandbox.files_in(""), ["app.yaml"]);
    }
}
