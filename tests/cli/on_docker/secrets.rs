//! Plants marked values wherever a secret can come in, and looks for them in all that comes out.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::docker::test_image;
use crate::support::{Ran, Sandbox};

/// Every planted value has this in its middle, so that a value which is cut short is found too.
const MARK: &str = "FAKE";
const SEEDS: [u64; 3] = [1, 2, 3];
const SECRET_NAMES: [&str; 6] = ["password", "token", "api-key", "db-pass", "secret", "pwd"];

struct Planter {
    random: fastrand::Rng,
    sandbox: Sandbox,
    /// The files that the values were planted in.
    inputs: Vec<String>,
}

impl Planter {
    fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), sandbox: Sandbox::new(), inputs: Vec::new() }
    }

    fn value(&mut self) -> String {
        let mut run = || -> String {
            (0..self.random.usize(1..8)).map(|_| self.random.alphanumeric()).collect()
        };
        format!("{}{MARK}{}", run(), run())
    }

    fn values<const N: usize>(&mut self) -> [String; N] {
        std::array::from_fn(|_| self.value())
    }

    /// A secret-named flag with a new value, as one word or as two.
    fn flag(&mut self) -> Vec<String> {
        let (flag, value) =
            (format!("--{}", self.random.choice(SECRET_NAMES).unwrap()), self.value());
        if self.random.bool() { vec![format!("{flag}={value}")] } else { vec![flag, value] }
    }

    fn variable_name(&mut self) -> String {
        format!(
            "APP_{}",
            self.random.choice(SECRET_NAMES).unwrap().to_uppercase().replace('-', "_")
        )
    }

    /// A command that has one secret inside its script and one among its words, and then runs `rest`.
    fn command(&mut self, rest: &str) -> Vec<String> {
        let script = format!("true {}; {rest}", self.flag().join(" "));
        [["sh", "-c", &script, "sh"].map(String::from).to_vec(), self.flag()].concat()
    }

    fn input(&mut self, name: &str, text: impl AsRef<[u8]>) {
        self.sandbox.write(name, text);
        self.inputs.push(name.to_owned());
    }

    fn set_env(&mut self, name: &str, value: &str) {
        self.sandbox = std::mem::replace(&mut self.sandbox, Sandbox::new()).env(name, value);
    }

    #[track_caller]
    fn run(&self, arguments: &str) -> Ran {
        let ran = self.sandbox.run(arguments).never_shows(MARK);
        self.assert_clean(&self.sandbox.path(""));
        ran
    }

    fn assert_clean(&self, directory: &Path) {
        for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
            assert!(!path.to_string_lossy().contains(MARK), "{path:?}");
            if path.is_dir() {
                self.assert_clean(&path);
            } else if !self.inputs.iter().any(|input| path.ends_with(input)) {
                let text = fs::read_to_string(&path).unwrap();
                assert!(!text.contains(MARK), "{path:?}:\n{text}");
            }
        }
    }

    /// Imports `file`, and runs every command on what comes of it. In the container of `web`, the
    /// shell text `shown` must come to `expected`.
    fn follow(&mut self, file: &str, shown: &str, expected: &str) {
        self.run(&format!("init --from {file} --out w.toml")).exits(0);
        self.input("expected", expected);
        // The step names a directory after the values, and prints them, as a careless program might.
        let script = format!(
            "all=\"{shown}\"; for one in $all; do mkdir -p \"/tmp/$one\"; \
             head -c 1M /dev/zero >\"/tmp/$one/f\"; done; echo \"$all\"; \
             [ \"$all\" = \"$(cat /expected)\" ] && exit {{{{code}}}}"
        );
        let workload = self.sandbox.read("w.toml").replace("\"quiet\"", "\"10ms\"");
        let workload = workload.replace("[vars]\n", "[vars]\ncode = '0'\n")
            + &format!(
                "[[services.web.steps]]\nname = 'look'\nrun = {}\n\
                 files = [{{ path = '/expected', from = 'expected' }}]\n",
                json!(script)
            );
        self.sandbox.write("w.toml", workload);

        let failed = self.run("measure w.toml --set code=7 --format json").exits(2).json();
        assert_ne!(failed["services"][0]["failure"]["output"].as_str().unwrap(), "");
        self.run("measure w.toml --out r.json --plot plot.svg").exits(0).leaves_nothing();
        for format in ["table --details", "markdown", "json", "pull-request"] {
            self.run(&format!("report r.json --against {file} --format {format}")).exits(0);
        }
        self.run(&format!("check r.json --against {file}"));
        self.run(&format!("apply r.json --to {file} --accept unrendered"))
            .prints("ephemeral-storage");
        assert!(self.sandbox.read(file).contains("ephemeral-storage"));
        self.run(&format!("check r.json --against {file} --workload w.toml --format json")).json();
    }
}

