//! Running things, and timing them.

use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
pub const IMAGE: &str = "layersize-test:bench";
pub const PROBES: [&str; 2] = ["direct", "helper"];
pub const TIME: [&str; 3] = ["/usr/bin/time", "-f", "%M"];
pub const CPU_WINDOW: Duration = Duration::from_secs(10);

/// Returns the path of the packaged build, which is what users install. The first call builds it.
pub fn binary() -> &'static str {
    static PATH: OnceLock<String> = OnceLock::new();
    PATH.get_or_init(|| {
        output(&[&format!("{ROOT}/packaging/build"), &format!("{ROOT}/target/dist")])
    })
}

/// The stdout of a command that must succeed.
pub fn output(argv: &[&str]) -> String {
    let done = Command::new(argv[0]).args(&argv[1..]).output().unwrap();
    assert!(done.status.success(), "{argv:?}: {}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8_lossy(&done.stdout).trim().to_owned()
}

pub fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

/// The median of each contender. They take turns, so that drift falls on all alike.
pub fn medians<const N: usize>(rounds: usize, contenders: [&dyn Fn() -> f64; N]) -> [f64; N] {
    let rounds: Vec<[f64; N]> = (0..rounds).map(|_| contenders.map(|run| run())).collect();
    std::array::from_fn(|index| median(rounds.iter().map(|round| round[index])))
}

pub fn median(results: impl Iterator<Item = f64>) -> f64 {
    let mut results: Vec<f64> = results.collect();
    results.sort_by(f64::total_cmp);
    results[results.len() / 2]
}

/// The cores that the whole machine keeps busy, so that no process of ours or the engine's is missed.
pub fn busy_cores() -> f64 {
    let idle_and_total = || {
        let uptime = std::fs::read_to_string("/proc/uptime").unwrap();
        let fields: Vec<f64> =
            uptime.split_whitespace().map(|field| field.parse().unwrap()).collect();
        (fields[1], fields[0])
    };
    let (idle_before, before) = idle_and_total();
    thread::sleep(CPU_WINDOW);
    let (idle_after, after) = idle_and_total();
    thread::available_parallelism().unwrap().get() as f64
        - (idle_after - idle_before) / (after - before)
}

/// From what a command under [`TIME`] has printed on stderr.
pub fn peak_megabytes(printed: &str) -> f64 {
    printed.lines().last().unwrap().parse::<f64>().unwrap() * 1.024e-3
}

pub fn megabytes_of(argv: &[&str]) -> f64 {
    let done =
        Command::new(TIME[0]).args(&TIME[1..]).args(argv).stdout(Stdio::null()).output().unwrap();
    assert!(done.status.success());
    peak_megabytes(&String::from_utf8_lossy(&done.stderr))
}

/// A script that makes this many thousands of empty or two-byte files under `files`.
pub fn make_files(thousands: usize, is_empty: bool) -> String {
    let fill = if is_empty { "touch $(seq 1000)" } else { "yes | head -n 1000 | split -a 3 -l 1" };
    format!("for d in $(seq {thousands}); do mkdir -p files/$d && (cd files/$d && {fill}); done")
}

/// A workload file with one service for each list of scripts.
pub struct Workload(TempDir);

impl Workload {
    pub fn new(image: &str, services: &[&[String]]) -> Self {
        let mut text = "format = 1\nname = 'bench'\n".to_owned();
        for (service, scripts) in services.iter().enumerate() {
            text += &format!("[services.s{service}]\nimage = '{image}'\n");
            for (step, script) in scripts.iter().enumerate() {
                text += &format!(
                    "[[services.s{service}.steps]]\nname = 'step {step}'\nrun = {script:?}\n"
                );
            }
        }
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("w.toml"), text).unwrap();
        Self(directory)
    }

    /// `wrapper` is a program to run layersize under, if any.
    pub fn command(&self, wrapper: &[&str], probe: &str) -> Command {
        let argv =
            [wrapper, &[binary(), "measure", "w.toml", "--format", "json", "--probe", probe]]
                .concat();
        let mut command = Command::new(argv[0]);
        command.args(&argv[1..]).current_dir(&self.0).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn saved_service(&self) -> Value {
        let saved = std::fs::read(self.0.path().join("results/bench.json")).unwrap();
        serde_json::from_slice::<Value>(&saved).unwrap()["services"][0].take()
    }

    /// The first service of the result.
    pub fn measure(&self, probe: &str) -> Value {
        let done = self.command(&[], probe).output().unwrap();
        let result: Result<Value, _> = serde_json::from_slice(&done.stdout);
        result.unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&done.stderr)))["services"]
            [0]
        .take()
    }
}

/// A container driven by the commands that a person would type.
pub struct ByHand(pub String);

impl ByHand {
    pub fn start(image: &str) -> Self {
        Self::labelled(image, "by-hand")
    }

    pub fn labelled(image: &str, label: &str) -> Self {
        let run = ["docker", "run", "-d", "--init", "--network", "none", "--label", label, image];
        Self(output(&[&run[..], &["tail", "-f", "/dev/null"]].concat()))
    }

    pub fn exec(&self, script: &str) -> String {
        output(&["docker", "exec", &self.0, "sh", "-c", script])
    }

    pub fn upper_directory(&self) -> String {
        let mounts = self.exec("cat /proc/self/mountinfo");
        let rest = mounts.split("upperdir=").nth(1).expect("a kernel overlay");
        rest.split(',').next().unwrap().to_owned()
    }

    pub fn ps_size(&self) -> u64 {
        let size = output(&[
            "docker",
            "ps",
            "-s",
            "--filter",
            &format!("id={}", self.0),
            "--format",
            "{{.Size}}",
        ]);
        let size = size.split(' ').next().unwrap();
        let (number, unit) = size.split_at(size.find(char::is_alphabetic).unwrap());
        let power = ["B", "kB", "MB", "GB"].iter().position(|known| *known == unit).unwrap();
        format!("{:.0}", number.parse::<f64>().unwrap() * 1000_f64.powf(power as f64))
            .parse()
            .unwrap()
    }
}

impl Drop for ByHand {
    fn drop(&mut self) {
        output(&["docker", "rm", "-f", &self.0]);
    }
}

/// Calls `poll` once a second, as `while sleep 1` would, for as long as `work` runs.
pub fn polling<T>(poll: impl Fn() + Sync, work: impl FnOnce() -> T) -> T {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::SeqCst) {
                poll();
                thread::sleep(Duration::from_secs(1));
            }
        });
        let output = work();
        done.store(true, Ordering::SeqCst);
        output
    })
}
