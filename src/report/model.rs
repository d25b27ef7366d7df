//! What every format of a report is made from.

use indexmap::IndexMap;

use super::document::{Block, Caution, cell};
use crate::gate::Judgement;
use crate::record::Record;
use crate::sizing::{Capacity, Largest, Notice, largest_requests, warnings};
use crate::units::Overflow;

/// All that is worked out from a set of results, ready for any format.
pub struct Report<'a> {
    pub(super) records: &'a [Record],
    pub(super) requests: Vec<Largest<'a>>,
    pub(super) capacity: Option<Capacity>,
    pub notices: Vec<Notice>,
    /// Earlier results to compare with.
    pub baseline: &'a [Record],
    /// Of the requests that a file holds now.
    pub judgement: Judgement,
    /// Whether a terminal shows node capacity without `--details`.
    pub leads_with_capacity: bool,
    pub states_failures: bool,
}

impl<'a> Report<'a> {
    pub fn new(records: &'a [Record]) -> Result<Self, Overflow> {
        Ok(Self {
            records,
            requests: largest_requests(records),
            capacity: Capacity::of(records)?,
            notices: warnings(records)?,
            baseline: &[],
            judgement: Judgement::default(),
            leads_with_capacity: false,
            states_failures: true,
        })
    }

    /// Every warning, and what the verdicts leave unsaid of the file. One that holds for many
    /// results is given once.
    pub fn cautions(&self) -> Vec<Caution> {
        let mut subjects = IndexMap::<_, Vec<String>>::new();
        for Notice { subject, warning } in &self.notices {
            subjects
                .entry((warning.kind(), warning.to_string()))
                .or_default()
                .extend(subject.clone());
        }
        let of_results =
            subjects.into_iter().map(|((kind, text), subjects)| Caution { kind, subjects, text });
        let of_file =
            self.judgement.findings.iter().filter(|found| !found.is_about_the_request).map(
                |finding| Caution {
                    kind: if finding.failure.is_some() { "failure" } else { "finding" },
                    subjects: Vec::new(),
                    text: finding.message.clone(),
                },
            );
        of_results.chain(of_file).collect()
    }

    pub(super) fn warnings(&self) -> Block {
        Block::Warnings(self.cautions())
    }

    /// What was measured: a workload at a pin, or a number of results.
    pub(super) fn subject(&self) -> String {
        match self.records {
            [record] => {
                let pin = record.pin.as_ref().map(|pin| format!(" at {}", pin.short()));
                format!("{}{}", record.workload, cell(pin))
            }
            all => format!("{} results", all.len()),
        }
    }

    /// A service's name, with its result where there are several.
    pub(super) fn title_of(&self, record: &Record, service: &str) -> String {
        match self.records {
            [_] => service.to_owned(),
            all => format!("{service} ({})", record.label_among(all)),
        }
    }
}
