//! Measured and copy-up tails, on a real engine.

use crate::support::docker::docker;
use crate::support::{MIB, Sandbox, assert_about, number};

#[test]
fn a_measured_tail_that_first_clears_the_last_ones_files_counts_in_full() {
    let sandbox = Sandbox::with_service(
        "steps = [{ name = 'work', run = 'head -c 5M /dev/zero >/tmp/work' }]
        tails = [
          { name = 'first', steps = [{ name = 'write', run = 'head -c 30M /dev/zero >/tmp/a' }] },
          { name = 'second', steps = [{ name = 'clear', run = 'rm /tmp/a' }, { name = 'write', run = 'head -c 20M /dev/zero >/tmp/b' }] },
          { name = 'third', steps = [{ name = 'both', run = 'rm /tmp/b; sleep 0.5; head -c 10M /dev/zero >/tmp/c' }] },
          { name = 'declared', allow = '1Mi', reason = 'a cap' },
        ]",
    );
    let (_, service) = sandbox.measure("", 0);
    assert_about(&service["on_disk"]["peak"], 5 * MIB);
    assert_about(&service["tail_bytes"], (5 + 30 + 20 + 10 + 1) * MIB);
}

#[test]
fn copy_up_follows_symlinks_and_counts_every_link_and_each_tree_once() {
    let sandbox = Sandbox::with_service(
        "workdir = '/opt'
        tails = [
          { name = 'part', copy_up = 'link/a' },
          { name = 'by symlink', copy_up = '/opt/link' },
          { name = 'links', copy_up = '/opt/linked' },
          { name = 'one file', copy_up = '/opt/linked/one' },
        ]",
    );
    // The second way reads a tar of each tree from the engine.
    for probe in ["auto", "du"] {
        let (_, service) = sandbox.measure(&format!("--probe {probe}"), 0);
        assert_eq!(service["tails"][1]["path"], "/opt/library");
        assert_about(&service["tails"][1]["bytes"]["on_disk"], 32 * MIB);
        assert_about(&service["tails"][2]["bytes"]["on_disk"], 24 * MIB);
        assert_about(&service["tail_bytes"], 56 * MIB);
    }
}

#[test]
fn copy_up_is_within_two_percent_of_really_rewriting_the_tree() {
    let mut trees = vec!["library", "linked", "small"];
    let is_fuse = docker("info --format {{.Driver}}") == "fuse-overlayfs";
    if is_fuse {
        // It neither breaks links nor marks directories as a node's kernel does, and we warn of that.
        trees.truncate(1);
    }
    for tree in trees {
        let sandbox = Sandbox::with_service(&format!(
            "steps = [{{ name = 'rewrite', run = 'chown -R app /opt/{tree}' }}]
            tails = [{{ name = 'tree', copy_up = '/opt/{tree}' }}]"
        ));
        for probe in ["auto", "du"] {
            let (ran, service) = sandbox.measure(&format!("--probe {probe}"), 0);
            let predicted = number(&service["tails"][0]["bytes"]["on_disk"]);
            let grown = number(&service["steps"][0]["usage"]["on_disk"]["growth"]);
            assert!(predicted.abs_diff(grown) * 50 <= grown, "{tree}: {predicted} against {grown}");
            assert_eq!(ran.stderr.contains("fuse-overlayfs storage driver"), is_fuse);
        }
    }
}

#[test]
fn what_the_image_lacks_is_absent_if_optional_and_else_an_error() {
    let sandbox = Sandbox::with_service(
        "tails = [
          { name = 'no tree', copy_up = '/opt/none/below', optional = true },
          { name = 'empty tree', copy_up = '/opt/empty', optional = true },
          { name = 'no tool', steps = [{ name = 'use', run = ['no-such-tool'] }], optional = true },
          { name = 'nor by sh', steps = [{ name = 'use', run = 'no-such-tool -x' }], optional = true },
          { name = 'shown', copy_up = '/opt/library', counted = false, reason = 'unlikely' },
        ]",
    );
    let (_, service) = sandbox.measure("", 0);
    assert_about(&service["tail_bytes"], 0);
    let table = sandbox
        .run("report results/w.json --details")
        .exits(0)
        .prints("not counted, would make 1Gi");
    assert_eq!(table.stdout.matches(" absent ").count(), 4);

    for (tail, cause) in [
        ("copy_up = '/opt/none'", "/opt/none is missing in the image"),
        ("copy_up = '/opt/empty'", "/opt/empty is empty in the image"),
        (
            "optional = true, steps = [{ name = 'a', run = 'true && typo' }]",
            "failed with exit code 127",
        ),
    ] {
        sandbox.write_service(&format!("tails = [{{ name = 't', {tail} }}]"));
        sandbox.measure("", 2).0.says(cause);
    }
}

#[test]
fn a_tail_counts_in_full_even_if_no_reading_saw_it_clear_the_last_one() {
    let sandbox = Sandbox::with_service(
        "steps = [{ name = 'log', run = 'head -c 9M /dev/zero >/tmp/log' }]
        tails = [
          { name = 'first', steps = [{ name = 'a', run = 'head -c 3M /dev/zero >/tmp/a' }] },
          { name = 'swap', steps = [{ name = 'b', run = 'sleep 1.2; rm /tmp/a; dd if=/dev/zero of=/tmp/b bs=3M count=1' }] },
          { name = 'append', steps = [{ name = 'c', run = 'echo >>/tmp/log; mkdir /tmp/d; mv /tmp/b /tmp/d' }] },
        ]",
    );
    for probe in ["auto", "helper"] {
        let (_, service) = sandbox.measure(&format!("--probe {probe}"), 0);
        assert_about(&service["tails"][1]["bytes"]["on_disk"], 3 * MIB);
        assert_about(&service["tails"][2]["bytes"]["on_disk"], 0);
    }
}
