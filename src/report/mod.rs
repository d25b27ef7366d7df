//! Turns results into a document, and a document into text. Pure: no engine, clock or file.

mod arithmetic;
mod baseline;
mod capacity;
mod containers;
mod detail;
mod document;
mod edit;
mod json;
mod markdown;
mod plot;
mod pull_request;
mod sparkline;
mod terminal;
mod text;
mod verdicts;

pub use document::Document;
pub use edit::edit_summary;
pub use json::pretty as to_json;
pub use terminal::TerminalStyle;
pub use text::{plain, plain_lines};
pub use verdicts::check_document;

use indexmap::IndexMap;

use crate::gate::Judgement;
use crate::record::Record;
use crate::sizing::{Capacity, Largest, Notice, largest_requests, warnings};
use crate::units::Overflow;
use document::{Block, Caution, cell};

/// All that is worked out from a set of results, ready for any format.
pub struct Report<'a> {
    records: &'a [Record],
    requests: Vec<Largest<'a>>,
    capacity: Option<Capacity>,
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

    pub fn document(&self) -> Result<Document, Overflow> {
        let mut blocks = vec![Block::Title(format!("Ephemeral storage: {}", self.subject()))];
        blocks.push(verdicts::block(self)?);
        blocks.extend(containers::blocks(self));
        blocks.extend(arithmetic::blocks(self)?);
        blocks.extend(baseline::blocks(self));
        let capacity = self.capacity.iter().flat_map(capacity::blocks).collect();
        blocks.extend(if self.leads_with_capacity {
            capacity
        } else {
            vec![Block::Extra(capacity)]
        });
        blocks.push(self.warnings());
        blocks.extend(detail::blocks(self));
        blocks.push(Block::Hint(
            "For each term, directory and step, and node capacity: report --details".into(),
        ));
        Ok(Document(blocks))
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

    fn warnings(&self) -> Block {
        Block::Warnings(self.cautions())
    }

    /// What was measured: a workload at a pin, or a number of results.
    fn subject(&self) -> String {
        match self.records {
            [record] => {
                let pin = record.pin.as_ref().map(|pin| format!(" at {}", pin.short()));
                format!("{}{}", record.workload, cell(pin))
            }
            all => format!("{} results", all.len()),
        }
    }

    /// A service's name, with its result where there are several.
    fn title_of(&self, record: &Record, service: &str) -> String {
        match self.records {
            [_] => service.to_owned(),
            all => format!("{service} ({})", record.label_among(all)),
        }
    }
}
