//! Those that take minutes, or the whole node.

use std::process::Command;

use rustix::process::Signal;

use super::support::*;
use crate::on_docker::pods::POD;
use crate::support::{MIB, assert_about, succeed, wait_until};

#[test]
#[ignore = "needs lab/cluster"]
fn twenty_services_run_at_once() {
    let service = |size| {
        format!(
            "[services.s{size}]\nsteps = [{{ name = 'nap', run = 'head -c {size}M /dev/zero >/tmp/f; until [ -e /tmp/go ]; do sleep 1; done' }}]\n"
        )
    };
    let sandbox = with_services(&(1..=20).map(service).collect::<String>());
    let running = spawn(&sandbox, "--jobs 20");
    (1..=20).for_each(|number| running.wait_for(&format!("s{number}: nap")));
    for pod in made_by(running.pid()).iter().filter(|object| object["kind"] == "Pod") {
        kubectl(&format!("-n guest exec {} -- touch /tmp/go", pod["metadata"]["name"]));
    }
    let services = finish(running, 0).json()["services"].take();
    (1..=20)
        .zip(services.as_array().unwrap())
        .for_each(|(size, service)| assert_about(&service["on_disk"]["final"], size * MIB));
}

#[test]
#[ignore = "needs lab/cluster"]
fn twenty_interruptions_at_random_moments_leave_nothing() {
    let sandbox = with_services(&format!("{POD}\n[services.other]\nenv = {{ A = 'b' }}\n{NAP}"))
        .heeding_hangups();
    let mut random = fastrand::Rng::with_seed(12);
    for _ in 0..20 {
        let signal = random.choice([Signal::INT, Signal::TERM, Signal::HUP]).unwrap();
        let running = spawn(&sandbox, "-v");
        running.wait_for("Context guest");
        // The moment is counted in calls to the cluster, each of which the log tells of.
        let calls = random.usize(..40) >> random.u32(..3);
        wait_until("the moment", || {
            running.times_said(" ms\n") >= calls || running.has_said("web: done")
        });
        running.signal(signal);
        finish(running, 128 + signal.as_raw());
    }
}

#[test]
#[ignore = "needs lab/cluster"]
fn a_lost_node_is_named() {
    let tell_kubelet = |signal| {
        succeed(Command::new("sh").args(["-c", "kill -$0 $(cat $LAB_CLUSTER/kubelet.pid)", signal]))
    };
    let sandbox = with_service(NAP);
    let running = spawn(&sandbox, "--engine-timeout 20s");
    running.wait_for("s: nap");
    tell_kubelet("STOP");
    let ran = running.finish();
    tell_kubelet("CONT");
    kubectl("wait --for=condition=Ready node/lab --timeout=2m");
    assert!(made_by(ran.exits(2).says("the node lab was lost").pid).is_empty());
}
