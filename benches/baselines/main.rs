//! Runs the packaged build and each baseline side by side, and prints the table of docs/figures.md.
//!
//! `cargo bench` runs every section but `hour`; `cargo bench -- peaks cpu` runs those named. It
//! needs root on the engine's host, GNU time, for `slowdown` the stand-in's images, for `top` kubectl, and
//! for `repository` Helm and kustomize.

#[expect(dead_code, reason = "the benchmark needs none of the faults")]
#[path = "../../tests/cli/support/api_server.rs"]
mod api_server;
mod cost;
mod harness;
mod million;
mod peaks;
mod repository;
mod scale;
mod speed;
mod table;
mod top;
mod watching;

use harness::{IMAGE, ROOT, binary, output};

const SECTIONS: [(&str, fn()); 13] = [
    ("peaks", peaks::run),
    ("slowdown", cost::slowdown),
    ("cpu", cost::cpu),
    ("wall", speed::wall_times),
    ("creation", cost::creation),
    ("memory", cost::memory),
    ("million", million::run),
    ("top", top::run),
    ("observe", top::observe),
    ("watching", watching::run),
    ("scale", scale::run),
    ("repository", repository::run),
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
    binary();
    table::line(["Measure", "Target", "Read directly", "By the helper", "Baseline", "Verdict"]);
    table::line(["---"; 6]);
    for (name, section) in SECTIONS {
        if named.iter().any(|wanted| *wanted == name) || (named.is_empty() && name != "hour") {
            section();
        }
    }
}
