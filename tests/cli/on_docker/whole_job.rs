//! From a file that a user has, through a measurement, to an edit.

use std::fs;

use crate::apply::generator;
use crate::limits::MOUNTS;
use crate::manifests::deployment;
use crate::report::with_workload;
use crate::support::docker::test_image;
use crate::support::{MIB, Sandbox, assert_about, source};

#[test]
fn the_loop_closes_for_python_and_for_yaml() {
    let sandbox = Sandbox::new();
    let measure = |size: &str| {
        sandbox.write_service(&format!(
            "constant = 'S_MIB'\nconstant_unit = 'Mi'\nvalues_key = 'default'
            steps = [{{ name = 'write', run = 'head -c {size} /dev/zero >/tmp/f' }}]
            [policy]\nround_to = '16Mi'"
        ));
        sandbox.measure("--out 'my result.json'", 0);
    };
    let values =
        "services: {default: {image: 'IMAGE', resources: {requests: {ephemeral-storage: @Mi}}}}"
            .replace("IMAGE", test_image());
    let files = [("g.py", "S_MIB = @\n"), ("v.yaml", &values)];
    let check = |name: &str| sandbox.run(&format!("check 'my result.json' --against {name}"));
    measure("5M");
    for (name, text) in files {
        sandbox.write(name, text.replace('@', "16"));
        check(name).exits(0);
    }
    measure("30M");
    for (name, text) in files {
        let failed = check(name).exits(1).prints("TOO LOW");
        let mend =
            failed.stdout.lines().find_map(|line| line.trim().strip_prefix("layersize ")).unwrap();
        sandbox.run(mend).exits(0);
        assert_eq!(sandbox.read(name), text.replace('@', "64"));
        check(name).exits(0);
    }
}

#[test]
fn a_manifest_is_measured_checked_and_mended_with_no_hand_edit() {
    let sandbox = Sandbox::new();
    let manifest = fs::read_to_string(source("tests/fixtures/web-pod.yaml")).unwrap();
    sandbox.write("app.yaml", manifest.replace("layersize-test:conformance", test_image()));
    sandbox.run("measure app.yaml").exits(2).says("layersize init --from app.yaml");
    sandbox.run("init --from app.yaml --out w.toml").exits(0).never_shows("warning");
    sandbox.write("w.toml", sandbox.read("w.toml").replace("\"quiet\"", "\"1s\""));
    let (ran, _) = sandbox.measure("--out r.json", 0);
    assert_about(&ran.json()["pods"][0]["on_disk"]["final"], 71 * MIB);
    sandbox.run("check r.json --against app.yaml").exits(2).raises("size_limit_too_low");

    sandbox.write("w.toml", sandbox.read("w.toml").replace("# limit = 2", "limit = 2"));
    let mended = sandbox.mends("app.yaml", "--workload w.toml --accept no_load");
    assert!(mended.contains("sizeLimit: 256Mi"), "{mended}");
}

