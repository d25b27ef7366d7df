//! A scratch directory to run the binary in, and what it printed.

pub mod docker;
pub mod proxy;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const MIB: u64 = 1 << 20;
pub const BINARY: &str = env!("CARGO_BIN_EXE_layersize");

/// A path in the repository.
pub fn source(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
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

    pub fn write_service(&self, service: &str) {
        let image = docker::test_image();
        self.write(
            "w.toml",
            format!("format = 1\nname = 'w'\n[services.s]\nimage = '{image}'\n{service}"),
        );
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.env.push((name.to_owned(), value.to_string()));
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
        let logs = tempfile::tempdir().unwrap();
        let [out, err] =
            ["out", "err"].map(|name| fs::File::create(logs.path().join(name)).unwrap());
        let child =
            self.command(arguments).stdin(Stdio::null()).stdout(out).stderr(err).spawn().unwrap();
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

pub struct Running {
    child: Child,
    logs: TempDir,
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    fn log(&self, name: &str) -> String {
        fs::read_to_string(self.logs.path().join(name)).unwrap()
    }

    pub fn wait_for(&self, progress: &str) {
        wait_until(progress, || self.log("err").contains(progress));
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal)
            .unwrap();
    }

    pub fn finish(mut self) -> Ran {
        wait_until("layersize to end", || self.child.try_wait().unwrap().is_some());
        let code = self.child.wait().unwrap().code();
        Ran { code, pid: self.pid(), stdout: self.log("out"), stderr: self.log("err") }
    }
}

/// A test that fails half-way still gets its containers removed.
impl Drop for Running {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            self.signal(rustix::process::Signal::TERM);
        }
    }
}

pub struct Ran {
    code: Option<i32>,
    pub pid: u32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code,
            Some(code),
            "stderr:\n{}\nstdout:\n{:.3000}",
            self.stderr,
            self.stdout
        );
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} on stderr:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} on stdout:\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn never_shows(self, text: &str) -> Self {
        let all = format!("{}{}", self.stdout, self.stderr);
        assert!(!all.contains(text), "{text:?} is in:\n{all}");
        self
    }

    #[track_caller]
    pub fn leaves_nothing(self) -> Self {
        assert_eq!(docker::made_by(self.pid), Vec::<String>::new(), "{}", self.stderr);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("no JSON; stderr:\n{}", self.stderr))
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
