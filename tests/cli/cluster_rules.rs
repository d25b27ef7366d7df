//! What a cluster would undo: pod-level resources, quotas, injected containers and a platform's cap.

use crate::manifests::{deployment, with_manifests};
use crate::support::Sandbox;

const SIZED: &str = "          resources: {requests: {ephemeral-storage: 1Gi}}\n";

fn replicated(count: u32, container: &str) -> String {
    deployment("a", container).replace("  selector:", &format!("  replicas: {count}\n  selector:"))
}

fn quota(spec: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: team}}, spec: {{{spec}}}}}\n"
    )
}

fn annotated(annotations: &str, container: &str) -> Sandbox {
    let metadata = format!("metadata: {{annotations: {{{annotations}}}, labels");
    with_manifests(&deployment("a", container).replace("metadata: {labels", &metadata))
}

fn warnings_of(sandbox: &Sandbox) -> Vec<String> {
    sandbox.run("check r.json --against m.yaml --format json").warnings()
}

#[test]
fn pod_level_resources_are_a_doubt() {
    let sandbox = with_manifests(&deployment("a", "      resources: {limits: {memory: 2Gi}}\n"));
    sandbox.run("apply r.json --to m.yaml").exits(2).prints("none -> 1Gi");
    assert_eq!(warnings_of(&sandbox), ["pod_level_resources"]);
    sandbox.run("check r.json --against m.yaml").exits(2).says("--accept pod_level_resources");
    sandbox.run("check r.json --against m.yaml --accept pod_level_resources").exits(0);
}

#[test]
fn an_edit_that_would_cost_a_pod_is_refused_under_each_spelling_of_a_quota() {
    for spelling in ["requests.ephemeral-storage", "ephemeral-storage", "limits.ephemeral-storage"]
    {
        let sandbox =
            with_manifests(&(replicated(4, "") + &quota(&format!("hard: {{{spelling}: 3Gi}}"))));
        sandbox.edit_json("r.json", |result| result["policy"]["limit"] = 1.into());
        let cause = format!(
            "ResourceQuota/team: all the replicas together come to 4Gi, and its {spelling} is 3Gi"
        );
        sandbox.refuses("m.yaml", "", &cause);
        sandbox.run("apply r.json --to m.yaml --accept over_quota").exits(0);
        assert_eq!(warnings_of(&sandbox), ["over_quota"]);
        sandbox.run("check r.json --against m.yaml").exits(2).says(&cause);
    }
}

#[test]
fn a_quota_counts_every_pod_in_its_namespace_and_scope() {
    let hard = "hard: {ephemeral-storage: 4Gi}";
    let pods = |count| replicated(count, SIZED);
    let other = deployment("b", &SIZED.replace("1Gi", "3Gi")).replace("name: web", "name: other");
    let autoscaler = "---\n{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: a}, \
        spec: {scaleTargetRef: {kind: Deployment, name: a}, maxReplicas: 9}}\n";
    let in_namespace = |text: String, name| {
        text.replacen("metadata: {", &format!("metadata: {{namespace: {name}, "), 1)
    };
    let selector = "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}";
    for (text, expected) in [
        (pods(3) + &quota(hard), vec![]),
        (pods(4) + &quota(hard), vec!["surge_over_quota"]),
        (
            pods(4).replace("  selector:", "  strategy: {type: Recreate}\n  selector:")
                + &quota(hard),
            vec![],
        ),
        (pods(2) + &other + &quota(hard), vec!["over_quota"]),
        (pods(1) + autoscaler + &quota(hard), vec!["over_quota"]),
        (in_namespace(pods(1), "ours") + autoscaler + &quota(hard), vec!["over_quota"]),
        (pods(1) + &in_namespace(autoscaler.into(), "ours") + &quota(hard), vec!["over_quota"]),
        (
            in_namespace(pods(1), "ours")
                + &in_namespace(autoscaler.into(), "theirs")
                + &quota(hard),
            vec![],
        ),
        (pods(9) + &quota(&format!("{hard}, scopes: [Terminating]")), vec![]),
        (pods(9) + &quota(&format!("{hard}, {selector}")), vec![]),
        (
            pods(9) + "      priorityClassName: high\n" + &quota(&format!("{hard}, {selector}")),
            vec!["over_quota"],
        ),
        (in_namespace(pods(9), "ours") + &in_namespace(quota(hard), "theirs"), vec![]),
        (in_namespace(pods(9), "ours") + &in_namespace(quota(hard), "ours"), vec!["over_quota"]),
    ] {
        assert_eq!(warnings_of(&with_manifests(&text)), expected, "{text}");
    }
}

