//! Runs layersize and each baseline side by side, and prints the table of docs/figures.md.
//!
//! `cargo bench` runs every section but `hour`; `cargo bench -- peaks walks` runs those named. It
//! needs root on the engine's host, GNU time, and for `slowdown` the stand-in's images.

mod cost;
mod harness;
mod peaks;
mod speed;

use harness::{IMAGE, ROOT, output, row};

const SECTIONS: [(&str, fn()); 7] = [
    ("peaks", peaks::run),
    ("slowdown", cost::slowdown),
    ("cpu", cost::cpu),
    ("wall", speed::wall_times),
    ("walks", speed::walks),
    ("memory", cost::memory),
    ("hour", cost::hour),
];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    // `cargo test --all-targets` runs this program too, without the flag.
    if !arguments.iter().any(|argument| argument == "--bench") {
        return;
    }
    let named: Vec<_> = arguments.iter().filter(|argument| !argument.starts_with('-')).collect();
    for name in &named {
        assert!(SECTIONS.iter().any(|(known, _)| known == name), "there is no section `{name}`");
    }
    output(&[&format!("{ROOT}/lab/test-image"), IMAGE]);
    row(["Measure", "Target", "Read directly", "By the helper", "Baseline"]);
    row(["---"; 5]);
    for (name, section) in SECTIONS {
        if named.iter().any(|wanted| *wanted == name) || (named.is_empty() && name != "hour") {
            section();
        }
    }
}
