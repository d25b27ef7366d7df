//! Compose files: editing and checking them, and `init --from`.

use serde_json::json;

use crate::import::import;
use crate::support::Sandbox;

const DEFAULT: &str = "--key web=default";

/// Each case is the edited text, with what the edit adds between `«` and `»`.
#[test]
fn the_request_goes_where_inspect_reads_it_and_every_other_byte_stays() {
    let sandbox = Sandbox::with_web_result();
    for case in [
        "services:\n  default:\n    image: web:1 # why\n    mem_limit: 2g«\n    x-inspect_k8s_sandbox:\n      resources:\n        requests:\n          ephemeral-storage: 1Gi»\n",
        "services:\r\n  default:\r\n    cpus: 1\r\n    x-k8s:«\r\n      resources:\r\n        requests:\r\n          ephemeral-storage: 1Gi»\r\n",
        "x-base: &base {mem_limit: 1g}\nservices:\n  default: {<<: *base«, x-inspect_k8s_sandbox: {resources: {requests: {ephemeral-storage: 1Gi}}}»}\n",
        "services:\n  default: {x-k8s: {resources: {limits: {memory: 1Gi}«, requests: {ephemeral-storage: 1Gi}»}}}\n",
        // Inspect renames the marked service to `default`, or else the first of several.
        "services:\n  a: {image: a}\n  b: {x-default: True, cpus: 1, x-k8s: {«resources: {requests: {ephemeral-storage: 1Gi}}»}}\n",
        "services:\n  a: {x-default: 'yes'}\n  b: {x-default: yes, cpus: 1, x-k8s: {«resources: {requests: {ephemeral-storage: 1Gi}}»}}\n",
        "x-base: &base {x-k8s: {resources: {limits: {cpu: 1}}}}\nservices:\n  default: {<<: *base«, x-k8s: {resources: {limits: {cpu: 1}, requests: {ephemeral-storage: 1Gi}}}»}\n",
        "services:\n  a: {cpus: 1, x-k8s: {«resources: {requests: {ephemeral-storage: 1Gi}}»}}\n  b: {image: b}\n",
        // A service with no resources keeps the memory and CPU that the chart gave it.
        "services:\n  default: {deploy: {resources: {}}«, x-inspect_k8s_sandbox: {resources: {requests: {ephemeral-storage: 1Gi, memory: 2Gi, cpu: 500m}, limits: {memory: 2Gi, cpu: 500m}}}»}\n",
    ] {
        let (before, rest) = case.split_once('«').unwrap();
        sandbox.write("compose.yaml", [before, rest.split_once('»').unwrap().1].concat());
        assert_eq!(sandbox.mends("compose.yaml", DEFAULT), case.replace(['«', '»'], ""));
    }
}

#[test]
fn a_request_under_the_alias_is_read_from_a_file_or_a_pipe() {
    let sandbox = Sandbox::with_web_result();
    let text = "services: {default: {x-k8s: {resources: {requests: {ephemeral-storage: 80Gi}}}}}";
    sandbox.write("sized.compose.yaml", text);
    sandbox.run(&format!("check r.json {DEFAULT} --against sized.compose.yaml")).exits(0);
    sandbox.pipe(text, &format!("report r.json {DEFAULT} --against -")).exits(0).prints("80Gi");
}

#[test]
fn as_settles_what_a_name_and_keys_do_not() {
    let sandbox = Sandbox::with_web_result();
    for (file, kind, written) in [
        ("sandbox.yaml", "", "resources"),
        ("sandbox.yaml", "--as compose", "x-inspect_k8s_sandbox"),
        ("sandbox.txt", "--as compose", "x-inspect_k8s_sandbox"),
        ("compose.yaml", "--as values", "resources"),
    ] {
        sandbox.write(file, "services: {default: {image: web:1}}");
        let mended = sandbox.mends(file, &format!("{DEFAULT} {kind}"));
        assert!(mended.contains(&format!("image: web:1, {written}:")), "{mended}");
    }
}

#[test]
fn a_file_that_is_not_valid_compose_gets_its_line_and_cause() {
    let sandbox = Sandbox::with_web_result();
    for (service, cause) in [
        ("    resources: {}", "line 4: Compose has no key `services.default.resources`"),
        (
            "    mem_limt: 2g",
            "line 4: Compose has no key `services.default.mem_limt`: did you mean",
        ),
        ("    ports: 80", "line 4: `services.default.ports` must be a list"),
        ("    x-k8s: {}\n    x-inspect_k8s_sandbox: {}", "line 4: `services.default` has both"),
        ("    image: b", "`services.default.image` is given twice, on lines 3 and 4"),
        ("  other: nginx", "line 4: `services.other` must be a map"),
        ("servces: {}", "line 4: Compose has no key `servces`"),
        ("    command: [", "not valid YAML"),
    ] {
        sandbox.write("compose.yaml", format!("services:\n  default:\n    image: a\n{service}\n"));
        sandbox.refuses("compose.yaml", DEFAULT, cause);
        sandbox.run("init --from compose.yaml").exits(2).says(cause);
    }
}

#[test]
fn an_edit_that_could_harm_a_pod_or_reach_none_is_refused() {
    let sandbox = Sandbox::with_web_result();
    for (services, cause) in [
        ("default: &a {cpus: 1}\n  b: *a", "would also change `services.b"),
        ("default: {extends: {file: a.yaml, service: a}}", "extends another service"),
        // Inspect does not rename a lone service.
        ("lone: {image: a}", "there is no Compose service `default` (found: lone)"),
    ] {
        sandbox.write("compose.yaml", format!("services:\n  {services}\n"));
        sandbox.refuses("compose.yaml", DEFAULT, cause);
    }
}

