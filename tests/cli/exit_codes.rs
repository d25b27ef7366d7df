//! On generated files and results: `apply` exits as `check` does after it, and harms no pod.

use std::collections::BTreeMap;
use std::process::Command;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{MIB, Sandbox, succeed};

const STORAGE: &str = "ephemeral-storage";
const NAMES: [&str; 2] = ["default", "db"];
/// Gives each entry of the values to a container, and a preset to one that has no resources.
const CHART: &str = r#"import json, sys
preset = {"requests": {"cpu": "1", "ephemeral-storage": "600Mi"}, "limits": {"memory": "1Gi"}}
entries = json.load(open(sys.argv[1]))["parts"].items()
containers = [{**part, "name": name, "resources": part["resources"] or preset} for name, part in entries]
print(json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": containers}}))
"#;

#[derive(Clone, Copy, Debug)]
enum Kind {
    Manifests,
    AgentEnvValues,
    Compose,
    ChartValues,
}

fn some_resources(random: &mut Rng) -> Value {
    let mut resources = json!({});
    let sizes = ["100Mi", "600Mi", "1024Mi", "4096Mi", "30720Mi"];
    for (section, one_in) in [("requests", 2), ("limits", 5)] {
        if random.u8(..one_in) == 0 {
            resources[section][STORAGE] = random.choice(sizes).into();
        }
        if random.u8(..4) == 0 {
            resources[section]["memory"] = "512Mi".into();
        }
    }
    resources
}

fn some_file(random: &mut Rng, kind: Kind) -> Value {
    let mut parts = json!({});
    for name in NAMES.into_iter().chain(random.bool().then_some("extra")) {
        let is_measured = (name == "extra") == (random.u8(..12) == 0);
        let image = if is_measured { "web:1" } else { "other:1" };
        let resources = some_resources(random);
        parts[name] = match kind {
            Kind::Compose => json!({"image": image, "x-k8s": {"resources": resources}}),
            _ => json!({"name": name, "image": image, "resources": resources}),
        };
    }
    match kind {
        Kind::Manifests => {
            let containers = Vec::from_iter(parts.as_object().unwrap().values());
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": containers}})
        }
        Kind::AgentEnvValues | Kind::Compose => json!({"services": parts}),
        Kind::ChartValues => json!({"parts": parts}),
    }
}

fn vary_the_result(random: &mut Rng, result: &mut Value) {
    if random.u8(..4) == 0 {
        result["policy"]["limit"] = 2.into();
    }
    if random.u8(..6) == 0 {
        result["node"]["allocatable_disk"] = (2500 * MIB).into();
    }
    for service in result["services"].as_array_mut().unwrap() {
        service["policy"]["minimum"] = (random.u64(1..3) << 30).into();
        service["only_watched"] = (random.u8(..10) == 0).into();
    }
}

/// Returns each container's amounts, as `NAME SECTION RESOURCE`, with what it gets by default.
fn amounts_in(file: &Value, kind: Kind) -> BTreeMap<String, u64> {
    let fallback = json!({"memory": "2Gi", "cpu": "500m"});
    let parts: Vec<(String, &Value)> = match kind {
        Kind::Manifests => {
            let containers = file["spec"]["containers"].as_array().unwrap();
            containers.iter().map(|one| (one["name"].to_string(), one)).collect()
        }
        _ => {
            let entries = file.get("services").unwrap_or(&file["parts"]).as_object().unwrap();
            entries
                .iter()
                .map(|(name, one)| (name.clone(), one.get("x-k8s").unwrap_or(one)))
                .collect()
        }
    };
    let mut amounts = BTreeMap::new();
    for (name, part) in parts {
        let resources = match kind {
            _ if part["resources"] != json!({}) => part["resources"].clone(),
            Kind::Manifests => json!({}),
            Kind::ChartValues => {
                json!({"requests": {"cpu": "1", STORAGE: "600Mi"}, "limits": {"memory": "1Gi"}})
            }
            _ => json!({"requests": fallback, "limits": fallback}),
        };
        // A limit stands for the request too, unless a request follows.
        for (stated, counted) in
            [("limits", "limits"), ("limits", "requests"), ("requests", "requests")]
        {
            for (resource, amount) in resources[stated].as_object().into_iter().flatten() {
                amounts.insert(format!("{name} {counted} {resource}"), in_small_units(amount));
            }
        }
    }
    amounts
}

/// Returns mebibytes, or thousandths of a core.
fn in_small_units(amount: &Value) -> u64 {
    let text = amount.as_str().unwrap();
    let number = text.trim_end_matches(char::is_alphabetic);
    let factor = match &text[number.len()..] {
        "Gi" => 1024,
        "" => 1000,
        _ => 1,
    };
    number.parse::<u64>().unwrap() * factor
}

#[test]
fn apply_exits_as_a_check_after_it_and_leaves_no_pod_with_less() {
    let mut outcomes = BTreeMap::<_, u32>::new();
    // `python3` may be a version manager's script, which takes far longer to start than Python does.
    let python = succeed(Command::new("python3").args(["-c", "import sys; print(sys.executable)"]));
    for seed in 0..160 {
        let mut random = Rng::with_seed(seed);
        let kinds = [Kind::Manifests, Kind::AgentEnvValues, Kind::Compose, Kind::ChartValues];
        let kind = random.choice(kinds).unwrap();
        let sandbox = Sandbox::with_web_result().env("PYTHON", &python);
        sandbox.name_services(&NAMES);
        sandbox.edit_json("r.json", |result| vary_the_result(&mut random, result));
        sandbox.write("chart.py", CHART);
        let before = some_file(&mut random, kind);
        sandbox.write("f.json", format!("{before:#}"));
        let flags = match kind {
            Kind::Manifests => "",
            Kind::AgentEnvValues => "--key default=default --key db=db",
            Kind::Compose => "--as compose",
            Kind::ChartValues => "--render '$PYTHON -S chart.py {}'",
        };
        let raises_limits = random.u8(..4) == 0;
        let check = || sandbox.run(&format!("check r.json --against f.json {flags}")).code();
        let apply = format!(
            "apply r.json --to f.json {flags} {}",
            if raises_limits { "--raise-limits" } else { "" }
        );

        let first = check();
        let of_dry_run = sandbox.run(&format!("{apply} --dry-run")).code();
        let applied = sandbox.run(&apply);
        let context = format!("seed {seed}: {before}\n{}", applied.stderr);
        assert_eq!([of_dry_run, check()], [applied.code(); 2], "{context}");
        assert!(raises_limits || (first < 2) == (applied.code() == 0), "{context}");
        let after = amounts_in(&sandbox.json("f.json"), kind);
        for (what, had) in amounts_in(&before, kind) {
            assert!(after.get(&what).is_some_and(|has| *has >= had), "{what}; {context}");
        }
        let is_edited = sandbox.json("f.json") != before;
        *outcomes.entry((first, applied.code(), is_edited)).or_default() += 1;
    }
    for outcome in [(1, 0, true), (2, 0, true), (2, 2, true), (2, 2, false), (0, 0, false)] {
        assert!(outcomes.contains_key(&outcome), "{outcome:?} is not among {outcomes:?}");
    }
}
