//! Tests `init --from`, `measure` and `apply` together on the fake backend: they must never lower
//! the request of a server that was measured without load.

use std::path::Path;

use collect::backend::fake::{Fake, FakeMeter};
use collect::measure::{Settings, measure};
use deploy::plan::{EditOptions, Plan, PlanInputs};
use deploy::sources::{DeclaredPod, ParsedFile, SourceFile};
use fastrand::Rng;
use model::diagnostic::{AcceptFlag, Code, Trust};
use model::record::Record;
use model::sizing::fill_requests;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use units::{Bytes, Span};
use workload::WorkloadFile;
use workload::import::{Locations, workload_from};

fn random_container(random: &mut Rng, name: String, ends: bool) -> Value {
    let script = format!("size {}{}", random.u32(..1 << 28), if ends { "; stop 0" } else { "" });
    let mut container = json!({"name": name, "image": "i", "command": [script]});
    if random.u8(..4) > 0 {
        let request = format!("{}Mi", 1 << random.u32(..15));
        container["resources"] = json!({"requests": {"ephemeral-storage": request}});
    }
    let action = json!({"exec": {"command": ["grow 0"]}});
    for probe in ["startupProbe", "readinessProbe", "livenessProbe"] {
        if !ends && random.bool() {
            container[probe] = action.clone();
        }
    }
    if !ends && random.bool() {
        container["lifecycle"] = json!({"postStart": action});
    }
    container
}

/// Returns a random Deployment, StatefulSet or Job, whose name begins with its kind.
fn random_object(random: &mut Rng, number: usize) -> Value {
    let (kind, version) = *random
        .choice(&[("Deployment", "apps/v1"), ("StatefulSet", "apps/v1"), ("Job", "batch/v1")])
        .unwrap();
    let name = format!("{}-{number}", kind.to_lowercase());
    let mut init_containers = Vec::new();
    for index in 0..random.usize(..3) {
        let is_sidecar = random.bool();
        let mut container = random_container(random, format!("{name}-init-{index}"), !is_sidecar);
        if is_sidecar {
            container["restartPolicy"] = "Always".into();
        }
        init_containers.push(container);
    }
    let containers: Vec<_> = (0..random.usize(1..3))
        .map(|index| random_container(random, format!("{name}-main-{index}"), kind == "Job"))
        .collect();
    let restart_policy = if kind == "Job" { "Never" } else { "Always" };
    let labels = json!({"app": name});
    json!({
        "apiVersion": version, "kind": kind, "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": labels}, "template": {
            "metadata": {"labels": labels},
            "spec": {"restartPolicy": restart_policy, "initContainers": init_containers, "containers": containers},
        }},
    })
}

fn parsed(text: &str) -> ParsedFile {
    ParsedFile::parse(text.to_owned(), None, None).unwrap()
}

/// Returns the request of each container, and then of the whole pod, for all but the Jobs.
fn requests_of_servers(text: &str) -> Vec<Option<Bytes>> {
    let pods = parsed(text).into_source().unwrap().pods();
    let mut requests = Vec::new();
    let is_server = |pod: &DeclaredPod| !pod.object.as_ref().unwrap().is_kind("Job");
    for pod in pods.into_iter().map(Result::unwrap).filter(is_server) {
        let request = |index| Some(pod.effective_request(index)?.bytes);
        requests.extend((0..pod.containers.len()).map(request).chain([pod.total(request)]));
    }
    requests
}

async fn init_and_measure(text: &str, only: &[String]) -> Record {
    let here = Path::new("app.yaml");
    let imported = workload_from(&parsed(text), only, &Locations::new(here, here)).unwrap();
    let file = WorkloadFile::parse("w.toml", &imported.text, Path::new("")).unwrap();
    let workload = file.build(&file.bind(None, &[]).unwrap(), &file.select(&[]).unwrap()).unwrap();
    let meter = FakeMeter { rest: Span::seconds(1).duration(), ..FakeMeter::default() };
    let fake = Fake { on_disk: meter, size_rw: meter, ..Fake::default() };
    let settings = Settings { jobs: 4, max_size: Bytes::GIB, min_free: Bytes::ZERO };
    let mut record = measure(&fake, &workload, settings, &fake, &CancellationToken::new()).await;
    fill_requests(&mut record).unwrap();
    assert!(record.is_complete(), "{text}");
    record
}

/// Returns the edited text, and whether a doubt kept a request from being lowered.
fn apply_allowing_lower(records: &[Record], text: &str) -> (String, bool) {
    let files = [SourceFile::of_yaml("app.yaml", text).unwrap()];
    let others = Code::doubts().filter(|code| *code != Code::NoLoad);
    let trust = Trust {
        flags: others.map(|code| AcceptFlag { code, scope: None }).collect(),
        is_strict: false,
    };
    let mut inputs = PlanInputs::new(records, &Default::default()).unwrap();
    inputs.trust = trust;
    let plan = Plan::new(&inputs, &files).unwrap();
    let options = EditOptions { may_lower: true, ..EditOptions::default() };
    let edit = plan.edit(&options).unwrap();
    let is_held_back = edit.changes.iter().any(|change| change.held_back_by.is_some());
    (edit.files.first().map_or(text, |file| &file.new).to_owned(), is_held_back)
}

#[tokio::test(start_paused = true)]
async fn no_sequence_of_commands_lowers_the_request_of_a_server_that_had_no_load() {
    let mut refusals = 0;
    let mut edits = 0;
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let objects: Vec<_> =
            (0..random.usize(1..4)).map(|number| random_object(&mut random, number)).collect();
        let mut text =
            objects.iter().map(|object| format!("---\n{object:#}\n")).collect::<String>();
        let mut records = Vec::new();
        for _ in 0..random.usize(1..4) {
            let chosen = objects.iter().filter(|_| random.bool());
            let name_of =
                |object: &Value| format!("{}/{}", object["kind"], object["metadata"]["name"]);
            let only: Vec<_> = chosen.map(|object| name_of(object).replace('"', "")).collect();
            records.push(init_and_measure(&text, &only).await);
            let (edited, is_held_back) =
                apply_allowing_lower(&records[random.usize(..records.len())..], &text);
            let requests = requests_of_servers(&text).into_iter().zip(requests_of_servers(&edited));
            requests.for_each(|(before, after)| assert!(after >= before, "seed {seed}"));
            edits += usize::from(edited != text);
            refusals += usize::from(is_held_back);
            text = edited;
        }
    }
    // Both refusals and edits must occur, or the test would pass without checking anything.
    assert!(refusals > 10 && edits > 10, "{refusals} refusals and {edits} edits");
}
