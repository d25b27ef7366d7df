//! Disk use that a plain reading after each step would miss.

use crate::support::docker::{image_with_slow_du, is_podman};
use crate::support::proxy::{ERROR_500, Proxy};
use crate::support::{MIB, Sandbox, UNRENDERED, assert_about, number};

#[test]
fn a_process_that_outlives_the_last_step_is_a_doubt() {
    let late = "(sleep 2; head -c 30M /dev/zero >/tmp/late) >/dev/null 2>&1 &";
    for main in ["", "entrypoint = true\nargs = ['sleep', '600']"] {
        let sandbox =
            Sandbox::with_service(&format!("{main}\nsteps = [{{ name = 'a', run = '{late}' }}]"));
        let (ran, _) = sandbox.measure("--out r.json", 0);
        assert!(ran.warns_of("outlived_step"), "{main}");
        ran.says("still running: sh, sleep");
        let generous = "resources: {requests: {ephemeral-storage: 9Gi}}\n";
        sandbox.write("v.yaml", generous);
        let lower = format!("apply r.json --to v.yaml --key s=. --allow-lower {UNRENDERED}");
        sandbox.run(&lower).exits(2).raises("outlived_step");
        assert_eq!(sandbox.read("v.yaml"), generous);
    }
    let sandbox =
        Sandbox::with_service(&format!("steps = [{{ name = 'a', run = '{late} wait' }}]"));
    let (ran, service) = sandbox.measure("", 0);
    assert!(!ran.warns_of("outlived_step"));
    assert_about(&service["on_disk"]["final"], 30 * MIB);
}

#[test]
fn a_steps_daemon_is_a_doubt_and_an_entrypoints_own_is_not() {
    // Podman's `ps` may not read another user's environment.
    let user = if is_podman() { "root" } else { "app" };
    for (run, is_doubted) in [("setsid sleep 99 >/dev/null 2>&1 &", true), ("true", false)] {
        let sandbox = Sandbox::with_service(&format!(
            "entrypoint = true\nargs = ['sh', '-c', 'setsid sleep 600 & wait']
            steps = [{{ name = 'a', user = '{user}', run = '{run}' }}]"
        ));
        assert_eq!(sandbox.measure("", 0).0.warns_of("outlived_step"), is_doubted, "{run}");
    }
}

#[test]
fn a_broken_optional_command_is_not_taken_for_an_absent_one() {
    let script = r##"files = [{ path = "/bin/tool", text = "#!/no/such/sh\n", mode = "0755" }]"##;
    for install in [script, "run = 'ln -s /nowhere /bin/tool'"] {
        for run in ["'tool --fill'", "['tool']", "['/bin/tool']"] {
            let sandbox = Sandbox::with_service(&format!(
                "steps = [{{ name = 'install', {install} }}]
                tails = [{{ name = 't', optional = true, steps = [{{ name = 'a', run = {run} }}] }}]"
            ));
            let (ran, service) = sandbox.measure("", 2);
            assert_eq!(service["failure"]["step"], "t: a");
            if run.starts_with('\'') {
                ran.says("`tool` is there, but cannot run");
            }
        }
    }
}

#[test]
fn removed_files_that_are_still_open_get_a_warning_and_no_charge() {
    let spool = "exec 3>/tmp/spool; rm /tmp/spool; head -c 600M /dev/zero >&3; sleep 2";
    for user in ["root", "app"] {
        let sandbox = Sandbox::with_service(&format!(
            "steps = [{{ name = 'spool', user = '{user}', run = '{spool}' }}]"
        ));
        let (ran, service) = sandbox.measure("", 0);
        assert_about(&service["on_disk"]["peak"], 0);
        assert!(ran.warns_of("removed_but_open"), "{user}");
        assert!(number(&service["caveats"]["removed_but_open"]) <= 601 * MIB);
    }
}

#[test]
fn a_removed_file_is_found_while_it_is_still_being_written() {
    // On fuse-overlayfs the step ends long before the write does.
    let sandbox = Sandbox::with_service(
        "entrypoint = true
        args = ['sh', '-c', 'exec 3>/tmp/spool; rm /tmp/spool; head -c 2G /dev/zero >&3; sleep 600']
        steps = [{ name = 'a', wait = '5s' }]",
    );
    assert!(sandbox.measure("", 0).0.warns_of("removed_but_open"));
}

