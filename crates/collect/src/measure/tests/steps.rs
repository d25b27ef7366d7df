//! Tests how ordinary steps and tails are run and measured, with fresh readings at a step's end,
//! deadlines and lost readings.

use std::time::Duration;

use model::record::FailureKind;
use tokio_util::sync::CancellationToken;
use units::{Bytes, Span};

use super::support::{assert_fails, peak_and_final, run, run_until};
use crate::backend::fake::{Fake, FakeMeter, METER_TIMEOUT, MeterFault};

const WORK: &str =
    "steps = [{ name = 'a', run = 'size 10; sleep 1s; size 70; sleep 1s; size 30' }]";

fn with_fault(fault: fn(usize) -> Option<MeterFault>) -> Fake {
    Fake { on_disk: FakeMeter { fault, ..FakeMeter::default() }, ..Fake::default() }
}

#[tokio::test(start_paused = true)]
async fn each_step_has_its_own_peak_growth_and_time() {
    let steps = "steps = [{ name = 'a', run = 'size 70; sleep 3s; size 30' }, { name = 'b', run = 'size 45' }]";
    let service = run(&Fake::default(), steps).await;
    let usage = service.evidence.steps().iter().map(|step| step.usage.on_disk.unwrap());
    assert_eq!(Vec::from_iter(usage.map(|u| (u.peak.0, u.growth.0))), [(70, 30), (45, 15)]);
    assert_eq!(
        (peak_and_final(&service), service.evidence.steps()[0].duration_ms),
        ((70, 45), Span(3000))
    );
}

#[tokio::test(start_paused = true)]
async fn a_reading_that_began_before_a_steps_end_does_not_close_it() {
    let slow = FakeMeter { cost: Duration::from_secs(10), ..FakeMeter::default() };
    let fake = Fake { on_disk: slow, ..Fake::default() };
    let service = run(&fake, "steps = [{ name = 'a', run = 'sleep 5s; size 80' }]").await;
    assert_eq!(peak_and_final(&service), (80, 80));
    assert!(
        service.measured().unwrap().sampling.on_disk.clone().unwrap().longest_gap_ms
            >= Span::seconds(10)
    );
}

#[tokio::test(start_paused = true)]
async fn a_tail_counts_its_rise_and_an_absent_one_leaves_no_step() {
    let tails = "tails = [
      { name = 'none', optional = true, steps = [{ name = 'a', run = ['no-such-tool'] }] },
      { name = 'refill', steps = [{ name = 'a', run = 'size 5' }, { name = 'b', run = 'size 25' }] },
    ]";
    let service = run(&Fake::default(), &format!("{WORK}\n{tails}")).await;
    assert!(service.evidence.tails[0].absent && service.evidence.steps().len() == 3);
    assert_eq!((peak_and_final(&service), service.request.worst_case), ((70, 30), Some(Bytes(90))));
}

#[tokio::test(start_paused = true)]
async fn a_lost_reading_is_counted_and_is_never_a_zero() {
    let service =
        run(&with_fault(|number| (number % 3 > 0).then_some(MeterFault::Lose)), WORK).await;
    assert_eq!(peak_and_final(&service), (70, 30));
    let sampling = service.measured().unwrap().sampling.on_disk.clone().unwrap();
    assert!(sampling.lost > sampling.readings && sampling.series[1..].iter().all(|p| p.1.0 > 0));
}

