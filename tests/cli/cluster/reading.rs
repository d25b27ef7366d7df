//! Reading the layer from inside, and where that cannot see.

use super::support::*;
use crate::support::{MIB, assert_about, number};

const WORK: &str = "steps = [{ name = 'a', run = 'head -c 20M /dev/zero >/opt/new; chmod 600 /opt/library/a/*; rm -r /opt/small' }]";

#[test]
#[ignore = "needs lab/cluster"]
fn the_kubelets_own_figure_and_the_node_are_recorded_for_a_user_who_may_ask() {
    let sandbox = with_service(&format!("memory = '64Gi'\n{WORK}"));
    let (ran, service) = measure(&sandbox, "--context lab --memory-request 64Mi", 0);
    assert_about(&service["on_disk"]["final"], 28 * MIB);
    assert_about(&service["kubelet"]["ours"], 28 * MIB);
    assert_about(&service["kubelet"]["layer"], 28 * MIB);
    assert_eq!((&ran.json()["node"]["max_pods"], ran.warnings()), (&110.into(), vec![]));
    sandbox
        .run("report results/w.json --workload w.toml --details")
        .exits(0)
        .prints("Node capacity");
}

#[test]
#[ignore = "needs lab/cluster"]
fn under_gvisor_the_figure_is_trusted_and_tmp_is_said_to_be_in_memory() {
    let spill = "tails = [{ name = 't', steps = [{ name = 'a', run = 'head -c 9M /dev/zero >/tmp/f; head -c 5M /dev/zero >/e/f' }] }]";
    let sandbox =
        with_service(&format!("runtime_class = 'gvisor'\nempty_dirs = ['/e']\n{WORK}\n{spill}"));
    let (ran, service) = measure(&sandbox, "--context lab", 0);
    assert_about(&service["on_disk"]["final"], 28 * MIB);
    assert_about(&service["kubelet"]["layer"], 28 * MIB);
    assert_about(&service["tails"][0]["bytes"]["on_disk"], 5 * MIB);
    assert_eq!(ran.warnings(), ["tmp_in_memory"]);
}

#[test]
#[ignore = "needs lab/cluster"]
fn a_directory_that_the_user_cannot_read_fails_the_service() {
    let hide = "mkdir /tmp/shut; head -c 9M /dev/zero >/tmp/shut/f; chmod 0 /tmp/shut; sleep 1; chmod 700 /tmp/shut";
    let sandbox =
        with_service(&format!("user = '1000'\nsteps = [{{ name = 'a', run = '{hide}' }}]"));
    measure(&sandbox, "", 2).0.says("may not read the directory \"shut\"");
}

#[test]
#[ignore = "needs lab/cluster"]
fn an_images_own_entrypoint_needs_no_shell_and_its_volume_is_a_doubt() {
    let keys = "[services.s]\nentrypoint = true\nargs = ['/bin/sleep', '600']
        steps = [{ name = 'a', run = ['/bin/cp', '/opt/linked/one', '/tmp/f'] }]";
    let sandbox = with_services_on(ODD_IMAGE, keys);
    measure(&sandbox, "", 2).0.says("or else --helper-image must");
    let (ran, service) = measure(&sandbox, &format!("--helper-image {IMAGE}"), 0);
    assert_about(&service["on_disk"]["peak"], 0);
    // Only a slow cluster leaves the start unwatched for long enough to be doubted.
    let mut warnings = ran.warnings();
    warnings.retain(|kind| *kind != "unwatched_start");
    assert_eq!(warnings, ["wrote_to_volume"]);
}

#[test]
#[ignore = "needs lab/cluster"]
fn removed_files_that_are_still_open_get_a_warning_and_no_charge() {
    let spool = "exec 3>/tmp/spool; rm /tmp/spool; head -c 300M /dev/zero >&3; sleep 5";
    let sandbox =
        with_service(&format!("steps = [{{ name = 'spool', user = 'app', run = '{spool}' }}]"));
    let (ran, service) = measure(&sandbox, "", 0);
    assert_about(&service["on_disk"]["peak"], 0);
    assert_eq!(ran.warnings(), ["removed_but_open"]);
}

#[test]
#[ignore = "needs lab/cluster"]
fn a_large_layer_is_followed_into_directories_that_only_the_image_had() {
    let sandbox = with_service(
        "steps = [
          { name = 'fill', run = 'mkdir /many && cd /many && touch $(seq 3000)' },
          { name = 'deep', run = 'head -c 9M /dev/zero >/opt/small/7/new; chmod 600 /opt/library/b/*; : >>/opt/library/c/aa' },
          { name = 'remove', run = 'rm -r /opt/small /opt/library/b/aa' },
        ]",
    );
    let (_, service) = measure(&sandbox, "", 0);
    let final_of = |step: usize| &service["steps"][step]["usage"]["on_disk"]["final"];
    assert_about(final_of(1), number(final_of(0)) + 18 * MIB);
    assert_about(final_of(2), number(final_of(0)) + 8 * MIB);
    assert!(service["sampling"]["on_disk"]["fell_back_to_walking"].is_null(), "{service}");
}
