//! The order of a report's parts.

use units::Overflow;

use super::document::{Block, Document};
use super::{Report, arithmetic, baseline, capacity, containers, detail, verdicts};

impl Report<'_> {
    pub fn document(&self) -> Result<Document, Overflow> {
        let mut blocks = vec![Block::Title(format!("Ephemeral storage: {}", self.subject()))];
        blocks.push(verdicts::block(self));
        blocks.extend(containers::blocks(self));
        blocks.extend(arithmetic::blocks(self)?);
        blocks.extend(baseline::blocks(self));
        let capacity = self.capacity.iter().flat_map(capacity::blocks).collect();
        blocks.extend(if self.leads_with_capacity {
            capacity
        } else {
            vec![Block::Extra(capacity)]
        });
        blocks.push(self.warnings_block());
        blocks.extend(detail::blocks(self));
        blocks.push(Block::Hint(
            "For each term, directory and step, and node capacity: report --details".into(),
        ));
        Ok(Document(blocks))
    }
}
