//! Tests what the kubelet would run around a container: its postStart hook, its exec probes and its
//! restarts.

use model::record::{FailureKind, ServiceRecord};
use tokio_util::sync::CancellationToken;
use units::Bytes;

use super::support::{assert_fails, doubts, peak_and_final, run, run_until};
use crate::backend::fake::Fake;

const QUIET: &str = "steps = [{ name = 'start', wait = 'quiet' }]";

fn seconds_of_last_step(service: &ServiceRecord) -> u64 {
    service.evidence.steps().last().unwrap().duration_ms.duration().as_secs()
}

#[tokio::test(start_paused = true)]
async fn the_hook_comes_first_then_the_startup_check_then_readiness_and_the_probes() {
    let keys = "post_start = 'sleep 5s'
        startup = { tcp = 300 }
        startup_timeout = '6m'
        ready = { tcp = 15 }
        probes = [{ run = 'grow 1', every = '10s' }]
        steps = [{ name = 'a', run = 'grow 0' }]";
    let fake = Fake::default();
    let service = run(&fake, keys).await;
    assert_eq!(peak_and_final(&service), (2, 2));
    let order = "s: open, s: sleep 5s, s: port, s: grow 1, s: grow 1, s: port, s: grow 0, s: close";
    assert_eq!(fake.calls.take().join(", "), order);

    let slow = run(&fake, &keys.replace("'6m'", "'4m'")).await;
    assert_fails(&slow, FailureKind::Timeout, "raise `startup_timeout`");
    let broken = run(&fake, &keys.replace("sleep 5s", "exit 9")).await;
    assert_fails(&broken, FailureKind::ExitCode, "step \"post_start\": failed with exit code 9");
}

#[tokio::test(start_paused = true)]
async fn a_hook_holds_up_the_next_container_of_its_pod() {
    let keys = "pod = 'p'\npost_start = 'sleep 5s'\n[services.t]\nimage = 'i'\npod = 'p'";
    let fake = Fake::default();
    assert!(run_until(&fake, keys, &CancellationToken::new()).await.is_complete());
    assert_eq!(fake.calls.take()[..3], ["s: open", "s: sleep 5s", "t: open"]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_quiet_outlasts_bursts_and_its_timeout_is_no_failure() {
    let bursts = "sleep 15s; grow 10; sleep 15s; grow 10; sleep 25s; grow 10";
    let neighbour = format!(
        "[services.t]\nimage = 'i'\npod = 'p'\nsteps = [{{ name = 'a', run = '{bursts}' }}]"
    );
    let service = run(&Fake::default(), &format!("pod = 'p'\n{QUIET}\n{neighbour}")).await;
    assert_eq!(seconds_of_last_step(&service), 50);

    for (probe, seconds) in [("grow 1", 120), ("grow 0", 47)] {
        let keys = format!("probes = [{{ run = '{probe}', every = '45s' }}]\n{QUIET}");
        let service = run(&Fake::default(), &keys).await;
        assert_eq!((service.evidence.failure(), seconds_of_last_step(&service)), (None, seconds));
    }
}

#[tokio::test(start_paused = true)]
async fn each_restart_has_a_fresh_layer_and_its_own_start_up() {
    let keys = "command = ['size 40']
        post_start = 'grow 2'
        steps = [{ name = 'work', run = 'size 30' }]
        tails = [{ name = 'loop', restarts = 2 }, { name = 'more', steps = [{ name = 'a', run = 'grow 5' }] }]";
    let fake = Fake::default();
    let record = run_until(&fake, keys, &CancellationToken::new()).await;
    let service = &record.services[0];
    assert_eq!((service.request.worst_case, doubts(&record)), (Some(Bytes(42 + 5)), vec![]));
    let restart = ["s: crash", "s: open", "s: grow 2"];
    assert_eq!(
        fake.calls.take()[3..],
        [&["s: grow 5"], &restart[..], &restart, &["s: close"]].concat()
    );
}

#[tokio::test(start_paused = true)]
async fn a_tail_may_expect_the_main_process_to_die() {
    let keys = |action, expected| {
        format!(
            "command = ['size 1']
            steps = [{{ name = 'work', run = 'size 2' }}]
            tails = [{{ name = 'dump', steps = [
              {{ name = 'fill', run = 'grow 300; {action}' }}, {{ name = 'die', wait = 'end', exit_code = {expected} }},
            ] }}]"
        )
    };
    for keys in [keys("stop 3", 3), keys("oom; stop 137", 137)] {
        let record = run_until(&Fake::default(), &keys, &CancellationToken::new()).await;
        assert_eq!(
            (record.services[0].request.worst_case, doubts(&record)),
            (Some(Bytes(302)), vec![])
        );
    }
    let service = run(&Fake::default(), &keys("stop 0", 3)).await;
    assert_fails(&service, FailureKind::ContainerStopped, "exit code 0, not the expected 3");
}

#[tokio::test(start_paused = true)]
async fn only_counted_work_clears_the_doubt_about_load() {
    let tail = |keys| {
        format!("tails = [{{ name = 't', {keys} steps = [{{ name = 'a', run = 'size 1' }}] }}]")
    };
    for (keys, expected) in [
        (format!("command = ['size 1']\n{QUIET}"), &["s: no_load"][..]),
        ("command = ['size 1']\nready = 'size 1'\npost_start = 'size 1'".into(), &["s: no_load"]),
        (
            format!("command = ['size 1']\n{}", tail("counted = false, reason = 'x',")),
            &["s: no_load"],
        ),
        (format!("command = ['size 1']\n{}", tail("")), &[]),
        ("command = ['stop 0']\nsteps = [{ name = 'job', wait = 'end' }]".into(), &[]),
        (format!("command = ['stop 0']\n{QUIET}"), &["s: entrypoint_ended"]),
        ("tails = [{ name = 't', allow = '1B', reason = 'x' }]".into(), &[]),
        (format!("not_carried = ['a device']\n{}", tail("")), &["s: not_carried"]),
    ] {
        let record = run_until(&Fake::default(), &keys, &CancellationToken::new()).await;
        assert!(record.is_complete(), "{keys}");
        assert_eq!(doubts(&record), expected, "{keys}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_probe_is_cut_short_at_its_timeout_and_a_missing_one_does_not_waste_a_long_run() {
    let keys = |probe| format!("probes = [{probe}]\nsteps = [{{ name = 'a', wait = '595s' }}]");
    for (probe, runs) in
        [("{ run = 'grow 1; sleep 1h' }", 60), ("{ run = 'grow 1; sleep 1h', timeout = '1m' }", 10)]
    {
        assert_eq!(peak_and_final(&run(&Fake::default(), &keys(probe)).await), (runs, runs));
    }
    let service = run(&Fake::default(), &keys("{ run = ['nothing'] }")).await;
    assert_fails(&service, FailureKind::Setup, "`nothing`");
    assert!(seconds_of_last_step(&service) < 200);
}
