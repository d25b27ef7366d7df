//! Containers, steps and the result file.

use serde_json::json;

use crate::support::docker::{self, docker, test_image};
use crate::support::{MIB, Sandbox, assert_about, number};

#[test]
fn the_final_size_rw_is_dockers_own_and_each_step_keeps_its_peak() {
    let sandbox = Sandbox::with_service(
        "memory = '256Mi'
        steps = [
          { name = 'spike', run = 'head -c 40M /dev/zero >/tmp/a && sleep 1 && rm /tmp/a' },
          { name = 'stay', run = 'head -c 1234567 /dev/zero >/tmp/b' },
        ]",
    );
    let ran = sandbox.run("measure w.toml --format json --keep").exits(0).says("s: spike");
    let (kept, _undo) = docker::kept_by(ran.pid);
    let inspect = |format| docker(&format!("inspect --size --format '{format}' {}", kept[0]));
    let (result, service) = (ran.json(), &ran.json()["services"][0]);

    assert_eq!(service["size_rw"]["final"].to_string(), inspect("{{.SizeRw}}"));
    assert_about(&service["on_disk"]["peak"], 40 * MIB);
    assert_about(&service["steps"][0]["usage"]["on_disk"]["peak"], 40 * MIB);
    assert_about(&service["steps"][1]["usage"]["on_disk"]["growth"], 1_234_567);
    assert_eq!(
        service["image_id"],
        docker(&format!("inspect --format {{{{.Id}}}} {}", test_image()))
    );
    assert_eq!(result["engine"]["storage_driver"], docker("info --format {{.Driver}}"));
    assert!(number(&service["image_bytes"]) > 40 * MIB);
    assert_eq!(service["request_bytes"], 1 << 30);
    assert_eq!(
        inspect(
            "{{.HostConfig.Init}} {{.HostConfig.NetworkMode}} {{.HostConfig.Memory}} {{index .Config.Entrypoint 0}}"
        ),
        "true none 268435456 tail"
    );
    assert_eq!(sandbox.read("results/w.json"), ran.stdout);
    assert_eq!(sandbox.run("report results/w.json --format json").stdout, ran.stdout);
}

#[test]
fn a_step_has_its_user_directory_environment_exit_code_and_files() {
    let sandbox = Sandbox::with_service(
        r#"workdir = '/opt'
        [[services.s.steps]]
        name = 'all at once'
        user = 'app'
        workdir = '/tmp'
        env = { GREETING = 'hello' }
        exit_code = 7
        files = [
          { path = 'new/inline', text = '{{{{x}}', owner = 'app', mode = '0600' },
          { path = '/opt/link/local', from = 'data.bin', owner = '12:staff' },
          { path = 'both.tar', tar = [{ path = 'd/one', text = '1', mode = '0755' }, { path = 'two', from = 'data.bin' }] },
        ]
        run = '''
        set -ex
        test "$(id -u) $PWD $GREETING" = "1000 /tmp hello"
        test "$(stat -c '%u:%g %a' new/inline) $(cat new/inline)" = "1000:1001 600 {{{{x}}"
        test "$(stat -c '%u:%g %a %s' /opt/library/local)" = "12:50 644 3"
        tar -xf both.tar && test -x d/one && test "$(stat -c %s two)" = 3
        exit 7'''"#,
    );
    sandbox.write("data.bin", b"\0\xff\n");
    let (_, service) = sandbox.measure("", 0);
    assert_eq!(service["steps"].as_array().unwrap().len(), 1);
}

#[test]
fn a_failed_step_ends_only_its_service_and_never_replaces_a_complete_result() {
    let other = format!(
        "[services.t]\nimage = '{}'\nsteps = [{{ name = 'fine', run = 'true' }}]",
        test_image()
    );
    let steps = |last: &str| {
        format!(
            "constant = 'S'\nsteps = [{{ name = 'build', run = '{last}' }}, {{ name = 'after', run = 'true' }}]\n{other}"
        )
    };
    let sandbox = Sandbox::with_service(&steps("true"));
    sandbox.measure("", 0);
    let complete = sandbox.read("results/w.json");

    sandbox.write_service(&steps("echo it broke >&2; seq 1000; exit 3"));
    let (ran, service) = sandbox.measure("", 2);
    let ran = ran
        .says("step \"build\": failed with exit code 3")
        .says("it broke")
        .never_shows("s: after");
    assert!(service.get("request_bytes").is_none());
    assert_eq!(ran.json()["services"][1]["request_bytes"], 1 << 30);
    assert_eq!(sandbox.read("results/w.json"), complete);
    sandbox.write("g.py", "S = 0\n");
    sandbox.run("apply results/w.incomplete.json --to g.py").exits(2).says("is incomplete");
    sandbox.run("check results/w.incomplete.json --against g.py").exits(2).says("is incomplete");
    sandbox.run("report results/w.incomplete.json").exits(0).prints("No recommendation for s");

    sandbox.write_service(&steps("true"));
    sandbox.measure("", 0);
    assert_eq!(sandbox.files_in("results"), ["w.json"]);
}

