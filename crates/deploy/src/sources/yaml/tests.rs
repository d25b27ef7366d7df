use super::error::MAX_DEPTH;
use super::*;

fn set(text: &str) -> Result<String, YamlError> {
    let keys = ["services", "a", "resources", "requests", "ephemeral-storage"];
    let path = keys.iter().fold(ValuePath::document(0), |path, key| path.key(key));
    Ok(Yaml::parse(text.to_owned())?.with(&[(&path, &"3Gi".into())])?.text)
}

/// Each case is the edited text, with what the edit adds between `«` and `»`.
#[test]
fn makes_the_missing_maps_in_the_files_own_style() {
    for case in [
        "services:\n  a:\n    image: x # why«\n    resources:\n      requests:\n        ephemeral-storage: 3Gi»\n\n  # about b\n  b: {}\n",
        "services:\n    a:\n        resources:\n            limits: {memory: 1Gi}«\n            requests:\n                ephemeral-storage: 3Gi»",
        "services:\r\n  a:\r\n    resources: # none«\r\n      requests:\r\n        ephemeral-storage: 3Gi»\r\n",
        "---\nservices:\n  a:\n    command:\n    - tail«\n    resources:\n      requests:\n        ephemeral-storage: 3Gi»\n",
        "services:\n  a:\n    script: |\n      # é\n      x«\n    resources:\n      requests:\n        ephemeral-storage: 3Gi»\n  b: 1\n",
        "services:\n  a:«\n    resources:\n      requests:\n        ephemeral-storage: 3Gi»\n    script: |+\n      x\n\n",
        "services:\n  a:\n    resources:\n      requests:\n        ephemeral-storage:« 3Gi» # empty\n",
        "services:\n  a:«\n    resources:\n      requests:\n        ephemeral-storage: 3Gi»\n    script: |\n      x",
        "services:\n  a:\n    empty:«\n    resources:\n      requests:\n        ephemeral-storage: 3Gi»\n  b:\n",
        "services:\n  a:\n    list: [\n      1\n    ] # end«\n    resources:\n      requests:\n        ephemeral-storage: 3Gi»\n",
        "services:\n  a: { image: x«, resources: {requests: {ephemeral-storage: 3Gi}}» }\n",
        "services:\n  a: { image: 'x'«, resources: {requests: {ephemeral-storage: 3Gi}}» } # c\n",
        "services: {a: {resources: {«requests: {ephemeral-storage: 3Gi}»}}}\n---\n",
        r#"{"services": {"a": {"resources": {"requests": {"cpu": 1«, "ephemeral-storage": "3Gi"»}}}}}"#,
        "base: &b {image: x}\nservices:\n  a: &unused\n    <<: *b«\n    resources:\n      requests:\n        ephemeral-storage: 3Gi»\n  b: *b\n",
        "services:\n  a:\n    resources: {«requests: {ephemeral-storage: 3Gi}»\n      # why\n      }\n",
        "x: &x {resources: {limits: {memory: 1Gi, cpu: 2}}}\nservices:\n  a:\n    <<: *x«\n    resources:\n      limits:\n        memory: 1Gi\n        cpu: 2\n      requests:\n        ephemeral-storage: 3Gi»\n",
        "# nothing yet\n«services:\n  a:\n    resources:\n      requests:\n        ephemeral-storage: 3Gi\n»",
    ] {
        let start = case.find('«').unwrap();
        let end = case.find('»').unwrap();
        let before = [&case[..start], &case[end + '»'.len_utf8()..]].concat();
        assert_eq!(set(&before), Ok(case.replace(['«', '»'], "")));
    }
}

#[test]
fn an_empty_value_opens_a_block_and_keeps_its_comments() {
    for empty in ["{}", "{ }", "~", "null"] {
        assert_eq!(
            set(&format!("services:\n  a:\n    resources: {empty}  # why\n      # limits:\n"))
                .unwrap(),
            "services:\n  a:\n    resources:  # why\n      requests:\n        ephemeral-storage: 3Gi\n      # limits:\n"
        );
    }
}

#[test]
fn replaces_a_quoted_or_aliased_value() {
    for (old, new) in [("*s", "3Gi"), ("'1Gi'", "'3Gi'"), ("\"1Gi\"", "\"3Gi\""), ("~", "3Gi")] {
        let with = |value| {
            format!(
                "s: &s 1Gi\nservices:\n a:\n  resources:\n   requests:\n    ephemeral-storage: {value} # c"
            )
        };
        assert_eq!(set(&with(old)), Ok(with(new)));
    }
}

