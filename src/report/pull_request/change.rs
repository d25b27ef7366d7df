//! What the pull request changes, or that it changes nothing.

use deploy::plan::{Comparison, EditForecast, Setting, SettingChange};
use model::sizing::Largest;
use units::Quantity;

use crate::report::Report;
use crate::report::document::{Block, Table, cell};
use crate::report::verdicts::{request_cell, verdict_cell};

/// One request, limit or `sizeLimit`, with its value before and after the pull request.
struct SettingRow {
    name: String,
    service: String,
    setting: Setting,
    old: String,
    new: String,
    is_changed: bool,
    /// The verdict on the old value, if it fails.
    failure: String,
}

pub fn changes_anything(report: &Report) -> bool {
    rows(report).iter().any(|row| row.is_changed)
}

/// Returns each setting. The old values come from the `--against` file where there is one, and
/// otherwise from the baseline results.
fn rows(report: &Report) -> Vec<SettingRow> {
    let comparisons = &report.review.judgement.comparisons;
    let after = match &report.review.forecast {
        Some(EditForecast::Made { after, .. }) => &after[..],
        _ => &[],
    };
    let has_several_files = comparisons.iter().any(|one| one.file != comparisons[0].file);
    let mut rows = Vec::new();
    for (index, comparison) in comparisons.iter().enumerate() {
        let is_left_alone = after
            .get(index)
            .is_some_and(|after| !after.verdict.passes() && after.current == comparison.current);
        for mut row in rows_in_file(comparison) {
            if is_left_alone && row.is_changed {
                (row.new, row.is_changed) =
                    (format!("stays {}; it needs {}", row.old, row.new), false);
            }
            if has_several_files {
                row.name.clone_from(&comparison.file);
            }
            rows.push(row);
        }
    }
    if rows.is_empty() {
        rows.extend(report.requests.iter().map(|largest| row_since_baseline(largest, report)));
    }
    rows
}

/// Returns the table of old and new values.
pub fn blocks(report: &Report) -> Vec<Block> {
    let rows = rows(report);
    let mut blocks = Vec::new();
    if rows.iter().all(|row| !row.is_changed) {
        blocks.push(Block::Paragraph("Nothing changes: each request is enough already.".into()));
    }
    let has_only_requests = rows.iter().all(|row| row.setting == Setting::Request);
    let mut table =
        Table::new(&["In the file", "Service", "Setting", ">Before", ">After", "Verdict before"]);
    for SettingRow { name, service, setting, old, new, failure, .. } in rows {
        let setting = if has_only_requests { "" } else { setting.name() };
        table.push([name, service, setting.to_owned(), old, new, failure]);
    }
    blocks.push(Block::Verdicts(table.without_empty_columns()));
    let word_on_limits = if report.records.iter().any(|record| record.policy.limit.is_some()) {
        "The policy also asks for a limit. A pod that passes it is evicted even on an empty node."
    } else {
        "No storage limit is added, since a limit evicts a pod even on an empty node."
    };
    blocks.push(Block::Paragraph(word_on_limits.to_owned()));
    blocks
}

/// Returns the rows for what a plain `apply` would do to one container's settings.
fn rows_in_file(comparison: &Comparison) -> Vec<SettingRow> {
    let row = |change: &SettingChange| {
        let wanted = Quantity(change.wanted);
        let new = match change.old.as_ref().filter(|_| !change.is_written) {
            Some(old) if old.bytes > wanted.0 && change.may_advise_lowering => {
                format!("stays {old}; {wanted} would do")
            }
            Some(old) => format!("stays {old}"),
            None => wanted.to_string(),
        };
        SettingRow {
            name: change.name.clone(),
            service: comparison.service.clone(),
            setting: change.setting,
            is_changed: change.is_written,
            old: change.old.as_ref().map_or("none".to_owned(), ToString::to_string),
            new,
            failure: String::new(),
        }
    };
    let mut rows: Vec<_> = comparison.changes.iter().map(row).collect();
    if !comparison.verdict.passes() {
        rows[0].failure = verdict_cell(comparison.verdict);
    }
    rows
}

fn row_since_baseline(largest: &Largest, report: &Report) -> SettingRow {
    let need = largest.set_by();
    let earlier = report.baseline_measurements.iter().find(|old| old.service.name == need.service);
    let old_request = earlier.map(|old| old.service.request.bytes);
    let is_in_doubt = largest.doubts().any(|doubt| report.review.trust.is_open(doubt));
    // If a warning says that the new measurement may be too low, a larger earlier request is kept.
    let kept = old_request
        .flatten()
        .filter(|old| is_in_doubt && need.request.is_some_and(|new| new < *old));
    SettingRow {
        name: cell(need.service_policy.constant.as_ref()),
        service: need.service.clone(),
        setting: Setting::Request,
        old: cell(old_request.map(request_cell)),
        new: match kept {
            Some(old) => format!("stays {}", Quantity(old)),
            None => request_cell(need.request),
        },
        is_changed: need.request.is_none() || (kept.is_none() && old_request != Some(need.request)),
        failure: String::new(),
    }
}
