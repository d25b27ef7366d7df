//! What `measure`, `run` and `demo` all do: connect, measure, clean up, save and print.

mod flags;
pub mod saving;

use std::path::{Path, PathBuf};

use anyhow::Context;

use super::connection::{Connection, ConnectionArgs};
use super::console;
use super::output::OutputArgs;
use super::progress::ProgressDisplay;
use crate::commands::Outcome;
use crate::report::Report;
use collect::backend::docker::Docker;
use collect::backend::kubernetes::Kubernetes;
use collect::measure::measure;
use collect::runtime::Interrupt;
use collect::runtime::block_on;
use flags::EngineArgs;
use model::record::{Record, Subject};
use model::sizing::fill_requests;
use saving::Destination;
use workload::Workload;

/// Where a measurement's workload comes from. Unlike the workload, this is known before connecting.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    File { path: &'a Path, name: &'a str },
    Run,
    Demo,
}

impl<'a> Origin<'a> {
    pub fn workload_name(self) -> &'a str {
        match self {
            Self::File { name, .. } => name,
            Self::Run => "run",
            Self::Demo => "demo",
        }
    }

    fn subject(self) -> Subject {
        Subject::Workload(self.workload_name().to_owned())
    }

    fn file(self) -> Option<&'a Path> {
        if let Self::File { path, .. } = self { Some(path) } else { None }
    }

    fn default_directory(self) -> &'static Path {
        // The demo's services are nobody's pods, so a check of `results/*.json` must not find them.
        Path::new(if matches!(self, Self::Demo) { "results/demo" } else { "results" })
    }
}

#[derive(Debug, clap::Args)]
pub struct MeasuringArgs {
    /// Where to save the result [default: in --out-dir, named by what was measured]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Where results go that --out does not name [default: results; for the demo, results/demo]
    #[arg(long, value_name = "DIR", conflicts_with = "out")]
    out_dir: Option<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

impl MeasuringArgs {
    pub fn keeps_containers(&self) -> bool {
        self.engine.keep
    }

    /// Connects, measures, cleans up, saves the result and prints it. The closure `workload` builds
    /// what to measure, and gets the connection since it may need to list tags or make an image.
    pub fn execute(
        &self,
        origin: Origin<'_>,
        workload: impl AsyncFnOnce(&Connection) -> anyhow::Result<Workload>,
    ) -> anyhow::Result<Outcome> {
        block_on(async {
            let interrupt = Interrupt::listen()?;
            let outcome = self.until_interrupted(&interrupt, origin, workload).await;
            let Some(signal) = interrupt.signal() else { return outcome };
            if let Err(error) = outcome {
                console::error(&format!("{error:#}"));
            }
            Ok(Outcome::Interrupted(signal))
        })
    }

    async fn until_interrupted(
        &self,
        interrupt: &Interrupt,
        origin: Origin<'_>,
        workload: impl AsyncFnOnce(&Connection) -> anyhow::Result<Workload>,
    ) -> anyhow::Result<Outcome> {
        self.engine.require_fit(self.connection.is_for_a_cluster())?;
        self.output.check_writable()?;
        if let Some(path) = &self.out {
            Destination::new(path.clone(), origin.subject())?;
        }
        let connected = interrupt.token.run_until_cancelled(self.connection.connect()).await;
        let connection = connected.context("interrupted")??;
        let measured = self.measure(&connection, interrupt, origin, workload).await;
        // Removing a large container takes long, and CI follows SIGTERM with SIGKILL, so the result
        // is saved before clean-up. If that fails it is saved again afterwards, since the measured
        // containers may have filled the disk.
        let is_saved = measured
            .as_ref()
            .is_ok_and(|(record, destination)| destination.save(record, false).is_ok());
        let cleaned = connection.clean_up().await;
        let outcome = measured.and_then(|(record, destination)| {
            let saved = if is_saved { Ok(()) } else { destination.save(&record, true) };
            let shown = self.show(&record);
            saved.and(shown)
        });
        if let Err(error) = cleaned {
            console::error(&error.to_string());
            return outcome.map(|_| Outcome::Failed);
        }
        outcome
    }

    async fn measure(
        &self,
        connection: &Connection,
        interrupt: &Interrupt,
        origin: Origin<'_>,
        workload: impl AsyncFnOnce(&Connection) -> anyhow::Result<Workload>,
    ) -> anyhow::Result<(Record, Destination)> {
        let token = &interrupt.token;
        let options = self.engine.docker_options();
        let workload =
            token.run_until_cancelled(workload(connection)).await.context("interrupted")??;
        let platform = options.platform.as_ref().map(ToString::to_string);
        let directory = self.out_dir.as_deref().unwrap_or(origin.default_directory());
        let default_path = || directory.join(workload.result_name(platform.as_deref()));
        let path = self.out.clone().unwrap_or_else(default_path);
        let destination = Destination::new(path.clone(), origin.subject())?;
        anyhow::ensure!(!self.output.would_draw_over(&path), "--plot and --out name the same file");
        for service in &workload.services {
            console::note(&format!("{}: {}", service.name, service.image));
        }
        let progress = ProgressDisplay::new();
        let settings = self.engine.settings();
        let mut record = match connection {
            Connection::Docker(engine) => {
                let prepared = Docker::prepare(engine, &workload, &options, &progress);
                let docker = token.run_until_cancelled(prepared).await.context("interrupted")??;
                measure(&docker, &workload, settings, &progress, token).await
            }
            Connection::Kubernetes(objects) => {
                let options = self.engine.kubernetes_options();
                let kubernetes = Kubernetes::prepare(objects, &workload, &options, &progress)?;
                measure(&kubernetes, &workload, settings, &progress, token).await
            }
        };
        fill_requests(&mut record)?;
        destination.link(&mut record, origin.file());
        Ok((record, destination))
    }

    fn show(&self, record: &Record) -> anyhow::Result<Outcome> {
        let mut report = Report::of_one(record)?;
        // Failures go to stderr below, so a terminal need not show them in the report as well.
        report.states_failures = !self.output.is_for_a_terminal();

        let shown = self.output.emit(&report);
        for service in &record.services {
            if let Some(failure) = service.evidence.failure() {
                let output = textwrap::indent(&failure.output, "  | ");
                console::error(format!("{}: {failure}\n{output}", service.name).trim_end());
            }
        }
        if self.engine.keep && !self.connection.is_for_a_cluster() {
            console::note(
                "Containers were kept: `docker ps -a --filter label=layersize.keep=true` lists them",
            );
        }
        shown.map(|()| if record.is_complete() { Outcome::Fine } else { Outcome::Failed })
    }
}
