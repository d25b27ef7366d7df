//! `check`.

use crate::apply::generator;
use crate::support::Sandbox;

#[test]
fn every_expected_leg_of_the_matrix_needs_a_result() {
    let sandbox = Sandbox::with_result();
    sandbox.write("g.py", generator("3", "1"));
    for command in ["check old.json --against g.py", "apply old.json --to g.py"] {
        sandbox.run(&format!("{command} --expect pin=67338a15 --expect kind=agent")).exits(0);
        sandbox
            .run(&format!("{command} --expect pin=67338a157bbb8d87e9a349d662f82a868bda6327"))
            .exits(0);
        let ran = sandbox.run(&format!(
            "{command} --expect pin=67338a15,0123abc --expect kind=agent,agent_corpus"
        ));
        ran.exits(2).says(
            "for:\n  pin=67338a15 kind=agent_corpus\n  pin=0123abc kind=agent\n  pin=0123abc kind=agent_corpus\n",
        );
        sandbox.run(&format!("{command} --expect pin=")).exits(2);
        let many: String =
            (0..8).map(|axis| format!(" --expect v{axis}=0,1,2,3,4,5,6,7,8,9")).collect();
        sandbox.run(&format!("{command}{many}")).exits(2).says("v6=1 v7=9\n  and more");
    }
    let mut partial = sandbox.json("old.json");
    partial["pin"] = "0123abc".into();
    partial["services"].as_array_mut().unwrap().pop();
    partial["omitted_services"] = serde_json::json!(["comparator"]);
    sandbox.write("partial.json", partial.to_string());
    let ran =
        sandbox.run("check old.json partial.json --against g.py --expect pin=67338a15,0123abc");
    ran.exits(2).says("pin=0123abc (the service comparator)");
}

#[test]
fn it_warns_of_limits_and_excess_and_annotates_the_line_on_github() {
    let sandbox = Sandbox::with_result().env("GITHUB_ACTIONS", "true");
    sandbox.write(
        "v.yaml",
        "services:
          default:
            resources:
              limits: {memory: 1Gi}
          comparator:
            image: layersize-test:comparator_1.0_67338a157bbb
            resources:
              limits: {ephemeral-storage: 50Gi}
              requests:
                ephemeral-storage: 8Gi",
    );
    sandbox
        .run("check old.json --against ./v.yaml")
        .exits(1)
        .prints("::error file=v.yaml,line=3,title=layersize::services.default: has no request, and needs 3Gi")
        .prints("::warning file=v.yaml,line=10,title=layersize::services.comparator: is 8Gi, far above")
        .says("limit of 50Gi, which evicts the pod");
    let ran = sandbox
        .run("check old.json --against v.yaml --format json")
        .exits(1)
        .says("::error file=v.yaml");
    assert_eq!(ran.json()["against"][0]["verdict"], "missing");
    sandbox.run("report old.json --against v.yaml").exits(0).prints("MISSING");
}