/// Writes a map in YAML's block style with each value in flow style, or all of it on one line, so
/// that an edit lands beside a secret in either way.
fn yaml_map(map: &serde_json::Value, indent: &str, is_one_line: bool) -> String {
    if is_one_line {
        return format!("{indent}{map}\n");
    }
    map.as_object()
        .unwrap()
        .iter()
        .map(|(key, value)| format!("{indent}{key}: {value}\n"))
        .collect()
}

#[test]
#[ignore = "is slow on FUSE, and so runs on lab/engine"]
fn no_secret_of_manifests_comes_out() {
    for seed in SEEDS {
        let mut planter = Planter::new(seed);
        let [a, b, c, d, e, f, g, h, i, j, k] = planter.values();
        let [encoded, in_file, literal, in_url, in_map, in_probe, given] = planter.values();
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"},
            "data": {"ENCODED": BASE64_STANDARD.encode(encoded)},
            "stringData": {
                "LOCAL": format!("pg://{a}:{b}@web:80/{c}?{d}={e}#{f}"),
                "OUTSIDE": format!("https://{g}@web.{h}.example/{i}?{j}"),
                "PLAIN": k,
                "FILE": format!("first line\n{in_file}\n"),
            },
        });
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m"},
            "data": {"MAP_TOKEN": in_map}});
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"},
            "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}});
        let name = planter.variable_name();
        let container = json!({
            "name": "web", "image": test_image(), "command": planter.command("exec sleep 999"),
            "args": [format!("-p$({name})")],
            "lifecycle": {"postStart": {"exec": {"command": planter.command("true")}}},
            "startupProbe": {"exec": {"command": planter.command("true")}},
            "readinessProbe": {"exec": {"command": planter.command("true")}},
            "livenessProbe": {"exec": {"command": ["true", format!("http://localhost/?token={in_probe}")]}},
            "volumeMounts": [{"name": "s", "mountPath": "/s"}],
            "envFrom": [{"secretRef": {"name": "s"}}, {"configMapRef": {"name": "m"}}],
            "env": [{"name": "URL", "value": format!("pg://u:{in_url}@web")}, {"name": name, "value": literal}],
        });
        let container = yaml_map(&container, "      ", seed % 2 == 0);
        planter.input(
            "app.yaml",
            format!(
                "{secret}\n---\n{map}\n---\n{service}\n---\napiVersion: v1\nkind: Pod\n\
                 metadata: {{name: web, labels: {{app: web}}}}\nspec:\n  \
                 volumes: [{{name: s, secret: {{secretName: s}}}}]\n  containers:\n    -\n{container}"
            ),
        );
        for variable in ["S_PLAIN", "S_FILE", "S_LOCAL_PASSWORD", &name] {
            planter.set_env(&format!("LAYERSIZE_SECRET_{variable}"), &format!("{given}{variable}"));
        }
        let shown = format!("$PLAIN $(cat /s/FILE) ${name}");
        let expected = format!("{given}S_PLAIN {given}S_FILE {given}{name}");
        planter.follow("app.yaml", &shown, &expected);
    }
}

