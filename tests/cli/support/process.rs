//! The binary while it runs, and what it printed.

use std::fs;
use std::process::Child;

use serde_json::Value;
use tempfile::TempDir;

use super::{docker, wait_until};

pub struct Running {
    pub(super) child: Child,
    pub(super) logs: TempDir,
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    fn log(&self, name: &str) -> String {
        fs::read_to_string(self.logs.path().join(name)).unwrap()
    }

    pub fn wait_for(&self, progress: &str) {
        wait_until(progress, || self.has_said(progress));
    }

    pub fn has_said(&self, progress: &str) -> bool {
        self.times_said(progress) > 0
    }

    pub fn times_said(&self, progress: &str) -> usize {
        self.log("err").matches(progress).count()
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
    pub fn code(&self) -> i32 {
        self.code.expect("no signal ended it")
    }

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

    /// Asserts that stderr has a failure, a doubt or a warning with this code.
    #[track_caller]
    pub fn raises(self, code: &str) -> Self {
        self.says(&format!(" [{code}]\n"))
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

    /// All that the user sees: stdout, and then stderr.
    pub fn screen(&self) -> String {
        format!("{}--- stderr\n{}", self.stdout, self.stderr)
    }

    /// The kinds of the warnings in what `--format json` printed.
    pub fn warnings(&self) -> Vec<String> {
        let warnings = self.json()["warnings"].as_array().unwrap().clone();
        warnings.iter().map(|warning| warning["kind"].as_str().unwrap().to_owned()).collect()
    }

    pub fn warns_of(&self, kind: &str) -> bool {
        self.warnings().iter().any(|found| found == kind)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("no JSON; stderr:\n{}", self.stderr))
    }
}
