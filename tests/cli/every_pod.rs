//! The gate misses no pod: `unsized_pod`, `--also`, `--all-pods` and `unread_constant`.

use std::fs;

use crate::support::{Sandbox, source};

const GIB: u64 = 1 << 30;
const THREE_AGENTS: &str = "services:
  default: {image: layersize-stand-in:LeanOpenProblems_agent_0.0.1_fc_67338a157bbb, resources: {limits: {memory: 32Gi}, requests: {ephemeral-storage: 1Gi}}}
  agent-1: {image: layersize-stand-in:LeanOpenProblems_agent_0.0.1_fc_67338a157bbb, resources: {limits: {memory: 32Gi}}}
  agent-2: {image: layersize-stand-in:LeanOpenProblems_agent_0.0.1_fc_67338a157bbb, resources: {limits: {memory: 32Gi}}}
  comparator: {resources: {limits: {memory: 32Gi}, requests: {ephemeral-storage: 1Gi}}}
";
const BOTH: &str = "--also agent=agent-1 --also agent=agent-2";

fn deployment(name: &str, container: &str, resources: &str) -> String {
    format!(
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: {name}}}\nspec:\n  selector: {{}}\n  \
         template: {{spec: {{containers: [{{name: {container}, image: 'web:1', resources: {resources}}}]}}}}\n---\n"
    )
}

#[test]
fn a_pod_with_no_request_and_no_result_gets_the_flags_that_mend_it() {
    let sandbox = Sandbox::with_stand_in_result();
    sandbox.write("v.yaml", THREE_AGENTS);
    let ran = sandbox.run("check r.json --against v.yaml --format json").exits(2);
    assert_eq!(ran.warnings(), ["unsized_pod", "unsized_pod"]);
    ran.says("--also agent=agent-1").says("--also agent=agent-2");
    assert!(sandbox.run("report r.json --against v.yaml --format json").warns_of("unsized_pod"));
    sandbox.run("apply r.json --to v.yaml").exits(2).raises("unsized_pod");

    assert_eq!(sandbox.mends("v.yaml", BOTH).matches("ephemeral-storage: 1Gi").count(), 4);
    let ran = sandbox.run("check r.json --against v.yaml --all-pods --format json").exits(0);
    assert!(ran.warnings().is_empty());
}

#[test]
fn further_places_count_towards_the_quota_at_what_each_ships() {
    let sandbox = Sandbox::with_stand_in_result();
    let larger = "agent-2: {resources: {requests: {ephemeral-storage: 5Gi}}} #";
    sandbox.write("v.yaml", THREE_AGENTS.replace("agent-2:", larger));
    let quota = |flags: &str| {
        let ran = sandbox.run(&format!("report r.json --samples 10 --format json {flags}"));
        ran.exits(0).json()["capacity"]["quota_bytes"].as_u64().unwrap() / GIB
    };
    assert_eq!(quota(""), 20);
    assert_eq!(quota(BOTH), 40);
    assert_eq!(quota(&format!("{BOTH} --against v.yaml")), 80);
    // A key that names a place a second time adds no pod, and a pod with no result counts too.
    assert_eq!(quota("--also agent=.services.default --against v.yaml"), 70);
    assert_eq!(quota("--also agent=comparator --against v.yaml"), 70);
    // The pods that `pods_per_sample` counts already are not counted twice.
    sandbox.edit_json("r.json", |r| r["services"][0]["policy"]["pods_per_sample"] = 3.into());
    assert_eq!(quota(BOTH), 40);
}

#[test]
fn a_workloads_also_may_name_places_that_a_file_lacks_and_the_flag_may_not() {
    let sandbox = Sandbox::with_stand_in_result();
    let workload = fs::read_to_string(source("workloads/lean-open-problems.toml")).unwrap();
    sandbox.write("w.toml", workload.replace("# also =", "also ="));
    sandbox.write("v.yaml", THREE_AGENTS);
    assert_eq!(sandbox.mends("v.yaml", "--workload w.toml").matches(": 1Gi").count(), 4);

    sandbox.write("v.yaml", THREE_AGENTS.replace("agent-2", "# agent-2"));
    sandbox.run("apply r.json --to v.yaml --workload w.toml").exits(0).raises("not_in_file");
    sandbox.refuses("v.yaml", BOTH, "there is no `services.agent-2`");
    sandbox.refuses("v.yaml", "--also agnet=agent-1", "did you mean `agent`?");
}

#[test]
fn also_reaches_constants_compose_services_and_containers() {
    let sandbox = Sandbox::with_web_result();
    let two_deployments = deployment("a", "web", "{}") + &deployment("b", "worker", "{}");
    for (file, text, key) in [
        ("g.py", "COMPARATOR_EPHEMERAL_STORAGE_GIB = 0\nWORKER_GIB = 0\n", "WORKER_GIB"),
        ("compose.yaml", "services: {web: {cpus: 1}, b: {cpus: 1}}", "b --key web=web"),
        ("v.yaml", "resources: {}\nb: {resources: {}}", ".b --accept unrendered"),
        ("m.yaml", &two_deployments, "worker"),
        ("m.yaml", &two_deployments, "Deployment/b"),
        ("m.yaml", &two_deployments, "Deployment/b/worker"),
    ] {
        sandbox.write(file, text);
        let mended = sandbox.mends(file, &format!("--also web={key}"));
        assert_eq!(mended.matches("1Gi").count() + mended.matches("= 1").count(), 2, "{mended}");
    }
}

