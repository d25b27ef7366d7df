//! Wall time, against the hand-typed commands and against du.

use crate::harness::{BINARY, ByHand, IMAGE, Workload, make_files, medians, output, row, seconds};

pub fn wall_times() {
    wall_time("Wall time, two services of 2 s each", "0.6x", 2, "sleep 2");
    wall_time("Wall time, one trivial step", "1.2x", 1, "true");
}

fn wall_time(title: &str, target: &str, services: usize, script: &str) {
    let workload = Workload::new(IMAGE, &vec![&[script.to_owned()][..]; services]);
    let ours = |probe| seconds(|| assert!(workload.measure(probe)["request_bytes"].is_u64()));
    let by_hand = || {
        for _ in 0..services {
            let container = ByHand::start(IMAGE);
            container.exec(script);
            container.ps_size();
        }
    };
    let [direct, helper, baseline] =
        medians(11, [&|| ours("direct"), &|| ours("helper"), &|| seconds(by_hand)]);
    let ratio = |time: f64| format!("{:.2}x ({time:.2} s)", time / baseline);
    row([
        title,
        target,
        &ratio(direct),
        &ratio(helper),
        &format!("typed by hand: {baseline:.2} s"),
    ]);
}

pub fn walks() {
    for (count, thousands) in [("100,000", 100), ("1,000,000", 1000)] {
        let scratch = tempfile::tempdir().unwrap();
        let tree = scratch.path().to_str().unwrap();
        output(&["sh", "-c", &format!("cd {tree} && {} && sync", make_files(thousands, true))]);
        let walk = serde_json::json!({"walk": tree}).to_string();
        let (ours, du) = ([BINARY, "internal", &walk], ["du", "-sB1", tree]);
        assert_eq!(output(&ours), output(&du).split('\t').next().unwrap());
        let [ours, du] = medians(11, [&|| seconds(|| output(&ours)), &|| seconds(|| output(&du))]);
        let ratio = format!("{:.2}x ({:.0} ms)", ours / du, ours * 1000.0);
        row([
            &format!("One walk of {count} files"),
            "1x",
            &ratio,
            "the same code",
            &format!("`du`: {:.0} ms", du * 1000.0),
        ]);
    }
}
