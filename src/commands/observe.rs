//! `layersize observe` sizes requests from running pods, by the kubelets' or Prometheus's figures,
//! or from the containers of a Docker engine.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use collect::backend::ProgressListener;
use collect::backend::docker::Engine;
use collect::observe::engine::{EngineWatch, WatchOptions, run_command};
use collect::observe::{Address, Headers, HistoryRequest, Observation, Prometheus, Watch};
use collect::runtime::{Interrupt, block_on};
use model::record::{ProbeKind, Record, Subject};
use model::sizing::fill_requests;
use units::{Life, Span};
use workload::{Bindings, Workload, WorkloadFile, adopt_workload};

use super::Outcome;
use super::shared::connection::{BackendKind, Connection};
use super::shared::console;
use super::shared::measuring::saving::Destination;
use super::shared::output::OutputArgs;
use super::shared::progress::ProgressDisplay;
use super::shared::results::PolicyArgs;
use super::shared::scope::ScopeArgs;
use crate::report::Report;

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true), after_help = "\
Examples:
  layersize observe -n evals --for 25h --out seen.json
  layersize observe -n evals --prometheus svc/monitoring/prometheus:9090
  layersize observe --on docker --out seen.json -- inspect eval task.py --limit 20
  layersize apply seen.json --to app.yaml")]
pub struct Args {
    /// With --on docker: run this, and watch the containers that start meanwhile
    #[arg(last = true, group = "source")]
    command: Vec<OsString>,
    /// What to watch
    #[arg(
        long,
        value_enum,
        default_value = "kubernetes",
        hide_possible_values = true,
        value_name = "kubernetes|docker"
    )]
    on: BackendKind,
    /// Watch for this long; an interrupt saves what was seen
    #[arg(long = "for", value_name = "TIME", group = "source")]
    time: Option<Span>,
    /// With --for: the time between two readings of a node [default: 10s]
    #[arg(long, value_name = "TIME", conflicts_with_all = ["prometheus", "command"], hide_short_help = true)]
    interval: Option<Span>,
    /// Read history from Prometheus, at a URL or at svc/NAMESPACE/NAME:PORT
    #[arg(long, value_name = "ADDRESS", group = "source")]
    prometheus: Option<String>,
    /// With --prometheus: how far back to read [default: 14d]
    #[arg(long, value_name = "TIME", conflicts_with = "time")]
    since: Option<Life>,
    /// With --prometheus: the metric of a pod's total [default: that of any known exporter]
    #[arg(long, value_name = "NAME", conflicts_with = "time", hide_short_help = true)]
    metric: Option<String>,
    /// With --prometheus: send this header; may be repeated
    // clap would quote a value that it refuses, and a header may hold a secret, so this flag is
    // validated later.
    #[arg(
        long,
        value_name = "NAME: VALUE",
        env = "LAYERSIZE_PROMETHEUS_HEADER",
        hide_env_values = true,
        hide_short_help = true
    )]
    header: Vec<String>,
    /// Group by this label or annotation [default: the top owner, or the Compose service]
    #[arg(long, value_name = "LABEL")]
    group_by: Option<String>,
    /// Take the services' names, the policy and the node from this workload file
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    workload: Option<PathBuf>,
    /// With --on docker: how to read the layers [default: directly if we can]
    #[arg(long, value_enum, hide_short_help = true)]
    probe: Option<ProbeFlag>,
    /// With --on docker: a static Linux build of this version, to run in the helper in place of our own
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    agent: Option<PathBuf>,
    #[command(flatten)]
    policy: PolicyArgs,
    /// Where to save the result [default: in results/, named by the time]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum ProbeFlag {
    Direct,
    Helper,
}

/// A kubelet measures containers' writable layers this often, so asking it more often shows nothing
/// new.
const KUBELETS_INTERVAL: Span = Span::seconds(10);
/// How far back Prometheus is read unless `--since` is given. By default it keeps 15 days, so this
/// is nearly all that it has.
const TWO_WEEKS: Span = Span::seconds(14 * 86_400);

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    // Watching may take days, so every flag and output path is checked before it starts.
    args.require_flags_of_its_source()?;
    let workload = args.load_workload()?;
    let path = args.out.clone().unwrap_or_else(|| {
        format!("results/observed-{}.json", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ"))
            .into()
    });
    let destination = Destination::new(path.clone(), Subject::RunningPods)?;
    args.output.check_writable()?;
    ensure!(!args.output.would_draw_over(&path), "--plot and --out name the same file");

    block_on(async {
        let interrupt = Interrupt::listen()?;
        let (observation, aftermath) = match args.on {
            BackendKind::Docker => args.watch_the_engine(&interrupt).await?,
            BackendKind::Kubernetes => (args.observe(&interrupt).await, Ok(())),
        };
        let outcome = observation.and_then(|observation| {
            let mut record = args.size(observation, workload.as_ref())?;
            // Following the workload file later would undo these two flags.
            let follows_its_policy = !args.policy.are_given();
            destination.link(&mut record, args.workload.as_deref().filter(|_| follows_its_policy));
            let saved = destination.save(&record, true);
            let report = Report::of_one(&record)?;
            saved.and(args.output.emit(&report))
        });
        let outcome = match (outcome, aftermath) {
            (Err(first), Err(last)) => {
                console::error(&format!("{first:#}"));
                Err(last)
            }
            (first, last) => first.and(last),
        };
        let Some(signal) = interrupt.signal() else { return outcome.map(|()| Outcome::Fine) };
        if let Err(error) = outcome {
            console::error(&format!("{error:#}"));
        }
        Ok(Outcome::Interrupted(signal))
    })
}

