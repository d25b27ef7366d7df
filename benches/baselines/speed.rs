//! Wall time, against the hand-typed commands and against du.

use crate::harness::{ByHand, IMAGE, Workload, binary, medians, output, seconds};
use crate::table::{at_most, row, same_code};

pub fn wall_times() {
    wall_time(
        "Wall time, two services of 2 s each",
        "0.6x, directly",
        [Some(0.6), None],
        2,
        "sleep 2",
    );
    wall_time(
        "Wall time, one trivial step",
        "1.2x; helper 1.3x",
        [Some(1.2), Some(1.3)],
        1,
        "true",
    );
}

fn wall_time(title: &str, target: &str, limits: [Option<f64>; 2], services: usize, script: &str) {
    let workload = Workload::new(IMAGE, &vec![&[script.to_owned()][..]; services]);
    let ours = |probe| seconds(|| assert!(workload.measure(probe)["request_bytes"].is_u64()));
    let by_hand = || {
        for _ in 0..services {
            let container = ByHand::start(IMAGE);
            container.exec(script);
            container.ps_size();
        }
    };
    let rounds = if services == 1 { 15 } else { 5 };
    let [direct, helper, baseline] =
        medians(rounds, [&|| ours("direct"), &|| ours("helper"), &|| seconds(by_hand)]);
    let cell = |time: f64, limit: Option<f64>| {
        crate::table::Cell(
            format!("{:.2}x ({time:.2} s)", time / baseline),
            limit.map(|limit| time / baseline <= limit),
        )
    };
    row(
        title,
        target,
        [cell(direct, limits[0]), cell(helper, limits[1])],
        &format!("typed by hand: {baseline:.2} s"),
    );
}

/// Gives du's time.
pub fn one_walk(count: &str, tree: &str) -> f64 {
    let walk = serde_json::json!({"walk": tree}).to_string();
    let (ours, du) = ([binary(), "internal", &walk], ["du", "-sB1", tree]);
    assert_eq!(output(&ours), output(&du).split('\t').next().unwrap());
    let [ours, du] = medians(5, [&|| seconds(|| output(&ours)), &|| seconds(|| output(&du))]);
    let ratio = at_most(ours, du, format!("{:.2}x ({:.0} ms)", ours / du, ours * 1000.0));
    row(
        &format!("One walk of {count} files"),
        "1x",
        [ratio, same_code()],
        &format!("`du`: {:.0} ms", du * 1000.0),
    );
    du
}