#[test]
fn refuses_an_edit_that_would_reach_further() {
    for (text, cause) in [
        (
            "services:\n  a:\n    resources: &r {}\n  b:\n    resources: *r\n",
            "`services.b.resources.requests`",
        ),
        ("services:\n  b:\n    resources: &r {}\n  a:\n    resources: *r\n", "alias *r on line 5"),
        ("services:\n  a: &a\n    image: x\n  b:\n    <<: *a\n", "`services.b.resources`"),
        ("services:\n  a: {}\n  a: {}\n", "`services.a` is given twice, on lines 2 and 3"),
        ("services:\n\ta: {}\n", "not valid YAML"),
    ] {
        let error = set(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn large_and_unusual_files_open() {
    let many = |count, line: fn(usize) -> String| (0..count).map(line).collect::<String>();
    for other in [
        format!("base: &b {{x: 1}}\n{}", many(500, |n| format!("k{n}: *b\n"))),
        many(40_000, |n| format!("k{n}: {n}\n")),
        many(40_000, |n| format!("# {n}\n")),
        "1: a\ntrue: b\nnan: .nan\nbig: 123456789012345678901234567890\n".to_owned(),
        "secret: !vault |\n  x\nbinary: !!binary /w==\nlabels: {a: 1, a: 2}\n".to_owned(),
    ] {
        let edited = set(&format!("{other}services:\n  a: {{}}\n"));
        assert!(edited.unwrap().ends_with("ephemeral-storage: 3Gi\n"), "{other:.40}");
    }
}

#[test]
fn a_file_past_a_limit_is_told_which() {
    let levels = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
    let bomb = format!("a0: &a0 [x]\n{}", levels.collect::<String>());
    assert_eq!(set(&bomb), Err(YamlError::TooManyAliases));
    assert_eq!(set("a: 1\nb: {{ .Values.b }}"), Err(YamlError::Template(2)));
    assert_eq!(set("a: 1\n[b]: 2"), Err(YamlError::OddKey(2)));
    let nested = |depth| format!("a: {}{}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(set(&nested(100_000)), Err(YamlError::TooDeep(1)));
    assert!(set(&nested(MAX_DEPTH - 1)).is_ok());
}

#[test]
fn many_values_at_once_read_as_they_would_one_by_one() {
    let texts = [
        "",
        "a: {}\nb:\n  r:\n    x: 1\nc: # none\n",
        "{a: {r: {}}, b: {r: {x: 1}}}",
        "base: &base {r: {x: 1, z: 2}}\na:\n  <<: *base\nb:\n  text: |+\n    t\n\nc:\n  r: {}",
    ];
    let mut random = fastrand::Rng::with_seed(22);
    let scalar = "1Gi".into();
    for _ in 0..200 {
        let original = Yaml::parse(random.choice(texts).unwrap().to_owned()).unwrap();
        let mut paths = Vec::new();
        for _ in 0..random.usize(1..8) {
            let keys = [["a", "b", "c"], ["r", "s", "t"], ["x", "w", "z"]];
            let keys = keys.map(|choices| random.choice(choices).unwrap());
            paths.push(keys.iter().fold(ValuePath::document(0), |path, key| path.key(key)));
        }
        let values: Vec<_> = paths.iter().map(|path| (path, &scalar)).collect();
        let at_once = original.with(&values).unwrap();
        let one_by_one = values.iter().fold(original, |yaml, value| yaml.with(&[*value]).unwrap());
        assert_eq!(at_once.documents, one_by_one.documents, "{}", at_once.text);
    }
}

#[test]
fn a_value_that_kubectl_reads_otherwise_is_refused() {
    let small = "s: &s {ephemeral-storage: 1Mi}\n";
    let in_requests = |map| format!("{small}services: {{a: {{resources: {{requests: {map}}}}}}}");
    for (text, is_refused) in [
        (in_requests("{ephemeral-storage: 2Mi, <<: *s}"), true),
        (in_requests("{ephemeral-storage: 2Mi, <<: [{cpu: 1}, {<<: *s}]}"), true),
        (in_requests("{<<: *s, ephemeral-storage: 2Mi}"), false),
        (in_requests("{ephemeral-storage: 2Mi, <<: {cpu: 1}}"), false),
        (in_requests("{<<: *s}"), false),
        ("services: {a: {resources: {}, <<: {resources: {limits: {}}}}}".to_owned(), true),
    ] {
        assert_eq!(matches!(set(&text), Err(YamlError::LateMerge { .. })), is_refused, "{text}");
    }
}
