//! What ships beside the commands: the workloads, the schema and the completions.

use std::fs;
use std::process::Stdio;

use crate::support::{Sandbox, source};

#[test]
fn the_shipped_workloads_are_valid_and_need_no_checkout() {
    let sandbox = Sandbox::new();
    for name in ["c-build", "lean-open-problems"] {
        sandbox.run(&format!("init --template {name}")).exits(0);
        assert_eq!(
            sandbox.read(&format!("{name}.toml")),
            fs::read_to_string(source(&format!("workloads/{name}.toml"))).unwrap()
        );
        sandbox.run(&format!("validate {name}.toml")).exits(0);
    }
    let again = sandbox.run("init --template lean-open-problems --force").exits(0);
    again.says("Next: layersize measure lean-open-problems.toml --pin SHA");
    let pin = "67338a157bbb8d87e9a349d662f82a868bda6327";
    let ran = sandbox
        .run(&format!("validate lean-open-problems.toml --pin {pin} --set version=0.1.11rc7"));
    ran.prints("agent\tleanopenproblems:LeanOpenProblems_agent_0.1.11rc7_fc_67338a157bbb\n");
}

#[test]
fn the_published_schema_is_the_one_that_the_parser_has() {
    let published = fs::read_to_string(source("docs/workload.schema.json")).unwrap();
    let current = Sandbox::new().run("schema").exits(0).stdout;
    assert!(current == published, "run: cargo run -- schema >docs/workload.schema.json");
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        Sandbox::new().run(&format!("completions {shell}")).exits(0).prints("allow-lower");
    }
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let sandbox = Sandbox::with_result();
    let output =
        sandbox.command("report old.json").stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn as_a_plugin_its_help_says_kubectl_layersize() {
    let mut sandbox = Sandbox::new();
    std::os::unix::fs::symlink(&sandbox.program[0], sandbox.path("kubectl-layersize")).unwrap();
    sandbox.program = vec![sandbox.path("kubectl-layersize").display().to_string()];
    let ran = sandbox.run("top --help").exits(0);
    ran.prints("Usage: kubectl layersize top").prints("  kubectl layersize top -A");
    sandbox.run("--version").exits(0).prints("layersize 0.");
}
