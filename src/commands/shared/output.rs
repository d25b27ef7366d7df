//! The flags `--format`, `--details` and `--plot`, and the printing that they control.

use std::path::{Path, PathBuf};

use model::files::{Text, check_writable, has_content, is_same_destination, write_atomically};
use units::Bytes;

use super::console::{self, PAGE_OF_CODES};
use crate::report::{Document, Report, is_plot};

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Markdown,
    Json,
}

/// The output formats of a report: those of every other table, and a pull request's description.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum ReportFormat {
    #[default]
    Table,
    Markdown,
    Json,
    /// A description for a pull request, in Markdown, to post as it is
    PullRequest,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// What to print on stdout
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    /// Also show the sums, steps, directories and node capacity
    #[arg(long)]
    details: bool,
    /// Also draw usage over time
    #[arg(long, value_name = "FILE.svg", value_parser = svg_path)]
    plot: Option<PathBuf>,
}

/// Accepts only a path that ends in `.svg`, so that a slip such as `--plot results/*.json` cannot
/// overwrite a result.
fn svg_path(text: &str) -> Result<PathBuf, &'static str> {
    let is_svg = text.to_lowercase().ends_with(".svg");
    if is_svg { Ok(text.into()) } else { Err("a plot is SVG, so its name must end in .svg") }
}

impl Format {
    pub fn print(self, document: &Document, json: &str, details: bool) -> anyhow::Result<()> {
        match self {
            Self::Table => console::print(&document.to_terminal(console::terminal_style(details))),
            Self::Markdown => console::print(&document.to_markdown()),
            Self::Json => console::print(json),
        }
    }
}

impl OutputArgs {
    pub fn check_writable(&self) -> anyhow::Result<()> {
        let Some(path) = &self.plot else { return Ok(()) };
        check_writable(path)?;
        let is_ours = || Text::read(path, Bytes::mib(64)).is_ok_and(|text| is_plot(&text.content));
        anyhow::ensure!(
            !has_content(path) || is_ours(),
            "--plot would overwrite {}, which is not a plot of ours",
            path.display()
        );
        Ok(())
    }

    pub fn would_draw_over(&self, path: &Path) -> bool {
        self.plot.as_ref().is_some_and(|plot| is_same_destination(plot, path))
    }

    /// Says whether the report is for a terminal, where stdout is most likely the same screen or
    /// log as stderr.
    pub fn is_for_a_terminal(&self) -> bool {
        matches!(self.format, ReportFormat::Table)
    }

    pub fn is_for_a_pull_request(&self) -> bool {
        matches!(self.format, ReportFormat::PullRequest)
    }

    pub fn emit(&self, report: &Report) -> anyhow::Result<()> {
        console::print(&match self.format {
            ReportFormat::Table => {
                report.document()?.to_terminal(console::terminal_style(self.details))
            }
            ReportFormat::Markdown => report.document()?.to_markdown(),
            ReportFormat::PullRequest => report.pull_request()?.to_markdown(),
            ReportFormat::Json => report.to_json(),
        })?;
        let warnings = report.shared_warnings();
        console::diagnose(&warnings);
        if warnings.iter().any(|one| one.is_doubt() && one.fails_the_check()) {
            console::note(&format!("An open doubt fails check and apply. See {PAGE_OF_CODES}."));
        }
        if let Some(path) = &self.plot {
            write_atomically(path, report.to_svg().as_bytes())?;
            console::note(&format!("Drew {}", path.display()));
        }
        Ok(())
    }
}
