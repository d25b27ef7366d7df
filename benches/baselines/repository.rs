//! `check` and `apply` on a repository of releases and overlays, beside rendering each once in turn.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::harness::{binary, median, seconds};
use crate::table::{at_most, row, same_code};
use crate::top::{WORKLOADS_PER_NODE, serve};

const FEW: usize = 200;
const MANY: usize = 2000;

const CHECK: [&str; 2] = ["check", "--against"];
const APPLY: [&str; 2] = ["apply", "--to"];
const CHART: &str = "apiVersion: v2\nname: app\nversion: 0.1.0\n";

/// Half of the workloads are releases of one chart, and half are overlays of one base.
struct Repository {
    directory: TempDir,
    count: usize,
}

fn stateful_set(name: &str, resources: &str) -> String {
    format!(
        "apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {name}
spec:
  selector: {{}}
  template:
    spec:
      containers:
        - name: main
          image: example/agent:1
          resources: {resources}
"
    )
}

fn release(number: usize) -> String {
    format!(
        "apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {{name: workload-{number}, namespace: evals}}
spec:
  chart:
    spec: {{chart: chart, sourceRef: {{kind: GitRepository, name: flux-system}}}}
  values:
    team: bench
"
    )
}

fn is_a_release(number: usize) -> bool {
    number.is_multiple_of(2)
}

impl Repository {
    fn new(count: usize) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            let path = directory.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        let template = stateful_set("{{ .Release.Name }}", "{{ toJson .Values.resources }}");
        write("chart/Chart.yaml", CHART);
        write("chart/values.yaml", "resources: {}\n");
        write("chart/templates/app.yaml", &template);
        write("base/app.yaml", &stateful_set("workload", "{}"));
        write("base/kustomization.yaml", "resources: [app.yaml]\n");
        for number in 0..count {
            if is_a_release(number) {
                write(&format!("releases/{number}.yaml"), &release(number));
            } else {
                let overlay =
                    format!("namespace: evals\nnameSuffix: '-{number}'\nresources: [../../base]\n");
                write(&format!("overlays/{number}/kustomization.yaml"), &overlay);
            }
        }
        Self { directory, count }
    }

    fn time_to_render_by_hand(&self) -> f64 {
        let command_for = |number| match is_a_release(number) {
            true => format!("helm template workload-{number} chart -n evals --set team=bench"),
            false => format!("kustomize build overlays/{number}"),
        };
        let render = |command: String| {
            let words = Vec::from_iter(command.split(' '));
            run_in(self.directory.path(), Command::new(words[0]).args(&words[1..]), 0);
        };
        seconds(|| (0..self.count).map(command_for).for_each(render))
    }

    fn time_of(&self, [verb, flag]: [&str; 2], observation: &TempDir, exit_code: i32) -> f64 {
        let mut command = Command::new(binary());
        command.arg(verb).arg(observation.path().join("seen.json"));
        command.args([flag, ".", "--accept=short_history"]);
        seconds(|| run_in(self.directory.path(), &mut command, exit_code))
    }
}

fn run_in(directory: &Path, command: &mut Command, exit_code: i32) {
    let done = command.current_dir(directory).output().unwrap();
    let printed = String::from_utf8_lossy(&done.stderr);
    assert_eq!(done.status.code(), Some(exit_code), "{printed:.2000}");
}

fn observe(count: usize) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let kubeconfig = serve(count / WORKLOADS_PER_NODE).kubeconfig();
    fs::write(directory.path().join("kubeconfig"), kubeconfig).unwrap();
    let mut command = Command::new(binary());
    command.args(["observe", "-A", "--for=1ms", "--out=seen.json"]).env("KUBECONFIG", "kubeconfig");
    run_in(directory.path(), &mut command, 0);
    directory
}

pub fn run() {
    let observation = observe(FEW);
    let rounds = [(); 3].map(|()| {
        let repository = Repository::new(FEW);
        let time_of = |words, exit_code| repository.time_of(words, &observation, exit_code);
        let by_hand = || repository.time_to_render_by_hand();
        // kustomize takes several times as long once an overlay has a patch, so the baseline is taken twice.
        [by_hand(), time_of(CHECK, 1), time_of(APPLY, 0), by_hand(), time_of(CHECK, 0)]
    });
    let [unmended, failing, apply, mended, passing] =
        std::array::from_fn(|index| median(rounds.iter().map(|round| round[index])));
    for (title, bound, time, by_hand) in [
        ("A `check` that fails", 1.0, failing, unmended),
        ("`apply`", 4.0, apply, unmended),
        ("A `check` that passes", 1.0, passing, mended),
    ] {
        let ratio = time / by_hand;
        row(
            &format!("{title}, on 200 releases and overlays"),
            &format!("{bound}x"),
            [at_most(ratio, bound, format!("{ratio:.2}x ({time:.1} s)")), same_code()],
            &format!("rendering each in turn: {by_hand:.1} s"),
        );
    }

    let (repository, observation) = (Repository::new(MANY), observe(MANY));
    for (title, words, few) in
        [("`apply`", APPLY, apply), ("A `check` that passes", CHECK, passing)]
    {
        let many = repository.time_of(words, &observation, 0);
        let growth = many / few;
        row(
            &format!("{title}, on 2,000"),
            "at most 12x the time for 200",
            [at_most(growth, 12.0, format!("{many:.1} s, {growth:.1}x")), same_code()],
            &format!("{few:.1} s for 200"),
        );
    }
}