#[test]
#[ignore = "is slow on FUSE, and so runs on lab/engine"]
fn no_secret_of_a_compose_project_comes_out() {
    for seed in SEEDS {
        let mut planter = Planter::new(seed);
        let [dot, nested, plain, quoted, raw, outer, literal, default, given] = planter.values();
        planter.input(".env", format!("IMAGE={}\nDOT={dot}\nNESTED={nested}\n", test_image()));
        planter
            .input("a.env", format!("A={plain}\nB=\"{quoted}:$NESTED\" # why\nDOT=overridden\n"));
        planter.input("raw.env", format!("RAW=\"${{{raw}\n"));
        planter.set_env("OUTER", &outer);
        let name = planter.variable_name();
        planter.set_env(&format!("LAYERSIZE_SECRET_{name}"), &given);
        let test = [vec!["CMD".to_owned()], planter.command("true")].concat();
        let service = json!({
            "image": "${IMAGE}", "cpus": 1, "entrypoint": planter.command("exec sleep 999"),
            "command": planter.flag().join(" "), "healthcheck": {"test": test},
            "env_file": ["a.env", {"path": "raw.env", "format": "raw"}],
            "environment": {"DOT": null, "OUTER": "$OUTER", "X_TOKEN": format!("${{X:-{default}}}"), &name: literal},
        });
        let service = yaml_map(&service, "    ", seed % 2 == 0);
        planter.input("compose.yaml", format!("services:\n  web:\n{service}"));
        let shown = format!("$DOT $A $B ${{B#*:}} $RAW $OUTER ${name}");
        let expected =
            format!("{dot} {plain} {quoted}:{nested} {nested} \"${{{raw} {outer} {given}");
        planter.follow("compose.yaml", &shown, &expected);

        // Only measuring needs the files, and what they hold makes no result stale.
        planter.input("a.env", "A=other\n");
        planter.run("report r.json --workload w.toml").exits(0);
        fs::remove_file(planter.sandbox.path("a.env")).unwrap();
        planter.run("measure w.toml").exits(2).says("a.env");
        fs::remove_file(planter.sandbox.path(".env")).unwrap();
        planter.run("report r.json --workload w.toml").exits(0);
    }
}

#[test]
fn no_secret_of_agent_env_values_comes_out() {
    for seed in SEEDS {
        let mut planter = Planter::new(seed);
        let [literal, given] = planter.values();
        let name = planter.variable_name();
        planter.set_env(&format!("LAYERSIZE_SECRET_{name}"), &given);
        let service = json!({
            "image": test_image(), "command": planter.command("exec sleep 999"),
            "resources": {"limits": {"memory": "1Gi"}},
            "readinessProbe": {"exec": {"command": planter.command("true")}},
            "env": [{"name": name, "value": literal}],
        });
        let service = yaml_map(&service, "    ", seed % 2 == 0);
        planter.input("values.yaml", format!("services:\n  web:\n{service}"));
        planter.follow("values.yaml", &format!("${name}"), &given);
    }
}

#[test]
fn no_secret_of_a_command_line_comes_out() {
    for seed in SEEDS {
        let mut planter = Planter::new(seed);
        let value = planter.value();
        planter.input("expected", &value);
        let head =
            format!("run --image {} --env A={value} --mount expected:/expected", test_image());
        for code in [0, 2] {
            let script = format!("echo $A \"$@\"; [ $A = $(cat /expected) ] && exit {code}");
            let words = planter.command(&script);
            let command = shlex::try_join(words.iter().map(String::as_str)).unwrap();
            planter.run(&format!("{head} -- {command}")).exits(code);
        }
        for name in
            planter.sandbox.files_in("results").iter().filter(|it| !it.contains("incomplete"))
        {
            planter.run(&format!("report results/{name} --format pull-request")).exits(0);
        }
    }
}

#[test]
fn a_variable_from_the_environment_is_secret_unless_it_must_be_recorded_or_opts_out() {
    let mut planter = Planter::new(SEEDS[0]);
    let token = planter.value();
    planter.input("expected", &token);
    planter.sandbox.write_service(
        "env = { API_TOKEN = '{{token}}', OTHERS = '{{kind}} {{jobs}} {{place}}' }
        workdir = '{{place}}'
        mounts = [{ from = 'expected', path = '/expected' }]
        steps = [{ name = 'a', run = '[ $API_TOKEN = $(cat /expected) ]' }]
        [vars]
        token = { env = 'API_TOKEN' }
        kind = { env = 'KIND', default = 'small', choices = ['small'] }
        jobs = { env = 'JOBS', default = '4', secret = false }
        place = { env = 'PLACE', default = '/tmp' }",
    );
    planter.set_env("API_TOKEN", &token);
    let result = planter.run("measure w.toml --format json").exits(0).json();
    assert_eq!(result["variables"], json!({"kind": "small", "jobs": "4", "place": "/tmp"}));
}
