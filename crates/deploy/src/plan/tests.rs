//! Tests, on random manifests and results, that no edit lowers a request or a limit unasked.

use fastrand::Rng;
use model::diagnostic::Code;
use model::record::Record;
use model::sizing::samples::{record, service};
use model::sizing::{Keys, fill_requests};
use serde_json::{Value, json};
use units::{Bytes, Margin};

use super::*;
use crate::sources::{DeclaredPod, SourceFile};

const NAMES: [&str; 4] = ["init", "sidecar", "web", "worker"];

fn some_size(random: &mut Rng) -> Value {
    let size = random.choice(["400m", "100Mi", "1G", "1Gi", "2048Mi", "3Gi", "8Gi", "50Gi"]);
    if random.bool() { json!({}) } else { json!({"ephemeral-storage": size}) }
}

fn some_manifests(random: &mut Rng) -> String {
    let [init, mut sidecar, web, worker] = NAMES.map(|name| {
        let resources = json!({"requests": some_size(random), "limits": some_size(random)});
        json!({"name": name, "image": "", "resources": resources})
    });
    sidecar["restartPolicy"] = "Always".into();
    let spec = json!({"initContainers": [init, sidecar], "containers": [web, worker]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec});
    let defaults = json!({"type": "Container", "default": some_size(random), "defaultRequest": some_size(random)});
    let range = json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {}, "spec": {"limits": [defaults]}});
    format!("{pod:#}\n---\n{range}\n")
}

fn some_result(random: &mut Rng) -> Record {
    let measured: Vec<_> =
        NAMES.into_iter().filter(|name| *name == "web" || random.u8(..4) > 0).collect();
    let peaks =
        measured.iter().map(|name| service(name, &format!("{}Mi", random.u32(..900)), vec![]));
    let mut result = record(peaks.collect());
    result.policy.limit =
        random.choice([None, Margin::try_from(1.0).ok(), Some(Margin::DOUBLE)]).unwrap();
    fill_requests(&mut result).unwrap();
    result
}

fn open(text: &str) -> ([SourceFile; 1], DeclaredPod) {
    let file = SourceFile::of_yaml("file", text).unwrap();
    let pod = file.sources[0].pods().remove(0).unwrap();
    ([file], pod)
}

#[test]
fn one_plan_edits_several_files_and_misses_only_what_none_holds() {
    let file = |name: &str| {
        let spec = json!({"containers": [{"name": name, "image": ""}]});
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
        SourceFile::of_yaml(name, &format!("{pod:#}")).unwrap()
    };
    let records = [record(vec![service("web", "1Gi", vec![]), service("db", "2Gi", vec![])])];
    let inputs = PlanInputs::new(&records, &Keys::default()).unwrap();
    let edit_of = |files: &[SourceFile]| {
        Plan::new(&inputs, files).unwrap().edit(&EditOptions::default()).unwrap()
    };

    let files = ["web", "other", "db"].map(file);
    let edit = edit_of(&files);
    assert!(edit.after.passes(), "{:?}", edit.after.warnings);
    let [web, db] = &edit.files[..] else { panic!("{:?}", edit.files) };
    assert!(web.new.contains("2Gi") && db.new.contains("4Gi"));
    assert_eq!(Vec::from_iter(edit_of(&files[..2]).after.open_codes()), [Code::Unplaced]);
}

#[test]
fn no_edit_lowers_an_effective_request_or_a_limit_unless_it_may() {
    let mut random = Rng::with_seed(9);
    let options = EditOptions::default();
    let mut edits_made = 0;
    for _ in 0..600 {
        let records = [some_result(&mut random)];
        let (file, before) = open(&some_manifests(&mut random));
        let inputs = PlanInputs::new(&records, &Keys::default()).unwrap();
        let plan = Plan::new(&inputs, &file).unwrap();
        let Ok(edit) = plan.edit(&options) else { continue };
        edits_made += edit.files.len();
        let text = edit.files.first().map_or(&file[0].text, |change| &change.new);

        let (edited, after) = open(text);
        let request =
            |pod: &DeclaredPod, index| pod.effective_request(index).map(|found| found.bytes);
        let limit = |pod: &DeclaredPod, index| pod.effective_limit(index).map(|found| found.bytes);
        for index in 0..NAMES.len() {
            assert!(request(&after, index) >= request(&before, index), "{text}");
            assert!(limit(&after, index) >= limit(&before, index), "{text}");
            assert!(
                records[0].policy.limit.is_some() || limit(&after, index) == limit(&before, index)
            );
        }
        let total = |pod| -> Option<Bytes> { DeclaredPod::total(pod, |index| request(pod, index)) };
        assert!(total(&after) >= total(&before));
        // The edited file gets the verdict that the plan predicted, and a second edit changes
        // nothing.
        let again = Plan::new(&inputs, &edited).unwrap();
        assert_eq!(again.judge().unwrap().passes(), edit.after.passes(), "{text}");
        assert_eq!(again.edit(&options).unwrap().files, []);
    }
    assert!(edits_made > 150, "only {edits_made} cases were edited");
}
