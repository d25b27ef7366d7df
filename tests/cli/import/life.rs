//! What `init --from` carries of one pod's life, and what it lists.

use serde_json::{Value, json};

use super::{import, object, pod};

fn pod_with(pod_fields: &str, container_fields: &str) -> String {
    pod(&format!("{{containers: [{{name: app, image: i, {container_fields}}}], {pod_fields}}}"))
}

/// Imports `manifests`, which must give no warning, and returns the service `app`.
fn carried(manifests: &str) -> Value {
    let (workload, warnings) = import(manifests, "");
    assert_eq!(warnings, [""; 0]);
    let service = &workload["services"]["app"];
    assert!(service["not_carried"].is_null());
    service.clone()
}

#[test]
fn a_slow_start_has_its_own_allowance_before_readiness() {
    let app = carried(&pod_with(
        "",
        "startupProbe: {exec: {command: [warm]}, initialDelaySeconds: 7, periodSeconds: 4, \
         failureThreshold: 50}, readinessProbe: {httpGet: {port: 443, scheme: HTTPS}}",
    ));
    assert_eq!(app["startup"], json!(["warm"]));
    assert_eq!(app["startup_timeout"], "207s");
    assert_eq!(app["ready"], json!({"tcp": 443}));
    assert!(app["probes"].is_null());
}

#[test]
fn exec_probes_repeat_and_the_hook_runs_unexpanded() {
    let app = carried(&pod_with(
        "",
        "env: [{name: A, value: b}], lifecycle: {postStart: {exec: {command: [get, $(A)]}}}, \
         readinessProbe: {exec: {command: [up, $(A)]}}, \
         livenessProbe: {exec: {command: [alive]}, periodSeconds: 3, timeoutSeconds: 5}",
    ));
    assert_eq!(app["post_start"], json!(["get", "$(A)"]));
    let probes = json!([{"run": ["up", "b"], "every": "10s"}, {"run": ["alive"], "every": "3s", "timeout": "5s"}]);
    assert_eq!(app["probes"], probes);
}

#[test]
fn groups_the_runtime_class_aliases_and_a_read_only_root_are_carried() {
    let app = carried(&pod_with(
        "runtimeClassName: kata, hostAliases: [{ip: 10.1.2.3, hostnames: [a, b]}], \
         securityContext: {fsGroup: 70, supplementalGroups: [8, 9]}",
        "securityContext: {readOnlyRootFilesystem: on}",
    ));
    assert_eq!([&app["fs_group"], &app["groups"]], [&json!(70), &json!([8, 9])]);
    assert_eq!([&app["runtime_class"], &app["read_only"]], [&json!("kata"), &json!(true)]);
    assert_eq!(app["host_aliases"], json!({"a": "10.1.2.3", "b": "10.1.2.3"}));
}

