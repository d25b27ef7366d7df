//! What a measured image is taken to need of a node. The conformance suite holds that to a real one.

use std::process::Command;

use serde_json::Value;

use crate::support::docker::{Undo, docker, is_containerd_store, test_image};
use crate::support::{MIB, Ran, Sandbox, number, succeed};

/// Adds a layer to the test image, with what `script` makes in its working directory.
fn committed_image_with(script: &str) -> (String, Undo) {
    let files = tempfile::tempdir().unwrap();
    succeed(Command::new("sh").args(["-c", script]).current_dir(&files));
    let container = docker(&format!("create {} true", test_image()));
    let _container = Undo(format!("rm {container}"));
    docker(&format!("cp {} {container}:/added", files.path().display()));
    let tag = format!("layersize-test:added-{container:.12}");
    docker(&format!("commit {container} {tag}"));
    (tag.clone(), Undo(format!("rmi {tag}")))
}

/// Unpacks such an image anew, as a pull would.
fn image_with(script: &str) -> (String, Undo) {
    let (tag, undo) = committed_image_with(script);
    let directory = tempfile::tempdir().unwrap();
    let archive = directory.path().join("image.tar");
    docker(&format!("save --output {} {tag}", archive.display()));
    docker(&format!("rmi {tag}"));
    docker(&format!("load --input {}", archive.display()));
    (tag, undo)
}

/// The cache of layers' sizes is the sandbox's own.
fn on_a_node(image: &str, node: &str) -> Sandbox {
    let service = "[services.s]\nmemory = '4Gi'\nsteps = [{ name = 'a', run = 'true' }]";
    let tables =
        format!("policy.round_to = '1Mi'\n[node]\nallocatable_memory = '4Gi'\n{node}\n{service}");
    let sandbox = Sandbox::with_services_on(image, &tables);
    let cache = sandbox.path("cache");
    sandbox.env("XDG_CACHE_HOME", cache.display())
}

fn added_layer(ran: &Ran) -> [u64; 2] {
    let layer = &ran.json()["services"][0]["image_layers"]["on_disk"][1];
    ["unpacked_bytes", "compressed_bytes"].map(|key| number(&layer[key]) / MIB)
}

#[test]
#[ignore = "is slow on FUSE, and so runs on lab/engine"]
fn small_files_count_as_their_blocks_and_can_outgrow_the_node() {
    let (image, _undo) = image_with("head -c 1000000 /dev/zero | split -a 4 -b 100");
    let sandbox = on_a_node(&image, "disk = '90Mi'");
    let (ran, _) = sandbox.measure("--out r.json", 0);
    assert_eq!(added_layer(&ran), [10_000 * 4096 / MIB, 0]);
    assert!(ran.warns_of("images_outgrow_node"));
    assert_eq!(ran.json()["capacity"]["services"][0]["pods_at_full_use"], 0);

    sandbox.edit_json("r.json", |result| {
        result["services"][0]["image_layers"]["on_disk"] = Value::Array(vec![])
    });
    let ran = sandbox.run("report r.json --format json").exits(0);
    assert_eq!(ran.json()["capacity"]["is_fit_unsure"], true);
    sandbox.run("report r.json --details").exits(0).prints("This fit is unsure");
}

#[test]
fn a_committed_image_is_sized_right_or_its_fit_is_unsure() {
    let (image, _undo) = committed_image_with("head -c 5500K /dev/urandom >noise");
    let (ran, _) = on_a_node(&image, "disk = '1Gi'").measure("", 0);
    if is_containerd_store() {
        assert_eq!(ran.json()["capacity"]["is_fit_unsure"], true);
    } else {
        assert_eq!(added_layer(&ran), [5, 5]);
    }
}

#[test]
fn a_compressed_copy_counts_and_a_new_pin_adds_only_its_own_layer() {
    let (image, _undo) = image_with("head -c 20500K /dev/urandom >noise");
    let sandbox = on_a_node(&image, "disk = '1Gi'");
    let (ran, _) = sandbox.measure("--out new.json", 0);
    assert_eq!(added_layer(&ran), [20, 20]);
    let images_of = |ran: &Ran| number(&ran.json()["capacity"]["node"]["images"]);

    let workload = sandbox.read("w.toml");
    sandbox.write("w.toml", workload.replace("[node]", "[node]\nkeeps_compressed = false"));
    let discarded = sandbox.run("report new.json --format json").exits(0);
    assert_eq!(
        images_of(&ran) - images_of(&discarded),
        number(&ran.json()["capacity"]["pull_bytes"])
    );

    // With no agent to read it, the shared layer's size can come only from the cache.
    sandbox.write("w.toml", &workload);
    sandbox.write("old.toml", workload.replace(&image, test_image()));
    sandbox.run("measure old.toml --probe du --out old.json").exits(0);
    let pin =
        sandbox.run("report new.json --baseline old.json --format json").json()["new_pin"].take();
    assert_eq!((number(&pin["adds_bytes"]) / MIB, &pin["is_unsure"]), (40, &false.into()));
    assert_eq!(pin["pins_that_fit"], 21);
}
