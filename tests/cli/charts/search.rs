//! Finding a service's place with no key, in the chart tests/fixtures/charts/fallback.

use std::process::Command;

use serde_json::{Value, json};

use super::with_charts;
use crate::support::{Sandbox, succeed};

const VALUES: &str = "fallback/values.yaml";
const RENDER: &str = "--render 'helm template fallback -f {}'";

/// `web` needs 2Gi, and the init container `migrate` 1Gi.
fn with_two_services() -> Sandbox {
    let sandbox = with_charts();
    sandbox.name_services(&["web", "migrate"]);
    sandbox.edit_json("r.json", |result| {
        result["services"][0]["policy"]["minimum"] = (2_u64 << 30).into();
    });
    sandbox
}

fn values_in(sandbox: &Sandbox, file: &str) -> Value {
    serde_saphyr::from_str(&sandbox.read(file)).unwrap()
}

#[track_caller]
fn assert_each_has_its_own(sandbox: &Sandbox) {
    let requests = |size| json!({"requests": {"cpu": "75m", "ephemeral-storage": size}});
    let expected = json!({"resources": requests("2Gi"), "migrateResources": requests("1Gi")});
    assert_eq!(values_in(sandbox, VALUES)["api"], expected);
}

#[test]
#[ignore = "needs helm"]
fn each_container_gets_its_narrowest_place_and_keeps_what_it_inherited() {
    for flags in [
        RENDER.to_owned(),
        format!("{RENDER} --key web=.api"),
        format!("{RENDER} --key web=.api --key migrate=.api.migrateResources"),
        RENDER.replace("-f", "--set keepsCopy=true -f"),
        RENDER.replace("-f", "--set ownerKind=Pool -f"),
        "--render 'helm template {dir}'".to_owned(),
    ] {
        let sandbox = with_two_services();
        sandbox.mends(VALUES, &flags);
        assert_each_has_its_own(&sandbox);
    }
    with_two_services()
        .run(&format!("apply r.json --to {VALUES} {RENDER}"))
        .exits(0)
        .says("Found --key web=.api.resources for Deployment/api container web")
        .says(
            "Found --key migrate=.api.migrateResources for Deployment/api init container migrate",
        );
}

#[test]
#[ignore = "needs helm"]
fn a_container_that_has_enough_by_a_fallback_keeps_just_that() {
    let sandbox = with_two_services();
    sandbox.write(VALUES, sandbox.read(VALUES).replace("75m", "75m, ephemeral-storage: 1Gi"));
    sandbox.mends(VALUES, RENDER);
    assert_each_has_its_own(&sandbox);
}

#[test]
#[ignore = "needs helm"]
fn an_empty_file_gets_places_from_the_defaults_of_a_directory_or_an_archive() {
    let sandbox = with_charts();
    sandbox.name_services(&["web", "store"]);
    let helm = |arguments: &[&str]| {
        succeed(Command::new("helm").args(arguments).current_dir(sandbox.path("")));
    };
    helm(&["package", "fallback/charts/store", "--destination", "fallback/charts"]);
    std::fs::remove_dir_all(sandbox.path("fallback/charts/store")).unwrap();
    helm(&["package", "fallback"]);

    let resources = json!({"resources": {"requests": {"ephemeral-storage": "1Gi"}}});
    for command in [
        "helm template fallback -f {}",
        "helm template fallback-1.0.0.tgz -f {}",
        "cd fallback && helm template . -f {}",
        "(cd fallback/charts; helm template .. -f {})",
    ] {
        sandbox.write("v.yaml", "");
        sandbox
            .run(&format!("apply r.json --to v.yaml --accept other_image --render '{command}'"))
            .exits(0);
        let expected = json!({"api": resources, "cache": {"server": resources}});
        assert_eq!(values_in(&sandbox, "v.yaml"), expected);
    }
}

#[test]
#[ignore = "needs helm"]
fn a_key_that_reaches_nothing_is_refused_with_the_one_that_would_work() {
    let flags = format!("{RENDER} --key web=.apl");
    with_two_services().refuses(VALUES, &flags, "would work: --key web=.api.resources");
}

#[test]
#[ignore = "needs helm"]
fn a_container_that_nothing_reaches_is_refused_with_what_was_tried() {
    let sandbox = with_charts();
    sandbox.name_services(&["fixed"]);
    let cause =
        "reaches Deployment/api container fixed. Tried: .api.resources, .api.migrateResources";
    sandbox.refuses(VALUES, RENDER, cause);
}

#[test]
#[ignore = "needs helm"]
fn a_service_of_another_name_is_known_by_its_image_or_gets_the_candidates() {
    let sandbox = with_charts();
    sandbox.name_services(&["app"]);
    let choices = "--key app=.api.resources for Deployment/api container web";
    let elsewhere = "--render 'helm template fallback --set cache.server.image=web:1 -f {}'";
    sandbox.refuses(VALUES, elsewhere, choices);
    sandbox.mends(VALUES, &format!("{elsewhere} --key app=Pod/store/store --accept unsized_pod"));
    assert!(values_in(&sandbox, VALUES)["cache"]["server"]["resources"].is_object());
    sandbox.mends(VALUES, RENDER);
}

#[test]
#[ignore = "needs helm"]
fn another_change_is_shown_and_takes_allow_change() {
    let sandbox = with_two_services();
    let render = RENDER.replace("-f", "--set countsValues=true -f");
    let cause = "ConfigMap/count data.sizes (1 -> 2). If that is meant, pass --allow-change ConfigMap/count";
    sandbox.refuses(VALUES, &render, cause);
    sandbox
        .run(&format!("apply r.json --to {VALUES} {render} --allow-change ConfigMap/count"))
        .exits(0)
        .says("also changes ConfigMap/count");
    assert_each_has_its_own(&sandbox);
}

#[test]
#[ignore = "needs helm"]
fn a_place_that_the_schema_forbids_does_not_hide_the_others() {
    let sandbox = with_two_services();
    sandbox.write(VALUES, sandbox.read(VALUES) + "oldResources: {}\n");
    let schema = json!({"properties": {"oldResources": {"additionalProperties": false}}});
    sandbox.write("fallback/values.schema.json", schema.to_string());
    sandbox.mends(VALUES, RENDER);
    assert_each_has_its_own(&sandbox);
}

#[test]
#[ignore = "needs helm"]
fn a_container_in_a_list_of_the_defaults_is_found_once_the_file_has_that_list() {
    let sandbox = with_charts();
    sandbox.name_services(&["web"]);
    let render = "--render 'helm template list -f {}'";
    sandbox.write("v.yaml", "");
    sandbox.refuses("v.yaml", render, "if the container is in .containers, copy that list");
    sandbox.write("v.yaml", sandbox.read("list/values.yaml"));
    assert!(sandbox.mends("v.yaml", render).contains("ephemeralStorage: 1Gi"));
}