#[test]
fn a_job_runs_to_its_end_with_its_environment_files_and_claim() {
    let job = r#"
apiVersion: batch/v1
kind: CronJob
metadata: {name: export}
spec:
  jobTemplate:
    spec:
      template:
        spec:
          securityContext: {runAsUser: 1000, runAsGroup: 50}
          containers:
            - name: export
              image: IMAGE
              command: [/scripts/run, $(SIZE)]
              envFrom: [{configMapRef: {name: settings}}]
              env:
                - {name: TOKEN, valueFrom: {secretKeyRef: {name: keys, key: token}}}
                - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
              resources: {limits: {memory: 64Mi}}
              volumeMounts:
                - {name: scripts, mountPath: /scripts}
                - {name: data, mountPath: /data}
                - {name: host, mountPath: /host}
          volumes:
            - {name: scripts, configMap: {name: settings, defaultMode: 0755}}
            - {name: data, persistentVolumeClaim: {claimName: data}}
            - {name: host, hostPath: {path: /etc}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  SIZE: 7M
  run: |
    #!/bin/sh -e
    [ "$(id -u):$(id -g):$TOKEN" = 1000:50:given ]; [ ! -e /host/passwd ]
    head -c 30M /dev/zero >/data/out; head -c "$1" /dev/zero >/tmp/scratch
---
apiVersion: v1
kind: Secret
metadata: {name: keys}
stringData: {token: hunter2}
"#;
    let sandbox = Sandbox::new().env("LAYERSIZE_SECRET_KEYS_TOKEN", "given");
    let ran = sandbox.pipe(&job.replace("IMAGE", test_image()), "init --from - --out w.toml");
    ran.exits(0).says("the hostPath volume at /host").never_shows("hunter2");
    assert!(!sandbox.read("w.toml").contains("hunter2"));
    let (ran, service) = sandbox.measure("", 0);
    assert_about(&service["on_disk"]["peak"], 7 * MIB);
    assert_eq!(service["policy"]["memory"], 64 * MIB);
    assert!(!ran.warns_of("entrypoint_ended"));
}

#[test]
fn a_compose_file_is_measured_and_mended_with_no_hand_edit() {
    let compose = r#"
services:
  job:
    image: ${IMAGE}
    entrypoint: [sh, -ec]
    command: "'. /checks/run; head -c $${SIZE} /dev/zero >out'"
    user: "1000:50"
    working_dir: /tmp
    env_file: [job.env, {path: absent.env, required: false}]
    environment: {SIZE: "${SIZE:-7M}", OVERRIDDEN: here, PASSED: }
    mem_limit: 64m
    tmpfs: /scratch:size=40m
    volumes: [data:/data, "./checks:/checks:ro"]
  web:
    image: ${IMAGE}
    x-default: true
    command: sh -c 'head -c 2M /dev/zero >/tmp/up; exec sleep 999'
    healthcheck: {test: [CMD, ls, /tmp/up]}
    depends_on: {job: {condition: service_completed_successfully}}
"#;
    let sandbox = Sandbox::new().env("IMAGE", test_image()).env("PASSED", "on");
    sandbox.write("eval/compose.yaml", compose);
    sandbox
        .write("eval/job.env", "A=a b\r\nB=\"$A c\"\r\nOVERRIDDEN=there\r\nAPI_TOKEN=hunter2\r\n");
    sandbox.write(
        "eval/checks/run",
        "[ \"$(id -u):$(id -g) $PWD $B $OVERRIDDEN $PASSED $API_TOKEN\" = '1000:50 /tmp a b c here on hunter2' ]
         head -c 20M /dev/zero >/scratch/a; head -c 20M /dev/zero >/data/a",
    );
    sandbox.run("init --from eval/compose.yaml --out w.toml").exits(0).says("Set $IMAGE");
    let workload = sandbox.read("w.toml");
    assert!(!workload.contains("hunter2"));
    sandbox.write("w.toml", workload.replace("\"quiet\"", "\"10ms\""));

    let (ran, job) = sandbox.measure("--out r.json", 0);
    assert_about(&job["on_disk"]["peak"], 7 * MIB);
    assert_about(&ran.json()["services"][1]["on_disk"]["peak"], 2 * MIB);
    assert_eq!(job["policy"]["memory"], 64 * MIB);
    assert_eq!(ran.json()["pods"].as_array().unwrap().len(), 2);
    let mut warnings = ran.warnings();
    // Only some engines, such as one on fuse-overlayfs, get this one.
    warnings.retain(|code| code != "storage_driver");
    assert_eq!(warnings, ["no_load", "not_carried"]);
    let mended = sandbox.mends("eval/compose.yaml", "--accept no_load=web,not_carried=web");
    assert_eq!(mended.matches("ephemeral-storage: 64Mi").count(), 2, "{mended}");
}

#[test]
fn each_empty_dir_has_its_own_peak_and_its_tails() {
    let sandbox = Sandbox::with_service(
        "empty_dirs = ['/a', '/b']
        container = 'web'
        steps = [
          { name = 'a', run = 'head -c 20M /dev/zero >/a/f' },
          { name = 'b', run = 'rm /a/f; head -c 8M /dev/zero >/b/f' },
        ]
        tails = [{ name = 't', steps = [{ name = 'more', run = 'head -c 4M /dev/zero >/b/g' }] }]
        [policy]\nlimit = 1.5\nround_to = '10Mi'",
    );
    for probe in ["helper", "du"] {
        let (_, service) = sandbox.measure(&format!("--probe {probe} --out r.json"), 0);
        let peak_of = |dirs: &serde_json::Value, path: &str| {
            dirs["empty_dirs"].as_array().unwrap().iter().find(|dir| dir["path"] == path).unwrap()["peak"].clone()
        };
        assert_about(&peak_of(&service, "/a"), 20 * MIB);
        assert_about(&peak_of(&service, "/b"), 8 * MIB);
        assert_about(&peak_of(&service["tails"][0], "/b"), 4 * MIB);
        assert_eq!(service["limit_bytes"], 75 * MIB);
    }
    sandbox.write(
        "m.yaml",
        deployment("a", &MOUNTS.replace("/cache/", "/b").replace("sizeLimit: 50Mi", "")),
    );
    assert!(sandbox.mends("m.yaml", "--accept other_image").contains("sizeLimit: 45Mi"));
}

#[test]
fn a_new_default_that_names_another_image_fails_the_check() {
    let check = "check old.json --against g.py --workload w.toml";
    let said = "measured with repository=layersize-test, and the default is now other";
    let sandbox = with_workload("default = \"layersize-test\"", "default = \"other\"");
    sandbox.write("g.py", generator("3", "1"));
    sandbox.run(check).exits(2).says(said);

    let sandbox = Sandbox::new();
    let workload = |image: &str| {
        format!(
        "format = 1\nname = 'w'\nvars = {{ image = '{image}' }}\n[services.s]\nimage = '{{{{image}}}}'
        constant = 'S'\nsteps = [{{ name = 'a', run = 'true' }}]"
    )
    };
    let image = test_image();
    sandbox.write("g.py", "S = 1");
    sandbox.write("w.toml", workload(image));
    sandbox.measure("--out old.json", 0);
    sandbox.measure(&format!("--out given.json --set image={image}"), 0);
    sandbox.run(check).exits(0);
    sandbox.write("w.toml", workload("other:2"));
    sandbox.run(check).exits(2).says("the default is now other:2");
    sandbox.run(&check.replace("old.json", "given.json")).exits(0);
}
