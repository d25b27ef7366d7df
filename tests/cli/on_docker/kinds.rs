//! The conformance suite's kinds of workload, held to `du` with no cluster.

use std::collections::HashMap;

use serde_json::Value;

use crate::support::docker::{self, docker, test_image};
use crate::support::{Sandbox, number, source};

/// Returns the directories on the engine's host that hold the container's layer and its volumes.
fn directories_of(container: &Value) -> Vec<String> {
    let upper = container["GraphDriver"]["Data"]["UpperDir"].as_str().map(String::from);
    let upper = upper.unwrap_or_else(|| {
        let mounts = docker(&format!("exec {} cat /proc/self/mountinfo", container["Id"]));
        mounts.split("upperdir=").nth(1).unwrap().split(',').next().unwrap().to_owned()
    });
    let mounts = container["Mounts"].as_array().unwrap().iter();
    // The volume at /.layersize/bin holds our executable, which no real pod has.
    let volumes = mounts.filter(|mount| mount["Destination"] != "/.layersize/bin");
    volumes.map(|mount| mount["Source"].as_str().unwrap().to_owned()).chain([upper]).collect()
}

/// Sizes each container with GNU du, and returns the sizes by the names of their services.
fn sizes_by_du(ids: &[String]) -> HashMap<String, u64> {
    let containers: Vec<Value> =
        serde_json::from_str(&docker(&format!("inspect {}", ids.join(" ")))).unwrap();
    let mut mounts = String::new();
    for container in &containers {
        // A container is named layersize-RUN-SERVICE-NUMBER.
        let name = container["Name"].as_str().unwrap().splitn(3, '-').nth(2).unwrap();
        let service = name.rsplit_once('-').unwrap().0;
        for (index, directory) in directories_of(container).iter().enumerate() {
            mounts += &format!(" -v {directory}:/d/{service}/{index}:ro");
        }
    }
    let image = test_image();
    let listing =
        docker(&format!("run --rm --network none {mounts} {image} sh -c 'du -sB1 /d/*/*'"));
    let mut sizes = HashMap::new();
    for (size, path) in listing.lines().map(|line| line.split_once('\t').unwrap()) {
        let service = path.split('/').nth(2).unwrap().to_owned();
        *sizes.entry(service).or_default() += size.parse::<u64>().unwrap();
    }
    sizes
}

fn every_kind_equals_du(probe: &str) {
    let flags = format!(
        "--set image={} --set files=5000 --probe {probe} --keep --format json",
        test_image()
    );
    let ran =
        Sandbox::new().run(&format!("measure {} {flags}", source("lab/conformance/kinds.toml")));
    let (kept, _undo) = docker::kept_by(ran.pid);
    let ran = ran.exits(0);
    assert_eq!(docker::containers_of(ran.pid, true), Vec::<String>::new(), "helpers always go");

    let services = ran.json()["services"].as_array().unwrap().clone();
    assert!(services.len() >= 12 && kept.len() == services.len());
    let by_du = sizes_by_du(&kept);
    for service in services {
        let kind = service["name"].as_str().unwrap();
        // In the kubelet's format: 41 bytes more for each line, or 16 KiB part of one.
        let logs: u64 = match kind {
            "logs" => 100_000 * (1 + 41),
            "long-log-lines" => 20 * (228_893 + 14 * 41),
            _ => 0,
        };
        let expected = by_du[kind] + logs.next_multiple_of(4096);
        // du comes later, and write-back can add or free a block of a file's extent tree.
        let found = number(&service["on_disk"]["final"]);
        assert!(found.abs_diff(expected) <= 4 * 4096, "{kind}: {found} against {expected}");
    }
}

#[test]
#[ignore = "is slow on FUSE, and so runs on lab/engine"]
fn by_the_default_probe() {
    every_kind_equals_du("auto");
}

#[test]
#[ignore = "is slow on FUSE, and so runs on lab/engine"]
fn by_our_executable_in_a_helper() {
    every_kind_equals_du("helper");
}

#[test]
#[ignore = "is slow on FUSE, and so runs on lab/engine"]
fn by_du_in_a_helper() {
    every_kind_equals_du("du");
}
