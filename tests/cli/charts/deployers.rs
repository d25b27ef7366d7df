//! What Flux and Argo CD deploy from a repository.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::repository::{APPLY, CHECK, TEMPLATE, observing, write_chart};
use crate::support::api_server::{ApiServer, Reply};
use crate::support::running_pods::{FakePod, stateful_set};
use crate::support::{Sandbox, succeed};

const URL: &str = "https://git.invalid/repo";

const HELM_RELEASE: &str = "\
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: web, namespace: evals}
spec:
  values:
    replicas: 1  # One is enough.
";

const APPLICATION: &str = "\
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: web}
spec:
  destination: {namespace: evals}
  source:
    helm:
      values: |
        replicas: 1  # One is enough.
";

fn shell(sandbox: &Sandbox, script: &str) {
    succeed(Command::new("sh").args(["-c", script]).current_dir(sandbox.path("")));
}

fn add_the_remote(sandbox: &Sandbox) {
    shell(sandbox, &format!("git init -q && git remote add origin {URL}"));
}

/// `source` has the further keys of its source.
fn application(name: &str, namespace: &str, source: &str) -> String {
    format!(
        "---\napiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: {name}}}\n\
         spec: {{destination: {{namespace: {namespace}}}, source: {{repoURL: '{URL}', {source}}}}}\n"
    )
}

fn write_app_of_apps(sandbox: &Sandbox, template: &str) {
    sandbox.write("apps/Chart.yaml", "apiVersion: v2\nname: apps\nversion: 0.1.0\n");
    sandbox.write("apps/templates/all.yaml", template);
}

fn flux_kustomization(source: &str, path: &str) -> String {
    format!(
        "---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: apps}}\n\
         spec: {{targetNamespace: evals, path: {path}, sourceRef: {{kind: {source}, name: apps}}}}\n"
    )
}

#[test]
#[ignore = "needs helm"]
fn a_release_gets_its_request_in_its_own_values_and_keeps_their_comments() {
    let source =
        "apiVersion: source.toolkit.fluxcd.io/v1\nkind: OCIRepository\nmetadata: {name: web}\n";
    for release in [HELM_RELEASE, &format!("{source}---\n{HELM_RELEASE}"), APPLICATION] {
        let sandbox = observing(&[("web", 500)]);
        write_chart(&sandbox, "resources: {}\n", TEMPLATE);
        sandbox.write("release.yaml", release);

        sandbox.run(&format!("{APPLY} --to release.yaml --chart chart")).exits(0);

        let added = sandbox.read("release.yaml").strip_prefix(release).unwrap().to_owned();
        let words = Vec::from_iter(added.split_whitespace());
        assert_eq!(words, ["resources:", "requests:", "ephemeral-storage:", "1Gi"]);
        assert_eq!(sandbox.read("chart/values.yaml"), "resources: {}\n");
        sandbox.run(&format!("{CHECK} --against release.yaml --chart chart")).exits(0);
    }
}

#[test]
#[ignore = "needs helm"]
fn a_release_with_no_chart_is_unrendered_and_costs_only_itself() {
    let sandbox = observing(&[("db", 250)]);
    let database = stateful_set("name: db, namespace: evals", &[("app", "")]);
    sandbox.write("repo/db.yaml", &database);
    sandbox.write("repo/release.yaml", HELM_RELEASE);

    sandbox.run(&format!("{APPLY} --to repo")).exits(2).raises("unrendered");
    assert!(sandbox.read("repo/db.yaml").contains("ephemeral-storage: 512Mi"));
    assert_eq!(sandbox.read("repo/release.yaml"), HELM_RELEASE);
    sandbox.run(&format!("{CHECK} --against repo --accept unrendered=repo/release.yaml")).exits(0);

    sandbox.write("mixed.yaml", format!("{HELM_RELEASE}---\n{}", sandbox.read("repo/db.yaml")));
    sandbox.run("check --all-pods --against mixed.yaml").exits(2).raises("unrendered");
}

