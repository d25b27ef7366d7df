//! Whole pods: their order, what they share, and what is charged to whom.

use rustix::process::Signal;
use serde_json::Value;

use crate::support::docker::{Undo, docker, image_with, test_image};
use crate::support::proxy::Proxy;
use crate::support::{MIB, Sandbox, assert_about, number, wait_until};

pub const POD: &str = r#"
    [policy]
    round_to = '1Mi'
    [services.web]
    pod = 'p'
    empty_dirs = [{ name = 'cache', path = '/cache' }]
    memory_dirs = [{ name = 'run', path = '/run' }]
    steps = [{ name = 'copy', run = 'cat /run/note && head -c 10M /cache/seed >/tmp/copy' }]
    [services.seed]
    pod = 'p'
    init = true
    command = ['sh', '-c', 'head -c 100M /dev/zero >/out/seed; head -c 40M /dev/zero >/tmp/own; echo hi >/run/note; seq 9000']
    empty_dirs = [{ name = 'cache', path = '/out' }]
    memory_dirs = [{ name = 'run', path = '/run' }]
    [services.shipper]
    pod = 'p'
    init = 'sidecar'
    command = ['sh', '-c', 'sleep 1; head -c 5M /in/seed >/tmp/batch; touch /tmp/up; exec sleep 999']
    ready = ['ls', '/tmp/up']
    empty_dirs = [{ name = 'cache', path = '/in' }]
"#;

fn service<'a>(result: &'a Value, name: &str) -> &'a Value {
    result["services"].as_array().unwrap().iter().find(|s| s["name"] == name).unwrap()
}

#[test]
fn a_pod_is_charged_its_emptydir_once_and_not_a_finished_init_containers_layer() {
    let sandbox = Sandbox::with_services(POD);
    for probe in ["auto", "helper", "du"] {
        let (ran, _) = sandbox.measure(&format!("--probe {probe} --out r.json --plot p.svg"), 0);
        let (result, pod) = (ran.json(), ran.json()["pods"][0].take());
        assert_eq!(pod["services"], serde_json::json!(["seed", "shipper", "web"]));
        assert_about(&pod["on_disk"]["final"], 115 * MIB);
        assert_about(&pod["on_disk"]["peak"], 140 * MIB + 400_000);
        assert_about(&service(&result, "shipper")["on_disk"]["peak"], 105 * MIB);
        assert_about(&service(&result, "web")["on_disk"]["peak"], 10 * MIB);
        let request = |name| number(&service(&result, name)["request_bytes"]);
        assert_eq!(pod["request_bytes"], request("seed").max(request("shipper") + request("web")));
        assert_eq!(pod["request_bytes"], 281 * MIB);
    }
    sandbox
        .run("report r.json --details")
        .exits(0)
        .prints("emptyDir cache")
        .prints("layer of shipper");
    assert!(sandbox.read("p.svg").contains("emptyDir cache"));
}

#[test]
fn a_failed_init_container_leaves_the_whole_pod_with_no_request() {
    let sandbox = Sandbox::with_services(&POD.replace("echo hi >/run/note", "echo broke; exit 3"));
    let (ran, web) = sandbox.measure("", 2);
    assert_eq!((&web["failure"]["kind"], web.get("request_bytes")), (&"pod".into(), None));
    ran.says("exit code 3").says("| broke");
}

#[test]
#[ignore = "is slow on FUSE, and so runs on lab/engine"]
fn an_interrupted_pod_leaves_nothing() {
    let proxy = Proxy::without_faults();
    let sandbox = Sandbox::with_services(&POD.replace("cat /run/note", "sleep 600"))
        .env("DOCKER_HOST", proxy.address());
    let mut random = fastrand::Rng::with_seed(11);
    for progress in ["seed: starting", "shipper: starting", "web: starting", "web: copy"].repeat(2)
    {
        let running = sandbox.spawn("measure w.toml");
        running.wait_for(progress);
        let calls = proxy.requests().len() + random.usize(..8);
        wait_until("a few more calls", || proxy.requests().len() >= calls);
        running.signal(Signal::TERM);
        running.finish().exits(143).leaves_nothing();
    }
}

/// It holds 17 MiB that is charged, and needs `write_site`.
pub const STORAGE: &str = r#"user = 'app'
        read_only = true
        command = ['sh', '-c', 'cat /etc/app/conf /etc/token /srv/site/page >/scratch/seen && exec sleep 999']
        ready = ['ls', '/scratch/seen']
        files = [{ path = '/etc/app/conf', text = 'a' }, { path = '/etc/big', from = 'site/big' },
                 { path = '/etc/token', text = 'b', secret = true }]
        mounts = [{ from = 'site', path = '/srv/site' }]
        volumes = ['/data']
        memory_dirs = ['/run']
        empty_dirs = ['/scratch', { name = 'parts', path = '/part', sub_path = 'one' }]
        [[services.s.steps]]
        name = 'write'
        files = [{ path = '/scratch/staged', text = 'x' }]
        run = """set -e; [ "$(cat /scratch/seen /scratch/staged)" = abcx ]
            read -r _ _ _ options _ </proc/mounts; [ "${options%%,*}" = ro ]
            for shut in /srv/site/x /etc/app/conf; do ! touch $shut || exit 9; done
            for path in /data/a /run/a /scratch/a /part/a; do head -c 8M /dev/zero >$path; done""""#;

