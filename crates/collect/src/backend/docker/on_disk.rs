//! Measures what the kubelet would charge a Docker container for, by joining each reading of its
//! layer with the size of its logs.

use std::time::Duration;

use model::record::Figure;

use super::probe::Probe;
use crate::backend::logs::LogCounter;
use crate::sampling::{Meter, MeterChannels, Sample};

pub fn meter(probe: Probe, log: LogCounter, engine_timeout: Duration) -> Meter {
    let read = Box::new(move |channels| Box::pin(relay(probe, log, channels)) as _);
    Meter { figure: Figure::OnDisk, is_required: true, timeout: engine_timeout * 5, read }
}

/// Passes requests for a fresh reading to `probe`, which reads the layer, and passes its readings
/// back with the logs' size. Returns only to give up, with the cause.
async fn relay(mut probe: Probe, log: LogCounter, channels: MeterChannels) -> String {
    let mut requests = channels.requests.clone();
    let to_probe = probe.requests.clone();
    let send_requests = async {
        while requests.changed().await.is_ok() {
            let request = *requests.borrow_and_update();
            log.catch_up().await;
            to_probe.send_replace(request);
        }
        "the sampler has gone".to_owned()
    };
    let receive_readings = async {
        loop {
            let (at, message) = probe.next().await?;
            let logs = log.read()?;
            channels.send(Sample { ticket: message.ticket, at, reading: message.outcome, logs });
        }
    };
    tokio::select! {
        cause = send_requests => cause,
        Err::<(), _>(cause) = receive_readings => cause,
    }
}
