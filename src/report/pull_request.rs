//! A whole description for the pull request that changes the requests.

use super::document::{Block, Document, Table, cell};
use super::verdicts::{self, request_cell};
use super::{Report, arithmetic, baseline, capacity, containers, detail};
use crate::gate::Comparison;
use crate::sizing::{Largest, largest_requests};
use crate::targets::Amount;
use crate::units::{Bytes, Overflow, Quantity};

const WHY: &str = "When a node runs short of disk, the kubelet evicts pods, and it starts with those \
    that use more ephemeral storage than they request. A pod with no request is over it from its \
    first byte, so it is evicted even when another pod filled the disk. The scheduler, too, \
    reserves nothing for it. A request that covers the pod's worst case mends both.";

const NOT_CURED: [&str; 3] = [
    "A request puts a pod last in line for eviction. It does not take it out of the line: if the \
     disk stays full, the pod still goes.",
    "The scheduler does not count images, so a node can accept requests that it has no room for.",
    "Work that writes more than the steps and tails above can still pass the request. Measure \
     again when the image or the work changes.",
];

impl Report<'_> {
    pub fn pull_request(&self) -> Result<Document, Overflow> {
        let heading = |text: &str| Block::Heading(text.to_owned());
        let mut blocks = vec![
            Block::Title(format!("Request ephemeral storage: {}", self.subject())),
            heading("Why"),
            Block::Paragraph(WHY.to_owned()),
            heading("The change"),
            self.change_table(),
            Block::Paragraph(self.word_on_limits().to_owned()),
            heading("Sizing"),
            verdicts::block(self)?,
        ];
        blocks.extend(containers::blocks(self));
        blocks.extend(arithmetic::blocks(self)?);
        blocks.extend(baseline::blocks(self));
        blocks.extend(self.capacity.iter().flat_map(capacity::blocks));
        blocks.push(self.warnings());
        blocks.push(heading("What a request does not cure"));
        blocks.push(Block::List(NOT_CURED.map(String::from).into()));
        blocks.extend(detail::blocks(self));
        Ok(Document(blocks))
    }

    fn word_on_limits(&self) -> &'static str {
        if self.records.iter().any(|record| record.policy.limit.is_some()) {
            "The policy also asks for a limit. A pod that passes it is evicted even on an empty node."
        } else {
            "No limit is added, since a limit evicts a pod even on an empty node."
        }
    }

    /// From the file where there is one, and else from the baseline.
    fn change_table(&self) -> Block {
        let mut table = Table::new(&["Name", "Service", "Setting", ">Old", ">New"]);
        self.judgement.comparisons.iter().flat_map(changes_in_file).for_each(|row| table.push(row));
        if table.rows.is_empty() {
            let earlier = largest_requests(self.baseline);
            self.requests.iter().for_each(|largest| table.push(change_since(largest, &earlier)));
        }
        Block::Verdicts(table.without_empty_columns())
    }
}

/// What `apply` would do, which never lowers unless it is told to.
fn changes_in_file(comparison: &Comparison) -> Vec<[String; 5]> {
    let row = |name: &str, setting: &str, old: Option<Amount>, wanted: Bytes| {
        let new = match &old {
            Some(old) if old.bytes == wanted => format!("stays {old}"),
            Some(old) if old.bytes > wanted => {
                format!("stays {old}; {} would do", Quantity(wanted))
            }
            _ => Quantity(wanted).to_string(),
        };
        let old = old.map_or("none".to_owned(), |old| old.to_string());
        [name.to_owned(), comparison.service.clone(), setting.to_owned(), old, new]
    };
    let Comparison { name, current, limit_bytes, size_limits, .. } = comparison;
    let mut rows = vec![row(name, "request", current.clone(), comparison.recommended_bytes)];
    let limit = comparison.recommended_limit_bytes;
    rows.extend(limit.map(|wanted| row(name, "limit", limit_bytes.map(Amount::from), wanted)));
    let of_dirs = size_limits
        .iter()
        .map(|dir| row(&dir.name, "sizeLimit", dir.current.clone(), dir.recommended_bytes));
    rows.into_iter().chain(of_dirs).collect()
}

fn change_since(largest: &Largest, earlier: &[Largest]) -> [String; 5] {
    let service = largest.set_by.service;
    let old = earlier.iter().find(|old| old.set_by.service.name == service.name);
    [
        cell(service.policy.constant.as_ref()),
        service.name.clone(),
        "request".to_owned(),
        cell(old.map(|old| request_cell(old.request))),
        request_cell(largest.request),
    ]
}