#[test]
fn a_step_that_times_out_is_named_with_its_output() {
    let sandbox = Sandbox::with_service(
        "steps = [{ name = 'slow', run = 'echo so far; sleep 600', timeout = '3s' }]",
    );
    let (ran, service) = sandbox.measure("", 2);
    ran.says("step \"slow\": timed out after 3 s").says("so far");
    assert_eq!(service["failure"]["kind"], "timeout");
}

#[test]
fn services_run_at_the_same_time_up_to_jobs() {
    let step = "steps = [{ name = 'nap', run = 'sleep 3' }]";
    let sandbox =
        Sandbox::with_service(&format!("{step}\n[services.t]\nimage = '{}'\n{step}", test_image()));
    let overlap = |flags| {
        let log = sandbox.measure(flags, 0).0.stderr;
        log.find("t: starting").unwrap() < log.find("s: done").unwrap()
    };
    assert!(overlap("") && !overlap("--jobs 1"));

    sandbox.measure("--service t", 0).0.says("s: is in the workload but in no result");
    assert_eq!(sandbox.files_in("results").len(), 2);
}

#[test]
fn secrets_and_environment_values_are_never_shown_or_saved() {
    let sandbox = Sandbox::with_service(
        "[[services.s.steps]]
        name = 'leak'
        env = { TOKEN = \"token-in-env\\n\" }
        run = 'mkdir /tmp/$TOKEN && cd /tmp/$TOKEN && head -c 1M /dev/zero >f; echo $TOKEN {{key}}; exit 1'
        [vars]
        key = { env = 'TEST_KEY', secret = true }",
    )
    .env("TEST_KEY", "key-from-env");
    let (ran, service) = sandbox.measure("", 2);
    ran.never_shows("token-in-env").never_shows("key-from-env");
    assert_eq!(service["failure"]["output"], "${TOKEN} {{key}}");
    assert_eq!(sandbox.files_in("results"), ["w.incomplete.json"]);
}

#[test]
fn run_measures_one_command() {
    let sandbox = Sandbox::new();
    let command = "sh -c 'head -c $SIZE /dev/zero >/tmp/{{x}}'";
    let ran = sandbox
        .run(&format!("run --image {} -e SIZE=9437184 --out r.json -- {command}", test_image()));
    ran.exits(0).prints("│ main").leaves_nothing();
    assert_about(&sandbox.json("r.json")["services"][0]["on_disk"]["final"], 9 * MIB);
}

#[test]
fn run_for_a_time_measures_the_images_own_command_and_its_logs() {
    let server = r#"CMD ["head -c 3M /dev/zero >/tmp/scratch; yes | head -n 50000; sleep 600"]"#;
    let image = docker::image_with(&["-c", r#"ENTRYPOINT ["sh", "-c"]"#, "-c", server]);
    let sandbox = Sandbox::new();
    let ran = sandbox
        .run(&format!("run --image {image} --for 3s --format json"))
        .exits(0)
        .leaves_nothing();
    let service = &ran.json()["services"][0];
    assert_about(&service["on_disk"]["final"], 3 * MIB + 50_000 * 42);
    assert_about(&service["size_rw"]["final"], 3 * MIB);

    let crash = sandbox.run(&format!("run --image {image} --for 60s -- 'echo bad config; exit 5'"));
    let grower = "'while sleep 0.1; do head -c 99K /dev/zero >>/tmp/f; done'";
    sandbox
        .run(&format!("run --image {image} --for 4s -- {grower}"))
        .exits(0)
        .says("still growing");
    let brief = sandbox.run(&format!("run --image {image} --for 60s -- 'sleep 1'"));
    brief.exits(0).says("the entrypoint ended before its time was up");
    crash.exits(2).says("stopped with exit code 5").says("bad config").leaves_nothing();
}

#[test]
fn what_an_image_lacks_is_named_with_the_fix() {
    let sandbox =
        Sandbox::with_service("idle = ['no-such-idle']\nsteps = [{ name = 'a', run = ['true'] }]");
    sandbox.measure("", 2).0.says("cannot run the idle command `no-such-idle`: set `idle`");
    sandbox.write_service(
        "steps = [{ name = 'a', run = ['rm', '/bin/sh'] }, { name = 'b', run = 'true' }]",
    );
    sandbox.measure("", 2).0.says("the image has no shell").says("give `run` as a list");
    sandbox.write_service("user = 'stranger'\nsteps = [{ name = 'a', run = ['true'] }]");
    sandbox.measure("", 2).0.says("unable to find user stranger");
    sandbox.write_service("steps = [{ name = 'a', run = ['no-such-tool'] }]");
    sandbox.measure("", 2).0.says("the image has no `no-such-tool`");
    sandbox.write_service(
        "steps = [{ name = 'a', files = [{ path = 'f', text = '', owner = 'nobody' }] }]",
    );
    let (ran, service) = sandbox.measure("", 2);
    ran.says("`nobody` is not in the image's /etc/passwd");
    assert_eq!(service["failure"]["step"], json!("a"));
}
