//! What `init --from` makes of a Compose file's hooks, commands, env files and `.env`.

use serde_json::json;

use super::{import, import_from};
use crate::support::Sandbox;

#[test]
fn a_pre_start_hook_is_valid_and_listed() {
    let compose = "services: {web: {image: web, pre_start: [{command: [migrate]}]}}";
    let (workload, warnings) = import(compose, "--as compose");
    let listed = workload["services"]["web"]["not_carried"].as_array().unwrap();
    assert_eq!((listed.len(), warnings.len()), (1, 1));
    assert!(listed[0].as_str().unwrap().contains("pre_start"), "{listed:?}");
}

#[test]
fn a_command_that_inspect_would_split_differently_gets_a_warning() {
    for (key, value, count) in [
        ("command", "sh -c 'make all'", 1),
        ("entrypoint", r"echo a\ b", 1),
        ("command", "echo \"quoted\"", 1),
        ("command", "make   all", 0),
        ("command", "[sh, -c, make all]", 0),
    ] {
        let compose = format!("services:\n  default:\n    image: web\n    {key}: {value}\n");
        let (_, warnings) = import(&compose, "--as compose");
        assert_eq!(warnings.len(), count, "{value}: {warnings:?}");
        assert!(warnings.iter().all(|warning| warning.contains(&format!("default.{key}"))));
    }
}

#[test]
fn env_files_are_named_and_none_of_their_values_is_copied() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "app/app.env",
        "DB_PASS=FAKE1\nMYSQL_PWD=FAKE2\nHOOK=https://hooks.example/FAKE3\nGH_PAT=FAKE4\n\
         DSN=https://FAKE5@errors.example/1\nSTORE=AccountName=a;AccountKey=FAKE6\nPLAIN=FAKE7\n",
    );
    sandbox.write("app/raw.env", "LAYOUT=\"$FAKE8 # ${x\n");
    sandbox.write(
        "app/compose.yaml",
        "services: {web: {image: w, env_file: [app.env, {path: raw.env, format: raw}, \
         {path: local.env, required: false}, absent.env]}}",
    );
    let workload = import_from(&sandbox, "app/compose.yaml");
    let expected = json!([
        "app/app.env",
        {"path": "app/raw.env", "format": "raw"},
        {"path": "app/local.env", "required": false},
        "app/absent.env",
    ]);
    assert_eq!(workload["services"]["web"]["env_files"], expected);
    sandbox.run("validate").exits(0);
}

#[test]
fn dot_env_gives_its_values_when_the_workload_is_read() {
    let sandbox = Sandbox::new();
    sandbox
        .write("app/.env", "TAG=7\nA=FAKE1\nDATA=./FAKE2\nLINE=FAKE3 b\nMEMORY=987m\nAT=/FAKE4\n");
    sandbox.write("app/FAKE2/file", "");
    sandbox.write(
        "app/compose.yaml",
        "services:
          web:
            image: w:${TAG:-1}
            command: run $LINE
            mem_limit: ${MEMORY}
            volumes: ['${DATA}:/data', 'cache:${AT}']
            environment: [A, 'B=${B:-$A}', 'C=${A:+-$A}']",
    );
    let workload = import_from(&sandbox, "app/compose.yaml");
    assert_eq!(workload["vars_file"], "app/.env");
    let web = &workload["services"]["web"];
    assert_eq!(web["env"], json!({"A": "{{a}}", "B": "{{a}}", "C": "-{{a}}"}));
    assert!(web["memory"].is_null());
    assert_eq!(web["not_carried"].as_array().unwrap().len(), 4, "{web}");

    sandbox.run("validate").exits(0).prints("w:7");
    let sandbox = sandbox.env("TAG", "8");
    sandbox.run("validate").exits(0).prints("w:8");
    std::fs::remove_file(sandbox.path("app/.env")).unwrap();
    sandbox.run("measure").exits(2).says("app/.env");
}

#[test]
fn a_password_that_an_env_file_repeats_is_asked_for_and_not_made_up() {
    let sandbox = Sandbox::new();
    sandbox.write("web.env", "URL=postgres://shop:FAKE1secret@db/shop\n");
    sandbox.write(
        "compose.yaml",
        "services:
          web: {image: w, env_file: web.env}
          db: {image: d, environment: {POSTGRES_PASSWORD: FAKE1secret}}",
    );
    let variable = &import_from(&sandbox, "compose.yaml")["vars"]["secret_postgres_password"];
    assert_eq!(*variable, json!({"secret": true, "env": "LAYERSIZE_SECRET_POSTGRES_PASSWORD"}));
}

#[test]
fn a_default_that_is_a_password_is_made_up_alike_everywhere() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "compose.yaml",
        "services:
          web:
            build: {context: ., args: {NPM_TOKEN: FAKE2secret}}
            environment: {URL: '${URL:-redis://:FAKE1secret@db/0}'}
          db:
            image: d
            command: redis-server --requirepass ${P:-FAKE1secret}
            healthcheck: {test: redis-cli -a FAKE1secret ping}",
    );
    let workload = import_from(&sandbox, "compose.yaml");
    let default = |name: &str| workload["vars"][name]["default"].as_str().unwrap();
    assert_eq!(default("url"), format!("redis://:{}@db/0", default("p")));
    let check = workload["services"]["db"]["ready"].as_str().unwrap();
    assert_eq!(default(check.split(['{', '}']).nth(2).unwrap()), default("p"));
}