#[test]
fn a_file_that_is_over_its_quota_may_still_be_lowered() {
    let text =
        replicated(4, &SIZED.replace("1Gi", "9Gi")) + &quota("hard: {ephemeral-storage: 3Gi}");
    let ran = with_manifests(&text).run("apply r.json --to m.yaml --allow-lower").exits(2);
    ran.prints("9Gi -> 1Gi").says("come to 4Gi");
}

#[test]
fn injected_containers_are_a_doubt_only_where_a_limit_caps_the_pod() {
    for switch in [
        "vault.hashicorp.com/agent-inject: 'true'",
        "sidecar.istio.io/inject: 'true'",
        "linkerd.io/inject: enabled",
        "gke-gcsfuse/volumes: 'true'",
    ] {
        let sandbox = annotated(switch, SIZED);
        assert_eq!(warnings_of(&sandbox), ["injected_containers"]);
        sandbox.run("check r.json --against m.yaml").exits(0);
        sandbox.edit_json("r.json", |result| result["policy"]["limit"] = 2.into());
        sandbox.refuses("m.yaml", "", "[injected_containers]");
    }
    assert_eq!(warnings_of(&annotated("linkerd.io/inject: disabled", SIZED)), [""; 0]);
    annotated("gke-gcsfuse/volumes: 'true', gke-gcsfuse/ephemeral-storage-limit: 50Mi", SIZED)
        .run("check r.json --against m.yaml")
        .exits(2)
        .says("limit of 50Mi");
}

#[test]
fn a_need_above_the_maximum_is_refused_and_not_cut() {
    let neighbour = format!("        - name: proxy\n          image: p\n{SIZED}");
    let sandbox = with_manifests(&deployment("a", &neighbour));
    let cap_at = |bytes: u64| {
        sandbox.edit_json("r.json", |result| result["policy"]["maximum"] = bytes.into())
    };
    cap_at(512 << 20);
    sandbox.refuses("m.yaml", "", "needs 1Gi, and `maximum` under [policy] is 512Mi");
    assert!(sandbox.run("report r.json --format json").exits(0).warns_of("above_maximum"));
    cap_at(1 << 30);
    sandbox.refuses("m.yaml", "", "the whole pod requests 2Gi");
    cap_at(2 << 30);
    sandbox.mends("m.yaml", "");
}

#[test]
fn a_key_that_kubernetes_does_not_know_is_a_doubt() {
    for (resources, key) in [
        ("{requests: {ephemeralStorage: 5Gi}}", "`resources.requests.ephemeralStorage`"),
        ("{ephemeral-storage: 5Gi}", "`resources.ephemeral-storage`"),
    ] {
        let sandbox =
            with_manifests(&deployment("a", &format!("          resources: {resources}\n")));
        sandbox.run("apply r.json --to m.yaml").exits(2).says(key);
        let ran = sandbox.run("check r.json --against m.yaml");
        ran.exits(2).says("--accept misspelled_resource");
    }
}

#[test]
fn a_charts_test_pod_gets_no_warning_and_fails_only_all_pods() {
    let hook = "---\n{apiVersion: v1, kind: Pod, metadata: {name: t, annotations: {helm.sh/hook: test}}, \
        spec: {containers: [{name: wget, image: busybox}]}}\n";
    let sandbox = with_manifests(&(deployment("a", SIZED) + hook));
    assert_eq!(warnings_of(&sandbox), [""; 0]);
    sandbox.run("check r.json --against m.yaml --all-pods").exits(2).says("Pod/t");
}
