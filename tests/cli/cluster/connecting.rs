//! Finding the cluster.

use super::support::*;
use crate::support::{BINARY, Sandbox};

const LOOK: &str = "clean --on kubernetes --dry-run";

#[test]
fn a_cluster_that_cannot_be_found_is_explained_and_no_token_is_shown() {
    let sandbox = Sandbox::new().env("KUBECONFIG", "config");
    sandbox.run(LOOK).exits(2).says("there is no config: set KUBECONFIG");
    sandbox.write("config", "users: [{name: a, user: {token: hunter2}\n");
    sandbox.run(LOOK).exits(2).says("not a valid kubeconfig").never_shows("hunter2");
    sandbox.write("config", "contexts: [{name: only, context: {cluster: c}}]");
    sandbox.run(&format!("{LOOK} --context other")).exits(2).says("one of: only");
    sandbox.run("clean --namespace n").exits(2).says("need --on kubernetes");
    sandbox.run("run --image i --allow-network -- true").exits(2).says("needs --on kubernetes");
}

#[test]
#[ignore = "needs lab/cluster"]
fn credentials_come_from_a_plugin_in_any_file_of_kubeconfig() {
    let sandbox = with_service(TRIVIAL).env("KUBECONFIG", "first:missing:kubeconfig");
    let version = "client.authentication.k8s.io/v1";
    let user =
        format!("{{exec: {{apiVersion: {version}, command: ./plugin, interactiveMode: Never}}}}");
    sandbox.write("first", format!("users: [{{name: guest, user: {user}}}]"));
    let credential = format!(
        r#"{{"apiVersion": "{version}", "kind": "ExecCredential", "status": {{"token": "guest"}}}}"#
    );
    sandbox.write_script("plugin", &format!("echo '{credential}'"));
    sandbox.run(LOOK).exits(0).says("Context guest, namespace guest");
    sandbox.write_script("plugin", "echo hunter2; echo please log in >&2; exit 1");
    sandbox.run(LOOK).exits(2).says("please log in").never_shows("hunter2");
}

#[test]
#[ignore = "needs lab/cluster"]
fn in_a_pod_its_service_account_is_used() {
    let mut sandbox = Sandbox::new().env("KUBECONFIG", "none");
    sandbox =
        sandbox.env("KUBERNETES_SERVICE_HOST", "10.99.1.1").env("KUBERNETES_SERVICE_PORT", 443);
    let mount = "mount -t tmpfs none /run; d=/run/secrets/kubernetes.io/serviceaccount; mkdir -p $d
        printf guest >$d/token; printf quota >$d/namespace; cp $LAB_CLUSTER/certs/apiserver.crt $d/ca.crt; exec \"$@\"";
    sandbox.program =
        ["unshare", "--mount", "sh", "-ec", mount, "sh", BINARY].map(String::from).into();
    sandbox.run(LOOK).exits(0).says("Context in-cluster, namespace quota");
}
