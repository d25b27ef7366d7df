//! What `measure`, `run` and `demo` all do: connect, measure, clean up, save and print.

mod flags;
pub mod saving;

use std::path::PathBuf;

use anyhow::Context;

use super::connection::{Connection, ConnectionArgs, block_on};
use super::console;
use super::output::OutputArgs;
use super::progress::ProgressDisplay;
use super::signals::Interrupt;
use crate::backend::docker::Docker;
use crate::backend::kubernetes::Kubernetes;
use crate::commands::Outcome;
use crate::gate::Review;
use crate::measure::measure;
use crate::record::Record;
use crate::report::Report;
use crate::sizing::fill_requests;
use crate::workload::Workload;
use flags::EngineArgs;
use saving::{check_destination, save};

#[derive(Debug, clap::Args)]
pub struct MeasuringArgs {
    /// Where to save the result [default: in --out-dir, named by what was measured]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Where results go that --out does not name
    #[arg(long, value_name = "DIR", default_value = "results", conflicts_with = "out")]
    out_dir: PathBuf,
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
        workload: impl AsyncFnOnce(&Connection) -> anyhow::Result<Workload>,
    ) -> anyhow::Result<Outcome> {
        block_on(async {
            let interrupt = Interrupt::listen()?;
            let outcome = self.until_interrupted(&interrupt, workload).await;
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
        workload: impl AsyncFnOnce(&Connection) -> anyhow::Result<Workload>,
    ) -> anyhow::Result<Outcome> {
        self.engine.require_fit(self.connection.is_for_a_cluster())?;
        self.output.check_writable()?;
        self.out.as_deref().map_or(Ok(()), check_destination)?;
        let connected = interrupt.token.run_until_cancelled(self.connection.connect()).await;
        let connection = connected.context("interrupted")??;
        let measured = self.measure(&connection, interrupt, workload).await;
        // Removing a large container takes long, and CI follows SIGTERM with SIGKILL, so the result
        // is saved before clean-up. If that fails it is saved again afterwards, since the measured
        // containers may have filled the disk.
        let is_saved =
            measured.as_ref().is_ok_and(|(record, path)| save(record, path, false).is_ok());
        let cleaned = connection.clean_up().await;
        let outcome = measured.and_then(|(record, path)| {
            let saved = if is_saved { Ok(()) } else { save(&record, &path, true) };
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
        workload: impl AsyncFnOnce(&Connection) -> anyhow::Result<Workload>,
    ) -> anyhow::Result<(Record, PathBuf)> {
        let token = &interrupt.token;
        let options = self.engine.docker_options();
        let workload =
            token.run_until_cancelled(workload(connection)).await.context("interrupted")??;
        let platform = options.platform.as_ref().map(ToString::to_string);
        let path = self
            .out
            .clone()
            .unwrap_or_else(|| self.out_dir.join(workload.result_name(platform.as_deref())));
        check_destination(&path)?;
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
        Ok((record, path))
    }

    fn show(&self, record: &Record) -> anyhow::Result<Outcome> {
        let mut report = Report::new(std::slice::from_ref(record), Review::default())?;
        // Failures go to stderr below, so a terminal need not show them in the report as well.
        report.states_failures = !self.output.is_for_a_terminal();

        let shown = self.output.emit(&report);
        for service in &record.services {
            if let Some(failure) = &service.failure {
                let output = textwrap::indent(&failure.output, "  | ");
                console::error(format!("{}: {failure}\n{output}", service.name).trim_end());
            }
        }
        if self.engine.keep && !self.connection.is_for_a_cluster() {
            console::note(
                "Containers were kept: `docker ps -a --filter label=layersize.keep=true` lists them",
            );
        }
        shown.map(|()| if record.complete { Outcome::Fine } else { Outcome::Failed })
    }
}
