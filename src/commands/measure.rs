//! `layersize measure` runs what a workload file describes, and saves and prints how much it wrote.

use super::Outcome;
use super::shared::connection::Connection;
use super::shared::measuring::{MeasuringArgs, Origin};
use super::shared::variables::WorkloadArgs;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  layersize measure layersize.toml
  layersize measure workload.toml --pin 67338a15 --set kind=agent_corpus --service agent
  layersize measure workload.toml --pin 67338a15 --format markdown --plot usage.svg
  layersize measure workload.toml --on kubernetes --namespace sizing")]
pub struct Args {
    #[command(flatten)]
    workload: WorkloadArgs,
    /// Measure only this service, with the rest of its pod; may be repeated
    #[arg(long, value_name = "NAME")]
    service: Vec<String>,
    #[command(flatten)]
    measuring: MeasuringArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let (file, mut bindings) = args.workload.load()?;
    let services = file.select(&args.service)?;
    file.require_values(&bindings)?;
    let origin = Origin::File { path: &args.workload.workload, name: file.name() };
    args.measuring.execute(origin, async |connection| {
        let open = file.open_variables(&bindings);
        if !open.is_empty() {
            match connection {
                Connection::Docker(engine) => {
                    bindings = file.resolve(&bindings, &services, &engine.tags().await?)?
                }
                Connection::Kubernetes(_) => {
                    anyhow::bail!(
                        "a cluster has no local tags to complete an image's name from: pass {}",
                        open.join(" and ")
                    )
                }
            }
        }
        Ok(file.build(&bindings, &services)?)
    })
}