impl Args {
    fn require_flags_of_its_source(&self) -> anyhow::Result<()> {
        let ScopeArgs { namespace, all_namespaces, node, context, .. } = &self.scope;
        let of_a_cluster = [
            ("--namespace", namespace.is_some()),
            ("--all-namespaces", *all_namespaces),
            ("--node", node.is_some()),
            ("--context", context.is_some()),
            ("--interval", self.interval.is_some()),
            ("--prometheus", self.prometheus.is_some()),
            ("--since", self.since.is_some()),
            ("--metric", self.metric.is_some()),
        ];
        let of_an_engine = [
            ("a command", !self.command.is_empty()),
            ("--probe", self.probe.is_some()),
            ("--agent", self.agent.is_some()),
        ];
        let (foreign, other) = match self.on {
            BackendKind::Docker => (&of_a_cluster[..], "kubernetes"),
            BackendKind::Kubernetes => (&of_an_engine[..], "docker"),
        };
        match foreign.iter().find(|(_, is_given)| *is_given) {
            Some((flag, _)) => Err(anyhow!("{flag} needs --on {other}")),
            None => Ok(()),
        }
    }

    /// Returns what was seen, and whether the command and the clean-up went well. What was seen is
    /// worth saving even if they did not.
    async fn watch_the_engine(
        &self,
        interrupt: &Interrupt,
    ) -> anyhow::Result<(anyhow::Result<Observation>, anyhow::Result<()>)> {
        let engine = Engine::connect(self.scope.engine_timeout.duration()).await?;
        let mut of_the_command = Ok(());
        let observation = async {
            let options = WatchOptions {
                selector: self.scope.selector.clone(),
                group_by: self.group_by.clone(),
                probe: self.probe.map(|flag| match flag {
                    ProbeFlag::Direct => ProbeKind::Direct,
                    ProbeFlag::Helper => ProbeKind::Helper,
                }),
                agent: self.agent.clone(),
            };
            let starting = EngineWatch::start(&engine, options, interrupt.token.clone());
            let mut watch =
                interrupt.token.run_until_cancelled(starting).await.context("interrupted")??;
            if let [program, arguments @ ..] = &self.command[..] {
                watch.note_running_containers().await?;
                let name = program.display();
                let status = watch
                    .run_until(run_command(program, arguments))
                    .await
                    .with_context(|| format!("cannot run {name}"))?;
                if !status.success() && interrupt.signal().is_none() {
                    of_the_command = Err(anyhow!(
                        "{name} failed ({status}), so some of its work may be missing"
                    ));
                }
            } else if let Some(time) = self.time {
                watch.take_running_containers().await?;
                console::note(&format!("Watching the engine's containers for {time}"));
                watch.run_for(time).await;
            }
            let mut observation = watch.finish().await?;
            if of_the_command.is_err() {
                observation.note_that_the_command_failed();
            }
            Ok(observation)
        };
        let observation = observation.await;
        Ok((observation, of_the_command.and(Connection::Docker(engine).clean_up().await)))
    }

    fn load_workload(&self) -> anyhow::Result<Option<Workload>> {
        let Some(path) = &self.workload else { return Ok(None) };
        Ok(Some(WorkloadFile::load(path)?.preview(&Bindings::default())?))
    }

    async fn observe(&self, interrupt: &Interrupt) -> anyhow::Result<Observation> {
        if let Some(address) = &self.prometheus {
            let history = self.read_history(address.parse()?);
            return interrupt.token.run_until_cancelled(history).await.context("interrupted")?;
        }
        let time = self.time.context("pass --for or --prometheus")?;
        let connected = interrupt.token.run_until_cancelled(self.scope.connect()).await;
        let (cluster, scope) = connected.context("interrupted")??;
        let progress = ProgressDisplay::new();
        let mut watch = Watch::new(&cluster, &scope, self.group_by.as_deref(), time);
        let interval = self.interval.unwrap_or(KUBELETS_INTERVAL);
        let watching = watch.run(interval, |status| progress.status("watching", status));
        interrupt.token.run_until_cancelled(watching).await.transpose()?;
        Ok(watch.finish())
    }

    async fn read_history(&self, address: Address) -> anyhow::Result<Observation> {
        let headers = Headers::parse(&self.header)?;
        let (prometheus, scope) = match address {
            Address::Url(url) => {
                let timeout = self.scope.engine_timeout.duration();
                (Prometheus::at_url(url, headers, timeout)?, self.scope.as_given())
            }
            Address::Service(path) => {
                let (cluster, scope) = self.scope.connect().await?;
                (Prometheus::through(cluster, path, headers)?, scope)
            }
        };
        let since = self.since.map_or(TWO_WEEKS, |since| since.0);
        console::note(&format!("Reading the last {since} of the pods {scope}"));
        let metric = self.metric.as_deref();
        let request =
            HistoryRequest { scope: &scope, since, metric, group_by: self.group_by.as_deref() };
        let observation = request.read(&prometheus).await?;
        let about = &observation.about;
        console::note(&format!("Read {}, grouped by {}", about.source, about.grouped_by));
        Ok(observation)
    }

    fn size(&self, seen: Observation, workload: Option<&Workload>) -> anyhow::Result<Record> {
        let mut record = seen.into_record()?;
        match workload {
            Some(workload) => adopt_workload(&mut record, workload, &Default::default())?,
            None => fill_requests(&mut record)?,
        }
        self.policy.size_again(&mut record)?;
        Ok(record)
    }
}
