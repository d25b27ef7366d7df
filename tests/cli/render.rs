//! `--render`, with shell scripts for charts. tests/cli/charts.rs has real Helm and kustomize.

use serde_json::{Value, json};

use crate::manifests::deployment;
use crate::support::{Sandbox, wait_until};

const VALUES: &str = "resources: {}\n";
const RENDER: &str = "--render './chart {}'";
/// Gives the values file, which is one `resources` map, to the container above.
const RESOURCES: &str = r#"$(sed 's/^/          /' "$1")"#;

/// `./chart FILE` prints `template`, as a shell fills it in.
fn with_chart(template: &str) -> Sandbox {
    let sandbox = Sandbox::with_web_result();
    sandbox.write("v.yaml", VALUES);
    sandbox.write_script("chart", &format!("cat <<END\n{template}\nEND"));
    sandbox
}

fn secret(data: &str) -> String {
    format!(
        "\n---\n{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, data: {{key: '{data}'}}}}"
    )
}

#[test]
fn random_fields_and_checksums_do_not_stand_in_the_way() {
    let checksum = r#"metadata: {annotations: {checksum/values: '$(wc -c <"$1")'}, labels"#;
    let pod = deployment("a", RESOURCES).replace("metadata: {labels", checksum);
    let sandbox = with_chart(&(pod + &secret("$$")));
    assert_eq!(
        sandbox.mends("v.yaml", RENDER),
        "resources:\n  requests:\n    ephemeral-storage: 1Gi\n"
    );
}

