//! Files that are not the YAML that they seem, or that kubectl reads otherwise than other programs.

use crate::manifests::{deployment, with_manifests};

/// Each pod, with the cause for which it is refused.
pub fn ambiguous_pods() -> Vec<(String, &'static str)> {
    let container = |lines: &str| deployment("a", lines);
    let small =
        "        - {name: b, image: b, resources: {requests: &small {ephemeral-storage: 2Mi}}}\n";
    let merged_last =
        container("          resources: {requests: {ephemeral-storage: 5Mi, <<: *small}}\n");
    let sized = "          resources: {requests: {ephemeral-storage: 1Gi}}\n";
    vec![
        (
            merged_last.replace("        - name: web", &format!("{small}        - name: web")),
            "move the `<<`",
        ),
        (
            container(&format!("{sized}          resources: {{}}\n")),
            "is given twice, on lines 13 and 14",
        ),
        (container(&format!("{sized}          name: other\n")), "name` is given twice"),
        (container("        - {name: on, image: b}\n"), "read `on` on line 13 as true or false"),
        (deployment("yes", ""), "read `yes` on line 4"),
    ]
}

#[test]
fn where_readings_differ_the_file_is_refused() {
    for (text, cause) in ambiguous_pods() {
        with_manifests(&text).refuses("m.yaml", "", cause);
    }
    with_manifests("'no': {resources: {}}").mends("m.yaml", "--key web=.no --accept unrendered");
    with_manifests("no: {resources: {}}").refuses(
        "m.yaml",
        "--key web=.no --accept unrendered",
        "put it in quotes",
    );
}

#[test]
fn each_common_mistake_is_called_by_its_name() {
    let pod = deployment("a", "");
    let unmarked = pod.trim_start_matches("---\n");
    let request = |scalar| {
        deployment(
            "a",
            &format!(
                "          resources:\n            requests:\n              ephemeral-storage: {scalar}\n                5Mi\n"
            ),
        )
    };
    for (text, cause) in [
        (
            format!("{{{{- if .Values.enabled }}}}\n{unmarked}{{{{- end }}}}\n"),
            "line 1 holds `{{`, so this is a Helm template",
        ),
        (
            deployment(
                "a",
                "          {{- with .Values.resources }}\n          resources: {}\n          {{- end }}\n",
            ),
            "line 13 holds `{{`",
        ),
        (
            format!(
                "WARNING: Kubernetes configuration file is group-readable. Location: /c\n{pod}"
            ),
            "line 1 is a message from Helm",
        ),
        (
            format!("walk.go:75: found symbolic link in path: a resolves to b\n{pod}"),
            "line 1 is a message from Helm",
        ),
        (
            format!("level=WARN msg=\"this chart is deprecated\"\n{unmarked}"),
            "line 1 is a message from Helm",
        ),
        (format!("{pod}{unmarked}"), "a second object starts on line 13: put a line `---`"),
        (request("|"), "on line 15 is a block scalar"),
        (request(">-"), "on line 15 is a block scalar"),
    ] {
        with_manifests(&text).refuses("m.yaml", "", cause);
    }
}
