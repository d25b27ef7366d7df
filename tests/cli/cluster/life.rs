//! A pod's whole life in a cluster, held to the same figures as on Docker.

use super::support::{TRIVIAL, kubectl, measure, with_service, with_services};
use crate::on_docker::life::*;
use crate::on_docker::probes::{HANGING_PROBE, MISSING_PROBE, check_hanging_probe};

#[test]
#[ignore = "needs lab/cluster"]
fn the_kubelet_restarts_a_container_for_us() {
    check_crash_loop(&measure(&with_services(CRASH_LOOP), "", 0).1);
}

#[test]
#[ignore = "needs lab/cluster"]
fn a_container_gets_its_groups_hosts_hook_and_probes() {
    check_surroundings(&measure(&with_services(SURROUNDINGS), "", 0).1);
}

#[test]
#[ignore = "needs lab/cluster"]
fn pods_that_run_together_find_each_other_with_no_service() {
    let (ran, _) = measure(&with_services(TOGETHER), "", 0);
    check_together(&ran.json());
    assert_eq!(kubectl("get services -n guest -o name"), "");
}

#[test]
#[ignore = "needs lab/cluster"]
fn an_entrypoint_cannot_be_restarted_on_request() {
    let sandbox = with_service(&format!(
        "entrypoint = true\n{TRIVIAL}\ntails = [{{ name = 't', restarts = 1 }}]"
    ));
    sandbox.run("measure w.toml --on kubernetes").exits(2).says("give it as `command`");
}

#[test]
#[ignore = "needs lab/cluster"]
fn a_probe_that_hangs_is_ended_and_one_that_cannot_start_is_an_error() {
    check_hanging_probe(&measure(&with_service(HANGING_PROBE), "", 0).1);
    assert_eq!(measure(&with_service(MISSING_PROBE), "", 2).1["failure"]["kind"], "setup");
}
