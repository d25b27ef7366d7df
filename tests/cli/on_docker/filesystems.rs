//! Mounts and filesystems that change what a layer holds.

use std::process::Command;

use crate::support::docker::{self, is_containerd_store};
use crate::support::proxy::{Fault, Proxy};
use crate::support::{BINARY, MIB, Sandbox, UNRENDERED, assert_about, source, succeed};

#[test]
fn a_copy_up_tree_leaves_out_its_empty_dirs_and_volumes_under_every_probe() {
    let image = docker::image_with(&["-c", "VOLUME /opt/library/a"]);
    let sandbox = Sandbox::new();
    sandbox.write(
        "w.toml",
        format!(
            "format = 1\nname = 'w'\n[services.s]\nimage = '{image}'
            empty_dirs = ['/opt/link/b']\ntails = [{{ name = 't', copy_up = '/opt/library' }}]"
        ),
    );
    for probe in ["auto", "helper", "du"] {
        let (_, service) = sandbox.measure(&format!("--probe {probe}"), 0);
        assert_about(&service["tails"][0]["bytes"]["on_disk"], 16 * MIB);
    }
}

#[test]
#[ignore = "needs root, to cover a setting of the kernel"]
fn metacopy_is_a_doubt_on_either_store() {
    // Newer engines say so of overlay2. For the rest, the kernel does.
    let says_so = Fault::Rewrite(r#"metacopy","false""#, r#"metacopy", "true""#);
    let proxy = Proxy::new("/info", says_so, |_| true);
    let mut sandbox = Sandbox::with_service("steps = [{ name = 'a', run = 'true' }]");
    assert!(!sandbox.measure("", 0).0.warns_of("metacopy"));

    sandbox.write("yes", "Y\n");
    let script = r#"mount --bind yes /sys/module/overlay/parameters/metacopy && exec "$@""#;
    sandbox.program =
        ["unshare", "--mount", "sh", "-c", script, "sh", BINARY].map(String::from).into();
    assert!(sandbox.env("DOCKER_HOST", proxy.address()).measure("", 0).0.warns_of("metacopy"));
}

#[test]
#[ignore = "needs root and mkfs.btrfs, to start an engine on a disk that compresses"]
fn overlay_on_a_filesystem_that_compresses_is_a_doubt() {
    let sandbox = Sandbox::new();
    let script = r#"truncate -s 3G disk.img && mkfs.btrfs -q disk.img >&2 && mkdir disk
        mount -o loop,compress disk.img disk
        trap '"$0/engine" disk/e down' EXIT
        "$0/engine" disk/e up "$1" && export DOCKER_HOST="unix://$PWD/disk/e/docker.sock"
        "$0/test-image" t:1
        for probe in direct helper du; do
          "$2" run --image t:1 --probe $probe --format json -- true >$probe.json
        done"#;
    let store = if is_containerd_store() { "containerd" } else { "overlay2" };
    let arguments = ["--mount", "sh", "-ec", script, &source("lab"), store, BINARY];
    succeed(Command::new("unshare").args(arguments).current_dir(sandbox.path("")));
    sandbox.write("v.yaml", "resources: {requests: {ephemeral-storage: 9Gi}}\n");
    for probe in ["direct", "helper", "du"] {
        assert!(
            sandbox.read(&format!("{probe}.json")).contains("compressed_filesystem"),
            "{probe}"
        );
        let check = format!("check {probe}.json --against v.yaml --key main=. {UNRENDERED}");
        sandbox.run(&check).exits(2).says("on btrfs").raises("compressed_filesystem");
    }
}

#[test]
#[ignore = "mounts overlays, and so needs root"]
fn seen_through_its_merged_root_a_layer_is_never_smaller_than_it_is() {
    let read = |options: &str, work: &str| {
        let script = format!(
            "mkdir lower upper work root; mkdir lower/a; head -c 8M /dev/zero >lower/a/old; sleep 0.1
            rmdir upper; mkdir upper; mount -t overlay none -o lowerdir=lower,upperdir=upper,workdir=work,{options} root
            {work}; \"$0\" internal '{{\"walk_merged\": \"'$PWD'/root\"}}'; du -sB1 upper"
        );
        let mut sandbox = Sandbox::new();
        sandbox.program = ["unshare", "--mount", "sh", "-ec", &script, crate::support::BINARY]
            .map(String::from)
            .into();
        let printed = sandbox.run("").exits(0).stdout;
        printed
            .split_whitespace()
            .flat_map(str::parse::<u64>)
            .map(|bytes| bytes >> 20)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        read("metacopy=off", "cp -p root/a/old root/new; touch -d 2001-01-01 root/new root"),
        [8, 8]
    );
    assert_eq!(read("metacopy=off", "chmod 600 root/a/old"), [8, 8]);
    assert_eq!(read("metacopy=on", "chmod 600 root/a/old"), [8, 0]);
    // As when the image is unpacked after the container was made.
    assert_eq!(read("metacopy=off", "touch lower/a lower/a/old"), [8, 0]);
}
