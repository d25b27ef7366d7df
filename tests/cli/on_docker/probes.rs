//! Repeated probes that hang or cannot start, and what else may be taken for a step's process. The
//! public workloads are also run in a cluster.

use serde_json::Value;

use crate::support::docker::{image_with, test_image};
use crate::support::{MIB, Sandbox, number};

/// The step ends after the probe's fourth run, and fails if more than one of them is still alive.
pub const HANGING_PROBE: &str = r#"
    command = ['sleep', '999']
    user = '1000'
    probes = [{ run = 'head -c 1M /dev/zero >>/tmp/p; sleep 888; true', every = '1s' }]
    steps = [{ name = 'count', timeout = '1m', run = """
      until [ $(stat -c %s /tmp/p || echo 0) -ge 4194304 ]; do sleep 0.1; done
      alive=0
      for process in /proc/[0-9]*; do
        case $(cat $process/cmdline) in sleep888) alive=$((alive + 1)) ;; esac
      done
      [ $alive -le 1 ]""" }]
"#;

pub const MISSING_PROBE: &str =
    "probes = [{ run = ['/no/such/probe'] }]\nsteps = [{ name = 'a', run = 'true' }]";

pub fn check_hanging_probe(service: &Value) {
    assert!(number(&service["on_disk"]["peak"]) >= 4 * MIB);
    assert_eq!(service["caveats"]["outlived_step"], Value::Null);
}

#[test]
fn a_probe_that_hangs_is_ended_with_its_children_and_run_again() {
    // With du, the agent is ruled out and the image's shell ends the probe.
    for flags in ["", "--probe helper", "--probe du"] {
        check_hanging_probe(&Sandbox::with_service(HANGING_PROBE).measure(flags, 0).1);
    }
}

#[test]
fn a_probe_has_as_long_as_its_timeout() {
    for (timeout, has_written) in [("", false), (", timeout = '1m'", true)] {
        let sandbox = Sandbox::with_service(&format!(
            "probes = [{{ run = 'touch /tmp/up; sleep 3; head -c 2M /dev/zero >/tmp/late'{timeout} }}]
            steps = [{{ name = 'a', run = 'until [ -e /tmp/up ]; do sleep 0.1; done; sleep 6' }}]"
        ));
        let peak = number(&sandbox.measure("", 0).1["on_disk"]["peak"]);
        assert_eq!(peak > MIB, has_written, "{timeout}");
    }
    let hasty = MISSING_PROBE.replace("] }]\n", "], timeout = '10ms' }]\n");
    Sandbox::with_service(&hasty).run("validate w.toml").exits(2);
}

#[test]
fn with_no_shell_the_agent_ends_a_probe_and_with_neither_a_hang_is_an_error() {
    // `sh` is not on this image's PATH, so only the workload knows where it is.
    let sandbox = Sandbox::with_services_on(
        &image_with(&["-c", "ENV PATH=/nowhere"]),
        "[services.s]
        command = ['/bin/sleep', '999']
        read_only = true
        empty_dirs = ['/data']
        probes = [{ run = ['/bin/sh', '-c', 'echo >>/data/p; /bin/sleep 999'], every = '1s' }]
        steps = [{ name = 'a', timeout = '1m', run = ['/bin/sh', '-c',
          'until [ $(/bin/stat -c %s /data/p || echo 0) -ge 3 ]; do /bin/sleep 0.1; done'] }]",
    );
    assert!(!sandbox.measure("", 0).0.warns_of("oom_unwatched"));
    let (_, service) = sandbox.measure(&format!("--probe du --helper-image {}", test_image()), 2);
    assert_eq!(service["failure"]["kind"], "setup");
}

#[test]
fn a_probe_that_cannot_start_fails_the_service() {
    for run in ["['/no/such/probe']", "'/no/such/probe --quick'", "['/etc/passwd']"] {
        let sandbox = Sandbox::with_service(&MISSING_PROBE.replace("['/no/such/probe']", run));
        for flags in ["", "--probe du"] {
            let (ran, service) = sandbox.measure(flags, 2);
            assert_eq!(service["failure"]["kind"], "setup", "{run} {flags}");
            ran.says(run.split(['\'', ' ']).nth(1).unwrap());
        }
    }
}

#[test]
fn a_probe_may_fail_or_be_installed_late() {
    let sandbox = Sandbox::with_service(
        "probes = [{ run = ['false'] }, { run = ['sh', '-c', 'exit 127'] }, { run = ['/tmp/late'] }]
        steps = [{ name = 'a', run = 'sleep 2; cp /bin/true /tmp/late' }]",
    );
    sandbox.measure("", 0);
}

#[test]
fn what_a_server_a_hook_or_a_probe_leaves_running_is_no_steps() {
    let leave = "(setsid sh -c \"sleep 600 &\" &) >/dev/null 2>&1";
    let measure = |run: &str| {
        let sandbox = Sandbox::with_service(&format!(
            "command = ['sh', '-c', '{leave}; exec sleep 600']
            post_start = '{leave}'
            probes = [{{ run = '{leave}' }}]
            steps = [{{ name = 'a', run = 'sleep 1; {run}' }}]"
        ));
        sandbox.measure("", 0).0.warns_of("outlived_step")
    };
    assert!(!measure("true"));
    assert!(measure("unset LAYERSIZE_STEP container; sleep 600 >/dev/null 2>&1 &"));
}
