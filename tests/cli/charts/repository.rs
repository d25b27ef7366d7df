//! Whole repositories: overlays, charts, and the one summary of their edits.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::running_pods::{FakePod, controller, stateful_set};
use crate::support::{Sandbox, succeed};

/// A StatefulSet that is named after the release.
pub const TEMPLATE: &str = "\
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {}
  template:
    spec:
      containers:
        - {name: app, image: 'web:1', resources: {{ toJson .Values.resources }}}
";

/// The observation shows too short a time to be trusted by itself.
pub const APPLY: &str = "apply r.json --accept short_history";
pub const CHECK: &str = "check r.json --accept short_history";

/// With an observation of these StatefulSets, each with the MiB that its container `app` uses.
pub fn observing(workloads: &[(&str, u64)]) -> Sandbox {
    let pod = |(name, mib): &(&str, u64)| {
        FakePod::new(&format!("{name}-0"), &[("app", *mib)]).owned_by("StatefulSet", name)
    };
    Sandbox::observing(workloads.iter().map(pod).collect(), Vec::new())
}

pub fn write_chart(sandbox: &Sandbox, values: &str, template: &str) {
    sandbox.write("chart/Chart.yaml", "apiVersion: v2\nname: chart\nversion: 0.1.0\n");
    sandbox.write("chart/values.yaml", values);
    sandbox.write("chart/templates/main.yaml", template);
}

fn write_overlays(sandbox: &Sandbox) {
    sandbox.write("repo/base/api.yaml", stateful_set("name: api", &[("app", "")]));
    sandbox.write("repo/base/kustomization.yaml", "resources: [api.yaml]\n");
    for name in ["prod", "staging"] {
        let overlay = format!("namespace: evals\nnamePrefix: {name}-\nresources:\n  - ../base\n");
        sandbox.write(&format!("repo/{name}/kustomization.yaml"), overlay);
    }
}

fn rendered(sandbox: &Sandbox, command: &str) -> Value {
    let text = succeed(Command::new("sh").args(["-c", command]).current_dir(sandbox.path("")));
    serde_saphyr::from_str(&text).unwrap()
}

fn with_request(mut object: Value, request: &str) -> Value {
    let container = &mut object["spec"]["template"]["spec"]["containers"][0];
    container["resources"]["requests"]["ephemeral-storage"] = json!(request);
    object
}

#[test]
#[ignore = "needs kustomize"]
fn each_overlay_gets_its_own_request_and_their_base_stays() {
    let sandbox = observing(&[("prod-api", 500), ("staging-api", 100), ("db", 250)]);
    write_overlays(&sandbox);
    let patched = sandbox.read("repo/prod/kustomization.yaml") + "patches:\n  - path: own.yaml\n";
    sandbox.write("repo/prod/kustomization.yaml", &patched);
    sandbox.write("repo/prod/own.yaml", stateful_set("name: api", &[("app", "tty: true")]));
    sandbox.write("repo/db.yaml", stateful_set("name: db, namespace: evals", &[("app", "")]));
    let base = sandbox.read("repo/base/api.yaml");
    let build = |overlay| rendered(&sandbox, &format!("kustomize build repo/{overlay}"));
    let expected = [with_request(build("prod"), "1Gi"), with_request(build("staging"), "256Mi")];

    sandbox.run(&format!("{CHECK} --against repo")).exits(1);
    sandbox.run(&format!("{APPLY} --to repo")).exits(0).prints("edited");

    assert_eq!([build("prod"), build("staging")], expected);
    assert_eq!(sandbox.read("repo/base/api.yaml"), base);
    assert_eq!(sandbox.read("repo/prod/kustomization.yaml"), patched);
    assert!(sandbox.read("repo/db.yaml").contains("ephemeral-storage: 512Mi"));
    sandbox.run(&format!("{CHECK} --against repo")).exits(0);
}

#[test]
#[ignore = "needs kustomize"]
fn a_workload_that_two_clusters_hold_is_edited_only_in_the_named_one() {
    let sandbox = observing(&[("prod-api", 500)]);
    write_overlays(&sandbox);
    let overlay = sandbox.read("repo/prod/kustomization.yaml");
    sandbox.write("repo/staging/kustomization.yaml", &overlay);

    sandbox.run(&format!("{APPLY} --to repo")).exits(2).raises("held_twice");
    assert_eq!(sandbox.read("repo/prod/kustomization.yaml"), overlay);

    sandbox.run(&format!("{APPLY} --to repo/prod")).exits(0);
    assert_ne!(sandbox.read("repo/prod/kustomization.yaml"), overlay);
    assert_eq!(sandbox.read("repo/staging/kustomization.yaml"), overlay);
    assert!(!sandbox.read("repo/base/api.yaml").contains("ephemeral-storage"));
}

#[test]
#[ignore = "needs helm"]
fn a_chart_that_is_rendered_under_another_name_is_told_so() {
    let sandbox = observing(&[("web", 500)]);
    write_chart(&sandbox, "resources: {}\n", TEMPLATE);
    let apply = format!("{APPLY} --to chart/values.yaml --render 'helm template chart -f {{}}'");
    sandbox.run(&apply).exits(2).says("release-name");
    assert_eq!(sandbox.read("chart/values.yaml"), "resources: {}\n");
}

