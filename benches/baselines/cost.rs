//! What sampling costs: the workload's time, CPU, memory, and the size of the result.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use crate::harness::{
    BINARY, ByHand, IMAGE, PROBES, ROOT, Workload, make_files, medians, output, polling, row,
};

const STAND_IN: &str = "layersize-stand-in:LeanOpenProblems_agent_0.0.1_fc_67338a157bbb";
/// Builds the stand-in's library and a proof from nothing, and prints the nanoseconds that took.
const TIMED_BUILD: &str = "rm -r .lake/build .lake/packages/mathlib/.lake/build && mkdir Submission \
    && printf 'import Mathlib\\ntheorem t : 1 = 1 := rfl\\n' >Submission/Spec.lean && start=$(date +%s%N) \
    && lake build Submission.Spec >/dev/null && echo $(($(date +%s%N) - start))";
const CPU_WINDOW: Duration = Duration::from_secs(10);

pub fn slowdown() {
    let parse = |printed: &str| printed.parse::<f64>().unwrap() / 1e9;
    // A result keeps only a failed step's output.
    let workload = Workload::new(STAND_IN, &[&[format!("{TIMED_BUILD}; exit 1")]]);
    let ours = |probe| parse(workload.measure(probe)["failure"]["output"].as_str().unwrap());
    let unsampled = || parse(&ByHand::start(STAND_IN).exec(TIMED_BUILD));
    let [direct, helper, baseline] =
        medians(15, [&|| ours("direct"), &|| ours("helper"), &unsampled]);
    let change = |time: f64| format!("{:+.1}%", (time / baseline - 1.0) * 100.0);
    let baseline = format!("no sampling: {baseline:.2} s");
    row(["Slowdown of the stand-in's build", "5%", &change(direct), &change(helper), &baseline]);
}

/// The cores that the whole machine keeps busy, so that no process of ours or the engine's is missed.
fn busy_cores() -> f64 {
    let idle_and_total = || {
        let uptime = fs::read_to_string("/proc/uptime").unwrap();
        let fields: Vec<f64> =
            uptime.split_whitespace().map(|field| field.parse().unwrap()).collect();
        (fields[1], fields[0])
    };
    let (idle_before, before) = idle_and_total();
    sleep(CPU_WINDOW);
    let (idle_after, after) = idle_and_total();
    std::thread::available_parallelism().unwrap().get() as f64
        - (idle_after - idle_before) / (after - before)
}

pub fn cpu() {
    output(&["sync"]);
    let workload = Workload::new(IMAGE, &[&[format!("sleep {}", CPU_WINDOW.as_secs() + 1)]]);
    let ours = |probe| {
        let mut child = workload.command(&[], probe).spawn().unwrap();
        let progress = BufReader::new(child.stderr.take().unwrap());
        progress.lines().find(|line| line.as_ref().unwrap().contains("step 0"));
        let busy = busy_cores();
        assert!(child.wait_with_output().unwrap().status.success());
        busy
    };
    let by_hand = || {
        let container = ByHand::start(IMAGE);
        polling(|| _ = container.ps_size(), busy_cores)
    };
    let [direct, helper, by_hand, at_rest] =
        medians(3, [&|| ours("direct"), &|| ours("helper"), &by_hand, &busy_cores]);
    let cores = |busy: f64| format!("{busy:.3} core");
    let baseline =
        format!("`docker ps -s` each second: {}; at rest: {}", cores(by_hand), cores(at_rest));
    row([
        "CPU of the whole machine while a step idles",
        "0.1 core",
        &cores(direct),
        &cores(helper),
        &baseline,
    ]);
}

pub fn memory() {
    const TIME: [&str; 3] = ["/usr/bin/time", "-f", "%M"];
    let peak = |command: &mut Command| {
        let done = command.stdout(Stdio::null()).stderr(Stdio::piped()).output().unwrap();
        let printed = String::from_utf8(done.stderr).unwrap();
        assert!(done.status.success(), "{printed}");
        format!("{:.0} MB", printed.lines().last().unwrap().parse::<f64>().unwrap() * 1.024e-3)
    };
    let (files, flood) = (make_files(1000, true), "head -c 1GB /dev/zero".to_owned());
    let in_container = |script: &str, argv: &dyn Fn(&ByHand) -> Vec<String>| {
        let container = ByHand::start(IMAGE);
        container.exec(script);
        peak(Command::new(TIME[0]).args(&TIME[1..]).args(argv(&container)))
    };
    let du = in_container(&files, &|container| {
        let pid = output(&["docker", "inspect", "--format", "{{.State.Pid}}", &container.0]);
        ["du", "-s", &format!("/proc/{pid}/root/files")].map(String::from).into()
    });
    let exec = in_container("true", &|container| {
        ["docker", "exec", &container.0, "sh", "-c", &flood].map(String::from).into()
    });
    for (title, script, baseline) in [
        ("Our memory at 1,000,000 files", files, format!("`du`: {du}")),
        ("Our memory with 1 GB of step output", flood, format!("`docker exec`: {exec}")),
    ] {
        let workload = Workload::new(IMAGE, &[&[script]]);
        let [direct, helper] = PROBES.map(|probe| peak(&mut workload.command(&TIME, probe)));
        row([title, "50 MB", &direct, &helper, &baseline]);
    }
}

pub fn hour() {
    let scratch = tempfile::tempdir().unwrap();
    let result = scratch.path().join("hour.json");
    output(&[
        BINARY,
        "measure",
        &format!("{ROOT}/benches/hour.toml"),
        "--out",
        result.to_str().unwrap(),
    ]);
    let size = format!("{} kB", result.metadata().unwrap().len() / 1000);
    row(["The result of an hour's run of two services", "200 kB", &size, "", ""]);
}
