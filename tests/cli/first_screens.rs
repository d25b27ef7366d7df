//! What each command prints unasked, and its short help. `demo`, `measure`, `run` and `observe` print
//! the report of the result that they make. The first screen of `top` is among its own tests.

use insta::assert_snapshot;

use crate::support::Sandbox;
use crate::support::running_pods::{FakePod, serve_rounds};

const POD: &str = "\
apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  containers:
    - name: web
      image: web:1
";

#[test]
fn every_short_help_fits_in_fifty_lines() {
    let sandbox = Sandbox::new().env("COLUMNS", 100);
    let overview = sandbox.run("-h").exits(0).stdout;
    assert_snapshot!("help", overview);
    let commands = overview.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands = commands.take_while(|line| !line.is_empty());
    let names = commands.filter_map(|line| line.split_whitespace().next());
    for command in names.filter(|name| *name != "help").chain([""]) {
        let help = sandbox.run(&format!("{command} -h")).exits(0).stdout;
        assert!(help.lines().count() <= 50, "{help}");
    }
}

#[test]
fn the_demos_help_has_no_flag_for_a_cluster() {
    let help = Sandbox::new().run("demo --help").exits(0).prints("--probe");
    help.never_shows("--on ").never_shows("--namespace").never_shows("--toleration");
}

#[test]
fn from_a_result_to_a_mended_file() {
    let sandbox = Sandbox::with_web_result();
    sandbox.write("pod.yaml", POD);
    let check = "check r.json --against pod.yaml";
    assert_snapshot!("report", sandbox.run("report r.json").exits(0).screen());
    assert_snapshot!("failed_check", sandbox.run(check).exits(1).screen());
    assert_snapshot!("apply", sandbox.run("apply r.json --to pod.yaml").exits(0).screen());
    assert_snapshot!("passed_check", sandbox.run(check).exits(0).screen());
}

#[test]
fn an_observation_has_one_table_and_one_message_for_one_cause() {
    let pods = vec![FakePod::new("web", &[("app", 100)]), FakePod::new("db", &[("app", 900)])];
    let server = serve_rounds(vec![pods], |_| None);
    let sandbox = Sandbox::with_cluster(&server);
    let observed = sandbox.run("observe --for 1ms --out r.json").exits(0);
    let reported = sandbox.run("report r.json").exits(0);
    assert_eq!(observed.stdout, reported.stdout);
    assert_snapshot!("observation", reported.screen());
}

#[test]
fn a_pasted_eviction() {
    let message = "The node was low on resource: ephemeral-storage. Container web was using 6Gi, request is 0";
    assert_snapshot!(
        "evictions",
        Sandbox::new().pipe(message, "evictions --from -").exits(0).screen()
    );
}

#[test]
fn a_new_workload() {
    let sandbox = Sandbox::new();
    sandbox.write("pod.yaml", POD);
    assert_snapshot!("init", sandbox.run("init --from pod.yaml").exits(0).screen());
    assert_snapshot!("validate", sandbox.run("validate").exits(0).screen());
}
