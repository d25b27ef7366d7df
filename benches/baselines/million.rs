//! A layer of a million files. It takes long to make, so each is used for several rows.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::*;
use crate::peaks::Spikes;
use crate::speed::one_walk;
use crate::table::{at_most, row, same_code};

const SPIKES: Spikes = Spikes("200 MiB held for 100 ms, beside 1,000,000 files", "0.1", 20);

struct Measured {
    service: Value,
    idle_cores: f64,
    megabytes: f64,
}

pub fn run() {
    let files = make_files(1000, true) + "; sleep 1";
    let idle = format!("sleep {}", CPU_WINDOW.as_secs() + 5);
    let scripts: Vec<_> =
        [files.clone()].into_iter().chain(SPIKES.scripts(1000)).chain([idle]).collect();
    let ours = PROBES.map(|probe| measure(&Workload::new(IMAGE, &[&scripts]), probe));

    let container = ByHand::start(IMAGE);
    container.exec(&files);
    SPIKES.row(&ours.each_ref().map(|one| one.service.clone()), 1, &container);
    output(&["sync"]);
    let upper = container.upper_directory();
    let du = one_walk("1,000,000", &upper);

    whole_node(&upper);

    let small = tempfile::tempdir().unwrap();
    let small = small.path().to_str().unwrap();
    output(&["sh", "-c", &format!("cd {small} && {}", make_files(1, true))]);
    let (seen, seen_small) = (time_to_see_a_change(&upper), time_to_see_a_change(small));
    let cell =
        at_most(seen, (du / 100.0).min(seen_small * 2.0), format!("{:.1} ms", seen * 1000.0));
    let baseline =
        format!("`du`: {:.0} ms; ours at 1,000 files: {:.1} ms", du * 1000.0, seen_small * 1000.0);
    row(
        "Seeing one change at 1,000,000 files",
        "a 100th of `du`; twice ours at 1,000",
        [cell, same_code()],
        &baseline,
    );

    let (at_rest, polled) = (busy_cores(), polling(|| _ = container.ps_size(), busy_cores));
    let cells = ours.each_ref().map(|one| {
        let added = one.idle_cores - at_rest;
        at_most(added, 0.03, format!("{added:.3} core"))
    });
    let baseline = format!(
        "`docker ps -s` each second: {:.3} core; at rest: {at_rest:.3} core",
        polled - at_rest
    );
    row(
        "CPU above the machine's at rest, while a step idles at 1,000,000 files",
        "0.03 core",
        cells,
        &baseline,
    );

    let [ps] = medians(3, [&|| seconds(|| container.ps_size())]);
    let cells = ours.each_ref().map(|one| {
        let closing = time_to_close(&one.service);
        at_most(closing / ps, 1.2, format!("{:.2}x ({closing:.2} s)", closing / ps))
    });
    row(
        "Closing a step at 1,000,000 files",
        "1.2x",
        cells,
        &format!("one `docker ps -s`: {ps:.2} s"),
    );

    let cells =
        ours.each_ref().map(|one| at_most(one.megabytes, 50.0, format!("{:.0} MB", one.megabytes)));
    row(
        "Our memory at 1,000,000 files, with the helper's",
        "50 MB",
        cells,
        &format!("`du`: {:.0} MB", megabytes_of(&["du", "-s", &upper])),
    );
}

/// Has the agent add up a disk that holds only `tree`, as it does for `layersize du`.
fn whole_node(tree: &str) {
    let scratch = tempfile::tempdir().unwrap();
    let host = scratch.path().to_str().unwrap();
    output(&["mount", "--bind", tree, host]);
    let areas = Vec::from_iter((1..=1000).step_by(2).map(|number| format!("/files/{number}")));
    let disks = [output(&["mountpoint", "--fs-devno", host])];
    let question =
        json!({"SizeAreas": {"host": host, "disks": disks, "areas": areas, "listed": 5}});
    let question = question.to_string();
    let ask = ["sh", "-c", r#"echo "$1" | "$0" internal '"answer"'"#, binary(), &question];
    let [ours, du] =
        medians(5, [&|| seconds(|| output(&ask)), &|| seconds(|| output(&["du", "-sx", host]))]);
    let megabytes = megabytes_of(&ask);
    output(&["umount", host]);
    let time = at_most(ours / du, 1.0, format!("{:.2}x ({ours:.2} s)", ours / du));
    let baseline = format!("`du -x`: {du:.2} s");
    row("The walk of `layersize du`, over 1,000,000 files", "1x", [time, same_code()], &baseline);
    let memory = at_most(megabytes, 100.0, format!("{megabytes:.0} MB"));
    row("Memory of that walk", "100 MB", [memory, same_code()], "");
}

fn measure(workload: &Workload, probe: &str) -> Measured {
    let mut child =
        workload.command(&TIME, probe).stdout(tempfile::tempfile().unwrap()).spawn().unwrap();
    let mut progress = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    progress.find(|line| line.contains("step 21")).unwrap();
    // The kernel may still be writing the files out.
    output(&["sync"]);
    sleep(Duration::from_secs(2));
    let idle_cores = busy_cores();
    let of_helper = if probe == "helper" { megabytes_of_the_helper() } else { 0.0 };
    let megabytes = peak_megabytes(&progress.last().unwrap()) + of_helper;
    assert!(child.wait().unwrap().success());
    Measured { service: workload.saved_service(), idle_cores, megabytes }
}

/// Its peak so far.
fn megabytes_of_the_helper() -> f64 {
    let of_image = format!("ancestor={IMAGE}");
    let id = output(&["docker", "ps", "-q", "--filter", "name=-helper-", "--filter", &of_image]);
    let pid = output(&["docker", "inspect", "--format", "{{.State.Pid}}", &id]);
    peak_megabytes(&output(&["awk", "/^VmHWM/ { print $2 }", &format!("/proc/{pid}/status")]))
}

/// From the end of one step to the start of the next.
fn time_to_close(service: &Value) -> f64 {
    let at = |step: &Value, key| step[key].as_f64().unwrap() / 1000.0;
    let steps = service["steps"].as_array().unwrap().windows(2);
    median(steps.map(|pair| {
        at(&pair[1], "started_at_ms") - at(&pair[0], "started_at_ms") - at(&pair[0], "duration_ms")
    }))
}

/// From an append that is too small to show in the free space, to the reading that holds it.
fn time_to_see_a_change(tree: &str) -> f64 {
    let mut file = std::fs::File::create(format!("{tree}/files/1/changing")).unwrap();
    let plan = json!({"watch": {"layer": tree, "view": "Upper", "image": [], "empty_dirs": [], "volumes": []}});
    let mut command = Command::new(binary());
    let mut reader = command
        .args(["internal", &plan.to_string()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(reader.stdout.take().unwrap()).lines();
    let mut sizes = lines.map(|line| {
        serde_json::from_str::<Value>(&line.unwrap()).unwrap()["outcome"]["Ok"]["bytes"]
            .as_u64()
            .unwrap()
    });
    let (mut size, mut random) = (sizes.next().unwrap(), fastrand::Rng::with_seed(7));
    let time = median((0..41).map(|_| {
        sleep(Duration::from_micros(random.u64(50_000..90_000)));
        file.write_all(&[1; 4096]).unwrap();
        seconds(|| size = sizes.find(|next| *next > size).unwrap())
    }));
    drop(reader.stdin.take());
    reader.wait().unwrap();
    time
}
