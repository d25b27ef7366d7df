//! What stands in for the secrets of manifests in the workload that `init --from` writes.

use serde_json::{Value, json};

use super::{import, import_from, object, pod};
use crate::support::Sandbox;

const FROM_SECRET: &str = "envFrom: [{secretRef: {name: s}}]";

/// Imports a container `web` with these `keys`, a Service `db` on port 5432, and a Secret `s` with
/// these `fields`.
fn workload_of(keys: &str, fields: &str) -> Value {
    let manifests = [
        pod(&format!("{{containers: [{{name: web, image: w, {keys}}}]}}")),
        object("Service", "db", "spec: {ports: [{port: 5432}]}"),
        object("Secret", "s", fields),
    ];
    let sandbox = Sandbox::new();
    sandbox.write("app.yaml", manifests.concat());
    import_from(&sandbox, "app.yaml")
}

#[test]
fn a_secret_keeps_only_what_the_input_spells_out_elsewhere() {
    for (value, expected) in [
        ("FAKE1secret", "{{secret_s_v}}"),
        ("6543", "{{secret_s_v}}"),
        ("5432", "5432"),
        ("shop", "shop"),
        ("db.default.svc:5432", "db.default.svc:5432"),
        ("https://db.example.org/botFAKE1/send", "{{secret_s_v}}"),
        ("https://db.FAKE1.svc/", "{{secret_s_v}}"),
        ("pg://shop:FAKE1/FAKE2@db/a", "{{secret_s_v}}"),
        ("redis://FAKE1@localhost:6379/3", "redis://{{secret_s_v_user}}@localhost:6379/0"),
        ("pg://db:6543/shop?ssl=off", "pg://db:{{secret_s_v_port}}/shop?ssl=off"),
        ("pg://db?ssl=FAKE1&FAKE2=off", "pg://db?ssl={{secret_s_v_ssl}}"),
        (
            "jdbc:mysql://localhost/FAKE1?user=app&pwd=FAKE2",
            "jdbc:mysql://localhost/{{secret_s_v_path}}",
        ),
    ] {
        let keys = format!("args: [shop, ssl=off], {FROM_SECRET}");
        let workload = workload_of(&keys, &format!("stringData: {{V: '{value}'}}"));
        assert_eq!(workload["services"]["web"]["env"]["V"], expected);
    }
}

#[test]
fn equal_secrets_share_a_variable_and_a_made_up_value_keeps_its_kind() {
    let workload = workload_of(
        FROM_SECRET,
        "data: {PASSWORD: RkFLRS8xCg==}\nstringData: {USER: FAKE2, PORT: '6543', \
         URL: 'pg://FAKE2:FAKE%2F1@db:5432', HOOK: 'https://chat.example/FAKE3'}",
    );
    let url = &workload["services"]["web"]["env"]["URL"];
    assert_eq!(url, "pg://{{secret_s_user}}:{{secret_s_password}}@db:5432");
    let default = |key| workload["vars"][format!("secret_s_{key}")]["default"].as_str().unwrap();
    assert_ne!(default("user"), default("password"));
    assert_ne!(default("port").parse::<u16>().unwrap(), 6543);
    assert!(default("hook").starts_with("https://"));
}

#[test]
fn what_a_made_up_value_cannot_imitate_is_listed() {
    for (value, count) in [("FAKE1", 0), ("key: FAKE1", 1), ("pg://db/?mode=FAKE1", 1)] {
        let workload = workload_of(FROM_SECRET, &format!("stringData: {{V: '{value}'}}"));
        let listed =
            workload["services"]["web"]["not_carried"].as_array().cloned().unwrap_or_default();
        let of_secret = listed.iter().filter(|entry| entry.as_str().unwrap().contains("Secret/s"));
        assert_eq!(of_secret.count(), count, "{listed:?}");
    }
}

#[test]
fn a_value_that_a_name_marks_is_hidden_wherever_it_stands() {
    let workload = workload_of(
        &format!(
            "command: [sh, -c, 'login -pFAKE1secret --token FAKE2', --password], args: [FAKE3], \
             readinessProbe: {{httpGet: {{port: 80, path: '/up?key=FAKE4'}}}}, {FROM_SECRET}, \
             env: [{{name: DB_PASSWORD, value: FAKE1secret}}, {{name: AUTH_METHOD, value: ldap}}, \
             {{name: URL, value: 'pg://me:FAKE1secret@db'}}]"
        ),
        "stringData: {V: FAKE1secret}",
    );
    let web = &workload["services"]["web"];
    assert_eq!(web["command"][2], "login -p{{secret_s_v}} --token {{secret_token}}");
    let expected = json!({
        "V": "{{secret_s_v}}", "DB_PASSWORD": "{{secret_s_v}}", "AUTH_METHOD": "ldap",
        "URL": "pg://me:{{secret_s_v}}@db",
    });
    assert_eq!(web["env"], expected);
}

#[test]
fn a_password_that_is_a_plain_word_is_kept_only_if_it_also_stands_unmarked() {
    for (argument, is_kept) in [("postgres", true), ("-ppostgres", true), ("$(PASSWORD)", false)] {
        let keys = format!("args: ['{argument}'], env: [{{name: PASSWORD, value: postgres}}]");
        let workload = workload_of(&keys, "");
        assert_eq!(workload["vars"]["secret_password"]["default"] == "postgres", is_kept);
        assert_eq!(workload.to_string().contains("postgres"), is_kept, "{workload}");
    }
}

#[test]
fn a_mistake_in_a_workload_shows_no_secret_of_its_line() {
    let sandbox = Sandbox::new();
    for line in [
        "steps = [{ name = 'a', run = 'tool --token FAKE1', rnu = 1 }]",
        "steps = [{ name = 'a', run = ['tool', '--token', 'FAKE1'], rnu = 1 }]",
        "[vars]\nv = { env = 'V', default = 'FAKE1', rnu = 1 }",
    ] {
        sandbox
            .write("w.toml", format!("format = 1\nname = 'w'\n[services.s]\nimage = 'i'\n{line}"));
        sandbox.run("validate w.toml").exits(2).says("rnu").never_shows("FAKE");
    }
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
