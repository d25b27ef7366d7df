//! The meter for what the kubelet would charge: our agent's readings from inside, and the logs.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep};
use tokio_util::codec::{Decoder, LinesCodec};

use super::error::{ClusterError, Fault};
use super::exec::{Container, Session, line_of};
use super::logs::Log;
use crate::agent::{AgentCommand, Message, Plan};
use crate::record::Figure;
use crate::sampling::{Feed, Meter, Sample};

enum Stop {
    /// It costs samples.
    Cut,
    /// From inside, a reading that fails means a part of the layer that cannot be seen.
    Blind(String),
}

/// The agent at work in a container.
pub struct Reader {
    container: Container,
    argv: Vec<String>,
    session: Session,
}

impl Reader {
    /// Returns once the first reading is on its way, so that all that is written later is watched.
    pub async fn connect(container: Container, plan: Plan) -> Result<Self, ClusterError> {
        let argv = container.argv(AgentCommand::Watch(plan));
        Ok(Self { session: begin(&container, &argv).await?, container, argv })
    }

    pub fn into_meter(self, log: Log) -> Meter {
        let (container, timeout) = (self.container.clone(), self.container.cluster.timeout * 5);
        let read = move |feed| async move {
            tokio::select! {
                cause = self.read(&log, feed) => cause,
                cause = container.end() => format!(
                    "{cause}, and our reader with it. If its process is meant to end, give it as \
                     `command`, with a step of wait = \"end\""
                ),
            }
        };
        Meter {
            figure: Figure::OnDisk,
            is_required: true,
            timeout,
            read: Box::new(|feed| Box::pin(read(feed))),
        }
    }

    async fn read(self, log: &Log, mut feed: Feed) -> String {
        let Self { container, argv, mut session } = self;
        loop {
            if let Err(Stop::Blind(cause)) = converse(session, log, &mut feed).await {
                return cause;
            }
            // With no ticket, so that a closing reading is still waited for.
            feed.send(Sample::of_size(
                0,
                Err("the connection to the container was cut".to_owned()),
            ));
            sleep(Duration::from_millis(200)).await;
            session = match begin(&container, &argv).await {
                Ok(session) => session,
                Err(error) => return error.to_string(),
            };
        }
    }
}

async fn begin(container: &Container, argv: &[String]) -> Result<Session, ClusterError> {
    let attempt = || async {
        let mut session = container.open(argv).await?;
        let first = session
            .output
            .next()
            .await
            .ok_or(Fault::Connection("our reader ended at once".into()))?;
        session.output = stream::iter([first]).chain(session.output).boxed();
        Ok::<_, Fault>(session)
    };
    container.cluster.call("read the layer", attempt).await
}

async fn converse(mut session: Session, log: &Log, feed: &mut Feed) -> Result<Infallible, Stop> {
    let mut requests = feed.requests.clone();
    // A new reader knows nothing of the last request.
    requests.mark_changed();
    let ask = async {
        loop {
            requests.changed().await.map_err(|_| Stop::Cut)?;
            let request = line_of(&*requests.borrow_and_update());
            log.catch_up().await.map_err(|error| Stop::Blind(error.to_string()))?;
            session.input.write_all(request.as_bytes()).await.map_err(|_| Stop::Cut)?;
        }
    };
    let answer = async {
        let (mut lines, mut unread) = (LinesCodec::new(), bytes::BytesMut::new());
        loop {
            let chunk = session.output.next().await.ok_or(Stop::Cut)?;
            unread.extend(chunk.bytes.iter().filter(|_| !chunk.is_stderr));
            while let Ok(Some(line)) = lines.decode(&mut unread) {
                let message =
                    serde_json::from_str(&line).map_err(|error| Stop::Blind(error.to_string()));
                let Message { ticket, outcome } = message?;
                let (reading, logs) =
                    (outcome.map_err(Stop::Blind)?, log.counter.read().map_err(Stop::Blind)?);
                feed.send(Sample { ticket, at: Instant::now(), reading: Ok(reading), logs });
            }
        }
    };
    tokio::select! { stop = ask => stop, stop = answer => stop }
}
