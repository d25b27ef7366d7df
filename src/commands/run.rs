//! `layersize run` measures one command in one image, with no workload file.

use indexmap::IndexMap;
use model::secrets::hide_secrets_in_words;
use workload::raw_pod::{Directory, LocalTree};
use workload::{Assignment, FORMAT, WorkloadFile, escape, raw};

use super::Outcome;
use super::shared::measuring::{MeasuringArgs, Origin};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  layersize run --image python:3.13 --network bridge -- pip install numpy
  layersize run --image example/job:1 --empty-dir /scratch --log -- ./nightly")]
// There is only one pod, so `--jobs` changes nothing.
#[command(mut_arg("jobs", |jobs| jobs.hide(true)))]
pub struct Args {
    /// The image to measure
    #[arg(long)]
    image: String,
    /// Run the image's own entrypoint for this long; COMMAND then replaces only its command
    #[arg(long = "for", value_name = "TIME", conflicts_with_all = ["idle", "timeout"])]
    duration: Option<String>,
    /// The service's name in the result, and its container's in manifests
    #[arg(long, default_value = "main")]
    name: String,
    /// Who to run as
    #[arg(long, short, hide_short_help = true)]
    user: Option<String>,
    /// Where to run
    #[arg(long, short, value_name = "DIR", hide_short_help = true)]
    workdir: Option<String>,
    /// Set an environment variable; its value is never recorded
    #[arg(long, short, value_name = "NAME=VALUE")]
    env: Vec<Assignment>,
    /// The container's memory limit
    #[arg(long, value_name = "SIZE", hide_short_help = true)]
    memory: Option<String>,
    /// A Docker network to join, such as bridge [default: none]
    #[arg(long, value_name = "NAME")]
    network: Option<String>,
    /// A path where the pod mounts an emptyDir; may be repeated
    #[arg(long, value_name = "PATH")]
    empty_dir: Vec<String>,
    /// A path where the pod mounts a persistent volume, which is not charged; may be repeated
    #[arg(long, value_name = "PATH", hide_short_help = true)]
    volume: Vec<String>,
    /// A local tree to show read-only at PATH, which is not charged; may be repeated
    #[arg(long, value_name = "FROM:PATH", value_parser = local_tree, hide_short_help = true)]
    mount: Vec<(String, String)>,
    /// Count the command's output as the container's log, as a Job's is
    #[arg(long, conflicts_with = "duration")]
    log: bool,
    /// The command's time limit [default: 1h]
    #[arg(long, value_name = "TIME", hide_short_help = true)]
    timeout: Option<String>,
    /// What keeps the container alive, split into words [default: tail -f /dev/null]
    #[arg(long, value_name = "COMMAND", hide_short_help = true)]
    idle: Option<String>,
    /// What the worst case is multiplied by [default: 2]
    #[arg(long, value_name = "FACTOR", hide_short_help = true)]
    margin: Option<String>,
    /// The request is a multiple of this [default: 1Gi]
    #[arg(long, value_name = "SIZE", hide_short_help = true)]
    round_to: Option<String>,
    /// For apply and check: the constant in a Python generator
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    constant: Option<String>,
    /// For apply and check: the key under `services:` in a values or Compose file, or a path such as . or .web
    #[arg(long, value_name = "KEY", hide_short_help = true)]
    values_key: Option<String>,
    /// The command and its arguments
    #[arg(last = true)]
    command: Vec<String>,
    #[command(flatten)]
    measuring: MeasuringArgs,
}

fn local_tree(text: &str) -> Result<(String, String), &'static str> {
    let (from, path) =
        text.rsplit_once(':').ok_or("expected FROM:PATH, such as ./site:/srv/site")?;
    Ok((from.to_owned(), path.to_owned()))
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    anyhow::ensure!(
        args.duration.is_some() || !args.command.is_empty(),
        "give a command after --, or --for TIME to run the image's own"
    );
    let file = WorkloadFile::from_raw(raw::Workload {
        format: FORMAT,
        name: Origin::Run.workload_name().to_owned(),
        // The image is given as a workload variable, since variables go into the result's file
        // name.
        vars: IndexMap::from([("image".to_owned(), raw::Var::Default(args.image.clone()))]),
        policy: raw::Policy {
            margin: args.margin.clone().map(raw::Scalar::Text),
            round_to: args.round_to.clone().map(raw::Scalar::Text),
            limit: None,
            maximum: None,
        },
        services: IndexMap::from([(args.name.clone(), args.service()?)]),
        ..Default::default()
    })?;
    let bindings = file.bind(None, &[])?;
    let services = file.select(&[])?;
    let mut workload = file.build(&bindings, &services)?;
    // A hash of the invocation goes into the result's file name, so that another command in the
    // same image does not overwrite this result.
    let invocation = workload.hash.trim_start_matches("sha256:")[..8].to_owned();
    workload.variables.insert("invocation".to_owned(), invocation);
    args.measuring.execute(Origin::Run, async |_| Ok(workload))
}

impl Args {
    fn service(&self) -> anyhow::Result<raw::Service> {
        let literal = |words: &[String]| words.iter().map(|word| escape(word)).collect::<Vec<_>>();
        let private =
            |paths: &[String]| literal(paths).into_iter().map(Directory::Private).collect();
        let mounts = self
            .mount
            .iter()
            .map(|(from, path)| LocalTree { from: from.clone(), path: escape(path) });
        let idle = self.idle.as_deref().map(|idle| {
            shlex::split(idle).ok_or_else(|| anyhow::anyhow!("--idle has an unclosed quote"))
        });
        // The words are joined without quotes, so that a value from --env can still be found in the
        // text and hidden.
        let command = escape(&hide_secrets_in_words(&self.command).join(" "));
        let mut service = raw::Service {
            image: "{{image}}".to_owned(),
            user: self.user.as_deref().map(escape),
            workdir: self.workdir.as_deref().map(escape),
            env: self.env.iter().map(|env| (env.name.clone(), escape(&env.value))).collect(),
            memory: self.memory.clone().map(raw::Scalar::Text),
            network: self.network.clone().map(raw::Network::Named),
            idle: idle.transpose()?.map(|words| raw::Command::Argv(literal(&words))),
            empty_dirs: private(&self.empty_dir),
            volumes: private(&self.volume),
            mounts: mounts.collect(),
            constant: self.constant.clone(),
            values_key: self.values_key.clone(),
            ..Default::default()
        };
        let mut step =
            raw::Step { timeout: self.timeout.clone(), log: self.log, ..Default::default() };
        if let Some(duration) = &self.duration {
            service.action =
                Some(format!("{} for {duration}", format!("entrypoint {command}").trim_end()));
            service.entrypoint = true;
            if !self.command.is_empty() {
                service.args = Some(literal(&self.command));
            }
            step.name = "entrypoint".to_owned();
            step.wait = Some(duration.clone());
        } else {
            service.action = Some(command);
            step.name = "command".to_owned();
            step.run = Some(raw::Command::Argv(literal(&self.command)));
        }
        Ok(raw::Service { steps: vec![step], ..service })
    }
}