#[test]
#[ignore = "needs helm"]
fn a_release_that_its_controller_would_render_otherwise_is_unrendered() {
    let application = |source| application("web", "evals", source);
    let without_defaults = format!(
        "apiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\n\
         metadata: {{name: repo, namespace: evals}}\nspec: {{url: '{URL}'}}\n---\n{HELM_RELEASE}  \
         chart:\n    spec: {{chart: chart, sourceRef: {{kind: GitRepository, name: repo}}, \
         valuesFiles: [chart/own.yaml]}}\n"
    );
    for (release, other_file, cause) in [
        (application("path: chart"), "chart/.argocd-source-web.yaml", "overrides its settings"),
        (application("path: chart/plain"), "chart/plain/a.yaml", "among a chart's own files"),
        (without_defaults, "chart/own.yaml", "leave out the chart's values.yaml"),
    ] {
        let sandbox = observing(&[("web", 500)]);
        add_the_remote(&sandbox);
        write_chart(&sandbox, "resources: {requests: {ephemeral-storage: 50Gi}}\n", TEMPLATE);
        sandbox.write("release.yaml", release);
        sandbox.write(other_file, "{}\n");
        sandbox.run(&format!("{CHECK} --against .")).exits(2).raises("unrendered").says(cause);
    }
}

#[test]
#[ignore = "needs helm"]
fn an_app_of_apps_tells_which_namespace_each_directory_and_chart_is_in() {
    let pod = |namespace: &str, name: &str, mebibytes| {
        let pod = FakePod::new(&format!("{namespace}-{name}"), &[("app", mebibytes)]);
        pod.owned_by("StatefulSet", name).with("metadata.namespace", namespace)
    };
    let pods = vec![pod("shop", "db", 250), pod("blog", "db", 500), pod("blog", "web", 100)];
    let sandbox = Sandbox::observing(pods, Vec::new());
    add_the_remote(&sandbox);
    let applications = [
        application("shop", "shop", "path: shop"),
        application("blog", "blog", "path: blog"),
        application("web", "blog", "path: chart, helm: {valuesObject: {replicas: 1}}"),
        application("itself", "argocd", "path: apps"),
    ];
    write_app_of_apps(&sandbox, &applications.concat());
    sandbox.write("bootstrap.yaml", application("itself", "argocd", "path: apps"));
    write_chart(&sandbox, "resources: {}\n", TEMPLATE);
    for file in ["shop/db.yaml", "blog/db.yaml"] {
        sandbox.write(file, stateful_set("name: db", &[("app", "")]));
    }

    sandbox.run(&format!("{APPLY} --to .")).exits(0);

    for (file, request) in
        [("shop/db.yaml", "512Mi"), ("blog/db.yaml", "1Gi"), ("chart/values.yaml", "256Mi")]
    {
        assert!(sandbox.read(file).contains(&format!("ephemeral-storage: {request}")), "{file}");
        assert!(!sandbox.read(file).contains("namespace"), "{file}");
    }
    sandbox.run(&format!("{CHECK} --against .")).exits(0);
}

#[test]
#[ignore = "needs helm"]
fn charts_that_print_each_other_without_end_are_unrendered() {
    let sandbox = observing(&[("web", 500)]);
    add_the_remote(&sandbox);
    write_chart(
        &sandbox,
        "{}\n",
        &application("'{{ .Release.Name }}-more'", "evals", "path: chart"),
    );
    sandbox.run(&format!("{CHECK} --against .")).exits(2).raises("unrendered").says("in a circle");
}

#[test]
#[ignore = "needs helm and kustomize"]
fn a_remote_chart_is_fetched_once_and_a_generated_config_map_is_edited_in_its_file() {
    let sandbox = observing(&[("web", 500), ("db", 250)]);
    write_chart(&sandbox, "resources: {}\n", TEMPLATE);
    shell(&sandbox, "helm package chart -d served && helm repo index served");
    let served = sandbox.path("served");
    let server = ApiServer::start(move |request| {
        Reply::File(fs::read(served.join(&request.path[1..])).unwrap())
    });
    let repository = json!({
        "apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "HelmRepository", "metadata": {"name": "charts"},
        "spec": {"url": format!("http://{}", server.address)},
    });
    let release = |name: &str, values: &str| {
        format!(
            "---\napiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: {name}}}\nspec:\n  \
             chart: {{spec: {{chart: chart, sourceRef: {{kind: HelmRepository, name: charts}}}}}}\n  {values}\n"
        )
    };
    let web = release("web", "valuesFrom: [{kind: ConfigMap, name: web}]");
    sandbox.write("repo/sync.yaml", flux_kustomization("GitRepository", "./apps"));
    sandbox.write("repo/apps/web.yaml", format!("{repository}\n{web}"));
    sandbox.write("repo/apps/db.yaml", release("db", "values:\n    replicas: 1"));
    sandbox.write("repo/apps/values.yaml", "resources:\n  requests:\n    memory: 1Gi\n");
    let kustomization = "resources: [web.yaml, db.yaml]\ngeneratorOptions: {disableNameSuffixHash: true}\n\
                         configMapGenerator: [{name: web, files: [values.yaml]}]\n";
    sandbox.write("repo/apps/kustomization.yaml", kustomization);

    sandbox.run(&format!("{APPLY} --to repo")).exits(0);

    assert!(sandbox.read("repo/apps/values.yaml").ends_with("    ephemeral-storage: 1Gi\n"));
    assert!(sandbox.read("repo/apps/db.yaml").ends_with("        ephemeral-storage: 512Mi\n"));
    assert!(sandbox.read("repo/apps/web.yaml").ends_with(&web));
    assert_eq!(server.requests().iter().filter(|one| one.path.ends_with(".tgz")).count(), 1);
}

