//! Tests of `init --from`, which writes a workload from manifests.

use crate::support::Sandbox;

fn pod(spec: &str) -> String {
    format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: p}}\nspec: {spec}\n")
}

#[test]
fn probes_become_ready_and_a_server_has_a_place_for_its_load() {
    let manifest = pod("{initContainers: [{name: proxy, image: p, restartPolicy: Always, \
        startupProbe: {tcpSocket: {port: 9}}}], containers: [{name: web, image: w, \
        ports: [{name: http, containerPort: 81}], readinessProbe: {httpGet: {path: /up, port: http}}}]}");
    let custom = manifest.replace("kind: Pod", "kind: Rollout");
    let ran = Sandbox::new().pipe(&format!("{manifest}---\n{custom}"), "init --from - --out -");
    let ran = ran.exits(0).says("Rollout/p: it has containers");
    let ran = ran.prints("init = \"sidecar\"").prints("ready = { tcp = 9 }");
    ran.prints(r#"ready = { http = "/up", port = 81 }"#).prints("YOUR LOAD GOES HERE");
}

#[test]
fn a_url_with_a_password_in_a_manifest_is_not_copied() {
    let manifest = pod("{containers: [{name: web, image: w, env: [\
        {name: DB, value: 'postgres://user:hunter2@db/app'}, \
        {name: PW, valueFrom: {secretKeyRef: {name: cache, key: pw}}}, \
        {name: CACHE, value: 'redis://:$(PW)@cache'}]}]}");
    let ran = Sandbox::new().pipe(&manifest, "init --from - --out -");
    let ran = ran.exits(0).never_shows("hunter2").says("LAYERSIZE_SECRET_P_WEB_DB");
    ran.prints("redis://:{{secret_cache_pw}}@cache");
}

#[test]
fn a_url_with_a_password_in_a_compose_project_is_not_copied() {
    let sandbox = Sandbox::new();
    sandbox.write(".env", "A=postgres://user:hunter2@db/a\nAUTHOR=ada\n");
    sandbox.write("web.env", "B=postgres://user:hunter2@db/b\nMAX_TOKENS=4096\n");
    sandbox.write(
        "compose.yaml",
        "services:
          web:
            image: w
            env_file: web.env
            environment: [A, AUTHOR, 'C=postgres://user:hunter2@db/c']",
    );
    let ran = sandbox.run("init --from compose.yaml --out -").exits(0).never_shows("hunter2");
    ran.says("unless you set B, A, C").prints("\"4096\"").prints("\"ada\"");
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
