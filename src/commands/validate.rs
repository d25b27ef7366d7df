//! `layersize validate` checks a workload file without running anything.

use model::safe_text::plain;

use super::Outcome;
use super::shared::console;
use super::shared::variables::WorkloadArgs;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Prints each service and its image, separated by a tab. A variable with no value stays as {{name}}.")]
pub struct Args {
    #[command(flatten)]
    workload: WorkloadArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let (file, bindings) = args.workload.load()?;
    for service in file.preview(&bindings)?.services {
        console::print(&format!("{}\t{}\n", plain(&service.name), service.image))?;
    }
    console::note(&format!("{} is valid", args.workload.workload.display()));
    Ok(Outcome::Fine)
}
