//! `layersize clean` removes what killed runs left on the engine or in the cluster.

use std::fmt::Display;

use collect::backend::{Leftover, Liveness};
use collect::runtime::block_on;
use futures_util::future::join_all;
use model::safe_text::plain;
use workload::MAX_SERVICES;

use super::Outcome;
use super::shared::connection::{Connection, ConnectionArgs};
use super::shared::console;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also remove what --keep left
    #[arg(long)]
    kept: bool,
    /// Also remove the runs of other hosts, which may still be at work
    #[arg(long)]
    other_hosts: bool,
    /// Look only at this run; a container's or a pod's name holds its run's id
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Only show what would be removed
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    block_on(async {
        match args.connection.connect().await? {
            // Containers hold on to volumes and images, so leftovers are removed one at a time, in
            // order.
            Connection::Docker(engine) => {
                args.sweep(engine.leftovers().await?, 1, async |made| engine.remove(made).await)
                    .await
            }
            Connection::Kubernetes(objects) => {
                args.sweep(objects.leftovers().await?, MAX_SERVICES, async |made| {
                    objects.remove(made).await
                })
                .await
            }
        }
    })
}

impl Args {
    async fn sweep<T: Display, E: Display>(
        &self,
        mut leftovers: Vec<Leftover<T>>,
        at_once: usize,
        remove: impl AsyncFn(&T) -> Result<(), E>,
    ) -> anyhow::Result<Outcome> {
        leftovers.retain(|leftover| self.run.as_ref().is_none_or(|run| *run == leftover.run));
        if leftovers.is_empty() {
            console::note("Nothing to clean");
        }
        let handle = async |leftover: &Leftover<T>| match self.reason_to_leave(leftover) {
            Some(reason) => Ok(format!("left {leftover}: {reason}")),
            None if self.dry_run => Ok(format!("would remove {leftover}")),
            None => match remove(&leftover.item).await {
                Ok(()) => Ok(format!("removed {leftover}")),
                Err(error) => Err(format!("{leftover}: {error}")),
            },
        };
        let mut outcome = Outcome::Fine;
        for batch in leftovers.chunks(at_once) {
            for handled in join_all(batch.iter().map(&handle)).await {
                match handled {
                    Ok(line) => console::print(&(plain(&line) + "\n"))?,
                    Err(cause) => {
                        console::error(&cause);
                        outcome = Outcome::Failed;
                    }
                }
            }
        }
        Ok(outcome)
    }

    fn reason_to_leave<T>(&self, leftover: &Leftover<T>) -> Option<&'static str> {
        match leftover.owner {
            Liveness::Alive => Some("its run is still at work"),
            Liveness::Unknown if !self.other_hosts => {
                Some("it is another host's; --other-hosts removes it")
            }
            _ if leftover.kept && !self.kept => Some("it was kept; --kept removes it"),
            _ => None,
        }
    }
}
