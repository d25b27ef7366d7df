//! The requests that a file holds, beside the recommended ones.

use serde::Serialize;

use super::document::{Block, Document, Table};
use crate::sizing::Verdict;
use crate::units::{Bytes, Quantity};

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub service: String,
    /// The constant, or the key in a values file.
    pub name: String,
    pub line: usize,
    pub current_bytes: Option<Bytes>,
    pub recommended_bytes: Bytes,
    pub limit_bytes: Option<Bytes>,
    pub verdict: Verdict,
}

impl Comparison {
    pub fn current(&self) -> String {
        self.current_bytes.map_or_else(|| "none".to_owned(), |bytes| Quantity(bytes).to_string())
    }

    pub fn recommended(&self) -> Quantity {
        Quantity(self.recommended_bytes)
    }

    pub(super) fn table(all: &[Self]) -> Table {
        let mut table = Table::new(&["Service", "Name", ">Current", ">Recommended", "Verdict"]);
        for one in all {
            let verdict = match one.verdict {
                Verdict::Missing => "MISSING",
                Verdict::TooLow => "TOO LOW",
                Verdict::Enough => "ok",
                Verdict::FarAbove => "ok, far above need",
            };
            let recommended = one.recommended().to_string();
            table.push([
                one.service.clone(),
                one.name.clone(),
                one.current(),
                recommended,
                verdict.into(),
            ]);
        }
        table
    }

    /// What `check` prints: the table, and the command that mends a failure.
    pub fn document(all: &[Self], mend: Option<&str>) -> Document {
        let mut blocks = vec![Self::table(all).into_block()];
        if let Some(command) = mend {
            blocks.push(Block::Paragraph("To mend it:".to_owned()));
            blocks.push(Block::Verbatim(command.to_owned()));
        }
        Document(blocks)
    }
}
