//! Real Helm and kustomize, on the charts in tests/fixtures/charts.

mod deployers;
mod nearest;
mod repository;
mod search;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Sandbox, source, succeed};

fn with_charts() -> Sandbox {
    let sandbox = Sandbox::with_web_result();
    succeed(
        Command::new("cp").arg("-r").arg(source("tests/fixtures/charts/.")).arg(sandbox.path("")),
    );
    sandbox
}

/// The one Deployment's pod template, as `command` renders it.
fn pod(sandbox: &Sandbox, command: &str) -> Value {
    let text = succeed(Command::new("sh").args(["-c", command]).current_dir(sandbox.path("")));
    let objects: Vec<Value> = serde_saphyr::from_str_multiple(&text).unwrap();
    objects.into_iter().find(|object| object["kind"] == "Deployment").unwrap()["spec"]["template"]
        .take()
}

/// After the edit, the pod must differ only in the request of the container at `index`.
#[track_caller]
fn mends_only_storage(sandbox: &Sandbox, file: &str, render: &str, flags: &str, index: usize) {
    let directory = file.rsplit_once('/').map_or(".", |(directory, _)| directory);
    let command = render.replace("{}", file).replace("{dir}", directory);
    let mut expected = pod(sandbox, &command);
    expected["spec"]["containers"][index]["resources"]["requests"]["ephemeral-storage"] =
        json!("1Gi");
    sandbox.mends(file, &format!("--render '{render}' {flags}"));
    assert_eq!(pod(sandbox, &command), expected);
}

#[test]
#[ignore = "needs helm"]
fn a_presets_values_are_written_out_beside_the_request() {
    for (file, render) in [
        ("preset/values.yaml", "helm template {dir}"),
        ("override.yaml", "helm template preset -f {}"),
    ] {
        let sandbox = with_charts();
        sandbox.write("override.yaml", "# Only what differs from the chart.\nserver: {}\n");
        mends_only_storage(&sandbox, file, render, "--key web=.server", 0);
        assert!(
            sandbox.read(file).contains("    limits:\n      cpu: 750m\n"),
            "{}",
            sandbox.read(file)
        );
    }
}

#[test]
#[ignore = "needs helm"]
fn missing_maps_take_create_and_a_presets_limit_stays_in_force() {
    let sandbox = with_charts();
    let flags = "--key web=.server --render 'helm template preset -f {}'";
    sandbox.write("v.yaml", "");
    sandbox.run(&format!("apply r.json --to v.yaml {flags}")).exits(2).says("--create");
    let ran = sandbox.run(&format!("check r.json --against v.yaml {flags}"));
    ran.exits(2).prints("--create");
    sandbox.run(&format!("apply r.json --to v.yaml {flags} --create")).exits(0);
    sandbox.write("v.yaml", "server: {resourcesPreset: tiny}");
    sandbox.refuses("v.yaml", flags, "--raise-limits");
}

#[test]
#[ignore = "needs helm"]
fn an_item_of_a_list_is_edited_in_the_spelling_that_the_chart_reads() {
    let (sandbox, render) = (with_charts(), "helm template list -f {}");
    mends_only_storage(&sandbox, "list/values.yaml", render, "--key web=.containers[name=web]", 1);
    assert!(sandbox.read("list/values.yaml").contains("ephemeralStorage: 1Gi"));
    let manifests = succeed(Command::new("helm").arg("template").arg(sandbox.path("list")));
    sandbox.pipe(&manifests, "check r.json --against -").exits(0);
}

#[test]
#[ignore = "needs kustomize"]
fn a_patch_is_edited_against_its_base() {
    let (sandbox, render) = (with_charts(), "kustomize build {dir}/..");
    let patch = "kustomize/prod/patches/web.yaml";
    let (before, base) = (sandbox.read(patch), sandbox.read("kustomize/base/deployment.yaml"));
    mends_only_storage(&sandbox, patch, render, "", 0);

    sandbox.write(patch, &before);
    sandbox.write("kustomize/base/deployment.yaml", base.replace("100Mi", "8Gi"));
    sandbox
        .run(&format!("apply r.json --to {patch} --render '{render}'"))
        .exits(0)
        .prints("kept at 8Gi");
    assert_eq!(sandbox.read(patch), before);
}
