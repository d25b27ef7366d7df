//! `report`, from saved results and with no engine.

use std::fs;

use crate::apply::generator;
use crate::support::{Sandbox, source};

/// With `w.toml`, the frozen workload after one replacement.
pub fn with_workload(old: &str, new: &str) -> Sandbox {
    let sandbox = Sandbox::with_result().env("DOCKER_HOST", "unix:///no/engine");
    let frozen = |name: &str| fs::read(source(&format!("tests/fixtures/format-1/{name}"))).unwrap();
    let workload = String::from_utf8(frozen("workload.toml")).unwrap();
    assert!(workload.contains(old));
    sandbox.write("w.toml", workload.replace(old, new));
    sandbox.write("input.bin", frozen("input.bin"));
    sandbox
}

/// Also with `new.json`: another pin, on another store, with a larger declared tail.
fn with_two_results() -> Sandbox {
    let sandbox = with_workload("1.2GB", "4GB");
    let mut result = sandbox.run("report old.json --workload w.toml --format json").exits(0).json();
    result["pin"] = "0123456789ab".into();
    result["workload_hash"] = "sha256:other".into();
    result["engine"]["containerd_store"] = true.into();
    result["services"][0]["breakdown"]["directories"][0]["bytes"] = 90_000_000.into();
    sandbox.write("new.json", result.to_string());
    sandbox
}

#[test]
fn one_result_in_each_format() {
    let sandbox = Sandbox::with_result();
    insta::assert_snapshot!("table", sandbox.run("report old.json --plot p.svg").exits(0).stdout);
    insta::assert_snapshot!(
        "markdown",
        sandbox.run("report old.json --format markdown").exits(0).stdout
    );
    insta::assert_snapshot!("details", sandbox.run("report old.json --details").exits(0).stdout);
    sandbox.write("g.py", generator("0", "8"));
    let pull_request = sandbox.run("report old.json --against g.py --format pull-request").exits(0);
    insta::assert_snapshot!("pull_request", pull_request.stdout);
    let svg = sandbox.read("p.svg");
    assert!(svg.contains("request 3Gi, off the scale"), "{svg}");
    assert!(svg.contains("worst case 1.31 GB, off the scale"), "{svg}");
    assert!(svg.contains("2. build") && svg.matches(">peak ").count() == 2, "{svg}");
}

#[test]
fn several_results_give_each_services_largest_request_and_its_source() {
    let sandbox = with_two_results();
    sandbox
        .run("report old.json new.json --format markdown")
        .exits(0)
        .prints("| agent | 4.11 GB | 8Gi | 0123456789ab |");
    let json = sandbox.run("report new.json old.json --format json --samples 2").exits(0).json();
    assert_eq!(json["requests"][0]["request_bytes"], 8_u64 << 30);
    assert_eq!(json["services"][0]["request_bytes"], 8_u64 << 30);
    assert_eq!(json["capacity"]["quota_bytes"], (2 * (3 * 8 + 1_u64)) << 30);
    assert_eq!(json["results"].as_array().unwrap().len(), 2);
}

#[test]
fn a_baseline_shows_what_changed_and_what_is_not_comparable() {
    let sandbox = with_two_results();
    sandbox
        .run("report new.json --baseline old.json --format markdown")
        .exits(0)
        .prints("| agent | request | 3Gi | 8Gi | +5Gi |")
        .prints("| agent | tail: upload cap | 1.20 GB | 4 GB | +2.80 GB |")
        .prints("| agent | step: build |")
        .prints("| agent | directory: /scratch | 31.46 MB | 90 MB |")
        .prints("The workload has changed")
        .prints("The image store differs");
}

#[test]
fn several_baselines_give_each_services_largest() {
    let sandbox = with_two_results();
    ["old.json", "new.json"]
        .iter()
        .for_each(|name| sandbox.write(&format!("then/{name}"), sandbox.read(name)));
    for flags in ["--baseline then", "--baseline then/old.json --baseline then/new.json"] {
        let ran = sandbox.run(&format!("report old.json {flags} --format markdown")).exits(0);
        ran.prints("| agent | request | 8Gi | 3Gi | -5Gi |");
    }
    let ran = sandbox.run("report old.json --baseline then/old.json then/new.json").exits(0);
    ran.says("then/new.json is taken as a new result");
}

#[test]
fn the_lean_workloads_report_fits_on_one_screen() {
    let results = source("results/stand-in");
    let result = fs::read_dir(results).unwrap().next().unwrap().unwrap().path();
    for width in [80, 200] {
        let sandbox = Sandbox::new().env("COLUMNS", width);
        sandbox.write("g.py", generator("0", "0"));
        for flags in ["", "--against g.py"] {
            let shown =
                sandbox.run(&format!("report {} {flags}", result.display())).exits(0).stdout;
            assert!(shown.lines().count() <= 30, "{shown}");
        }
    }
}

#[test]
fn saved_measurements_are_sized_again_unless_the_steps_changed() {
    let request = |old, new| {
        let ran =
            with_workload(old, new).run("report old.json --workload w.toml --format json").exits(0);
        ran.json()["services"][0]["request_bytes"].as_u64().unwrap() >> 30
    };
    assert_eq!(request("margin = 2", "margin = 3.5"), 5);
    assert_eq!(request("counted = false", "counted = true"), 27);
    assert_eq!(request("name = \"upload cap\"", "name = \"renamed\"  # a comment"), 3);
    for (old, new) in [
        ("head -c 30M", "head -c 31M"),
        ("\"20M\"", "\"50G\""),
        ("/opt/link\"", "/opt\""),
        ("\"-R\", ", ""),
    ] {
        with_workload(old, new)
            .run("report old.json --workload w.toml")
            .exits(2)
            .says("have changed");
    }
    let sandbox = with_workload("", "");
    sandbox.write("input.bin", "another staged file");
    sandbox.run("report old.json --workload w.toml").exits(2).says("have changed");
}

#[test]
fn hostile_text_stays_text_in_every_format() {
    let (sandbox, hostile) =
        (Sandbox::with_result(), "a|b`c<img src=x>@team\x1b[2J\n::error::x\u{202e}");
    let mut result = sandbox.json("old.json");
    for pointer in [
        "/name",
        "/action",
        "/image",
        "/steps/0/name",
        "/tails/0/name",
        "/breakdown/directories/0/path",
    ] {
        *result["services"][0].pointer_mut(pointer).unwrap() = hostile.into();
    }
    sandbox.write("old.json", result.to_string());
    let table = sandbox.run("report old.json --details --plot p.svg").exits(0);
    table.never_shows("\x1b").never_shows("\n::").never_shows("\u{202e}");
    let markdown = sandbox.run("report old.json --format markdown").exits(0);
    ["a|b", "`", "<img", "@team", "\x1b"]
        .into_iter()
        .fold(markdown, |ran, text| ran.never_shows(text));
    assert!(!sandbox.read("p.svg").contains("<img") && !sandbox.read("p.svg").contains('\x1b'));
}

#[test]
fn a_large_matrix_still_fits_a_comment() {
    let ran = Sandbox::with_result()
        .run(&format!("report {} --format markdown", "old.json ".repeat(150)));
    assert!(ran.exits(0).prints("| agent | 1.31 GB | 3Gi |").stdout.len() < 65_536);
}

#[test]
fn a_narrow_terminal_gets_narrow_lines() {
    for width in [60, 80] {
        let ran =
            Sandbox::with_result().env("COLUMNS", width).run("report old.json --details").exits(0);
        assert!(ran.stdout.lines().all(|line| line.chars().count() <= width), "{}", ran.stdout);
    }
}
