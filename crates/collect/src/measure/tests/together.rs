//! Pods that run at once, and need each other.

use model::record::{FailureKind, Record};
use tokio_util::sync::CancellationToken;

use super::support::{assert_fails, doubts, run_file};
use crate::backend::fake::Fake;

/// The database takes 90 s to get ready, and the server ends at once without it.
const SHOP: &str = "together = true
    [services.migrate]
    image = 'i'
    command = ['stop 0']
    steps = [{ name = 'run', wait = 'end' }]
    [services.web]
    image = 'i'
    command = ['size 7; needs db']
    steps = [{ name = 'load', run = 'grow 1' }]
    [services.db]
    image = 'i'
    command = ['size 5']
    ready = { tcp = 90 }";

async fn run(fake: &Fake, workload: &str) -> Record {
    run_file(fake, workload, &CancellationToken::new()).await
}

#[tokio::test(start_paused = true)]
async fn a_server_is_started_again_until_the_others_are_ready_and_only_then_does_work_begin() {
    let fake = Fake::default();
    let record = run(&fake, SHOP).await;
    assert!(record.is_complete());
    let calls = fake.calls.take();
    let last = |call: &str| calls.iter().rposition(|made| made == call).unwrap();
    let order = ["web: crash", "db: port", "migrate: open", "web: grow 1", "db: close"].map(last);
    assert!(order.is_sorted(), "{calls:?}");
    assert!(calls.iter().filter(|call| *call == "web: crash").count() > 10);
    assert_eq!(record.service("web").unwrap().evidence.steps().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_step_loads_its_own_pod_and_those_that_it_names() {
    assert_eq!(doubts(&run(&Fake::default(), SHOP).await), ["db: no_load"]);
    for step in ["run = 'grow 1'", "wait = 'end'"] {
        let named = SHOP.replace(step, &format!("{step}, loads = ['db']"));
        assert_eq!(doubts(&run(&Fake::default(), &named).await), [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn servers_that_never_stay_up_are_given_up_and_fail_all_pods() {
    for database in ["size 5", "needs web"] {
        let workload = SHOP.replace("needs db", "needs nothing").replace("size 5", database);
        let record = run(&Fake::default(), &workload).await;
        assert!(record.services.iter().all(|service| service.request.bytes.is_none()));
        assert_fails(&record.services[0], FailureKind::Pod, "which ran with it, failed");
        let mut failures = record.services.iter().flat_map(|service| service.evidence.failure());
        assert!(failures.any(|failure| failure.exit_code == Some(1)));
    }
}

#[tokio::test(start_paused = true)]
async fn every_pod_is_measured_under_every_pods_tails() {
    let tail = "tails = [{ name = 'backup', steps = [{ name = 'a', run = 'grow 9' }] }]";
    let record = run(&Fake::default(), &format!("{SHOP}\n{tail}")).await;
    assert!(record.is_complete());
    assert_eq!(record.service("web").unwrap().evidence.tails[0].name, "db: backup");
}
