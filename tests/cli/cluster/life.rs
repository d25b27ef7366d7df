//! A pod's whole life in a cluster, held to the same figures as on Docker.

use super::support::{TRIVIAL, kubectl, measure, with_service, with_services};
use crate::on_docker::life::*;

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
