//! What `apply` prints for several files: what became of each container, and what was left out.

use deploy::plan::{Comparison, Edit, Judgement};
use model::diagnostic::Code;
use units::Bytes;

use super::document::{Block, Document, Table};
use super::verdicts::{DoubtsByService, count, what_is_left_out};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Outcome {
    Edited,
    #[strum(to_string = "already enough")]
    Enough,
    #[strum(to_string = "in doubt")]
    InDoubt,
    Failed,
}

/// `before` is the judgement of the files as they were.
pub fn outcomes(before: &Judgement, edit: &Edit) -> Document {
    let doubts = DoubtsByService::of(&edit.after.warnings);
    let mut rows = Vec::new();
    for (old, new) in before.comparisons.iter().zip(&edit.after.comparisons) {
        let open = doubts.open_codes(&new.services);
        let outcome = match (new.verdict.passes(), sizes_of(old) != sizes_of(new)) {
            (true, true) => Outcome::Edited,
            (true, false) if open.is_empty() => Outcome::Enough,
            (true, false) => Outcome::InDoubt,
            (false, _)
                if open.iter().any(|code| matches!(code, Code::DoesNotFit | Code::OverQuota)) =>
            {
                Outcome::InDoubt
            }
            (false, _) => Outcome::Failed,
        };
        let [had, has] = [old, new]
            .map(|one| one.current.as_ref().map_or("none".to_owned(), ToString::to_string));
        let request = if had == has { had } else { format!("{had} -> {has}") };
        let open = Vec::from_iter(open.iter().map(ToString::to_string)).join(", ");
        rows.push((outcome, [new.service.clone(), request, new.file.clone(), open]));
    }
    for doubt in edit.after.warnings.iter().filter(|one| one.fails_the_check()) {
        if matches!(doubt.code, Code::Unrendered | Code::HeldTwice | Code::Unplaced) {
            let service =
                doubt.subject.clone().filter(|subject| Some(subject) != doubt.file.as_ref());
            let file = doubt.file.clone().unwrap_or_default();
            rows.push((
                Outcome::InDoubt,
                [service.unwrap_or_default(), String::new(), file, doubt.code.to_string()],
            ));
        }
    }
    rows.sort_by_key(|(outcome, _)| *outcome);
    let mut table = Table::new(&["Outcome", "Service", ">Request", "File", "In doubt"]);
    rows.into_iter()
        .for_each(|(outcome, cells)| table.push([&[outcome.to_string()], &cells[..]].concat()));

    let mut blocks = Vec::from_iter(
        (!table.rows.is_empty()).then(|| Block::Verdicts(table.without_empty_columns())),
    );
    let made = edit
        .files
        .iter()
        .filter(|change| change.old.is_none())
        .map(|change| change.path.display().to_string());
    let new_patches = count("New patches", made.collect());
    blocks
        .push(Block::List(new_patches.into_iter().chain(what_is_left_out(&edit.after)).collect()));
    Document(blocks)
}

fn sizes_of(comparison: &Comparison) -> Vec<Option<Bytes>> {
    let size_limits = comparison.size_limits.iter().map(|dir| &dir.current);
    let amounts = [&comparison.current].into_iter().chain(size_limits);
    amounts.map(|amount| Some(amount.as_ref()?.bytes)).chain([comparison.limit_bytes]).collect()
}
