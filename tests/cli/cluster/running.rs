//! Everything in a workload works in a cluster too.

use super::support::*;
use crate::on_docker::pods::{FILE_IN_A_READ_ONLY_ROOT, POD, SERVER, STORAGE, get, write_site};
use crate::support::{BINARY, MIB, assert_about};

#[test]
#[ignore = "needs lab/cluster"]
fn a_pod_gives_the_figures_that_it_gives_on_docker() {
    let sandbox = with_services(POD);
    let (ran, web) = measure(&sandbox, "", 0);
    let (result, pod) = (ran.json(), ran.json()["pods"][0].take());
    assert_about(&pod["on_disk"]["final"], 115 * MIB);
    assert_about(&pod["on_disk"]["peak"], 140 * MIB + 400_000);
    assert_eq!((&pod["request_bytes"], ran.warnings()), (&(281 * MIB).into(), vec![]));
    assert_eq!(
        (&result["engine"]["name"], &web["probe"]),
        (&"Kubernetes".into(), &"inside".into())
    );
    assert_eq!(web["node"], serde_json::json!({"name": "lab", "container_runtime": "containerd"}));
    assert!(
        web["image_id"].as_str().unwrap().starts_with("sha256:") && result.get("node").is_none()
    );
    ran.says("Context guest, namespace guest");
    sandbox.run("report results/w.json --details").exits(0).prints("with Kubernetes v1.");
}

#[test]
#[ignore = "needs lab/cluster"]
fn a_restricted_namespace_takes_a_pod_with_every_kind_of_storage() {
    let sandbox = with_service(&STORAGE.replace("user = 'app'", "user = '1000'"));
    write_site(&sandbox);
    assert_about(&measure(&sandbox, "--namespace restricted", 0).1["on_disk"]["peak"], 17 * MIB);
}

#[test]
#[ignore = "needs lab/cluster"]
fn steps_have_their_user_directory_environment_files_and_tails() {
    let sandbox = with_service(
        r#"user = 'app'
        workdir = '/tmp'
        env = { OUTER = '$(A) $$', HOME = '/given' }
        tails = [
          { name = 'tree', copy_up = '../opt/link' },
          { name = 'gone', copy_up = '/nowhere', optional = true },
          { name = 'absent', optional = true, steps = [{ name = 'a', run = ['no-such-tool'] }] },
          { name = 'more', steps = [{ name = 'a', run = 'head -c 9M /dev/zero >more' }] },
        ]
        [[services.s.steps]]
        name = 'as the service'
        files = [{ path = 'deep/own', text = 'x', owner = 'app:staff', mode = '0600' }]
        run = """[ "$(id -u):$(id -g) $PWD $HOME $OUTER $(stat -c %U:%G:%a deep/own)" = '1000:1001 /tmp /given $(A) $$ app:staff:600' ]"""
        [[services.s.steps]]
        name = 'as root'
        user = 'root'
        workdir = '/opt'
        env = { INNER = 'b' }
        log = true
        exit_code = 7
        run = '[ "$(id -u) $PWD $INNER" = "0 /opt b" ] && yes | head -n 100000 && exit 7'"#,
    );
    let (_, service) = measure(&sandbox, &format!("--agent {BINARY}"), 0);
    assert_about(&service["on_disk"]["final"], 4_200_000);
    let tails = &service["tails"];
    assert_about(&tails[0]["bytes"]["on_disk"], 32 * MIB);
    assert!(
        tails[0]["path"] == "/opt/library"
            && tails[1]["absent"] == true
            && tails[2]["absent"] == true
    );
    assert_about(&tails[3]["bytes"]["on_disk"], 9 * MIB);
}

#[test]
#[ignore = "needs lab/cluster"]
fn a_job_is_read_after_its_end_and_a_server_is_waited_for() {
    let sandbox = with_services(&format!(
        "[services.job]
        command = ['sh', '-c', 'head -c 6M /dev/zero >/tmp/f; yes | head -n 100000; printf end']
        steps = [{{ name = 'a', wait = 'end' }}]
        [services.server]\nready = {{ http = '/', port = 8080 }}\n{SERVER}
        steps = [{{ name = 'a', run = {} }}, {{ name = 'b', run = 'sleep 99 & setsid sleep 99 & :' }}]",
        get("localhost").replace("1..30", "1")
    ));
    let (ran, job) = measure(&sandbox, "", 0);
    assert_about(&job["on_disk"]["final"], 6 * MIB + 4_200_000);
    assert_about(&ran.json()["services"][1]["on_disk"]["final"], MIB);
    assert_eq!(ran.warnings(), ["outlived_step"]);
    assert_eq!(
        ran.json()["services"][1]["caveats"]["outlived_step"],
        "still running: sleep, sleep"
    );
}

#[test]
#[ignore = "needs lab/cluster"]
fn what_a_cluster_cannot_do_is_refused_by_name_before_anything_is_made() {
    let on_network = "network = 'n'\npod = 'db'\n[services.t]\nnetwork = 'n'";
    for (keys, flags, cause) in [
        (
            "user = '1000'\nsteps = [{ name = 'a', user = 'root', run = 'x' }]",
            "",
            "step \"a\" needs the user `root`",
        ),
        ("entrypoint = true\nsteps = [{ name = 'a', wait = 'end' }]", "", "give it as `command`"),
        (&format!("entrypoint = true\nuser = 'app'\n{NAP}"), "", "only as a number"),
        (&format!("{NAP}\n{on_network}\n{NAP}"), "", "a host name for other pods"),
        (NAP, "--agent w.toml", "not a Linux executable"),
        (NAP, "--platform linux/arm64", "name a build for it with --agent"),
        (NAP, "--probe du", "--probe is for Docker"),
    ] {
        finish(spawn(&with_service(keys), flags), 2).says(cause).never_shows("waiting");
    }
    let lean = crate::support::source("workloads/lean-open-problems.toml");
    let short = with_service(NAP).run(&format!("measure {lean} --on kubernetes --pin 67338a15"));
    short.exits(2).says("--pin with 12 digits or more and --set version=VALUE");
}

#[test]
#[ignore = "needs lab/cluster"]
fn a_file_for_a_read_only_root_is_refused_with_the_remedy() {
    measure(&with_service(FILE_IN_A_READ_ONLY_ROOT), "", 2).0.says("so put it in an emptyDir");
}
