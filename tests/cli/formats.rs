//! Stored files open in every release, however they were saved.

use serde_json::Value;

use crate::support::{Sandbox, source};

/// Later releases may add keys, but must keep all of these.
fn assert_holds(found: &Value, frozen: &Value) {
    match frozen {
        Value::Object(entries) => entries
            .iter()
            .filter(|(key, _)| *key != "message")
            .for_each(|(key, value)| assert_holds(&found[key], value)),
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, item)| assert_holds(&found[index], item))
        }
        _ => assert_eq!(found, frozen),
    }
}

#[test]
fn the_frozen_format_1_files_open_whole_and_still_belong_together() {
    let (sandbox, workload) =
        (Sandbox::with_result(), source("tests/fixtures/format-1/workload.toml"));
    sandbox.run(&format!("validate {workload}")).exits(0);
    for flags in [String::new(), format!("--workload {workload}")] {
        let ran = sandbox.run(&format!("report old.json --format json {flags}")).exits(0);
        assert_holds(&ran.json(), &sandbox.json("old.json"));
    }
}

#[test]
fn a_released_result_of_several_pods_and_an_observation_of_each_source_open_whole() {
    let frozen = |name: &str| source(&format!("tests/fixtures/format-1/{name}"));
    let with_workload = format!("--workload {}", frozen("pods.toml"));
    for (name, flags) in [
        ("pods.json", ""),
        ("pods.json", &with_workload),
        ("kubelets.json", ""),
        ("prometheus.json", ""),
    ] {
        let sandbox = Sandbox::new();
        std::fs::copy(frozen(name), sandbox.path("r.json")).unwrap();
        let mut stored = sandbox.json("r.json");
        // Warnings follow from the evidence, by the rules of whichever release reads it.
        stored.as_object_mut().unwrap().remove("warnings");
        let ran = sandbox.run(&format!("report r.json --format json {flags}")).exits(0);
        assert_holds(&ran.json(), &stored);
    }
}

#[test]
fn a_newer_format_says_to_upgrade() {
    let sandbox = Sandbox::new();
    sandbox.write("w.toml", "format = 2\nnovelty = true");
    sandbox.write("r.json", r#"{"format": 2, "services": "changed"}"#);
    sandbox.run("validate w.toml").exits(2).says("upgrade layersize");
    sandbox.run("report r.json").exits(2).says("upgrade layersize");
}

#[test]
fn files_saved_on_windows_give_the_same_answer() {
    let sandbox = Sandbox::with_result();
    let workload =
        std::fs::read_to_string(source("tests/fixtures/format-1/workload.toml")).unwrap();
    std::fs::copy(source("tests/fixtures/format-1/input.bin"), sandbox.path("input.bin")).unwrap();
    let expected = sandbox.run("report old.json").exits(0).stdout;
    let windows = |text: &str| format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n"));
    let encodings: [fn(String) -> Vec<u8>; 2] =
        [String::into_bytes, |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect()];
    for encode in encodings {
        sandbox.write("r.json", encode(windows(&sandbox.read("old.json").replace("  ", "\t"))));
        sandbox.write("w.toml", encode(windows(&workload.replace(" = ", "\t=\t"))));
        assert_eq!(sandbox.run("report r.json --workload w.toml").exits(0).stdout, expected);
    }
}

#[test]
fn a_damaged_result_is_refused_with_the_cause() {
    let sandbox = Sandbox::with_result();
    let good = sandbox.read("old.json");
    for (text, cause) in [
        (good[..good.len() / 2].to_owned(), "not a layersize result: EOF"),
        (good.replace("\"round_to\": 1073741824", "\"round_to\": 0"), "is damaged"),
        (good.replace("\"on_disk\": 1200000000", "\"on_disk\": 18446744073709551615"), "overflows"),
    ] {
        sandbox.write("r.json", text);
        sandbox.run("report r.json").exits(2).says("r.json").says(cause);
    }
    std::fs::File::create(sandbox.path("r.json")).unwrap().set_len(3 << 30).unwrap();
    sandbox.run("report r.json").exits(2).says("larger than 2Gi");
}
