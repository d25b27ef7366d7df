//! Getting the agent into an image that has no tar, and whose `LD_PRELOAD` would end it.

use super::support::*;
use crate::support::static_agent;

const PRELOADED_IMAGE: &str = "layersize-test:preloaded";
const SEES_THE_PRELOAD: &str = "command = ['sh', '-c', 'echo $PRELOADED >/tmp/main; exec sleep 600']
    steps = [{ name = 'a', run = 'until [ -s /tmp/main ]; do sleep 0.1; done; [ $PRELOADED$(cat /tmp/main) = yesyes ]' }]";

#[test]
#[ignore = "needs lab/cluster and packaging/build-agents"]
fn the_static_agent_runs_there_and_the_workload_keeps_its_preload() {
    let sandbox = with_services_on(PRELOADED_IMAGE, &format!("[services.s]\n{SEES_THE_PRELOAD}"));
    measure(&sandbox, &format!("--agent {}", static_agent()), 0);
}

#[test]
#[ignore = "needs lab/cluster"]
fn a_plain_build_names_the_preload_that_breaks_it() {
    let sandbox = with_services_on(PRELOADED_IMAGE, &format!("[services.s]\n{TRIVIAL}"));
    measure(&sandbox, "", 2).0.says("LD_PRELOAD (/opt/preload.so)").says("packaging/build");
    measure(&sandbox, &format!("--helper-image {IMAGE}"), 2).0.says("an LD_PRELOAD of the image");
}
