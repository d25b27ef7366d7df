//! A scratch directory to run the binary in.

pub mod api_server;
pub mod docker;
mod process;
pub mod proxy;
pub mod running_pods;

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub use process::{Ran, Running};

pub const MIB: u64 = 1 << 20;
/// The flag with which a values file that has no chart is judged by what it shows.
pub const UNRENDERED: &str = "--accept unrendered";
pub const BINARY: &str = env!("CARGO_BIN_EXE_layersize");

/// A path in the repository.
pub fn source(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// Builds the static agents, and returns the path of the one for amd64.
pub fn static_agent() -> String {
    succeed(Command::new(source("packaging/build-agents")).arg(source("target/agents")));
    source("target/agents/amd64")
}

pub struct Sandbox {
    directory: TempDir,
    env: Vec<(String, String)>,
    /// The binary, after any wrapper.
    pub program: Vec<String>,
}

impl Sandbox {
    pub fn new() -> Self {
        Self {
            directory: tempfile::tempdir().unwrap(),
            env: Vec::new(),
            program: vec![BINARY.into()],
        }
    }

    /// With `w.toml`: one service `s` on the test image, whose further keys are `service`.
    pub fn with_service(service: &str) -> Self {
        let sandbox = Self::new();
        sandbox.write_service(service);
        sandbox
    }

    /// With `old.json`, the frozen result: it requests 3Gi for `agent` and 1Gi for `comparator`.
    pub fn with_result() -> Self {
        let sandbox = Self::new();
        sandbox.write("old.json", fs::read(source("tests/fixtures/format-1/result.json")).unwrap());
        sandbox
    }

    /// With `r.json`: one service, `web`, of the image `web:1`, which needs 1Gi and has no doubts.
    pub fn with_web_result() -> Self {
        let sandbox = Self::with_result();
        sandbox.write("r.json", sandbox.read("old.json"));
        sandbox.edit_json("r.json", |result| {
            result["services"].as_array_mut().unwrap().remove(0);
            let web = &mut result["services"][0];
            (web["name"], web["image"]) = ("web".into(), "web:1".into());
            web["policy"]["values_key"] = ".".into();
            web["only_watched"] = false.into();
        });
        sandbox
    }

    /// Replaces the one service of `r.json` by copies of it that have these names and no key.
    pub fn name_services(&self, names: &[&str]) {
        self.edit_json("r.json", |result| {
            let mut service = result["services"][0].take();
            service["policy"]["values_key"] = Value::Null;
            let named = |name: &&str| {
                service["name"] = (*name).into();
                service.clone()
            };
            result["services"] = names.iter().map(named).collect();
        });
    }

    /// With `r.json`, the stand-in's result: the agent and the comparator each need 1Gi.
    pub fn with_stand_in_result() -> Self {
        let sandbox = Self::new();
        let mut results = fs::read_dir(source("results/stand-in")).unwrap();
        sandbox.write("r.json", fs::read(results.next().unwrap().unwrap().path()).unwrap());
        sandbox
    }

    /// With a kubeconfig that leads to `server`.
    pub fn with_cluster(server: &api_server::ApiServer) -> Self {
        let sandbox = Self::new();
        sandbox.write("kubeconfig", server.kubeconfig());
        sandbox.env("KUBECONFIG", "kubeconfig")
    }

    pub fn edit_json(&self, name: &str, change: impl FnOnce(&mut Value)) {
        let mut value = self.json(name);
        change(&mut value);
        self.write(name, value.to_string());
    }

    /// With `text` on standard input.
    pub fn pipe(&self, text: &str, arguments: &str) -> Ran {
        self.write("stdin", text);
        Self::start(self.command(arguments).stdin(fs::File::open(self.path("stdin")).unwrap()))
            .finish()
    }

    /// `apply` and `check` must both refuse `name` for that cause, and leave it as it is.
    #[track_caller]
    pub fn refuses(&self, name: &str, flags: &str, cause: &str) {
        let before = self.read(name);
        self.run(&format!("apply r.json --to {name} {flags}")).exits(2).says(cause);
        self.run(&format!("check r.json --against {name} {flags}")).exits(2).says(cause);
        assert_eq!(self.read(name), before);
    }

    /// `check` must fail on `name`, and pass after the command that it prints. Gives the new text.
    #[track_caller]
    pub fn mends(&self, name: &str, flags: &str) -> String {
        let check = format!("check r.json --against {name} {flags} --format json");
        let mend = self.run(&check).exits(1).json()["mend"].take();
        self.run(mend.as_str().unwrap().strip_prefix("layersize ").unwrap()).exits(0);
        self.run(&check).exits(0);
        self.read(name)
    }

    pub fn write_service(&self, service: &str) {
        let image = docker::test_image();
        self.write(
            "w.toml",
            format!("format = 1\nname = 'w'\n[services.s]\nimage = '{image}'\n{service}"),
        );
    }

    /// With `w.toml`, whose services are all on the test image.
    pub fn with_services(services: &str) -> Self {
        Self::with_services_on(docker::test_image(), services)
    }

    pub fn with_services_on(image: &str, services: &str) -> Self {
        let (sandbox, image) = (Self::new(), format!("image = '{image}'"));
        let header = regex_lite::Regex::new(r"(?m)^ *\[services\.[\w-]+\]$").unwrap();
        let services = header.replace_all(services, format!("$0\n{image}"));
        sandbox.write("w.toml", format!("format = 1\nname = 'w'\n{services}"));
        sandbox
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.env.push((name.to_owned(), value.to_string()));
        self
    }

    /// If the tests run under `nohup`, the binary would inherit it.
    pub fn heeding_hangups(mut self) -> Self {
        self.program.splice(..0, ["env", "--default-signal=HUP"].map(String::from));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn write_script(&self, name: &str, body: &str) {
        // By way of a child: a file that any of our threads holds open for writing cannot be run.
        self.write(&format!("{name}.text"), format!("#!/bin/sh\n{body}\n"));
        succeed(
            Command::new("install").arg(self.path(&format!("{name}.text"))).arg(self.path(name)),
        );
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn files_in(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(name)).into_iter().flatten();
        let mut names: Vec<_> =
            entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// `arguments` is split as a shell would.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(&self.program[0]);
        command.args(&self.program[1..]).args(shlex::split(arguments).unwrap());
        command.current_dir(&self.directory).env_remove("GITHUB_ACTIONS").env_remove("COLUMNS");
        command.env_remove("LEAN_OPEN_PROBLEMS_IMAGE_NAME").envs(self.env.iter().cloned());
        command
    }

    pub fn spawn(&self, arguments: &str) -> Running {
        Self::start(self.command(arguments).stdin(Stdio::null()))
    }

    pub fn spawn_in_the_background(&self, arguments: &str) -> Running {
        Self::start(self.command(arguments).stdin(Stdio::null()).process_group(0))
    }

    fn start(command: &mut Command) -> Running {
        let logs = tempfile::tempdir().unwrap();
        let [out, err] =
            ["out", "err"].map(|name| fs::File::create(logs.path().join(name)).unwrap());
        let child = command.stdout(out).stderr(err).spawn().unwrap();
        Running { child, logs }
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.spawn(arguments).finish()
    }

    /// Measures `w.toml`, and gives the run and its first service. Nothing may stay behind.
    #[track_caller]
    pub fn measure(&self, flags: &str, code: i32) -> (Ran, Value) {
        let ran =
            self.run(&format!("measure w.toml --format json {flags}")).exits(code).leaves_nothing();
        let service = ran.json()["services"][0].clone();
        (ran, service)
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(300), "gave up waiting for {what}");
        sleep(Duration::from_millis(5));
    }
}

/// The trimmed stdout of a command that must succeed.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

#[track_caller]
pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a size"))
}

/// Allows for the few directory blocks that any layer has.
#[track_caller]
pub fn assert_about(value: &Value, expected: u64) {
    assert!(number(value).abs_diff(expected) <= 128 << 10, "{value} is not about {expected}");
}

pub fn with_path_first(directory: &Path) -> String {
    format!("{}:{}", directory.display(), std::env::var("PATH").unwrap())
}
