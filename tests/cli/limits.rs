//! `[policy] limit`, and each emptyDir's `sizeLimit`.

use serde_json::json;

use crate::manifests::{deployment, with_manifests};
use crate::support::{MIB, Sandbox, UNRENDERED};

pub const MOUNTS: &str =
    "          volumeMounts: [{name: cache, mountPath: /cache/}, {name: run, mountPath: /run}]
      volumes:
        - {name: run, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
        - name: cache
          emptyDir: {sizeLimit: 50Mi}
";

fn ask_for_a_limit(sandbox: &Sandbox) {
    sandbox.edit_json("r.json", |result| result["policy"]["limit"] = 2.into());
}

fn measure_the_cache(sandbox: &Sandbox) {
    let dirs = json!([{"path": "/cache", "peak": 100 * MIB}, {"path": "/run", "peak": 9 * MIB}]);
    sandbox.edit_json("r.json", |result| result["services"][0]["empty_dirs"] = dirs);
}

#[test]
fn the_policys_limit_is_written_and_checked_and_gets_no_warning() {
    let sandbox = Sandbox::with_web_result();
    ask_for_a_limit(&sandbox);
    for (before, after) in [
        ("{}", "{requests: {e: 1Gi}, limits: {e: 2Gi}}"),
        ("{limits: {e: 1Gi}}", "{limits: {e: 2Gi}, requests: {e: 1Gi}}"),
        ("{requests: {e: 5Gi}}", "{requests: {e: 5Gi}, limits: {e: 10Gi}}"),
        ("{requests: {e: 1Mi}, limits: {e: 9Gi}}", "{requests: {e: 1Gi}, limits: {e: 9Gi}}"),
    ] {
        let values =
            |text: &str| format!("{{resources: {}}}", text.replace("e:", "ephemeral-storage:"));
        sandbox.write("v.yaml", values(before));
        assert_eq!(sandbox.mends("v.yaml", UNRENDERED), values(after));
        sandbox
            .run(&format!("check r.json --against v.yaml {UNRENDERED}"))
            .exits(0)
            .never_shows("evicts");
    }
    sandbox
        .run(&format!("apply r.json --to v.yaml --allow-lower {UNRENDERED}"))
        .exits(0)
        .prints("limit: 9Gi -> 2Gi");
    sandbox.write("g.py", "COMPARATOR_EPHEMERAL_STORAGE_GIB = 1");
    sandbox.run("check r.json --against g.py").exits(0).says("holds only a request");
}

#[test]
fn a_limit_is_added_only_where_every_container_is_measured_or_limited() {
    let neighbour = |resources: &str| {
        deployment(
            "a",
            &format!("        - {{name: proxy, image: p, resources: {{{resources}}}}}\n"),
        )
    };
    let sandbox = with_manifests(&neighbour(""));
    ask_for_a_limit(&sandbox);
    sandbox.refuses("m.yaml", "", "container proxy is neither measured nor limited");
    sandbox.write("m.yaml", neighbour("limits: {ephemeral-storage: 1Ki}"));
    assert!(sandbox.mends("m.yaml", "").contains("ephemeral-storage: 2Gi"));

    let sandbox = with_manifests(&neighbour("limits: {ephemeral-storage: 1Ki}"));
    sandbox.run("apply r.json --to m.yaml").exits(2).raises("limit_too_low");
    sandbox.run("check r.json --against m.yaml").exits(2).says("cap its whole pod at 1Ki");
    sandbox.run("apply r.json --to m.yaml --raise-limits").exits(0);
    let raised = "limits: {ephemeral-storage: 1Gi}, requests: {ephemeral-storage: 1Ki}";
    assert!(sandbox.read("m.yaml").contains(raised), "{}", sandbox.read("m.yaml"));
}

#[test]
fn a_size_limit_below_the_need_fails_under_any_policy() {
    let sandbox = with_manifests(&deployment("a", MOUNTS));
    sandbox.run("apply r.json --to m.yaml").exits(0);
    sandbox.run("check r.json --against m.yaml").exits(0).says("no peak for each emptyDir");
    measure_the_cache(&sandbox);
    let said = "m.yaml:17: Deployment/a emptyDir cache: has a sizeLimit of 50Mi, below the 104.86 MB measured";
    sandbox.write("m.yaml", deployment("a", MOUNTS));
    sandbox.run("check r.json --against m.yaml").exits(2).says(said);

    ask_for_a_limit(&sandbox);
    let edited = sandbox.mends("m.yaml", "");
    assert!(
        edited.contains("{sizeLimit: 2Gi}") && edited.contains("Memory, sizeLimit: 1Mi"),
        "{edited}"
    );

    sandbox.write("v.yaml", "resources: {}\nvolumeMounts: [{name: c, mountPath: /cache}]\nvolumes: [{name: c, emptyDir: {sizeLimit: 1Mi}}]");
    sandbox
        .run(&format!("check r.json --against v.yaml {UNRENDERED}"))
        .exits(2)
        .raises("size_limit_too_low");
}

#[test]
fn an_empty_dir_that_was_not_measured_is_left_alone() {
    let sandbox = with_manifests(&deployment("a", &MOUNTS.replace("/cache/", "/other")));
    ask_for_a_limit(&sandbox);
    measure_the_cache(&sandbox);
    assert!(sandbox.mends("m.yaml", "").contains("{sizeLimit: 50Mi}"));
    sandbox
        .run("check r.json --against m.yaml")
        .exits(0)
        .says("add /other to the `empty_dirs` of web");
}

#[test]
fn a_values_files_sidecars_and_shared_volumes_are_seen() {
    let sandbox = Sandbox::with_web_result();
    measure_the_cache(&sandbox);
    let mounts = "web: {resources: {}, volumeMounts: [{name: c, mountPath: /cache}]}";
    sandbox
        .write("v.yaml", format!("{mounts}\nvolumes: [{{name: c, emptyDir: {{sizeLimit: 1Mi}}}}]"));
    sandbox
        .run(&format!("check r.json --against v.yaml --key web=.web {UNRENDERED}"))
        .exits(2)
        .says("sizeLimit of 1Mi");
    ask_for_a_limit(&sandbox);
    sandbox.write("v.yaml", "resources: {}\nsidecars: [{name: log}]");
    sandbox.refuses("v.yaml", UNRENDERED, "sidecars[0] is neither measured nor limited");
}

#[test]
fn a_size_limit_that_a_chart_printed_is_not_for_apply_to_mend() {
    let sandbox = with_manifests(&deployment("a", MOUNTS));
    ask_for_a_limit(&sandbox);
    measure_the_cache(&sandbox);
    let ran = sandbox.run("report r.json --against m.yaml --format pull-request").exits(0);
    ran.prints("| limit | none | 2Gi |").prints("| sizeLimit | 50Mi | 2Gi |");
    let rendered = format!("# Source: c/templates/a.yaml\n{}", sandbox.read("m.yaml"));
    sandbox.pipe(&rendered, "check r.json --against -").exits(2).raises("size_limit_too_low");
}