#[tokio::test(start_paused = true)]
async fn losing_the_basis_fails_the_service_with_the_cause() {
    type Schedule = fn(usize) -> Option<MeterFault>;
    let faults: [(Schedule, _); 3] = [
        (|number| (number > 9).then_some(MeterFault::Lose), "a bad walk"),
        (|number| (number > 9).then_some(MeterFault::Hang), "no reading came in time"),
        (|number| (number > 9).then_some(MeterFault::GiveUp), "the meter broke"),
    ];
    for (fault, cause) in faults {
        for steps in [WORK, "steps = [{ name = 'a', run = 'sleep 50m' }]"] {
            let service = run(&with_fault(fault), steps).await;
            assert_fails(&service, FailureKind::ReadingsLost, cause);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn each_way_for_a_step_to_fail_has_its_kind() {
    for (step, kind, message) in [
        ("run = 'exit 3'", FailureKind::ExitCode, "step \"a\": failed with exit code 3"),
        ("run = 'sleep 2m', timeout = '1m'", FailureKind::Timeout, "timed out after 1 min"),
        ("run = ['broken-tool']", FailureKind::ExitCode, "is there, but cannot run"),
        ("run = 'oom'", FailureKind::OutOfMemory, "the work may be unfinished"),
        (
            "run = 'stop 137; exit 137', exit_code = 137",
            FailureKind::ContainerStopped,
            "was killed",
        ),
        ("run = 'size 2000000; sleep 1m'", FailureKind::SizeCap, "past the cap"),
    ] {
        let fake = Fake::default();
        let steps = format!("steps = [{{ name = 'a', {step} }}, {{ name = 'b', run = 'exit 0' }}]");
        assert_fails(&run(&fake, &steps).await, kind, message);
        assert_eq!(fake.calls.take()[2..], ["s: close"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_container_that_is_paused_for_a_while_or_at_the_end_fails() {
    for script in ["paused yes; sleep 2s; paused no; sleep 9s", "paused yes"] {
        let steps = format!("steps = [{{ name = 'a', run = '{script}' }}]");
        assert_fails(&run(&Fake::default(), &steps).await, FailureKind::ContainerStopped, "paused");
    }
}

#[tokio::test(start_paused = true)]
async fn an_interrupt_keeps_what_was_seen_and_starts_nothing_more() {
    let (fake, interrupt) = (Fake::default(), CancellationToken::new());
    let keys = format!("{WORK}\n[services.t]\nimage = 'i'\n{WORK}");
    let (record, ()) = tokio::join!(run_until(&fake, &keys, &interrupt), async {
        tokio::time::sleep(Duration::from_millis(1500)).await;
        interrupt.cancel();
    });
    record.services.iter().for_each(|s| assert_fails(s, FailureKind::Interrupted, "interrupted"));
    assert_eq!(record.services[0].evidence.on_disk.unwrap().peak, Bytes(70));
    assert_eq!(fake.calls.take()[2..], ["s: close"]);
}

#[tokio::test(start_paused = true)]
async fn losing_the_other_figure_costs_only_that_figure() {
    type Schedule = fn(usize) -> Option<MeterFault>;
    let faults: [Schedule; 3] = [
        |number| (number > 9).then_some(MeterFault::Lose),
        |number| (number > 9).then_some(MeterFault::Hang),
        |_| Some(MeterFault::GiveUp),
    ];
    for fault in faults {
        let fake = Fake { size_rw: FakeMeter { fault, ..FakeMeter::default() }, ..Fake::default() };
        let service = run(&fake, WORK).await;
        assert_eq!((peak_and_final(&service), service.evidence.size_rw), ((70, 30), None));
        assert!(service.request.bytes.is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn a_meter_that_rests_after_slow_walks_is_asked_and_not_given_up() {
    let cost = METER_TIMEOUT / 2;
    let fake =
        Fake { on_disk: FakeMeter { cost, rest: cost * 9, fault: |_| None }, ..Fake::default() };
    let service = run(&fake, "steps = [{ name = 'a', run = 'size 9; sleep 50m' }]").await;
    assert_eq!(peak_and_final(&service), (9, 9));
}

#[tokio::test(start_paused = true)]
async fn only_work_that_outlives_the_last_counted_reading_is_a_doubt() {
    let tail = |keys| {
        format!("tails = [{{ name = 't', {keys} steps = [{{ name = 'a', run = 'sleep 9s' }}] }}]")
    };
    for (time, rest, is_doubted) in [
        ("5s", String::new(), true),
        ("200ms", String::new(), false),
        ("5s", tail(""), false),
        ("5s", tail("counted = false, reason = 'x',"), true),
    ] {
        let keys = format!("steps = [{{ name = 'a', run = 'leave {time}' }}]\n{rest}");
        let service = run(&Fake::default(), &keys).await;
        assert_eq!(
            service.measured().unwrap().conditions.outlived_step.is_some(),
            is_doubted,
            "{keys}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_starts_in_order_and_its_steps_wait_until_all_are_ready() {
    let keys = "pod = 'p'\nsteps = [{ name = 'a', run = 'size 1' }]
        [services.first]\nimage = 'i'\npod = 'p'\ninit = true\ncommand = ['stop 0']
        [services.side]\nimage = 'i'\npod = 'p'\ninit = 'sidecar'\nready = { tcp = 5 }
        [services.slow]\nimage = 'i'\npod = 'p'\nready = { tcp = 60 }";
    let fake = Fake::default();
    assert!(run_until(&fake, keys, &CancellationToken::new()).await.is_complete());
    let order = "first: open, first: close, side: open, side: port, s: open, slow: open, slow: port, s: size 1";
    assert_eq!(fake.calls.take()[..8].join(", "), order);

    let failed = run(&fake, &keys.replace("stop 0", "stop 4")).await;
    assert_fails(&failed, FailureKind::Pod, "first, in the same pod, failed");
    assert_eq!(fake.calls.take(), ["first: open", "first: close"]);
}
