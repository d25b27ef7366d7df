//! Manifests whose pods write outside any step: in a slow start, a hook, a probe, or each restart.
//! Each goes through `init --from`, `measure` and `check`.

use serde_json::Value;

use crate::support::docker::image_with;
use crate::support::{MIB, Ran, Sandbox, assert_about};

/// With `app.yaml` and its workload `w.toml`, in which a wait for quiet ends after `watch`.
fn imported(manifests: &str, watch: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("app.yaml", manifests.replace("IMAGE", &image_with(&["--with-perl"])));
    sandbox.run("init --from app.yaml --out w.toml").exits(0);
    let mut workload: toml::Table = sandbox.read("w.toml").parse().unwrap();
    for (_, service) in workload["services"].as_table_mut().unwrap().iter_mut() {
        for step in
            service.get_mut("steps").and_then(toml::Value::as_array_mut).into_iter().flatten()
        {
            step.as_table_mut().unwrap().insert("timeout".into(), watch.into());
        }
    }
    sandbox.write("w.toml", workload.to_string());
    sandbox
}

/// A pod with one container, whose further keys are `container`.
fn pod(spec: &str, container: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: app}}\nspec: {{{spec} containers: [{{name: app, image: 'IMAGE', {container}}}]}}\n"
    )
}

fn measure(sandbox: &Sandbox) -> (Ran, Value) {
    sandbox.measure("--out r.json", 0)
}

#[test]
fn an_idle_server_keeps_its_request() {
    let generous = "command: [sleep, '999'], resources: {requests: {ephemeral-storage: 10Gi}}";
    let sandbox = imported(&pod("", generous), "200ms");
    measure(&sandbox).0.raises("no_load");
    let before = sandbox.read("app.yaml");
    let checked = sandbox.run("check r.json --against app.yaml").exits(2);
    checked.raises("no_load").never_shows("--allow-lower");
    sandbox.run("apply r.json --to app.yaml --allow-lower").exits(2).raises("no_load");
    assert_eq!(sandbox.read("app.yaml"), before);
    sandbox.run("check r.json --against app.yaml --accept no_load").exits(0);
}

#[test]
fn a_slow_start_and_a_hook_are_waited_for() {
    let container = "command: [sh, -c, 'sleep 2; head -c 20M /dev/zero >/tmp/model; touch /tmp/up; exec sleep 999'],
      lifecycle: {postStart: {exec: {command: [sh, -c, 'head -c 7M /dev/zero >/root/notes']}}},
      startupProbe: {exec: {command: [ls, /tmp/up]}, failureThreshold: 60},
      readinessProbe: {exec: {command: ['true']}}";
    let (_, service) = measure(&imported(&pod("", container), "200ms"));
    assert_about(&service["on_disk"]["peak"], 27 * MIB);
}

#[test]
fn a_probe_that_leaves_files_is_warned_of() {
    let container = "command: [sleep, '999'], livenessProbe: {periodSeconds: 1,
      exec: {command: [sh, -c, 'head -c 20000 /dev/zero >/tmp/$(cat /proc/sys/kernel/random/uuid)']}}";
    measure(&imported(&pod("", container), "12s")).0.raises("still_growing");
}

#[test]
fn restarts_are_held_to_the_size_limit() {
    let container = "volumeMounts: [{name: work, mountPath: /tmp}], readinessProbe: {exec: {command: [ls, /root/up]}},
      resources: {requests: {ephemeral-storage: 1Gi}},
      command: [sh, -c, 'head -c 10M /dev/zero >/tmp/$(cat /proc/sys/kernel/random/uuid); touch /root/up; exec sleep 999']";
    let sandbox =
        imported(&pod("volumes: [{name: work, emptyDir: {sizeLimit: 24Mi}}],", container), "200ms");
    let tail = "\n[[services.app.tails]]\nname = 'crash loop'\nrestarts = 2\n";
    sandbox.write("w.toml", sandbox.read("w.toml") + tail);
    assert_about(&measure(&sandbox).1["tail_bytes"], 30 * MIB);
    sandbox.run("check r.json --against app.yaml").exits(2).raises("size_limit_too_low");
}

#[test]
fn a_stateful_set_runs_under_its_pods_name_with_its_fs_group() {
    let manifest = r#"
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: queue}
spec:
  selector: {matchLabels: {app: queue}}
  template:
    metadata: {labels: {app: queue}}
    spec:
      securityContext: {runAsUser: 1000, runAsGroup: 1001, fsGroup: 50}
      volumes: [{name: data, emptyDir: {}}]
      initContainers:
        - name: configure
          image: IMAGE
          command: [sh, -c, 'echo queue-0 >/data/name']
          volumeMounts: [{name: data, mountPath: /data}]
      containers:
        - name: queue
          image: IMAGE
          env: [{name: NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          volumeMounts: [{name: data, mountPath: /data}, {name: data, mountPath: /etc/name, subPath: name}]
          startupProbe: {exec: {command: [ls, /data/up]}}
          command:
            - sh
            - -ec
            - |
              [ "$NAME $(cat /proc/sys/kernel/hostname) $(cat /etc/name)" = "queue-0 queue-0 queue-0" ]
              touch /data/log; chown :50 /data/log; touch /data/up; exec sleep 999
"#;
    assert_eq!(measure(&imported(manifest, "200ms")).0.json()["complete"], true);
}

#[test]
fn a_client_finds_its_server_by_the_name_of_a_service() {
    let manifests = r#"
apiVersion: v1
kind: Service
metadata: {name: queue, namespace: shop}
spec: {selector: {role: server}, ports: [{port: 5672}]}
---
apiVersion: v1
kind: Pod
metadata: {name: server, namespace: shop, labels: {role: server}}
spec:
  containers:
    - name: server
      image: IMAGE
      readinessProbe: {tcpSocket: {port: 5672}}
      command: [perl, -MIO::Socket::INET, -e, 'sleep 1; $port = IO::Socket::INET->new(LocalPort => 5672, Listen => 9); 1 while $port->accept']
---
apiVersion: v1
kind: Pod
metadata: {name: worker, namespace: shop}
spec:
  containers:
    - name: worker
      image: IMAGE
      command: [perl, -MIO::Socket::INET, -e, 'IO::Socket::INET->new("$_:5672") or die for "queue", "queue.shop.svc.cluster.local"; sleep 999']
"#;
    let result = measure(&imported(manifests, "200ms")).0.json();
    assert_eq!((&result["complete"], result["pods"].as_array().unwrap().len()), (&true.into(), 2));
}
