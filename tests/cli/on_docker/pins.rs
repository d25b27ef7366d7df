//! Short pins and wildcards, resolved from local tags.

use crate::support::Sandbox;
use crate::support::docker::{Undo, tag, test_image};

const WORKLOAD: &str = "
format = 1
name = 'pins'
pin_length = 12
[vars]
repository = { env = 'TEST_REPOSITORY' }
kind = { default = 'agent', choices = ['agent', 'agent_corpus'] }
version = { wildcard = '[0-9][0-9a-z.]*' }
[services.agent]
image = '{{repository}}:{{kind}}_{{version}}_fc_{{pin}}'
steps = [{ name = 'a', run = ['true'] }]
[services.comparator]
image = '{{repository}}:comparator_{{version}}_fc_{{pin}}'
steps = [{ name = 'a', run = ['true'] }]";

fn with_tags(tags: &[&str]) -> (Sandbox, Vec<Undo>) {
    // Nothing listens on this port, so a pull fails at once.
    let repository = format!("127.0.0.1:1/pins-{:x}", fastrand::u64(..));
    let sandbox = Sandbox::new().env("TEST_REPOSITORY", &repository);
    sandbox.write("w.toml", WORKLOAD);
    (sandbox, tags.iter().map(|name| tag(test_image(), &format!("{repository}:{name}"))).collect())
}

#[test]
fn a_short_pin_finds_the_one_version_that_every_service_has() {
    let (sandbox, _tags) = with_tags(&[
        "agent_1.0rc7_fc_67338a157bbb",
        "agent_corpus_1.0rc7_fc_67338a157bbb",
        "comparator_1.0rc7_fc_67338a157bbb",
        "agent_2.0_fc_67338a157bbb",
        "comparator_2.0_fc_aaaaaaaaaaaa",
    ]);
    let result =
        sandbox.measure("--pin 67338A15", 0).0.says(":agent_1.0rc7_fc_67338a157bbb").json();
    assert_eq!(
        (&result["pin"], &result["variables"]["version"]),
        (&"67338a157bbb".into(), &"1.0rc7".into())
    );

    let full = "67338a157bbb8d87e9a349d662f82a868bda6327";
    let (ran, agent) = sandbox.measure(&format!("--pin {full} --set kind=agent_corpus"), 0);
    assert!(agent["image"].as_str().unwrap().ends_with(":agent_corpus_1.0rc7_fc_67338a157bbb"));
    assert_eq!(ran.json()["pin"], full);
    assert_eq!(sandbox.files_in("results").len(), 2);
}

#[test]
fn no_match_or_several_lists_what_is_there_and_names_the_flag() {
    let (sandbox, _tags) = with_tags(&[
        "agent_1_fc_1111111aaaaa",
        "comparator_1_fc_1111111aaaaa",
        "agent_2_fc_1111111aaaaa",
        "comparator_2_fc_1111111aaaaa",
        "agent_corpus_1_fc_2222222aaaaa",
        "comparator_1_fc_2222222aaaaa",
    ]);
    let refused = |flags: &str| sandbox.run(&format!("measure w.toml {flags}")).exits(2);
    refused("--pin 1111111").says("several").says("--set version=1").says("--set version=2");
    refused("--pin 2222222")
        .says("no set of local images")
        .says(":agent_corpus_1_fc_2222222aaaaa")
        .says("--set kind=");
    refused("--pin 3333333aaaaa --set version=9").says("cannot be pulled");
    refused("").says("pass --pin");
    refused("--pin 123456").says("7 to 40 hex digits");
    refused("--pin 1111111 --set kind=other").says("agent, agent_corpus");
    refused("--pin 1111111 --set verison=1").says("did you mean `version`?");
    refused("--pin 1111111 --service agnet").says("did you mean `agent`?");
    sandbox.measure("--pin 1111111 --set version=2", 0);
}
