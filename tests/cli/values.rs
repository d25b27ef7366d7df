//! Values files, with no rendering: the layouts that charts use, and what is visibly unsafe.

use crate::support::{Sandbox, UNRENDERED};

const LIST: &str = "\
template:
  spec:
    containers:
      - name: runner
        image: runner:2
      - name: docker
        image: docker:2
";

fn with_values(text: &str) -> Sandbox {
    let sandbox = Sandbox::with_web_result();
    sandbox.write("v.yaml", text);
    sandbox
}

/// Each text is the edited one, with what the edit adds between `«` and `»`.
#[test]
fn each_kind_of_key_reaches_its_map() {
    let request = "requests:\n            ephemeral-storage: 1Gi";
    let first =
        LIST.replace("runner:2", &format!("runner:2«\n        resources:\n          {request}»"));
    let second =
        LIST.replace("docker:2", &format!("docker:2«\n        resources:\n          {request}»"));
    for (key, edited) in [
        (".template.spec.containers[0]", first.as_str()),
        (".template.spec.containers[name=docker]", &second),
        (
            ".web.resources",
            "web:\n  resources: {limits: {cpu: 1}«, requests: {ephemeral-storage: 1Gi}»}",
        ),
        (
            ".initResources",
            "initResources:\n  requests:\n    cpu: 1«\n    ephemeral-storage: 1Gi»\n",
        ),
        (
            r#".sites."a.example.org""#,
            "sites:\n  a.example.org: {resources: {«requests: {ephemeral-storage: 1Gi}»}}",
        ),
        (
            ".b",
            "a: {resources: {limits: {ephemeralStorage: 1Gi}}}\nb: {resources: {«requests: {ephemeralStorage: 1Gi}»}}",
        ),
    ] {
        let (start, end) = (edited.find('«').unwrap(), edited.find('»').unwrap());
        let sandbox = with_values(&[&edited[..start], &edited[end + '»'.len_utf8()..]].concat());
        assert_eq!(
            sandbox.mends("v.yaml", &format!("--key 'web={key}' {UNRENDERED}")),
            edited.replace(['«', '»'], "")
        );
    }
}

#[test]
fn empty_braces_open_a_block_that_the_commented_example_still_fits() {
    for key in [".web", ".web.resources"] {
        let sandbox =
            with_values("web:\n  resources: {}\n    # limits:\n    #   cpu: 1\n  port: 80\n");
        let edited = sandbox.mends("v.yaml", &format!("--key web={key} {UNRENDERED}"));
        assert_eq!(
            edited,
            "web:\n  resources:\n    requests:\n      ephemeral-storage: 1Gi\n    # limits:\n    #   cpu: 1\n  port: 80\n"
        );
        sandbox.write("v.yaml", edited.replace("# ", ""));
        sandbox
            .run(&format!("check r.json --against v.yaml --key web={key} {UNRENDERED}"))
            .exits(0);
    }
}

#[test]
fn a_charts_own_spelling_is_edited() {
    let text = "agent:\n  resources:\n    requests:\n      ephemeralStorage: 100Mi\n";
    assert_eq!(
        with_values(text).mends("v.yaml", &format!("--key web=.agent {UNRENDERED}")),
        text.replace("100Mi", "1Gi")
    );
}

#[test]
fn a_lone_limit_is_the_request() {
    let text = "resources:\n  limits:\n    ephemeral-storage: 10Gi\n";
    let sandbox = with_values(text);
    let ran =
        sandbox.run(&format!("check r.json --against v.yaml --format json {UNRENDERED}")).exits(0);
    assert_eq!(ran.json()["against"][0]["current_bytes"], 10_u64 << 30);
    sandbox.run(&format!("apply r.json --to v.yaml {UNRENDERED}")).exits(0).prints("kept at 10Gi");
    assert_eq!(sandbox.read("v.yaml"), text);
}

#[test]
fn thousandths_of_a_byte_are_quoted_and_explained() {
    let sandbox = with_values("resources:\n  requests:\n    ephemeral-storage: 400m\n");
    sandbox
        .run(&format!("check r.json --against v.yaml {UNRENDERED}"))
        .exits(1)
        .prints("400m")
        .says("`400m`")
        .says("400Mi?");
    sandbox.run(&format!("apply r.json --to v.yaml {UNRENDERED}")).exits(0).prints("400Mi?");
}

#[test]
fn what_is_visibly_unsafe_is_refused() {
    for (text, key, cause) in [
        ("resourcesPreset: small\nresources: {}\n", ".", "`resourcesPreset` is `small`"),
        ("a: {initResourcesPreset: nano, initResources: {}}", ".a.initResources", "is `nano`"),
        (LIST, ".template.spec", "[name=runner], [name=docker]"),
        (LIST, ".template.spec.containers[2]", "has no item 2"),
        ("resources: {cpu: 1, memory: 1Gi}", ".", "may never read them"),
        ("replicas: 2", ".web", "`apply --create` with --render"),
        ("resources: small", ".", "`resources` on line 1 must be a map"),
        (
            "resources:\n\u{a0}\u{a0}requests: {}\n  limits: {}",
            ".",
            "Line 2 holds a no-break space (U+00A0)",
        ),
    ] {
        with_values(text).refuses("v.yaml", &format!("--key 'web={key}' {UNRENDERED}"), cause);
    }
    let sandbox = with_values("resourcesPreset: none\nresources: {}\n");
    sandbox.run("apply r.json --to v.yaml --create").exits(2).says("need a rendering");
    sandbox.run("apply r.json --to v.yaml --key wbe=.").exits(2).says("did you mean `web`?");
    sandbox.mends("v.yaml", UNRENDERED);
}

#[test]
fn large_files_open_up_to_the_limit() {
    let many = |count, line: fn(usize) -> String| (0..count).map(line).collect::<String>();
    let constant = "COMPARATOR_EPHEMERAL_STORAGE_GIB = 0\n";
    for (name, text) in [
        (
            "v.yaml",
            format!("a: &a {{b: 1}}\n{}resources: {{}}\n", many(100, |n| format!("k{n}: *a\n"))),
        ),
        ("v.yaml", many(33_000, |n| format!("k{n}: {n}\n")) + "resources: {}\n"),
        ("g.py", format!("def f():\n    pass\n{}{constant}", many(20_000, |n| format!("# {n}\n")))),
    ] {
        let sandbox = Sandbox::with_web_result();
        sandbox.write(name, text);
        sandbox.run(&format!("apply r.json --to {name} {UNRENDERED}")).exits(0).says("Wrote");
    }
    with_values(&"#".repeat(17 << 20)).refuses("v.yaml", "", "larger than 16Mi");
}
