//! `layersize clean`

use super::Outcome;
use super::shared::connection::{ConnectionArgs, block_on};
use super::shared::console;
use crate::backend::docker::{Leftover, Liveness};
use crate::report::plain;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also remove what --keep left
    #[arg(long)]
    kept: bool,
    /// Also remove the runs of other hosts, which may still be at work
    #[arg(long)]
    other_hosts: bool,
    /// Look only at this run; a container's name holds its run's id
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
        let engine = args.connection.connect().await?;
        let mut leftovers = engine.leftovers().await?;
        leftovers.retain(|leftover| args.run.as_ref().is_none_or(|run| *run == leftover.run));
        if leftovers.is_empty() {
            console::note("Nothing to clean");
        }
        let mut outcome = Outcome::Fine;
        for leftover in &leftovers {
            let line = match args.reason_to_leave(leftover) {
                Some(reason) => format!("left {leftover}: {reason}"),
                None if args.dry_run => format!("would remove {leftover}"),
                None => match engine.remove(leftover).await {
                    Ok(()) => format!("removed {leftover}"),
                    Err(error) => {
                        console::error(&format!("{leftover}: {error}"));
                        outcome = Outcome::Failed;
                        continue;
                    }
                },
            };
            console::print(&(plain(&line) + "\n"))?;
        }
        Ok(outcome)
    })
}

impl Args {
    fn reason_to_leave(&self, leftover: &Leftover) -> Option<&'static str> {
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
