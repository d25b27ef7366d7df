//! The meter of a container in a pod, which joins the agent's readings with the size of the logs.

use std::convert::Infallible;
use std::time::Duration;

use agent::{AgentCommand, Message, ReadingPlan, json_line};
use futures_util::{StreamExt, stream};
use model::record::Figure;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep};
use tokio_util::codec::{Decoder, LinesCodec};

use super::container::PodContainer;
use super::logs::FollowedLog;
use crate::cluster::{ClusterError, ClusterFault, ExecSession};
use crate::sampling::{Meter, MeterChannels, Sample};

const TIME_BEFORE_RECONNECTING: Duration = Duration::from_millis(200);

/// Why the agent's readings stopped coming.
enum Interruption {
    /// The connection was lost, which costs only the samples until the next one is made.
    Cut,
    /// A part of the layer or of the log cannot be read, so the container's size cannot be measured
    /// at all.
    Unreadable(String),
}

/// The agent, while it reads the layer of the container that it is in.
pub struct WatchingAgent {
    container: PodContainer,
    command: AgentCommand,
    session: ExecSession,
}

impl WatchingAgent {
    /// Returns once the first reading is on its way, so that all that is written later is watched.
    pub async fn start(container: PodContainer, plan: ReadingPlan) -> Result<Self, ClusterError> {
        let command = AgentCommand::Watch(plan);
        let session = connect(&container, &command).await?;
        Ok(Self { container, command, session })
    }

    pub fn into_meter(self, log: FollowedLog) -> Meter {
        let container = self.container.clone();
        let timeout = container.cluster.timeout * 5;
        let read = move |channels| async move {
            tokio::select! {
                cause = self.read(&log, channels) => cause,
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
            read: Box::new(|channels| Box::pin(read(channels))),
        }
    }

    /// Passes readings on, across cut connections. Returns only to give up, with the cause.
    async fn read(self, log: &FollowedLog, mut channels: MeterChannels) -> String {
        let Self { container, command, mut session } = self;
        loop {
            if let Err(Interruption::Unreadable(cause)) = relay(session, log, &mut channels).await {
                return cause;
            }
            // The lost sample has the ticket 0, so a step that is waiting for its last reading goes
            // on waiting.
            let cause = "the connection to the container was cut".to_owned();
            channels.send(Sample::of_size(0, Err(cause)));
            sleep(TIME_BEFORE_RECONNECTING).await;
            session = match connect(&container, &command).await {
                Ok(session) => session,
                Err(error) => return error.to_string(),
            };
        }
    }
}

/// Starts the agent in the container, and waits for its first output.
async fn connect(
    container: &PodContainer,
    command: &AgentCommand,
) -> Result<ExecSession, ClusterError> {
    let attempt = || async {
        let mut session = container.agent().start(command).await?;
        let Some(first) = session.output.next().await else {
            return Err(ClusterFault::Connection("our reader ended at once".into()));
        };
        session.output = stream::iter([first]).chain(session.output).boxed();
        Ok(session)
    };
    container.cluster.call("read the layer", attempt).await
}

/// Passes tickets to the agent, and its readings back with the logs' size.
async fn relay(
    mut session: ExecSession,
    log: &FollowedLog,
    channels: &mut MeterChannels,
) -> Result<Infallible, Interruption> {
    use Interruption::{Cut, Unreadable};

    let mut requests = channels.requests.clone();
    // After a reconnection the reader in the container has started afresh and knows nothing of the
    // last request, so that is sent again.
    requests.mark_changed();
    let send_requests = async {
        loop {
            requests.changed().await.map_err(|_| Cut)?;
            let request = json_line(&*requests.borrow_and_update());
            log.catch_up().await.map_err(|error| Unreadable(error.to_string()))?;
            session.input.write_all(request.as_bytes()).await.map_err(|_| Cut)?;
        }
    };
    let receive_readings = async {
        let mut lines = LinesCodec::new();
        let mut unread = bytes::BytesMut::new();
        loop {
            let piece = session.output.next().await.ok_or(Cut)?;
            if !piece.is_stderr {
                unread.extend_from_slice(&piece.bytes);
            }
            while let Ok(Some(line)) = lines.decode(&mut unread) {
                let Message { ticket, outcome } =
                    serde_json::from_str(&line).map_err(|error| Unreadable(error.to_string()))?;
                let reading = outcome.map_err(Unreadable)?;
                let logs = log.counter.read().map_err(Unreadable)?;
                channels.send(Sample { ticket, at: Instant::now(), reading: Ok(reading), logs });
            }
        }
    };
    tokio::select! { stop = send_requests => stop, stop = receive_readings => stop }
}
