//! A pod's whole life, and pods that need each other. The workloads and their checks are public,
//! since the tests in a cluster hold them to the same figures.

use serde_json::Value;

use crate::support::docker::{docker, image_with};
use crate::support::{MIB, Sandbox, assert_about, number};

/// Each start leaves 8 MiB more in the emptyDir, and writes 3 MiB of layer and 1 MB of log.
pub const CRASH_LOOP: &str = r#"
    [services.s]
    command = ['sh', '-c', """
      [ ! -e /tmp/layer ] || exit 9
      head -c 8M /dev/zero >/cache/$(cat /proc/sys/kernel/random/uuid)
      head -c 3M /dev/zero >/tmp/layer
      yes $(seq -s '' 10 38)0 | head -n 10000
      touch /tmp/up
      until [ -e /tmp/full ]; do sleep 0.1; done
      head -c 20M /dev/zero >/dumps/heap
      exit 3"""]
    ready = ['ls', '/tmp/up']
    empty_dirs = ['/cache', '/dumps']
    steps = [{ name = 'start', wait = '200ms' }]
    [[services.s.tails]]
    name = 'crash loop'
    restarts = 2
    [[services.s.tails]]
    name = 'heap dump'
    steps = [{ name = 'fill', run = 'touch /tmp/full' }, { name = 'dump', wait = 'end', exit_code = 3 }]
"#;

pub fn check_crash_loop(service: &Value) {
    assert_about(&service["on_disk"]["peak"], 11 * MIB + 1_000_000);
    assert_about(&service["tails"][0]["bytes"]["on_disk"], 16 * MIB + 1_000_000);
    assert_about(&service["tails"][1]["bytes"]["on_disk"], 20 * MIB);
    assert_eq!(service.get("entrypoint_ended"), None);
}

/// It writes 7 MiB if it gets all that a kubelet would give it, and otherwise fails.
pub const SURROUNDINGS: &str = r#"
    [services.s]
    pod = 'a-broker-with-a-name-of-some-length-0'
    user = '1000:1001'
    groups = [60]
    fs_group = 50
    host_aliases = { mirror = '10.1.2.3' }
    empty_dirs = ['/data']
    files = [{ path = '/etc/token', text = 'a', mode = '0400', secret = true }]
    command = ['sh', '-ec', 'touch /data/log; chown :60 /data/log; exec sleep 999']
    post_start = 'head -c 4M /dev/zero >/data/hook; sleep 999 >/dev/null 2>&1 &'
    startup = ['ls', '/data/log']
    probes = [{ run = 'head -c 1M /dev/zero >/tmp/new && for n in 1 2 3; do ln /tmp/new /tmp/$n && break; done; rm /tmp/new', every = '1s' }]
    steps = [{ name = 'look', timeout = '1m', run = """
      set -ex
      [ $(stat -c %g /data/hook) = 50 ]
      cat /etc/token
      [ $(cat /proc/sys/kernel/hostname) = a-broker-with-a-name-of-some-length-0 ]
      case $(cat /etc/hosts) in *10.1.2.3*mirror*) ;; *) exit 1 ;; esac
      case $(cat /etc/hosts) in *some-length-0*) ;; *) exit 1 ;; esac
      until [ -e /tmp/3 ]; do sleep 0.1; done""" }]
"#;

pub fn check_surroundings(service: &Value) {
    let size = number(&service["on_disk"]["final"]);
    assert!((7 * MIB..9 * MIB).contains(&size), "{size}");
    assert_eq!(service["caveats"]["outlived_step"], Value::Null);
}

/// The client ends until the store listens, and the job makes the store write 2 MiB.
pub const TOGETHER: &str = r#"
    together = true
    [services.client]
    command = ['perl', '-MIO::Socket::INET', '-e', 'IO::Socket::INET->new("cache.shop.svc:6379") or die "no cache\n"; sleep 999']
    [services.store]
    hostnames = ['cache', 'cache.shop.svc']
    command = ['perl', '-MIO::Socket::INET', '-e', """
      sleep 2; $server = IO::Socket::INET->new(LocalPort => 6379, Listen => 9);
      while ($peer = $server->accept) { open F, ">>/tmp/data"; print F <$peer>; close F; close $peer }"""]
    ready = { tcp = 6379 }
    [services.job]
    command = ['perl', '-MIO::Socket::INET', '-e', """
      $s = IO::Socket::INET->new("cache:6379") or die; print $s "x" x (2<<20); shutdown $s, 1; <$s>"""]
    steps = [{ name = 'fill', wait = 'end', loads = ['store'] }]
"#;

pub fn check_together(result: &Value) {
    assert_about(&result["services"][1]["on_disk"]["final"], 2 * MIB);
    let watched = result["services"].as_array().unwrap().iter().map(|one| &one["only_watched"]);
    assert_eq!(Vec::from_iter(watched), [true, false, false]);
}

#[test]
fn restarts_keep_the_emptydirs_and_one_log_and_a_tail_may_end_the_process() {
    let (_, service) = Sandbox::with_services(CRASH_LOOP).measure("", 0);
    check_crash_loop(&service);
}

#[test]
fn a_container_gets_its_groups_hosts_hook_and_probes() {
    let (_, service) = Sandbox::with_services(SURROUNDINGS).measure("", 0);
    check_surroundings(&service);
}

#[test]
fn pods_that_run_together_find_each_other_and_have_no_way_out() {
    let sandbox = Sandbox::with_services_on(&image_with(&["--with-perl"]), TOGETHER);
    let running = sandbox.spawn("measure w.toml --format json");
    running.wait_for("client: ended before all pods were ready");
    let network = docker(&format!("network ls -q --filter label=layersize.pid={}", running.pid()));
    assert_eq!(docker(&format!("network inspect --format {{{{.Internal}}}} {network}")), "true");
    check_together(&running.finish().exits(0).leaves_nothing().json());
}

#[test]
fn another_rotation_needs_no_new_measurement() {
    let logger = "steps = [{ name = 'log', log = true, run = 'for n in $(seq 60); do yes $(seq -s x 30) | head -c 20000; sleep 0.1; done' }]
        tails = [{ name = 'a day', growth_of = 'log', over = '1d' }]";
    let worst_case = |result: &Value| number(&result["services"][0]["tail_bytes"]) / MIB;
    let sandbox = Sandbox::with_service(logger);
    let (ran, _) = sandbox.measure("--out r.json", 0);
    assert!((20..35).contains(&worst_case(&ran.json())));

    sandbox.write_service(&format!("{logger}\n[logs]\nmax_size = '50Mi'\nmax_files = 2"));
    let resized = sandbox.run("report r.json --workload w.toml --format json").exits(0).json();
    assert!((100..110).contains(&worst_case(&resized)));
}
