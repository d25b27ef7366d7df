//! Quotas, LimitRanges, admission rules and other people's NetworkPolicies.

use serde_json::json;

use super::support::*;
use crate::support::MIB;

#[test]
#[ignore = "needs lab/cluster"]
fn each_refusal_names_the_flag_that_helps_until_the_pod_is_admitted() {
    let sandbox = with_service(&format!("env = {{ A = 'b' }}\n{TRIVIAL}"));
    let mut flags = "--namespace demanding".to_owned();
    for (flag, value) in [
        ("--storage-request", "50Mi"),
        ("--label", "team=a"),
        ("--annotation", "owner=b"),
        ("--cpu", "100m"),
    ] {
        measure(&sandbox, &flags, 2).0.says(&format!(". {flag} "));
        flags += &format!(" {flag} {value}");
    }
    measure(&sandbox, &flags, 0).0.says("with --cpu as its limit");
}

#[test]
#[ignore = "needs lab/cluster"]
fn a_pod_opts_out_of_autoscalers_and_meshes_and_gets_no_cpu_limit_unasked() {
    let sandbox = with_service(NAP);
    let running = spawn(&sandbox, "--cpu 10m --annotation linkerd.io/inject=ingress");
    running.wait_for("s: nap");
    let pod = pod_of(&running);
    let annotations = &pod["metadata"]["annotations"];
    assert_eq!(annotations["karpenter.sh/do-not-disrupt"], "true");
    assert_eq!(annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"], "false");
    assert_eq!(annotations["linkerd.io/inject"], "ingress");
    assert_eq!(pod["metadata"]["labels"]["sidecar.istio.io/inject"], "false");
    for list in ["initContainers", "containers"] {
        let resources = &pod["spec"][list][0]["resources"];
        assert_eq!(
            [&resources["requests"]["cpu"], &resources["limits"]["cpu"]],
            [&json!("10m"), &json!(null)]
        );
    }
    running.signal(rustix::process::Signal::TERM);
    finish(running, 143);
}

#[test]
#[ignore = "needs lab/cluster"]
fn a_lowered_limit_is_told_and_the_service_stops_by_it() {
    let sandbox = with_service("steps = [{ name = 'a', run = 'head -c 30M /dev/zero >/tmp/f' }]");
    let (ran, service) = measure(&sandbox, "--namespace autopilot", 2);
    assert_eq!(service["failure"]["kind"], "size_cap");
    ran.says("lowered its ephemeral-storage limit to 16Mi").says("--storage-request raises it");
    let (_, service) = measure(&sandbox, "--namespace autopilot --storage-request 100Mi", 0);
    assert!(service["on_disk"]["peak"].as_u64() > Some(30 * MIB));
}

#[test]
#[ignore = "needs lab/cluster"]
fn an_added_container_is_told_and_leaves_the_network_in_doubt() {
    let sandbox = with_service(TRIVIAL);
    let flags = "--namespace autopilot --label mesh=yes";
    measure(&sandbox, flags, 2).0.says("proxy may be a mesh's proxy").never_shows("s: a\n");
    let (ran, _) = measure(&sandbox, &format!("{flags} --allow-network"), 0);
    ran.says("admission added the container proxy");
}

#[test]
#[ignore = "needs lab/cluster"]
fn another_policy_that_grants_the_pod_egress_is_named() {
    let sandbox = with_service(TRIVIAL);
    let selector = json!({"matchExpressions": [{"key": "dns", "operator": "Exists"}]});
    let spec = json!({"podSelector": selector, "policyTypes": ["Egress"], "egress": [{"ports": [{"port": 53}]}]});
    let metadata = json!({"name": "allow-dns", "namespace": "guest"});
    let policy = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": spec});
    sandbox.write("policy.json", policy.to_string());
    kubectl(&format!("apply -f {}", sandbox.path("policy.json").display()));
    let (ran, _) = measure(&sandbox, "--label dns=yes", 2);
    ran.says("the NetworkPolicy allow-dns grants the pod egress").says("--allow-network");
    measure(&sandbox, "", 0);
    kubectl("-n guest delete networkpolicy allow-dns");
}
