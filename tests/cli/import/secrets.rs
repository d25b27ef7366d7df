//! Which passwords `init --from` copies, and what stands in for the others.

use serde_json::json;

use super::{import, object, pod};
use crate::support::Sandbox;

#[test]
fn a_url_with_a_password_in_a_manifest_is_copied_and_its_secret_agrees() {
    let manifest = pod("{containers: [{name: web, image: w, env: [\
        {name: DB, value: 'postgres://user:hunter2@db/app'}, \
        {name: PW, valueFrom: {secretKeyRef: {name: db, key: password}}}]}]}");
    let secret = object("Secret", "db", "stringData: {password: hunter2}");
    let (workload, _) = import(&(manifest + &secret), "");
    let expected = json!({"DB": "postgres://user:hunter2@db/app", "PW": "hunter2"});
    assert_eq!(workload["services"]["web"]["env"], expected);
}

#[test]
fn a_secrets_url_keeps_its_shape_and_shares_its_password_with_the_database() {
    let manifests = [
        pod("{containers: [{name: web, image: w, envFrom: [{secretRef: {name: s}}]}]}"),
        object("Service", "db", "spec: {}"),
        object(
            "Secret",
            "s",
            "data: {DB_PASSWORD: aHVudGVyMg==}\nstringData: {DB_USER: shop, \
             URL: 'postgres://shop:hunter2@db:5432/orders?ssl=off&token=hunter3', \
             UNESCAPED: 'postgres://shop:hunter#7@db/orders', \
             HOOK: 'https://chat.example/hunter4', CONFIG: 'key: hunter5', database: hunter6}",
        ),
    ];
    let (workload, warnings) = import(&manifests.concat(), "");
    assert!(!workload.to_string().contains("hunter"), "{workload}");
    let env = &workload["services"]["web"]["env"];
    assert_eq!([&env["DB_USER"], &env["DB_PASSWORD"]], ["shop", "{{secret_s_db_password}}"]);
    assert_eq!(
        env["URL"],
        "postgres://shop:{{secret_s_db_password}}@db:5432/orders?ssl=off&token={{secret_s_url_token}}"
    );
    assert!(warnings.concat().contains("the text of Secret/s"), "{warnings:?}");
}

#[test]
fn a_url_with_a_password_in_a_compose_project_is_hidden_only_if_an_env_file_holds_it() {
    let sandbox = Sandbox::new();
    sandbox.write(".env", "A=postgres://user:hunter2@db/a\nAUTHOR=ada\n");
    sandbox.write("web.env", "B=postgres://user:hunter2@db/b\nMAX_TOKENS=4096\n");
    sandbox.write(
        "compose.yaml",
        "services:
          web:
            image: w
            env_file: web.env
            environment: [A, AUTHOR, 'C=redis://:open@db/c', 'D=${D:-redis://:open@db/d}']",
    );
    let ran = sandbox.run("init --from compose.yaml --out -").exits(0).never_shows("hunter2");
    let ran = ran.says("unless you set B, A\n").prints("\"4096\"").prints("\"ada\"");
    ran.prints("redis://:open@db/c").prints("redis://:open@db/d");
}

#[test]
fn a_brace_may_stand_right_before_a_secret() {
    let manifest = pod("{containers: [{name: web, image: w, args: ['{$(PW)}'], \
        env: [{name: PW, valueFrom: {secretKeyRef: {name: s, key: pw}}}]}]}");
    let compose = "services: {web: {image: w, command: ['{${PW}}']}}";
    for (text, flags, expected) in [
        (manifest.as_str(), "", "{{open_brace}}{{secret_s_pw}}}"),
        (compose, "--as compose", "{{open_brace}}{{pw}}}"),
    ] {
        let (workload, _) = import(text, flags);
        assert_eq!(workload["services"]["web"]["args"][0], expected);
        assert_eq!(workload["vars"]["open_brace"], "{");
    }
}