#[test]
#[ignore = "needs helm"]
fn an_item_of_the_files_own_list_is_a_place() {
    let sandbox = observing(&[("web", 500)]);
    let item =
        TEMPLATE.replace(".Release.Name", ".name").replace(".Values.resources", ".resources");
    write_chart(
        &sandbox,
        "apps: []\n",
        &format!("{{{{ range .Values.apps }}}}\n{item}{{{{ end }}}}"),
    );
    sandbox.write("apps.yaml", "apps:\n  - name: web\n");
    let render = || rendered(&sandbox, "helm template chart -f apps.yaml");
    let expected = with_request(render(), "1Gi");

    sandbox.run(&format!("{APPLY} --to apps.yaml --chart chart")).exits(0);

    assert_eq!(render(), expected);
}

#[test]
#[ignore = "needs helm"]
fn a_request_reaches_a_custom_resource_that_shows_resources_only_when_set() {
    let sandbox = Sandbox::with_web_result();
    let template = "apiVersion: example.org/v1\nkind: Database\nmetadata: {name: web}\nspec:\n  \
         imageName: web:1\n  {{- with .Values.resources }}\n  resources: {{ toJson . }}\n  {{- end }}\n";
    write_chart(&sandbox, "resources: {}\n", template);

    sandbox.run("apply r.json --to chart/values.yaml --key web=.resources").exits(0);

    let resources = &rendered(&sandbox, "helm template chart")["spec"]["resources"];
    assert_eq!(*resources, json!({"requests": {"ephemeral-storage": "1Gi"}}));
}

#[test]
fn a_limit_range_counts_across_files() {
    let sandbox = observing(&[("db", 250)]);
    let database = stateful_set("name: db, namespace: evals", &[("app", "")]);
    sandbox.write("repo/db.yaml", &database);
    let range = "apiVersion: v1\nkind: LimitRange\nmetadata: {name: small, namespace: evals}\n\
                 spec:\n  limits: [{type: Container, max: {ephemeral-storage: 64Mi}}]\n";
    sandbox.write("repo/range.yaml", range);

    sandbox.run(&format!("{APPLY} --to repo")).exits(2);

    assert_eq!(sandbox.read("repo/db.yaml"), database);
}

#[test]
fn a_file_that_symlinks_share_is_not_edited() {
    let sandbox = observing(&[("db", 250)]);
    let database = stateful_set("name: db, namespace: evals", &[("app", "")]);
    sandbox.write("repo/db.yaml", &database);
    std::os::unix::fs::symlink("db.yaml", sandbox.path("repo/other.yaml")).unwrap();

    sandbox.run(&format!("{APPLY} --to repo")).exits(2).raises("not_edited");

    assert_eq!(sandbox.read("repo/db.yaml"), database);
}

#[test]
#[ignore = "needs helm"]
fn a_library_charts_defaults_are_its_callers() {
    let sandbox = observing(&[("chart", 500)]);
    let merged = "(mergeOverwrite .Values.common.main .Values.main).resources";
    write_chart(&sandbox, "main: {}\n", &TEMPLATE.replace(".Values.resources", merged));
    let library = "apiVersion: v2\nname: common\nversion: 0.1.0\ntype: library\n";
    sandbox.write("chart/charts/common/Chart.yaml", library);
    sandbox.write("chart/charts/common/values.yaml", "main: {resources: {}}\n");

    sandbox.run(&format!("{APPLY} --to chart")).exits(0);

    let resources = json!({"requests": {"ephemeral-storage": "1Gi"}});
    assert_eq!(
        rendered(&sandbox, "cat chart/values.yaml"),
        json!({"main": {"resources": resources}})
    );
}

#[test]
fn a_pods_owners_are_followed_up_to_a_custom_resource() {
    let pod =
        FakePod::new("orders-db-0", &[("postgres", 500)]).owned_by("StatefulSet", "orders-db");
    let owners = controller("Database", "orders");
    let set =
        json!({"metadata": {"namespace": "evals", "name": "orders-db", "ownerReferences": owners}});
    let sandbox = Sandbox::observing(vec![pod], vec![("statefulsets", vec![set])]);
    let database = "apiVersion: example.org/v1\nkind: Database\nmetadata: {name: orders}\n\
                    spec:\n  image: web:1\n  resources:\n    requests:\n      memory: 1Gi\n";
    sandbox.write("repo/orders.yaml", database);

    sandbox.run(&format!("{APPLY} --to repo")).exits(0);

    assert_eq!(
        sandbox.read("repo/orders.yaml"),
        format!("{database}      ephemeral-storage: 1Gi\n")
    );
}

#[test]
fn one_description_covers_every_file_and_each_failure_has_its_own_line() {
    let sandbox =
        observing(&[("db", 250), ("web", 500), ("elsewhere", 1)]).env("GITHUB_ACTIONS", "true");
    for name in ["db", "web"] {
        let manifest = stateful_set(&format!("name: {name}, namespace: evals"), &[("app", "")]);
        sandbox.write(&format!("repo/{name}.yaml"), manifest);
    }
    let annotations = sandbox.run(&format!("{CHECK} --against repo")).exits(1).screen();
    let description = sandbox.run(&format!("{APPLY} --to repo --format pull-request")).exits(0);

    for (file, request) in [("repo/db.yaml", "512Mi"), ("repo/web.yaml", "1Gi")] {
        assert!(annotations.contains(&format!("::error file={file},line=9")), "{annotations}");
        let is_its_row = |line: &str| line.contains(file) && line.contains(request);
        assert!(description.stdout.lines().any(is_its_row), "{}", description.stdout);
    }
    description.prints("elsewhere");
}