#[test]
fn all_pods_needs_no_result_and_exits_1_only_for_what_apply_can_mend() {
    let sandbox = Sandbox::with_web_result().env("GITHUB_ACTIONS", "true");
    let sized = "{requests: {ephemeral-storage: 1Gi}}";
    let check = |text: &str, results: &str| {
        sandbox.write("m.yaml", text);
        sandbox.run(&format!("check {results} --all-pods --against m.yaml"))
    };
    check(&deployment("a", "web", sized), "").exits(0).prints("Deployment/a");
    check(&deployment("a", "web", "{limits: {ephemeral-storage: 1Gi}}"), "").exits(0);
    check(&deployment("a", "web", "{requests: {ephemeral-storage: 0}}"), "").exits(2);
    let bare = deployment("a", "web", "{}");
    check(&bare, "").exits(2).prints("::error file=m.yaml,line=6").raises("missing");
    check(&bare, "r.json").exits(1);
    let with_another = bare + &deployment("b", "worker", "{}");
    check(&with_another, "r.json").exits(2).says("--also web=Deployment/b/worker");
    check(&with_another, "r.json --also web=Deployment/b/worker").exits(1);
    sandbox.run("check --against m.yaml").exits(2).says("RESULT");
}

#[test]
fn all_pods_never_passes_a_file_that_it_cannot_see_into() {
    let sandbox = Sandbox::new();
    let sized = "x-k8s: {resources: {requests: {ephemeral-storage: 1Gi}}}";
    for (file, text, cause) in [
        ("g.py", "X = 1".to_owned(), "sees no pod"),
        ("v.yaml", "resources: {}\nservices: {http: {port: 80}}".to_owned(), "[unrendered]"),
        ("m.yaml", deployment("a", "web", "{}").replace("selector", "other"), "looks like a patch"),
        ("compose.yaml", format!("include: [a.yaml]\nservices: {{a: {{{sized}}}}}"), "`include`"),
    ] {
        sandbox.write(file, text);
        sandbox.run(&format!("check --all-pods --against {file}")).exits(2).says(cause);
    }
}

#[test]
fn the_charts_own_default_pod_is_not_missed() {
    let sandbox = Sandbox::new();
    let resources = "resources: {requests: {ephemeral-storage: 1Gi}}";
    for (file, services, code) in [
        ("compose.yaml", format!("only: {{x-k8s: {{{resources}}}}}"), 2),
        ("compose.yaml", format!("only: {{x-default: true, x-k8s: {{{resources}}}}}"), 0),
        ("v.yaml", format!("only: {{image: a, dnsRecord: true, {resources}}}"), 2),
        ("v.yaml", format!("only: {{image: a, {resources}}}, default: null"), 0),
    ] {
        sandbox.write(file, format!("services: {{{services}}}"));
        let ran = sandbox.run(&format!("check --all-pods --against {file}")).exits(code);
        assert_eq!(ran.stderr.contains("the agent-env chart adds its own"), code == 2);
    }
}

#[test]
fn a_constant_that_nothing_reads_gets_a_warning_and_no_advice_to_lower_it() {
    let sandbox = Sandbox::with_stand_in_result();
    sandbox
        .write("g.py", "AGENT_EPHEMERAL_STORAGE_GIB = 20\nCOMPARATOR_EPHEMERAL_STORAGE_GIB = 8\n");
    let ran = sandbox.run("check r.json --against g.py --format json").exits(0);
    assert_eq!(ran.warnings(), ["unread_constant", "unread_constant"]);
    for command in [
        "check r.json --against g.py",
        "apply r.json --to g.py",
        "report r.json --against g.py",
        "report r.json --against g.py --format pull-request",
    ] {
        let ran = sandbox.run(command).exits(0).says("Pass --render");
        ran.never_shows("allow-lower").never_shows("far above").never_shows("would do");
    }
}

#[test]
fn another_charts_services_are_not_taken_for_agent_envs() {
    let sandbox = Sandbox::with_web_result();
    sandbox.write("v.yaml", "services: {web: {image: 'web:1', replicas: 3}}");
    sandbox.refuses("v.yaml", "--key web=web", "[unrendered]");
}

#[test]
fn a_compose_variables_default_is_the_image_that_ships() {
    let sandbox = Sandbox::with_web_result();
    let request = "x-k8s: {resources: {requests: {ephemeral-storage: 1Gi}}}";
    for (image, code) in
        [("web:${TAG:-1}", 0), ("web:${TAG}", 0), ("web:${TAG:-2}", 2), ("${IMAGE:-other:1}", 2)]
    {
        sandbox.write(
            "compose.yaml",
            format!("services: {{default: {{image: '{image}', {request}}}}}"),
        );
        let ran = sandbox.run("check r.json --against compose.yaml --key web=default").exits(code);
        assert_eq!(ran.stderr.contains("[other_image]"), code == 2);
    }
}