#[test]
fn an_anchor_is_edited_if_all_that_merge_it_get_a_request_too() {
    let sandbox = Sandbox::with_stand_in_result();
    sandbox.write("compose.yaml", "services:\n  default: &d {cpus: 1}\n  comparator: {<<: *d}\n");
    assert_eq!(sandbox.mends("compose.yaml", "").matches("ephemeral-storage: 1Gi").count(), 2);
}

#[test]
fn a_service_with_the_measured_name_is_not_passed_over_for_the_renamed_one() {
    let sandbox = Sandbox::with_stand_in_result();
    sandbox.write("compose.yaml", "services:\n  comparator: {cpus: 1}\n  agent: {cpus: 1}\n");
    sandbox.refuses("compose.yaml", "", "pass --key agent=agent or");
    assert_eq!(sandbox.mends("compose.yaml", "--key agent=agent").matches("1Gi").count(), 2);
}

#[test]
fn init_lists_what_is_left_out_and_says_what_to_build() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "my eval/compose.yaml",
        "services:
          default:
            build: {context: image, dockerfile: a.Dockerfile, args: [A=1]}
            init: true
            privileged: true
            network_mode: none
            volumes: [/var/run/docker.sock:/sock]",
    );
    let ran = sandbox.run("init --from 'my eval/compose.yaml' --out -").exits(0);
    let build = "docker build -t my-eval-default -f 'my eval/image/a.Dockerfile' --build-arg 'A=1' 'my eval/image'";
    let ran = ran.says(build).prints("image = \"my-eval-default\"").prints("memory = \"2Gi\"");
    assert_eq!(ran.stderr.matches("not carried over").count(), 2, "{}", ran.stderr);
    ran.says("its `privileged`").says("what /var/run/docker.sock holds");
}

#[test]
fn agent_env_values_give_a_pod_for_each_service() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "values.yaml",
        "services:
          default: {image: a, runtimeClassName: gvisor, env: [{name: A, value: b}], volumes: ['shared:/data']}
          db:
            image: b
            args: [--fast]
            resources: {limits: {memory: 1Gi}}
            initContainers: [{name: seed, image: c}]",
    );
    sandbox.run("init --from values.yaml --out w.toml").exits(0).never_shows("warning");
    let workload: toml::Table = sandbox.read("w.toml").parse().unwrap();
    let services = serde_json::to_value(&workload["services"]).unwrap();
    let default = &services["default"];
    assert_eq!(default["command"], json!(["tail", "-f", "/dev/null"]));
    assert_eq!([&default["memory"], &default["runtime_class"]], ["2Gi", "gvisor"]);
    assert_eq!([&default["env"]["A"], &default["volumes"][0]["path"]], ["b", "/data"]);
    assert_eq!([&services["db"]["values_key"], &services["db"]["memory"]], ["db", "1Gi"]);
    assert_eq!(services["db-seed"]["values_key"], ".services.\"db\".initContainers[name=seed]");
}

#[test]
fn compose_services_that_share_a_network_run_together() {
    let (workload, warnings) = import(
        "services:
          web: {image: w, depends_on: [db], links: ['db:legacy'], extra_hosts: ['me:127.0.0.1']}
          db:
            image: d
            networks: {default: {aliases: [store]}}
            group_add: ['70']
            cap_add: [CHOWN]
            healthcheck: {test: [CMD, ping], interval: 5s, timeout: 3s}
          alone: {image: a, network_mode: none}",
        "--as compose",
    );
    assert_eq!(warnings, [""; 0]);
    assert_eq!(workload["together"], true);
    let services = &workload["services"];
    assert_eq!(services["db"]["hostnames"], json!(["db", "store", "legacy"]));
    assert_eq!(
        services["db"]["probes"],
        json!([{"run": ["ping"], "every": "5s", "timeout": "3s"}])
    );
    assert_eq!(services["db"]["groups"], json!([70]));
    assert_eq!(services["web"]["host_aliases"], json!({"me": "127.0.0.1"}));
    assert!(services["alone"]["hostnames"].is_null());
}

#[test]
fn what_a_compose_service_loses_is_in_its_not_carried() {
    let (workload, _) = import(
        "services:
          web:
            image: w
            cap_add: [SYS_PTRACE]
            volumes: ['seeds:/seeds', 'own:/own']
            depends_on: {seed: {condition: service_completed_successfully}}
          seed: {image: s, volumes: ['seeds:/out']}",
        "--as compose",
    );
    let expected = [
        "what others put in the volume seeds",
        "its added capabilities (SYS_PTRACE)",
        "its wait for seed to end",
    ];
    assert_eq!(workload["services"]["web"]["not_carried"], json!(expected));
}

#[test]
fn agent_env_services_run_together_only_if_one_has_a_name_in_reach() {
    let values = |keys: &str| {
        format!("allowDomains: [a.example]\nservices: {{default: {{}}, db: {{image: d, {keys}}}}}")
    };
    let (workload, _) = import(&values("additionalDnsRecords: [db.example]"), "--as values");
    assert_eq!(workload["services"]["db"]["hostnames"], json!(["db", "db.example"]));
    assert_eq!(workload["services"]["db"]["not_carried"], json!(["its access to outside hosts"]));
    for keys in ["dnsRecord: false", "dnsRecord: true, networkIsolated: true"] {
        assert!(import(&values(keys), "--as values").0["together"].is_null(), "{keys}");
    }
}
