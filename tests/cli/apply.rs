//! `apply`, on the frozen result: 3Gi for the agent and 1Gi for the comparator.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::{Sandbox, source};

pub fn generator(agent: &str, comparator: &str) -> String {
    format!(
        "AGENT_EPHEMERAL_STORAGE_GIB = {agent}\nCOMPARATOR_EPHEMERAL_STORAGE_GIB = {comparator}\n\
         print(AGENT_EPHEMERAL_STORAGE_GIB, COMPARATOR_EPHEMERAL_STORAGE_GIB)\n"
    )
}

#[test]
fn only_the_constants_change_through_a_symlink_and_the_mode_stays() {
    let (sandbox, before) = (
        Sandbox::with_result(),
        fs::read_to_string(source("tests/fixtures/generator.py")).unwrap(),
    );
    sandbox.write("real/g.py", &before);
    fs::set_permissions(sandbox.path("real/g.py"), Permissions::from_mode(0o751)).unwrap();
    symlink("real/g.py", sandbox.path("g.py")).unwrap();

    let dry = sandbox.run("apply old.json --to g.py --dry-run").exits(0);
    assert_eq!(sandbox.read("g.py"), before);
    let ran = sandbox
        .run("apply old.json --to g.py")
        .exits(0)
        .prints("3Gi from layersize-test:agent_1.0");
    assert_eq!(ran.prints("+COMPARATOR_EPHEMERAL_STORAGE_GIB = 1").stdout, dry.stdout);
    assert_eq!(
        sandbox.read("real/g.py"),
        before.replace("] = 0 ", "] = 3 ").replace("GIB = 0\n", "GIB = 1\n")
    );
    assert!(sandbox.path("g.py").is_symlink());
    assert_eq!(fs::metadata(sandbox.path("g.py")).unwrap().permissions().mode() & 0o777, 0o751);
    sandbox.run("apply old.json --to g.py").exits(0).says("unchanged");
}

#[test]
fn a_value_is_lowered_only_on_request() {
    let sandbox = Sandbox::with_result();
    sandbox.write("g.py", generator("20", "0"));
    sandbox.run("apply old.json --to g.py").exits(0).prints("kept at 20Gi");
    assert_eq!(sandbox.read("g.py"), generator("20", "1"));
    sandbox.run("apply old.json --to g.py --allow-lower").exits(0);
    assert_eq!(sandbox.read("g.py"), generator("3", "1"));
}

#[test]
fn one_refusal_changes_nothing_at_all() {
    let limited =
        "services:\n  default: {}\n  comparator: {resources: {limits: {ephemeral-storage: 1G}}}\n";
    let shared = "services:\n  default: {resources: &r {}}\n  comparator: {resources: *r}\n";
    for (name, text, cause) in [
        ("g.py", generator("0", "2 * 4"), "line 2 is not a plain"),
        ("g.py", generator("0", "0").repeat(2), "assigned twice"),
        ("v.yaml", limited.into(), "--raise-limits"),
        ("v.yaml", shared.into(), "shares that anchor"),
        ("v.txt", String::new(), "must end in .py, .yaml, .yml or .json"),
    ] {
        let sandbox = Sandbox::with_result();
        sandbox.write(name, &text);
        sandbox.run(&format!("apply old.json --to {name}")).exits(2).says(cause);
        sandbox.run(&format!("check old.json --against {name}")).exits(2).says(cause);
        assert_eq!(sandbox.read(name), text);
    }
}

#[test]
fn a_values_file_gets_requests_in_its_own_style_and_no_limit() {
    let sandbox = Sandbox::with_result();
    sandbox.write("v.yaml", fs::read(source("tests/fixtures/values.yaml")).unwrap());
    sandbox.run("apply old.json --to v.yaml --accept other_image").exits(0).never_shows("fallback");
    insta::assert_snapshot!(sandbox.read("v.yaml"));

    let equal = "services:\n  default: {resources: {requests: {ephemeral-storage: 3072Mi}}}\n  comparator: {image: x}\n";
    sandbox.write("v.yaml", equal);
    let ran = sandbox.run("apply old.json --to v.yaml --allow-lower --accept other_image");
    ran.exits(0).prints("already 3Gi").raises("fallback_kept");
    assert!(sandbox.read("v.yaml").contains("3072Mi"));
}

#[test]
fn an_edit_keeps_the_way_that_the_file_was_saved() {
    let python = format!("# café\n{}", generator("@", "9\t# ünï").trim_end());
    let yaml = "# café\nservices:\n  comparator: {resources: {requests: {ephemeral-storage: 9Gi}}}\n  \
                default:\n    resources:\n      requests:\n        ephemeral-storage:\t@Gi";
    let encodings: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\u{feff}{text}").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for (name, text) in [("g.py", python.as_str()), ("v.yaml", yaml)] {
        for encode in encodings {
            let sandbox = Sandbox::with_result();
            sandbox.write(name, encode(&text.replace('@', "1")));
            sandbox.run(&format!("apply old.json --to {name}")).exits(0);
            assert_eq!(fs::read(sandbox.path(name)).unwrap(), encode(&text.replace('@', "3")));
        }
    }
}

#[test]
fn a_file_that_is_no_unicode_is_refused_with_its_line_and_left_alone() {
    let latin_1 = b"services:\n  default: {} # caf\xe9\n";
    let sandbox = Sandbox::with_result();
    sandbox.write("v.yaml", latin_1);
    sandbox.run("apply old.json --to v.yaml").exits(2).says("(line 2): save it as UTF-8");
    assert_eq!(fs::read(sandbox.path("v.yaml")).unwrap(), latin_1);
}

#[test]
fn a_service_with_no_name_is_unplaced_and_another_unit_is_rounded_up() {
    let sandbox = Sandbox::with_result();
    let edit = |change: &dyn Fn(&mut serde_json::Value)| {
        let mut result = sandbox.json("old.json");
        change(&mut result["services"]);
        sandbox.write("old.json", result.to_string());
    };
    sandbox.write("g.py", generator("0", "0"));
    edit(&|services| {
        services[0]["policy"]["constant_unit"] = 1_000_000_000.into();
        services[1]["policy"]["constant"].take();
    });
    sandbox.run("apply old.json --to g.py").exits(2).raises("unplaced");
    assert_eq!(sandbox.read("g.py"), generator("4", "0"));
    edit(&|services| drop(services[0]["policy"]["constant"].take()));
    sandbox.run("apply old.json --to g.py").exits(2).says("g.py: no service has a name");
}
