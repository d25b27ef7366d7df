//! The meter for what the kubelet would charge: a probe's readings, and the logs.

use std::time::Duration;

use super::logs::SharedLog;
use super::probe::Probe;
use crate::record::Figure;
use crate::sampling::{Feed, Meter, Sample};

pub fn meter(probe: Probe, log: SharedLog, engine_timeout: Duration) -> Meter {
    let read = Box::new(move |feed| Box::pin(relay(probe, log, feed)) as _);
    Meter { figure: Figure::OnDisk, timeout: engine_timeout * 5, read }
}

async fn relay(mut probe: Probe, log: SharedLog, feed: Feed) -> String {
    let (mut requests, to_probe) = (feed.requests.clone(), probe.requests.clone());
    let ask = async {
        while requests.changed().await.is_ok() {
            let request = *requests.borrow_and_update();
            log.catch_up().await;
            to_probe.send_replace(request);
        }
        "the sampler has gone".to_owned()
    };
    let answer = async {
        loop {
            let (at, message) = probe.next().await?;
            feed.send(Sample {
                ticket: message.ticket,
                at,
                reading: message.outcome,
                logs: log.on_disk()?,
            });
        }
    };
    tokio::select! {
        cause = ask => cause,
        Err::<(), _>(cause) = answer => cause,
    }
}
