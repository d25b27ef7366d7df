//! A whole description for the pull request that changes the requests.
//!
//! It is meant to be posted unedited, so it shows what a reviewer must read and folds the rest.

mod change;
mod folded;
mod sizing;

use super::document::{Block, Document, SharedWarning};
use super::{Report, capacity, containers, pods};
use crate::gate::EditForecast;
use crate::sizing::{Warning, WarningKind};
use crate::targets::listed;
use crate::units::Overflow;

const WHY: &str = "When a node runs short of disk, the kubelet first evicts the pods that use more \
    ephemeral storage than they request, which a pod with no request does from its first byte. A \
    request that covers the pod's worst case puts it last in line, and makes the scheduler reserve \
    the room.";

impl Report<'_> {
    pub fn pull_request(&self) -> Result<Document, Overflow> {
        let heading = |text: &str| Block::Heading(text.to_owned());
        let (open_warnings, folded_warnings): (Vec<_>, Vec<_>) =
            self.warnings.iter().partition(|warning| must_be_seen(warning));

        let mut blocks =
            vec![Block::Title(format!("Request ephemeral storage: {}", self.subject()))];
        blocks.push(Block::Prose(self.background().to_owned()));
        blocks.push(heading("What changes"));
        blocks.extend(change::blocks(self));
        blocks.push(self.doubts_and_failures(open_warnings));
        blocks.extend(containers::failures(self));
        blocks.push(heading("Sizing"));
        blocks.push(containers::containers(self, containers::Figures::PeakOnly));
        blocks.extend(pods::blocks(self));
        blocks.extend(sizing::tails_and_rule(self)?);
        if let Some(lines) = self.on_a_node() {
            blocks.extend([heading("On a node"), Block::List(lines)]);
        }
        blocks.extend([heading("Left out"), Block::List(sizing::left_out(self)?)]);
        blocks.extend([heading("Verification"), Block::Paragraph(self.verification())]);
        blocks.extend(folded::blocks(self, folded_warnings));
        Ok(Document(blocks))
    }

    /// Returns the description's opening paragraph: the `background` of the newest result that has
    /// one, or else a general explanation.
    fn background(&self) -> &str {
        let with_background = self.records.iter().filter(|record| record.background.is_some());
        let newest = with_background.max_by_key(|record| record.measured_at);
        newest.and_then(|record| record.background.as_deref()).unwrap_or(WHY)
    }

    fn doubts_and_failures(&self, warnings: Vec<&Warning>) -> Block {
        let mut all = SharedWarning::merge(warnings);
        all.extend(self.findings_beyond_requests());
        let of_edit = match &self.review.plan {
            Some(EditForecast::Refused(cause)) => vec![format!("apply refuses this edit: {cause}")],
            Some(EditForecast::Unproved(warnings)) => warnings.clone(),
            _ => Vec::new(),
        };
        for text in of_edit {
            all.push(SharedWarning { kind: "edit", subjects: Vec::new(), text });
        }
        Block::Warnings(all)
    }

    /// Returns the sentences on what the requests mean for a node and a queue, or `None` if there
    /// are none, as when no result names a node.
    fn on_a_node(&self) -> Option<Vec<String>> {
        let capacity = self.capacity.as_ref()?;
        let reservations = capacity.pods.iter().map(|pod| capacity::reservation(capacity, pod));
        let mut lines: Vec<_> = reservations.chain(capacity::fit(capacity)).collect();
        if let Some(mut quota) = capacity::quota(capacity) {
            let others = self.review.other_pods.iter().filter(|pod| pod.request_bytes.is_some());
            let names: Vec<_> = others.map(|pod| pod.name.clone()).collect();
            if !names.is_empty() {
                quota += &format!(" That counts what {} request already.", listed(names));
            }
            lines.push(quota);
        }
        if lines.is_empty() { None } else { Some(lines) }
    }

    fn verification(&self) -> String {
        let sentence = match &self.review.plan {
            None => "No file was checked for this description.",
            Some(EditForecast::Proved { keeps_defaults: true }) => {
                "The edit was verified by rendering: the pods get these values, and nothing else in \
                 them changes. For that, it also writes out the resources that the chart gave them \
                 by default."
            }
            Some(EditForecast::Proved { keeps_defaults: false }) => {
                "The edit was verified by rendering: the pods get these values, and nothing else in \
                 them changes."
            }
            Some(EditForecast::Unproved(_)) => {
                "The edit was tried on a copy of the file. No rendering has shown what the pods get."
            }
            Some(EditForecast::NothingChanges { is_rendered: true }) => {
                "There is no edit. The requests were read from the rendered pods."
            }
            Some(EditForecast::NothingChanges { is_rendered: false }) => {
                "There is no edit. The requests were read from the file, which was not rendered."
            }
            Some(EditForecast::Refused(_)) => {
                "The edit could not be made, for the cause given above."
            }
        };
        sentence.to_owned()
    }
}

/// Says whether the warning must stay unfolded, because a reviewer who missed it could merge a pod
/// with too small a request.
fn must_be_seen(warning: &Warning) -> bool {
    warning.doubt().is_some()
        || warning.kind.is_about_an_unsized_pod()
        || matches!(warning.kind, WarningKind::UnreadConstant | WarningKind::NotMeasured)
}