#[test]
fn an_edit_with_any_other_effect_is_not_kept_and_no_value_is_shown() {
    let sandbox = with_chart(&(deployment("a", RESOURCES) + &secret(r#"hunter$(wc -c <"$1")"#)));
    sandbox.refuses("v.yaml", RENDER, "it would also change Secret/s data.key");
    sandbox.run(&format!("apply r.json --to v.yaml {RENDER}")).exits(2).never_shows("hunter");
}

#[test]
fn a_container_keeps_the_device_claims_of_a_default_that_the_edit_replaces() {
    let default = "resources: {claims: [{name: gpu}], requests: {cpu: 75m}}";
    let resources = format!(
        r#"$(if grep -q requests "$1"; then echo "{RESOURCES}"; else echo '          {default}'; fi)"#
    );
    let values = with_chart(&deployment("a", &resources)).mends("v.yaml", RENDER);
    let requests = json!({"cpu": "75m", "ephemeral-storage": "1Gi"});
    let expected = json!({"resources": {"requests": requests, "claims": [{"name": "gpu"}]}});
    assert_eq!(serde_saphyr::from_str::<Value>(&values).unwrap(), expected);
}

#[test]
fn a_request_must_reach_the_services_own_container() {
    with_chart(&deployment("a", "")).refuses("v.yaml", RENDER, "reaches no rendered container");
    let to_another =
        deployment("a", &format!("        - name: proxy\n          image: p\n{RESOURCES}"));
    with_chart(&to_another).refuses(
        "v.yaml",
        RENDER,
        "reaches Deployment/a container proxy, and not",
    );
}

#[test]
fn a_container_that_shares_the_resources_is_never_lowered_or_limited() {
    let both = format!("{RESOURCES}\n        - name: proxy\n          image: p\n{RESOURCES}");
    let sandbox = with_chart(&deployment("a", &both));
    sandbox.write("v.yaml", sandbox.mends("v.yaml", RENDER).replace("1Gi", "9Gi"));
    let ran = sandbox.run(&format!("apply r.json --to v.yaml --allow-lower {RENDER}"));
    ran.exits(2).says("container proxy, which was not measured and would get a lower request");
    sandbox.edit_json("r.json", |result| result["policy"]["limit"] = 2.into());
    sandbox.refuses("v.yaml", RENDER, "container proxy is neither measured nor limited");
}

#[test]
fn the_rendered_pod_is_judged_and_not_the_file() {
    let sandbox =
        with_chart(&deployment("a", "          resources: {requests: {ephemeral-storage: 1Mi}}"));
    sandbox.write("v.yaml", "resources: {requests: {ephemeral-storage: 1Gi}}");
    sandbox.run("check r.json --against v.yaml --accept unrendered").exits(0);
    sandbox
        .run(&format!("check r.json --against v.yaml {RENDER}"))
        .exits(2)
        .says("is 1Mi, and needs 1Gi");
    sandbox.run(&format!("report r.json --against v.yaml {RENDER}")).exits(0).prints("TOO LOW");
}

#[test]
fn the_command_sees_only_a_copy_and_its_faults_are_told() {
    let sandbox = with_chart(&deployment("a", RESOURCES));
    sandbox.write("my values/v.yaml", VALUES);
    sandbox.write("my values/beside", "");
    std::fs::create_dir(sandbox.path("tmp")).unwrap();
    let tmp = sandbox.path("tmp");
    let sandbox = sandbox.env("TMPDIR", tmp.display());
    let render = "--render 'echo x >{dir}/beside && test -e {dir}/../chart && ./chart {}'";
    sandbox
        .run(&format!("apply r.json --to 'my values/v.yaml' --dry-run {render}"))
        .exits(0)
        .prints("+  requests:");
    assert_eq!([sandbox.read("my values/v.yaml"), sandbox.read("my values/beside")], [VALUES, ""]);

    for (command, cause) in [
        ("./chart v.yaml", "it must use {} or {dir}"),
        ("echo no such chart >&2; false {}", "exit status: 1\n  | no such chart"),
        ("cat {}", "printed no pod"),
        ("echo [ {}", "in the rendering: not valid YAML"),
        ("yes {}", "its output is larger than 16Mi"),
        ("! grep -q requests {} && ./chart {}", "failed on the edited copy"),
        ("(echo no such chart {} >&2; exit 1) | cat", "| no such chart"),
    ] {
        sandbox.refuses("v.yaml", &format!("--render '{command}'"), cause);
    }
    assert!(sandbox.files_in("tmp").is_empty());
}

#[test]
fn services_that_share_a_key_are_each_judged_in_their_own_container() {
    let worker = |resources| deployment("b", resources).replace("name: web", "name: worker");
    let with_worker = |resources| {
        let sandbox = with_chart(&format!("{}\n{}", deployment("a", RESOURCES), worker(resources)));
        sandbox.edit_json("r.json", |result| {
            let mut worker = result["services"][0].clone();
            (worker["name"], worker["policy"]["minimum"]) = ("worker".into(), (3_u64 << 30).into());
            result["services"].as_array_mut().unwrap().push(worker);
            result["policy"]["limit"] = 2.into();
        });
        sandbox
    };
    with_worker("").refuses("v.yaml", RENDER, "and not Deployment/b container worker");
    let edited = with_worker(RESOURCES).mends("v.yaml", RENDER);
    assert!(edited.contains("storage: 3Gi") && edited.contains("storage: 6Gi"), "{edited}");
}

#[test]
fn a_namesake_that_the_request_does_not_reach_is_named() {
    let sandbox =
        with_chart(&format!("{}\n{}", deployment("a", RESOURCES), deployment("canary", "")));
    let ran = sandbox.run(&format!("apply r.json --to v.yaml {RENDER}")).exits(2);
    ran.raises("not_judged").raises("unsized_pod");
}

#[test]
fn a_files_name_stays_text_however_the_placeholders_are_quoted() {
    let name = "it's $(touch x)/`touch x` \"a,b\" $(touch x).yaml";
    for command in [
        "./chart {}",
        "./chart '{}'",
        "./chart \"{}\"",
        "sh -c './chart {}'",
        "sh -c \"./chart '{dir}'/*.yaml\"",
    ] {
        let sandbox = with_chart(&deployment("a", r#"$(sed 's/^/          /' "$@")"#));
        sandbox.write(name, VALUES);
        let arguments = ["apply", "r.json", "--to", name, "--render", command];
        sandbox.run(&shlex::try_join(arguments).unwrap()).exits(0);
        assert!(sandbox.read(name).contains("1Gi") && !sandbox.path("x").exists(), "{command}");
    }
}

#[test]
fn allow_change_never_covers_a_measured_pods_other_resources() {
    let limit = r#"          resources: {limits: {memory: $(wc -c <"$1")Mi}}"#;
    let pod = deployment(
        "a",
        &format!("{RESOURCES}\n        - name: proxy\n          image: p\n{limit}"),
    );
    let ran = with_chart(&pod)
        .run(&format!("apply r.json --to v.yaml {RENDER} --allow-change Deployment/a"));
    ran.exits(2).says("limits.memory (14Mi -> 50Mi). --allow-change never covers");
}

#[test]
fn the_count_of_renderings_does_not_grow_with_the_count_of_places() {
    let renderings_for = |count: usize| {
        let names: Vec<_> = (0..count).map(|number| format!("c{number}")).collect();
        let container = |name: &String| {
            format!(
                "  - {{name: {name}, image: 'web:1', $(sed -n 's/^{name}: {{\\(.*\\)}}$/\\1/p' \"$1\")}}\n"
            )
        };
        let containers: String = names.iter().map(container).collect();
        let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  containers:";
        let sandbox = with_chart(&format!("{pod}\n{containers}$(echo >>renderings)"));
        sandbox.name_services(&Vec::from_iter(names.iter().map(String::as_str)));
        let places = names.iter().map(|name| format!("{name}: {{resources: {{}}}}\n"));
        sandbox.write("v.yaml", places.collect::<String>());
        sandbox.run(&format!("apply r.json --to v.yaml {RENDER}")).exits(0);
        assert_eq!(sandbox.read("v.yaml").matches("1Gi").count(), count);
        sandbox.read("renderings").len()
    };
    assert_eq!(renderings_for(40), renderings_for(2));
}

#[test]
fn a_spelling_from_elsewhere_is_a_guess_until_a_rendering_settles_it() {
    let values =
        "resources: {requests: {cpu: 1}}\nother: {resources: {limits: {ephemeralStorage: 1Gi}}}\n";
    let sandbox = with_chart(&deployment("a", r#"$(sed 's/^/          /;q' "$1")"#));
    sandbox.write("v.yaml", values);
    let ran = sandbox.run("apply r.json --to v.yaml --dry-run --accept unrendered").exits(0);
    ran.says("gets `ephemeralStorage`").says("reads only `ephemeral-storage`");
    assert_eq!(
        sandbox.mends("v.yaml", RENDER),
        values.replace("cpu: 1", "cpu: 1, ephemeral-storage: 1Gi")
    );
}

#[test]
fn the_copy_goes_at_the_end_and_even_after_sigkill() {
    let sandbox = with_chart("");
    std::fs::create_dir(sandbox.path("tmp")).unwrap();
    let tmp = sandbox.path("tmp");
    let sandbox = sandbox.env("TMPDIR", tmp.display());
    sandbox.run("apply r.json --to v.yaml --render false").exits(2);
    assert!(sandbox.files_in("tmp").is_empty());

    let render = "--render 'touch started; while [ -e {} ]; do sleep 0.1; done'";
    let running = sandbox.spawn(&format!("apply r.json --to v.yaml {render}"));
    wait_until("the command", || sandbox.path("started").exists());
    assert_eq!(sandbox.files_in("tmp").len(), 1);

    running.signal(rustix::process::Signal::KILL);
    wait_until("the copy to go", || sandbox.files_in("tmp").is_empty());
}

#[test]
fn a_size_that_follows_the_request_is_no_copy_of_it() {
    let size = r#"$(grep -o '[0-9]*Gi' "$1" || echo 20Gi)"#;
    for (kind, spec) in [
        ("PersistentVolumeClaim", format!("resources: {{requests: {{storage: {size}}}}}")),
        ("Queue", format!("perJob: {{requests: {{ephemeral-storage: {size}}}}}")),
    ] {
        let other = format!(
            "\n---\n{{apiVersion: v1, kind: {kind}, metadata: {{name: o}}, spec: {{{spec}}}}}"
        );
        let sandbox = with_chart(&(deployment("a", RESOURCES) + &other));
        sandbox.refuses(
            "v.yaml",
            RENDER,
            &format!("(20Gi -> 1Gi). If that is meant, pass --allow-change {kind}/o"),
        );
    }
}

#[test]
fn a_users_command_never_runs_beside_itself() {
    let sandbox = with_chart(&deployment("$(basename \"$1\" .yaml)", RESOURCES));
    sandbox.write("w.yaml", VALUES);
    // The pause gives a second run the time to find the directory there.
    sandbox.write_script("alone", "mkdir busy && sleep 0.05 && rmdir busy && ./chart \"$1\"");
    sandbox.run("apply r.json --to v.yaml --to w.yaml --render './alone {}'").exits(0);
    for file in ["v.yaml", "w.yaml"] {
        assert_eq!(sandbox.read(file), "resources:\n  requests:\n    ephemeral-storage: 1Gi\n");
    }
}