pub fn write_site(sandbox: &Sandbox) {
    sandbox.write("site/page", "c");
    sandbox.write("site/big", vec![0; 1 << 20]);
}

#[test]
fn only_files_and_emptydirs_of_a_pods_other_storage_are_charged() {
    let sandbox = Sandbox::with_service(STORAGE);
    write_site(&sandbox);
    for probe in ["auto", "du"] {
        assert_about(
            &sandbox.measure(&format!("--probe {probe}"), 0).1["on_disk"]["peak"],
            17 * MIB,
        );
    }
}

#[test]
fn a_jobs_output_is_charged_as_its_log() {
    let (image, print) = (test_image(), "yes | head -n 100000");
    let job =
        format!("command = ['sh', '-c', '{print}']\nsteps = [{{ name = 'a', wait = 'end' }}]");
    for keys in [job, format!("steps = [{{ name = 'a', run = '{print}', log = true }}]")] {
        let (ran, service) = Sandbox::with_service(&keys).measure("", 0);
        assert_about(&service["on_disk"]["final"], 4_200_000);
        assert!(!ran.warns_of("entrypoint_ended"));
    }
    let sandbox = Sandbox::new();
    sandbox.write("in/put", vec![1; 4 << 20]);
    let flags = "--log --volume /data --mount in:/in --format json";
    let run = format!("run --image {image} {flags} -- sh -c 'cp /in/put /data; {print}'");
    assert_about(&sandbox.run(&run).exits(0).json()["pods"][0]["on_disk"]["final"], 4_200_000);
}

/// Answers HTTP on port 8080 after a second, and logs 1 MiB for each request for /big.
pub const SERVER: &str = r#"
    command = ['perl', '-MIO::Socket::INET', '-e', """sleep 1;
        $server = IO::Socket::INET->new(LocalPort => 8080, Listen => 5) or die;
        while ($client = $server->accept) {
            $line = <$client>; open LOG, '>>/tmp/log'; print LOG 'x' x 2**20 if $line =~ /big/; close LOG;
            print $client 'HTTP/1.0 ', $line =~ /missing/ ? 404 : 200, " x\n\n"; close $client }"""]"#;

pub fn get(host: &str) -> String {
    format!(
        r#"['perl', '-MIO::Socket::INET', '-e', """for (1..30) {{ last if $s = IO::Socket::INET->new('{host}:8080'); sleep 1 }}
        $s or die; print $s "GET /big\n"; <$s>"""]"#
    )
}

fn with_perl(services: &str) -> Sandbox {
    Sandbox::with_services_on(&image_with(&["--with-perl"]), services)
}

#[test]
fn steps_wait_for_ready_and_reach_their_pod_over_loopback() {
    for (ready, probe) in
        [("tcp = 8080", "auto"), ("http = '/', port = 8080", "auto"), ("tcp = 8080", "du")]
    {
        let once = get("localhost").replace("1..30", "1");
        let sandbox = with_perl(&format!(
            "[services.server]\npod = 'p'\nready = {{ {ready} }}\n{SERVER}
            [services.client]\npod = 'p'\nsteps = [{{ name = 'a', run = {once} }}]
            tails = [{{ name = 'more', steps = [{{ name = 'a', run = {once} }}] }}]"
        ));
        let (_, server) = sandbox.measure(&format!("--probe {probe}"), 0);
        assert_about(&server["on_disk"]["final"], MIB);
        assert_eq!(server["tails"][0]["name"], "client: more");
        assert_about(&server["tail_bytes"], 2 * MIB);
    }
}

#[test]
fn a_service_that_never_gets_ready_fails_with_the_last_answer() {
    for (ready, cause) in [
        ("{ http = '/missing', port = 8080 }", "404"),
        ("{ tcp = 1 }", "port 1 was not ready"),
        ("['false']", "still gave exit code 1"),
    ] {
        let keys = format!("[services.s]\nready = {ready}\nstart_timeout = '4s'\n{SERVER}");
        with_perl(&keys).measure("", 2).0.says(cause).says("raise `start_timeout`");
    }
    let keys = format!("[services.s]\nready = ['absent']\nstart_timeout = '4s'\n{SERVER}");
    with_perl(&keys).measure("", 2).0.says("the image cannot run its program");
}

#[test]
#[ignore = "makes a bridge, and so needs lab/engine"]
fn on_a_named_network_a_pods_name_is_its_host_name() {
    let network = format!("layersize-test-{}", std::process::id());
    docker(&format!("network create --internal {network}"));
    let _undo = Undo(format!("network rm {network}"));
    let sandbox = with_perl(&format!(
        "[services.server]\npod = 'store'\nnetwork = '{network}'\n{SERVER}
        steps = [{{ name = 'serve', run = 'until [ -s /tmp/log ]; do sleep 1; done', timeout = '40s' }}]
        [services.client]\nnetwork = '{network}'\nsteps = [{{ name = 'a', run = {} }}]",
        get("store")
    ));
    assert_about(&sandbox.measure("", 0).1["on_disk"]["final"], MIB);
}

pub const FILE_IN_A_READ_ONLY_ROOT: &str =
    "read_only = true\nsteps = [{ name = 'a', files = [{ path = '/opt/f', text = '' }] }]";

#[test]
fn a_file_for_a_read_only_root_is_refused_with_the_remedy() {
    let (ran, _) = Sandbox::with_service(FILE_IN_A_READ_ONLY_ROOT).measure("", 2);
    ran.says("so put it in an emptyDir");
}
