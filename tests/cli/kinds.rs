//! The conformance suite's kinds of workload, held to `du` with no cluster.

use serde_json::Value;

use crate::support::docker::{self, docker, test_image};
use crate::support::{Sandbox, number, source};

/// GNU du, in a container of its own, over the layer and the volumes of `container`.
fn du(container: &str) -> u64 {
    let inspected: Value = serde_json::from_str(&docker(&format!("inspect {container}"))).unwrap();
    let upper = inspected[0]["GraphDriver"]["Data"]["UpperDir"].as_str().map(String::from);
    let upper = upper.unwrap_or_else(|| {
        let mounts = docker(&format!("exec {container} cat /proc/self/mountinfo"));
        mounts.split("upperdir=").nth(1).unwrap().split(',').next().unwrap().to_owned()
    });
    let volumes = inspected[0]["Mounts"].as_array().unwrap().iter();
    // That one holds our executable, which no pod has.
    let volumes = volumes.filter(|mount| mount["Destination"] != "/.layersize/bin");
    let sources = volumes.map(|mount| mount["Source"].as_str().unwrap()).chain([upper.as_str()]);
    let size = |source| {
        let line = docker(&format!(
            "run --rm --network none -v {source}:/d:ro {} du -sB1 /d",
            test_image()
        ));
        line.split('\t').next().unwrap().parse::<u64>().unwrap()
    };
    sources.map(size).sum()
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
    let names: Vec<_> =
        kept.iter().map(|id| docker(&format!("inspect --format {{{{.Name}}}} {id}"))).collect();
    for service in services {
        let kind = service["name"].as_str().unwrap();
        let is_its_name =
            |name: &String| name.splitn(3, '-').nth(2).unwrap().rsplit_once('-').unwrap().0 == kind;
        // In the kubelet's format: 41 bytes more for each line, or 16 KiB part of one.
        let logs: u64 = match kind {
            "logs" => 100_000 * (1 + 41),
            "long-log-lines" => 20 * (228_893 + 14 * 41),
            _ => 0,
        };
        let expected =
            du(&kept[names.iter().position(is_its_name).unwrap()]) + logs.next_multiple_of(4096);
        // du comes later, and write-back can add or free a block of a file's extent tree.
        let found = number(&service["on_disk"]["final"]);
        assert!(found.abs_diff(expected) <= 4 * 4096, "{kind}: {found} against {expected}");
    }
}

#[test]
fn by_the_default_probe() {
    every_kind_equals_du("auto");
}

#[test]
fn by_our_executable_in_a_helper() {
    every_kind_equals_du("helper");
}

#[test]
fn by_du_in_a_helper() {
    every_kind_equals_du("du");
}
