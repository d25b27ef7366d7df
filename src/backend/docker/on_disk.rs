//! The meter for what the kubelet would charge: a probe's readings, and the logs.

use super::api::Container;
use super::open_files::OpenFiles;
use super::probe::Probe;
use crate::agent::Reading;
use crate::backend::logs::LogCounter;
use crate::record::Figure;
use crate::sampling::{Feed, Meter, Sample};

pub fn meter(container: Container, probe: Probe, log: LogCounter, open_files: OpenFiles) -> Meter {
    let timeout = container.engine.timeout * 5;
    let read = Box::new(move |feed| Box::pin(relay(container, probe, log, open_files, feed)) as _);
    Meter { figure: Figure::OnDisk, is_required: true, timeout, read }
}

async fn relay(
    container: Container,
    mut probe: Probe,
    log: LogCounter,
    open_files: OpenFiles,
    feed: Feed,
) -> String {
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
            if let Ok(Reading { bytes, free: Some(free), .. }) = message.outcome {
                open_files.note_reading(bytes, free);
            }
            feed.send(Sample {
                ticket: message.ticket,
                at,
                reading: message.outcome,
                logs: log.read()?,
            });
        }
    };
    let look = async {
        open_files.watch(&container).await;
        std::future::pending().await
    };
    tokio::select! {
        cause = ask => cause,
        cause = look => cause,
        Err::<(), _>(cause) = answer => cause,
    }
}
