//! It is someone's shared cluster.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::support::*;

#[test]
#[ignore = "needs lab/cluster"]
fn nothing_runs_where_the_network_is_not_cut_off_unless_that_is_allowed() {
    let reach = r#"steps = [{ name = 'reach', run = ['perl', '-MIO::Socket::INET', '-e',
        'IO::Socket::INET->new(PeerAddr => "10.99.1.1:443", Timeout => 2) or exit 1'] }]"#;
    let sandbox = with_service(reach);
    measure(&sandbox, "--namespace unenforced", 2)
        .0
        .says("--allow-network")
        .never_shows("s: reach");
    measure(&sandbox, "--namespace unenforced --allow-network", 0);
    measure(&sandbox, "", 2).0.says("step \"reach\": failed with exit code 1");
    measure(&with_service(&format!("network = true\n{reach}")), "", 0);
}

#[test]
#[ignore = "needs lab/cluster"]
fn a_pod_holds_no_secret_and_no_more_than_it_needs_and_clean_removes_a_killed_runs() {
    let sandbox = with_services(
        "[vars]\ntoken = { secret = true, default = 'hunter2' }
        [services.own]\npod = 'p'\nentrypoint = true\nargs = ['sh', '-c', 'echo {{token}} >/tmp/t; exec sleep 600']
        steps = [{ name = 'a', run = 'sleep 1; [ $(cat /tmp/t) = {{token}} ]' }, { name = 'nap', run = 'sleep 600' }]
        [services.s]\npod = 'p'\ncommand = ['sh', '-c', ': {{token}}; exec sleep 600']\nenv = { A = '{{token}}' }
        files = [{ path = '/key', text = '{{token}}', secret = true }]\nvolumes = ['/data']
        steps = [{ name = 'a', run = '[ $A = $(cat /key) ]' }, { name = 'nap', run = 'sleep 600' }]",
    );
    let placing = "--max-size 3Gi --toleration spot=yes:NoSchedule --pull-secret registry --node-selector kubernetes.io/hostname=lab";
    let running = spawn(&sandbox, placing);
    running.wait_for("own: nap");
    running.wait_for("s: nap");
    let pod = pod_of(&running);
    let (spec, run) = (&pod["spec"], &pod["metadata"]["labels"]["layersize.run"]);
    assert!(!pod.to_string().contains("hunter2") && spec["activeDeadlineSeconds"].is_u64());
    assert!(
        spec["volumes"].as_array().unwrap().iter().all(|volume| volume["emptyDir"].is_object())
    );
    let resources =
        json!({"limits": {"ephemeral-storage": "3Gi"}, "requests": {"ephemeral-storage": "16Mi"}});
    assert_eq!(spec["containers"][0]["resources"], resources);
    assert_eq!(
        (&spec["tolerations"][0]["value"], &spec["imagePullSecrets"][0]["name"]),
        (&"yes".into(), &"registry".into())
    );

    let clean = || sandbox.run(&format!("clean --on kubernetes --run {run}")).exits(0);
    clean().prints("its run is still at work");
    running.signal(Signal::KILL);
    let killed = running.finish();
    assert_eq!(made_by(killed.pid).len(), 3);
    clean().prints("removed pod");
    assert_eq!(made_by(killed.pid), Vec::<Value>::new());
}

#[test]
#[ignore = "needs lab/cluster"]
fn a_service_stops_before_the_node_nears_its_eviction_threshold() {
    // The disk has room, but not above a threshold as high as this.
    let node = "[node]\ndisk = '12Gi'\nallocatable_memory = '1Gi'\nimages = '1Gi'\neviction_threshold = '95%'";
    let (ran, service) = measure(&with_service(&format!("{NAP}\n{node}")), "", 2);
    assert_eq!(service["failure"]["kind"], "disk_full");
    ran.says("eviction threshold");
}

#[test]
#[ignore = "needs lab/cluster"]
fn a_signal_removes_a_pod_at_any_stage() {
    for progress in ["waiting", "s: nap"] {
        let sandbox = with_service(&format!("env = {{ A = 'b' }}\n{NAP}"));
        let running = spawn(&sandbox, "");
        running.wait_for(progress);
        running.signal(Signal::TERM);
        finish(running, 143);
    }
}
