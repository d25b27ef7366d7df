//! Writes to stdout and stderr. Neither a closed pipe nor a hung-up terminal may stop a clean-up.

use std::env;
use std::io::{self, ErrorKind, IsTerminal, Write};

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use anyhow::Context;
use model::diagnostic::{Diagnostic, Effect};
use model::safe_text::plain_lines;
use tracing_subscriber::Registry;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use crate::report::TerminalStyle;

/// The page of the manual to which the line after an open doubt points.
pub const PAGE_OF_CODES: &str = "layersize's docs/codes.md";

/// Writes `text` to stdout. A closed pipe is no error: its reader, such as `head`, has seen enough.
pub fn print(text: &str) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to stdout"),
    }
}

pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", plain_lines(text));
}

pub fn warn(text: &str) {
    labelled("warning", "33", text);
}

pub fn warn_of(all: impl IntoIterator<Item = impl ToString>) {
    for warning in all {
        warn(&warning.to_string());
    }
}

pub fn diagnose(all: &[Diagnostic]) {
    for one in all {
        let (label, colour) = match one.effect {
            Effect::Warning => ("warning", "33"),
            Effect::Doubt if one.acceptance.is_some() => ("accepted", "33"),
            Effect::Doubt => ("doubt", "31"),
            Effect::Failure => ("error", "31"),
        };
        let place = one.file.as_ref().zip(one.line).map(|(file, line)| format!("{file}:{line}: "));
        labelled(label, colour, &format!("{}{one}", place.unwrap_or_default()));
    }
}

pub fn error(text: &str) {
    labelled("error", "31", text);
}

fn labelled(label: &str, colour: &str, text: &str) {
    let label = if is_coloured(&io::stderr()) {
        format!("\x1b[1;{colour}m{label}\x1b[0m")
    } else {
        label.to_owned()
    };
    let _ = writeln!(io::stderr(), "{label}: {}", plain_lines(text));
}

fn is_coloured(stream: &impl RawStream) -> bool {
    stream.is_terminal() && AutoStream::choice(stream) != ColorChoice::Never
}

/// Says whether progress may be redrawn in place on stderr. It may not in CI, since some runners
/// give a job a terminal and then keep every redraw in the log.
pub fn can_redraw() -> bool {
    io::stderr().is_terminal()
        && env::var_os("TERM").is_none_or(|term| term != "dumb")
        && env::var_os("CI").is_none_or(|value| value.is_empty())
}

pub fn terminal_style(details: bool) -> TerminalStyle {
    let columns = env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let width = columns
        .or_else(|| rustix::termios::tcgetwinsize(io::stdout()).ok().map(|size| size.ws_col));
    TerminalStyle {
        width: width.filter(|width| *width > 0),
        bold: is_coloured(&io::stdout()),
        details,
    }
}

/// Turns on the debug log of `--verbose`. It takes only our own events, since a library's might
/// hold a request's body, and a secret in it.
pub fn log_verbosely() {
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), tracing::Level::DEBUG);
    let layer = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
    let layer =
        layer.with_timer(tracing_subscriber::fmt::time::uptime()).log_internal_errors(false);
    let _ = tracing::subscriber::set_global_default(Registry::default().with(layer).with(ours));
}
