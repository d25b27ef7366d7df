//! What sampling costs: the workload's time, CPU, memory, and the size of the result.

use std::io::{BufRead, BufReader};

use crate::harness::*;
use crate::table::{Cell, at_most, row};

const STAND_IN: &str = "layersize-stand-in:LeanOpenProblems_agent_0.0.1_fc_67338a157bbb";
/// Builds the stand-in's library and a proof from nothing, and prints the nanoseconds that took.
const TIMED_BUILD: &str = "rm -r .lake/build .lake/packages/mathlib/.lake/build && mkdir Submission \
    && printf 'import Mathlib\\ntheorem t : 1 = 1 := rfl\\n' >Submission/Spec.lean && start=$(date +%s%N) \
    && lake build Submission.Spec >/dev/null && echo $(($(date +%s%N) - start))";

pub fn slowdown() {
    compare_times("Slowdown of the stand-in's build", STAND_IN, TIMED_BUILD, 9);
}

pub fn creation() {
    let script = format!(
        "start=$(date +%s%N) && {} && echo $(($(date +%s%N) - start))",
        make_files(200, true)
    );
    compare_times("Slowdown of a step that creates 200,000 files", STAND_IN, &script, 5);
}

/// `script` prints the nanoseconds that it took.
fn compare_times(title: &str, image: &str, script: &str, rounds: usize) {
    let parse = |printed: &str| {
        output(&["sync"]);
        printed.parse::<f64>().unwrap() / 1e9
    };
    // A result keeps only a failed step's output.
    let workload = Workload::new(image, &[&[format!("{script}; exit 1")]]);
    let ours = |probe| parse(workload.measure(probe)["failure"]["output"].as_str().unwrap());
    let unsampled = || {
        let printed = ByHand::start(image).exec(script);
        parse(&printed)
    };
    let [direct, helper, baseline] =
        medians(rounds, [&|| ours("direct"), &|| ours("helper"), &unsampled]);
    let change = |time: f64| {
        at_most(time / baseline, 1.05, format!("{:+.1}%", (time / baseline - 1.0) * 100.0))
    };
    row(title, "5%", [direct, helper].map(change), &format!("no sampling: {baseline:.2} s"));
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
        [ours("direct"), ours("helper"), by_hand(), busy_cores()];
    let cells = [direct, helper].map(|busy| at_most(busy, 0.1, format!("{busy:.3} core")));
    let baseline =
        format!("`docker ps -s` each second: {by_hand:.3} core; at rest: {at_rest:.3} core");
    row("CPU of the whole machine while a step idles", "0.1 core", cells, &baseline);
}

pub fn memory() {
    let flood = "head -c 1GB /dev/zero".to_owned();
    let exec = megabytes_of(&["docker", "exec", &ByHand::start(IMAGE).0, "sh", "-c", &flood]);
    let workload = Workload::new(IMAGE, &[&[flood]]);
    let cells = PROBES.map(|probe| {
        let done = workload.command(&TIME, probe).output().unwrap();
        assert!(done.status.success());
        let peak = peak_megabytes(&String::from_utf8_lossy(&done.stderr));
        at_most(peak, 50.0, format!("{peak:.0} MB"))
    });
    row(
        "Our memory with 1 GB of step output",
        "50 MB",
        cells,
        &format!("`docker exec`: {exec:.0} MB"),
    );
}

pub fn hour() {
    let scratch = tempfile::tempdir().unwrap();
    let result = scratch.path().join("hour.json");
    output(&[
        binary(),
        "measure",
        &format!("{ROOT}/benches/hour.toml"),
        "--out",
        result.to_str().unwrap(),
    ]);
    let size = result.metadata().unwrap().len() / 1000;
    let cells = [Cell(format!("{size} kB"), Some(size <= 200)), Cell(String::new(), None)];
    row("The result of an hour's run of two services", "200 kB", cells, "");
}
