//! `layersize demo` measures a built-in example of two containers.

mod chores;

use std::path::Path;

pub use chores::Chore;

use crate::commands::Outcome;
use crate::commands::shared::connection::Connection;
use crate::commands::shared::measuring::{MeasuringArgs, Origin};
use collect::backend::Bundle;
use collect::backend::docker::Engine;
use collect::backend::tar_header;
use workload::{WorkloadFile, raw};

const WORKLOAD: &str = include_str!("workload.toml");
/// A shell script that does the demo's work, for when our own executable cannot run on the engine.
const CHORES_SCRIPT: &str = include_str!("chores.sh");
const FALLBACK_IMAGE: &str = "busybox:stable";
const LIBRARY_FILES: usize = 16;

#[derive(Debug, clap::Args)]
#[command(mut_args(hide_if_for_a_cluster))]
pub struct Args {
    /// Use this image, which needs a shell, in place of one made from this executable
    #[arg(long)]
    image: Option<String>,
    #[command(flatten)]
    measuring: MeasuringArgs,
}

/// The demo shares its flags with `measure`, but runs only on Docker.
fn hide_if_for_a_cluster(flag: clap::Arg) -> clap::Arg {
    let is_for_a_cluster = flag.get_id() == "on" || flag.get_help_heading() == Some("Kubernetes");
    if is_for_a_cluster { flag.hide(true) } else { flag }
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    args.measuring.execute(Origin::Demo, async |connection| {
        let Connection::Docker(engine) = connection else {
            anyhow::bail!("the demo makes its own image, and so needs Docker: in a cluster, try `layersize run`")
        };
        let (image, launcher, library) =
            match (&args.image, Bundle::of_this_executable(&engine.facts.platform)) {
                (None, Ok(bundle)) => {
                    let (image, launcher) =
                        make_image(engine, &bundle, args.measuring.keeps_containers()).await?;
                    (image, launcher, "/opt/library")
                }
                (image, _) => {
                    let shell = ["sh", "-c", CHORES_SCRIPT, "chores"].map(String::from).into();
                    (image.as_deref().unwrap_or(FALLBACK_IMAGE).to_owned(), shell, "/bin")
                }
            };
        let mut workload: raw::Workload = toml::from_str(&WORKLOAD.replace("LIBRARY", library))?;
        for service in workload.services.values_mut() {
            service.image = image.clone();
            let in_tails = service.tails.iter_mut().flat_map(|tail| &mut tail.steps).flatten();
            let steps = service.steps.iter_mut().chain(in_tails);
            for command in steps.flat_map(|step| &mut step.run).chain(&mut service.idle) {
                if let raw::Command::Argv(words) = command {
                    words.splice(..0, launcher.iter().cloned());
                }
            }
        }
        let file = WorkloadFile::from_raw(workload)?;
        let bindings = file.bind(None, &[])?;
        let services = file.select(&[])?;
        Ok(file.build(&bindings, &services)?)
    })
}

/// Makes an image that holds our executable, and some library files that the demo changes to cause
/// an overlay copy-up. Returns the image's name, and the command that starts one of the demo's
/// tasks in it.
async fn make_image(
    engine: &Engine,
    bundle: &Bundle,
    keep: bool,
) -> anyhow::Result<(String, Vec<String>)> {
    let mut tar = tar::Builder::new(Vec::new());
    bundle.append_to(&mut tar, "bin")?;
    let launcher = [bundle.argv("/bin"), vec!["chore".to_owned()]].concat();
    // The files hold the run's id, so that the image's layer is shared with no other run that might
    // remove it.
    let part = engine.run_id().repeat((1 << 20) / engine.run_id().len());
    for index in 0..LIBRARY_FILES {
        let path = Path::new("opt/library").join(format!("part-{index}"));
        tar.append_data(&mut tar_header(part.len() as u64, 0o644), path, part.as_bytes())?;
    }
    Ok((engine.import("layersize-demo", tar.into_inner()?, keep).await?, launcher))
}