#[test]
fn a_stateful_set_runs_as_its_first_pod_on_a_fresh_claim() {
    let set = "spec:
      serviceName: peers
      volumeClaimTemplates: [{metadata: {name: log}}]
      template:
        metadata: {labels: {app: queue}}
        spec:
          containers:
            - name: app
              image: i
              args: ['$(POD).peers:9092']
              resources: {limits: {cpu: 1500m, memory: 1Gi}}
              volumeMounts: [{name: log, mountPath: /log, subPathExpr: $(POD)}]
              env:
                - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
                - name: INDEX
                  valueFrom: {fieldRef: {fieldPath: \"metadata.labels['apps.kubernetes.io/pod-index']\"}}
                - {name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
                - {name: MIB, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}";
    let service = object("Service", "peers", "spec: {clusterIP: None, selector: {app: queue}}");
    let app = carried(&(object("StatefulSet", "queue", set) + &service));
    assert_eq!([&app["pod"], &app["volumes"][0]["sub_path"]], ["queue-0"; 2]);
    assert_eq!(app["env"], json!({"POD": "queue-0", "INDEX": "0", "CPUS": "2", "MIB": "1024"}));
    assert_eq!(app["host_aliases"]["queue-0.peers"], "127.0.0.1");
}

#[test]
fn a_sub_path_that_is_one_file_hides_nothing_beside_it() {
    let manifest = pod_with(
        "volumes: [{name: v, configMap: {name: c}}]",
        "volumeMounts: [{name: v, mountPath: /etc/app.ini, subPath: ./one}]",
    );
    let app = carried(&(manifest + &object("ConfigMap", "c", "data: {one: a, two: b}")));
    assert_eq!(app["files"], json!([{"path": "/etc/app.ini", "text": "a"}]));
    assert!(app["memory_dirs"].is_null());
}

#[test]
fn what_cannot_matter_is_not_listed() {
    let manifest = pod_with(
        "hostNetwork: no, tolerations: [{operator: Exists}], volumes: [\
         {name: s, secret: {secretName: gone, optional: yes}}, \
         {name: d, persistentVolumeClaim: {claimName: fresh}}]",
        "securityContext: {privileged: false, capabilities: {add: [NET_BIND_SERVICE], drop: [ALL]}}, \
         volumeDevices: [], lifecycle: {preStop: {httpGet: {port: 1}}}, \
         volumeMounts: [{name: s, mountPath: /s, readOnly: true}, {name: d, mountPath: /d}], \
         envFrom: [{configMapRef: {name: gone, optional: true}}], \
         env: [{name: A, valueFrom: {secretKeyRef: {name: gone, key: a, optional: true}}}]",
    );
    let app = carried(&(manifest + &object("PersistentVolumeClaim", "fresh", "spec: {}")));
    assert!(app["env"].is_null());
}

#[test]
fn each_omission_is_warned_of_and_written_into_its_service() {
    let mount = "volumeMounts: [{name: v, mountPath: /v}]";
    for (pod_fields, container_fields, phrase) in [
        ("", "securityContext: {privileged: yes}", "its privileges"),
        ("", "securityContext: {capabilities: {add: [KILL, BPF]}}", "capabilities (BPF)"),
        ("", "lifecycle: {postStart: {httpGet: {port: 1}}}", "hook over HTTP"),
        ("", "resources: {limits: {example.com/gpu: 1}}", "its device example.com/gpu"),
        ("", "envFrom: [{secretRef: {name: gone}}]", "Secret/gone, which is not in the input"),
        ("", "novelty: 1", "its `novelty`"),
        ("novelty: 1", "", "its `novelty`"),
        ("hostPID: true", "", "the node's processes"),
        ("volumes: [{name: v, hostPath: {path: /x}}]", mount, "the hostPath volume at /v"),
        ("volumes: [{name: v, persistentVolumeClaim: {claimName: old}}]", mount, "the claim old"),
    ] {
        let (workload, warnings) = import(&pod_with(pod_fields, container_fields), "");
        let listed = workload["services"]["app"]["not_carried"].as_array().unwrap();
        assert_eq!([listed.len(), warnings.len()], [1, 1], "{warnings:?}");
        assert!(listed[0].as_str().unwrap().contains(phrase), "{listed:?}");
        assert!(warnings[0].contains(phrase), "{warnings:?}");
    }
}

#[test]
fn the_api_is_listed_only_for_a_pod_with_a_token_and_a_role() {
    let binding = object(
        "RoleBinding",
        "b",
        "roleRef: {kind: ClusterRole, name: view}\nsubjects: [{kind: ServiceAccount, name: bot}]",
    );
    let (_, warnings) = import(&(pod_with("serviceAccountName: bot", "") + &binding), "");
    assert!(warnings[0].contains("the Kubernetes API"), "{warnings:?}");
    for fields in ["", "serviceAccountName: bot, automountServiceAccountToken: false"] {
        carried(&(pod_with(fields, "") + &binding));
    }
}
