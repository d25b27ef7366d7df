//! Turns results into a document, and a document into text. Pure: no engine, clock or file.

mod arithmetic;
mod baseline;
mod capacity;
mod comparison;
mod detail;
mod document;
mod json;
mod markdown;
mod overview;
mod plot;
mod sparkline;
mod terminal;
mod text;

pub use comparison::Comparison;
pub use document::Document;
pub use json::pretty as to_json;
pub use terminal::TerminalStyle;
pub use text::{plain, plain_lines};

use crate::record::Record;
use crate::sizing::{Capacity, Largest, Notice, largest_requests, warnings};
use crate::units::Overflow;
use document::Block;

/// All that is worked out from a set of results, ready for any format.
pub struct Report<'a> {
    records: &'a [Record],
    requests: Vec<Largest<'a>>,
    capacity: Option<Capacity>,
    pub notices: Vec<Notice>,
    pub baseline: Option<&'a Record>,
    /// The requests that a file holds now.
    pub comparisons: Vec<Comparison>,
}

impl<'a> Report<'a> {
    pub fn new(records: &'a [Record]) -> Result<Self, Overflow> {
        Ok(Self {
            records,
            requests: largest_requests(records),
            capacity: Capacity::of(records)?,
            notices: warnings(records)?,
            baseline: None,
            comparisons: Vec::new(),
        })
    }

    pub fn document(&self) -> Result<Document, Overflow> {
        let mut blocks = overview::blocks(self);
        blocks.extend(arithmetic::blocks(self)?);
        if let Some(baseline) = self.baseline {
            blocks.extend(baseline::blocks(self, baseline));
        }
        if let Some(capacity) = &self.capacity {
            blocks.extend(capacity::blocks(capacity));
        }
        if !self.notices.is_empty() {
            blocks.push(Block::Warnings(self.notices.iter().map(ToString::to_string).collect()));
        }
        blocks.extend(detail::blocks(self));
        Ok(Document(blocks))
    }

    /// A service's name, with its result where there are several.
    fn title_of(&self, record: &Record, service: &str) -> String {
        match self.records {
            [_] => service.to_owned(),
            all => format!("{service} ({})", record.label_among(all)),
        }
    }
}
