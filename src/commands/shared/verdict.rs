//! Tells on stderr what stands against a file, as `check` and `apply` both do.

use std::io::Write;

use deploy::plan::Judgement;
use model::diagnostic::{Code, Diagnostic, Effect, merge_alike};
use model::safe_text::plain;

use super::console::{self, PAGE_OF_CODES};
use super::output::Format;

/// With `is_brief`, what the summary's table and counts say is left out, and one cause in many files is
/// told once.
pub fn print_diagnostics(judgement: &Judgement, is_brief: bool) {
    // With `--all-pods`, a pod with no request is among the findings too.
    let is_a_finding = |warning: &Diagnostic| {
        warning.effect == Effect::Warning
            && warning.code == Code::UnsizedPod
            && (is_brief
                || judgement.findings.iter().any(|finding| finding.subject == warning.subject))
    };
    let mut warnings: Vec<_> =
        judgement.warnings.iter().filter(|one| !is_a_finding(one)).cloned().collect();
    let mut findings = judgement.findings.clone();
    if is_brief {
        warnings
            .iter_mut()
            .for_each(|one| one.file = one.file.take().filter(|_| one.line.is_some()));
        findings.retain(|one| !matches!(one.code, Code::Missing | Code::TooLow | Code::FarAbove));
    }
    console::diagnose(&merge_alike(&warnings));
    console::diagnose(&merge_alike(&findings));
}

/// Names the failures and the open doubts, and the flag that would accept those doubts.
pub fn what_is_open(judgement: &Judgement) -> String {
    let codes = judgement.open_codes();
    let names = |effect: Option<Effect>| {
        let chosen =
            codes.iter().filter(|code| effect.is_none_or(|effect| code.effect() == effect));
        Vec::from_iter(chosen.map(ToString::to_string))
    };
    let doubts = names(Some(Effect::Doubt));
    if codes.is_empty() {
        "Nothing is open.".to_owned()
    } else if doubts.is_empty() {
        format!("Still open: {}.", names(None).join(", "))
    } else {
        let all = names(None).join(", ");
        let flag = format!("--accept {}", doubts.join(","));
        format!("Still open: {all}. See {PAGE_OF_CODES}. To take the risk, pass {flag}")
    }
}

/// In GitHub Actions, annotates the file with each finding and each open doubt.
pub fn annotate(judgement: &Judgement, has_a_path: bool, format: Format) -> anyhow::Result<()> {
    if std::env::var_os("GITHUB_ACTIONS").is_none_or(|value| value != "true") {
        return Ok(());
    }
    // Each line keeps its own annotation, so only the doubts that have no line are merged.
    let doubts = judgement.warnings.iter().filter(|one| one.fails_the_check());
    let (on_a_line, others): (Vec<_>, Vec<_>) = doubts.partition(|one| one.line.is_some());
    let merged = merge_alike(others);
    let all = judgement.findings.iter().chain(on_a_line).chain(&merged);
    let annotations: String = all.map(|one| annotation(one, has_a_path)).collect();
    // The runner reads both streams, and JSON or Markdown on stdout must stay clean.
    if format == Format::Table {
        return console::print(&annotations);
    }
    Ok(std::io::stderr().write_all(annotations.as_bytes())?)
}

fn annotation(diagnostic: &Diagnostic, has_a_path: bool) -> String {
    let escaped = |text: &str| plain(text).replace('%', "%25");
    let mut place = String::new();
    if let Some(file) = diagnostic.file.as_ref().filter(|_| has_a_path) {
        let file = escaped(file.trim_start_matches("./")).replace(':', "%3A").replace(',', "%2C");
        place = format!("file={file},line={},", diagnostic.line.unwrap_or(1));
    }
    let level = if diagnostic.fails_the_check() { "error" } else { "warning" };
    format!("::{level} {place}title=layersize::{}\n", escaped(&diagnostic.to_string()))
}
