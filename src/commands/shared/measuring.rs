//! What `measure`, `run` and `demo` all do: connect, measure, clean up, save and print.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::connection::{ConnectionArgs, block_on};
use super::console;
use super::output::OutputArgs;
use super::progress::Progress;
use super::signals::Interrupt;
use crate::commands::Outcome;
use crate::engine::{Engine, Platform};
use crate::files::{check_writable, write_atomically};
use crate::measure::{Options, ProbeChoice, Run};
use crate::record::{ProbeKind, Record, incomplete_path};
use crate::report::Report;
use crate::sizing::fill_requests;
use crate::units::Bytes;
use crate::workload::Workload;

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

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Engine")]
struct EngineArgs {
    /// How many services run at once
    #[arg(long, short, value_name = "N", default_value = "4")]
    jobs: NonZeroUsize,
    /// Leave the measured containers for a look; `clean --kept` removes them
    #[arg(long)]
    keep: bool,
    /// Measure images of this platform, such as linux/amd64, under emulation if need be
    #[arg(long, value_name = "OS/ARCH")]
    platform: Option<Platform>,
    /// Stop a service that grows past this
    #[arg(long, value_name = "SIZE", default_value = "100Gi")]
    max_size: Bytes,
    /// Stop a service when the engine's disk has less than this free
    #[arg(long, value_name = "SIZE", default_value = "1Gi")]
    min_free: Bytes,
    /// How to read the layer
    #[arg(long, value_enum, default_value_t)]
    probe: Probe,
    /// An image with sh and du, for when the du probe cannot use the measured one
    #[arg(long, value_name = "IMAGE")]
    helper_image: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Probe {
    /// The first of the others that works
    #[default]
    Auto,
    /// From this process; needs root on the engine's host
    Direct,
    /// From this executable, in a helper container
    Helper,
    /// From du, in a helper container
    Du,
    /// Not at all: size on Docker's SizeRw
    SizeRw,
}

impl EngineArgs {
    fn options(&self) -> Options {
        Options {
            jobs: self.jobs.get().min(crate::workload::MAX_SERVICES),
            keep: self.keep,
            platform: self.platform.clone(),
            probe: match self.probe {
                Probe::Auto => ProbeChoice::Auto,
                Probe::Direct => ProbeChoice::Only(ProbeKind::Direct),
                Probe::Helper => ProbeChoice::Only(ProbeKind::Helper),
                Probe::Du => ProbeChoice::Only(ProbeKind::Du),
                Probe::SizeRw => ProbeChoice::SizeRwOnly,
            },
            helper_image: self.helper_image.clone(),
            max_size: self.max_size,
            min_free: self.min_free,
        }
    }
}

impl MeasuringArgs {
    pub fn keeps_containers(&self) -> bool {
        self.engine.keep
    }

    /// `workload` may ask the engine for tags, or make an image there.
    pub fn execute(
        &self,
        workload: impl AsyncFnOnce(&Engine) -> anyhow::Result<Workload>,
    ) -> anyhow::Result<Outcome> {
        block_on(async {
            let interrupt = Interrupt::listen()?;
            let outcome = self.until_interrupted(&interrupt, workload).await;
            let Some(signal) = interrupt.signal() else { return outcome };
            outcome.err().inspect(|error| console::error(&format!("{error:#}")));
            Ok(Outcome::Interrupted(signal))
        })
    }

    async fn until_interrupted(
        &self,
        interrupt: &Interrupt,
        workload: impl AsyncFnOnce(&Engine) -> anyhow::Result<Workload>,
    ) -> anyhow::Result<Outcome> {
        self.output.check_writable()?;
        self.out.as_deref().map_or(Ok(()), check_replaceable)?;
        let connected = interrupt.token.run_until_cancelled(self.connection.connect()).await;
        let engine = connected.context("interrupted")??;
        let measured = self.measure(&engine, interrupt, workload).await;
        // On a disk that the workload has filled, there is room for the result only after this.
        let cleaned = engine.clean_up().await;
        let outcome = measured.and_then(|(record, path)| self.save_and_show(record, &path));
        if let Err(error) = cleaned {
            console::error(&format!("{error}. Run `layersize clean` when the engine is well"));
            return outcome.map(|_| Outcome::Failed);
        }
        outcome
    }

    async fn measure(
        &self,
        engine: &Engine,
        interrupt: &Interrupt,
        workload: impl AsyncFnOnce(&Engine) -> anyhow::Result<Workload>,
    ) -> anyhow::Result<(Record, PathBuf)> {
        let (token, options) = (&interrupt.token, self.engine.options());
        let workload =
            token.run_until_cancelled(workload(engine)).await.context("interrupted")??;
        let platform = options.platform.as_ref().map(ToString::to_string);
        let path = self
            .out
            .clone()
            .unwrap_or_else(|| self.out_dir.join(workload.result_name(platform.as_deref())));
        check_writable(&path)?;
        for service in &workload.services {
            console::note(&format!("{}: {}", service.name, service.image));
        }
        let progress = Progress::new();
        let prepared =
            token.run_until_cancelled(Run::prepare(engine, &workload, &options, &progress)).await;
        let record = prepared.context("interrupted")??.measure(token).await;
        Ok((record, path))
    }

    fn save_and_show(&self, mut record: Record, path: &Path) -> anyhow::Result<Outcome> {
        fill_requests(&mut record)?;
        let report = Report::new(std::slice::from_ref(&record))?;
        let destination = if record.complete { path.to_owned() } else { incomplete_path(path) };
        let saved = save(&destination, &report.to_json());
        let shown = self.output.emit(&report);
        for service in &record.services {
            if let Some(failure) = &service.failure {
                let output = textwrap::indent(&failure.output, "  | ");
                console::error(format!("{}: {failure}\n{output}", service.name).trim_end());
            }
        }
        if self.engine.keep {
            console::note(
                "Containers were kept: `docker ps -a --filter label=layersize.keep=true` lists them",
            );
        }
        saved?;
        console::note(&format!("Saved {}", destination.display()));
        // An earlier try's failure would otherwise fail every `results/*.json` from now on.
        let superseded = incomplete_path(path);
        if record.complete
            && Record::load(&superseded).is_ok()
            && std::fs::remove_file(&superseded).is_ok()
        {
            console::note(&format!("Removed {}, which it supersedes", superseded.display()));
        }
        shown.map(|()| if record.complete { Outcome::Fine } else { Outcome::Failed })
    }
}

/// `--out` may replace a result, but a slip must not replace a workload or a source file.
fn check_replaceable(path: &Path) -> anyhow::Result<()> {
    let is_source = ["toml", "py", "yaml", "yml"]
        .iter()
        .any(|kind| path.extension().is_some_and(|e| e == *kind));
    if is_source && path.exists() {
        bail!("--out would overwrite {}: a result is JSON, so name a .json file", path.display());
    }
    Ok(check_writable(path)?)
}

/// Hours of measuring are not given up for one unwritable path.
fn save(path: &Path, json: &str) -> anyhow::Result<()> {
    write_atomically(path, json.as_bytes()).map_err(|error| {
        let spare = std::env::temp_dir().join(format!("layersize-{:08x}.json", fastrand::u32(..)));
        match write_atomically(&spare, json.as_bytes()) {
            Ok(()) => anyhow::anyhow!("{error}. The result is in {} instead", spare.display()),
            Err(_) => error.into(),
        }
    })
}