#[test]
fn a_look_for_open_files_is_made_again_after_the_engine_fails_it() {
    // One look is six tries.
    let proxy = Proxy::new("/exec ", ERROR_500, |n| n < 6);
    let spool = "sleep 2; exec 3>/tmp/spool; rm /tmp/spool; head -c 600M /dev/zero >&3; sleep 600";
    let sandbox = Sandbox::with_service(&format!(
        "entrypoint = true\nargs = ['sh', '-c', '{spool}']\nsteps = [{{ name = 'a', wait = '9s' }}]"
    ))
    .env("DOCKER_HOST", proxy.address());
    assert!(sandbox.measure("", 0).0.warns_of("removed_but_open"));
}

#[test]
fn du_goes_on_reading_while_it_lists_directories() {
    let (image, _undo) =
        image_with_slow_du(r#"case $1 in -a*) [ ! -e "$2/tmp/a" ] || sleep 5 ;; esac"#);
    let work = "sleep 2; head -c 5M /dev/zero >/tmp/a; sleep 1; head -c 60M /dev/zero >/tmp/peak; \
                sleep 2; rm /tmp/peak";
    let run = format!("run --image {image} --probe du --format json -- sh -c '{work}'");
    let result = Sandbox::new().run(&run).exits(0).json();
    assert_about(&result["services"][0]["on_disk"]["peak"], 65 * MIB);
}

#[test]
#[ignore = "is slow on FUSE, and so runs on lab/engine"]
fn a_fast_loggers_files_outgrow_the_size_that_they_rotate_at() {
    let sandbox = Sandbox::with_service(
        r#"entrypoint = true
        args = ["sh", "-c", "line=$(seq -s '' 400); for i in $(seq 50); do yes $line | head -c 10M; sleep 1; done"]
        steps = [{ name = "watch", wait = "5m" }]"#,
    );
    let (_, service) = sandbox.measure("", 0);
    // Two plain files, each of at least ten seconds' output; fewer bursts fit in on a busy machine.
    let bursts_in_a_file = 50 * 10_000 / number(&service["steps"][0]["duration_ms"]);
    let peak = number(&service["on_disk"]["peak"]);
    assert!((2 * bursts_in_a_file * 10 * MIB..280 * MIB).contains(&peak), "{peak}");
    assert!(peak > 60 * MIB, "five files of 10Mi are no ceiling");
}

#[test]
fn a_tail_that_is_only_shown_does_not_do_a_counted_ones_work() {
    let workload = |first: &str, second: &str| {
        format!(
            "steps = [{{ name = 'idle', run = 'true' }}]
            tails = [
              {{ name = 'owner', {first} steps = [{{ name = 'a', run = 'chown -R app /opt/library' }}] }},
              {{ name = 'mode', {second} steps = [{{ name = 'a', run = 'chmod -R g+w /opt/library' }}] }},
            ]
            [policy]
            round_to = '1Mi'"
        )
    };
    let shown = "counted = false, reason = 'Only shown.',";
    let sandbox = Sandbox::with_service(&workload(shown, ""));
    let (_, service) = sandbox.measure("--out r.json", 0);
    assert_about(&service["tails"][1]["bytes"]["on_disk"], 32 * MIB);
    assert_eq!(service["request_bytes"], 65 * MIB);

    // Now the one that ran second, and so found its work done, is the one that counts.
    sandbox.write_service(&workload("", shown));
    sandbox
        .run("report r.json --workload w.toml")
        .exits(2)
        .says("`mode` ran before one that is now");
    sandbox.write_service(&workload("", ""));
    let both = sandbox.run("report r.json --workload w.toml --format json").exits(0).json();
    assert_eq!(both["services"][0]["request_bytes"], 65 * MIB);

    // An earlier release ran them in the file's order, and stored a request of 1Mi.
    sandbox.edit_json("r.json", |result| {
        let service = &mut result["services"][0];
        service["request_bytes"] = MIB.into();
        (service["tails"][0]["counted"], service["tails"][1]["counted"]) =
            (true.into(), false.into());
    });
    let mended = sandbox.run("report r.json --format json").exits(0).json();
    assert_eq!(mended["services"][0]["request_bytes"], 65 * MIB);
}
