//! How the time of `check` and `apply` grows with the number of services and objects.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::harness::{ROOT, binary, medians, seconds};
use crate::table::{at_most, row, same_code};

/// A kind of file: its title, its name, the flags that it needs, and the text that it has for the
/// service of one number.
struct Kind {
    title: &'static str,
    file: &'static str,
    flags: &'static [&'static str],
    text_for: fn(usize) -> String,
}

const KINDS: [Kind; 3] = [
    Kind { title: "Deployments", file: "all.yaml", flags: &[], text_for: deployment },
    Kind {
        title: "keys of a values file",
        file: "values.yaml",
        // With a chart, the time would be Helm's.
        flags: &["--accept=unrendered"],
        text_for: |number| format!("s{number}:\n  resources: {{}}\n"),
    },
    Kind {
        title: "Python constants",
        file: "generator.py",
        flags: &[],
        text_for: |number| format!("S{number} = 0\nprint(S{number})\n"),
    },
];

fn deployment(number: usize) -> String {
    format!(
        "---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: s{number}}}
spec:
  selector: {{matchLabels: {{app: s{number}}}}}
  template:
    metadata: {{labels: {{app: s{number}}}}}
    spec:
      containers:
        - name: s{number}
          image: app:{number}
"
    )
}

fn result_with(count: usize) -> String {
    let text = fs::read(format!("{ROOT}/tests/fixtures/format-1/result.json")).unwrap();
    let mut result: Value = serde_json::from_slice(&text).unwrap();
    let mut service = result["services"][1].take();
    // Otherwise this old result has the doubt `no_load`.
    service["only_watched"] = false.into();
    let numbered = |number| {
        service["name"] = format!("s{number}").into();
        service["image"] = format!("app:{number}").into();
        service["policy"]["values_key"] = format!(".s{number}").into();
        service["policy"]["constant"] = format!("S{number}").into();
        service.clone()
    };
    result["services"] = (0..count).map(numbered).collect();
    result.to_string()
}

/// Times a `check` that fails, and then the `apply` that mends it.
fn check_and_apply(kind: &Kind, count: usize) -> f64 {
    let directory = tempfile::tempdir().unwrap();
    let text: String = (0..count).map(kind.text_for).collect();
    fs::write(directory.path().join(kind.file), text).unwrap();
    fs::write(directory.path().join("r.json"), result_with(count)).unwrap();
    let exit_code_of = |arguments: [&str; 4]| {
        Command::new(binary())
            .args(arguments)
            .args(kind.flags)
            .current_dir(&directory)
            .output()
            .unwrap()
            .status
            .code()
    };
    seconds(|| {
        assert_eq!(exit_code_of(["check", "r.json", "--against", kind.file]), Some(1));
        assert_eq!(exit_code_of(["apply", "r.json", "--to", kind.file]), Some(0));
    })
}

pub fn run() {
    for kind in &KINDS {
        let [few, many] =
            medians(5, [&|| check_and_apply(kind, 100), &|| check_and_apply(kind, 1000)]);
        let ratio = many / few;
        row(
            &format!("`check` and `apply` on 1,000 services and {}", kind.title),
            "at most 15x the time for 100",
            [at_most(ratio, 15.0, format!("{many:.2} s, {ratio:.1}x")), same_code()],
            &format!("{few:.3} s for 100"),
        );
    }
}
