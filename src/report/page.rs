//! The order of a report's parts.

use model::record::Record;
use model::sizing::Measurement;
use units::Overflow;

use super::document::{Block, Document};
use super::{Report, arithmetic, baseline, capacity, containers, detail, observed, pods, verdicts};

const CAPACITY: &str = "Node capacity";

impl Report<'_> {
    pub fn document(&self) -> Result<Document, Overflow> {
        let mut blocks = vec![Block::Title(format!("Ephemeral storage: {}", self.subject()))];
        blocks.push(verdicts::block(self));
        if !self.records.iter().all(Record::is_observed) {
            blocks.push(containers::actions(self, containers::Figures::All));
        }
        blocks.extend(observed::spread(self));
        if self.states_failures {
            blocks.extend(containers::failures(self));
        }
        blocks.extend(baseline::blocks(self));
        let mut capacity: Vec<_> = self.capacity.iter().flat_map(capacity::blocks).collect();
        if self.leads_with_capacity && !capacity.is_empty() {
            blocks.push(Block::Heading(CAPACITY.to_owned()));
            blocks.append(&mut capacity);
        }
        blocks.push(self.warnings_block());

        blocks.extend(Block::detail("How each request is worked out", arithmetic::blocks(self)?));
        blocks.extend(Block::detail("Pods of several containers", pods::blocks(self)));
        blocks.extend(Block::detail("What was observed", observed::details(self)));
        blocks.extend(containers::sparklines(self));
        blocks.extend(Block::detail(CAPACITY, capacity));
        blocks.extend(detail::blocks(self));
        blocks.push(Block::Hint(self.hint().to_owned()));
        Ok(Document(blocks))
    }

    fn hint(&self) -> &'static str {
        if Measurement::all(self.records).any(|one| !one.service.evidence.tails.is_empty()) {
            "The worst case is the peak plus tails: rare work. For the sums: report --details"
        } else {
            "For the sums and all that was seen: report --details"
        }
    }
}