#[test]
#[ignore = "needs kustomize"]
fn a_generated_artifact_is_read_from_the_checkout_unless_its_files_are_moved() {
    for (destination, exit_code) in [("@artifact/prod/", 0), ("@artifact/elsewhere/prod/", 2)] {
        let sandbox = observing(&[("db", 250)]);
        let copy = json!([{"from": "@own/apps/prod/**", "to": destination}]);
        let generator = json!({
            "apiVersion": "source.extensions.fluxcd.io/v1beta1", "kind": "ArtifactGenerator", "metadata": {"name": "all"},
            "spec": {
                "sources": [{"alias": "own", "kind": "GitRepository", "name": "flux-system"}],
                "artifacts": [{"name": "apps", "copy": copy}],
            },
        });
        let sync = flux_kustomization("ExternalArtifact", "./prod");
        add_the_remote(&sandbox);
        sandbox.write("cluster/sync.yaml", format!("{generator}\n{sync}"));
        sandbox.write("apps/prod/db.yaml", stateful_set("name: db", &[("app", "")]));

        sandbox.run(&format!("{APPLY} --to .")).exits(exit_code);

        assert_eq!(sandbox.read("apps/prod/db.yaml").contains("512Mi"), exit_code == 0);
    }
}

#[test]
#[ignore = "needs helm"]
fn what_a_chart_outside_the_named_directory_prints_counts_too() {
    let sandbox = observing(&[("web", 500)]);
    add_the_remote(&sandbox);
    let enough = "resources:\n  requests:\n    ephemeral-storage: 9Gi\n";
    write_chart(&sandbox, enough, TEMPLATE);
    sandbox.write("chart/prod.yaml", enough.replace("9Gi", "10Mi"));
    write_app_of_apps(
        &sandbox,
        &application("web", "evals", "path: chart, helm: {valueFiles: [prod.yaml]}"),
    );

    sandbox.run(&format!("{CHECK} --against chart")).exits(1);
    sandbox.run(&format!("{APPLY} --to chart")).exits(0);

    assert_eq!(sandbox.read("chart/prod.yaml"), enough.replace("9Gi", "1Gi"));
    assert_eq!(sandbox.read("chart/values.yaml"), enough);
}

#[test]
#[ignore = "needs helm"]
fn values_that_a_chart_passes_on_to_another_release_are_not_edited() {
    let sandbox = observing(&[("apps", 500)]);
    add_the_remote(&sandbox);
    write_chart(&sandbox, "resources: {}\n", TEMPLATE);
    let other =
        application("other", "evals", "path: chart, helm: {valuesObject: {{ toJson .Values }} }");
    write_app_of_apps(&sandbox, &format!("{TEMPLATE}{other}"));
    sandbox.write("apps/values.yaml", "resources: {}\n");

    sandbox.run(&format!("{APPLY} --to .")).exits(2).says("Application/other");

    assert_eq!(sandbox.read("apps/values.yaml"), "resources: {}\n");
}

#[test]
fn an_application_deploys_only_the_files_that_its_patterns_choose() {
    let sandbox = observing(&[("db", 250)]);
    add_the_remote(&sandbox);
    let directory = "directory: {recurse: true, include: '{*.yaml,*.yml}', exclude: 'old/*'}";
    sandbox.write("app.yaml", application("db", "evals", &format!("path: plain, {directory}")));
    let database = stateful_set("name: db", &[("app", "")]);
    sandbox.write("plain/new/db.yaml", &database);
    sandbox.write("plain/old/db.yaml", &database);

    sandbox.run(&format!("{APPLY} --to app.yaml")).exits(0);

    assert!(sandbox.read("plain/new/db.yaml").contains("512Mi"));
    assert_eq!(sandbox.read("plain/old/db.yaml"), database);
}
