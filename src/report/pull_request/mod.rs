//! A whole description for the pull request that changes the requests.
//!
//! It is meant to be posted unedited, so it shows what a reviewer must read and folds the rest.

mod change;
mod folded;
mod sizing;

use indexmap::IndexSet;

use super::document::{Block, Document};
use super::verdicts::what_is_left_out;
use super::{Report, capacity, containers, observed, pods};
use deploy::plan::EditForecast;
use deploy::sources::listed;
use model::diagnostic::{Code, Diagnostic, merge_alike};
use model::sizing::Measurement;
use units::Overflow;

const WHY: &str = "When a node runs short of disk, the kubelet first evicts the pods that use more \
    ephemeral storage than they request, which a pod with no request does from its first byte. A \
    request that covers the pod's worst case puts it last in line, and makes the scheduler reserve \
    the room.";

impl Report<'_> {
    pub fn pull_request(&self) -> Result<Document, Overflow> {
        let heading = |text: &str| Block::Heading(text.to_owned());
        let is_counted = |warning: &Diagnostic| self.review.is_over_several && !warning.is_doubt();
        let (open_warnings, folded_warnings): (Vec<_>, Vec<_>) =
            self.warnings.iter().partition(|warning| must_be_seen(warning) && !is_counted(warning));

        let mut blocks =
            vec![Block::Title(format!("Request ephemeral storage: {}", self.subject()))];
        if change::changes_anything(self) {
            blocks.push(Block::Prose(self.background().to_owned()));
        }
        blocks.push(heading("What changes"));
        blocks.extend(change::blocks(self));
        blocks.extend(self.doubts_and_failures(open_warnings));
        blocks.extend(containers::failures(self));
        blocks.push(heading("Sizing"));
        blocks.push(containers::actions(self, containers::Figures::PeakOnly));
        blocks.extend(pods::blocks(self));
        blocks.extend(observed::spread(self));
        blocks.extend(sizing::tails_and_rule(self)?);
        if let Some(lines) = self.on_a_node() {
            blocks.extend([heading("On a node"), Block::List(lines)]);
        }
        let mut left_out = sizing::left_out(self)?;
        if self.review.is_over_several {
            left_out.extend(what_is_left_out(&self.review.judgement));
        }
        blocks.extend([heading("Left out"), Block::List(left_out)]);
        blocks.push(heading("Verification"));
        blocks.extend(self.verification());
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

    fn doubts_and_failures<'w>(&'w self, mut warnings: Vec<&'w Diagnostic>) -> Vec<Block> {
        let mut blocks = Vec::new();
        warnings.extend(self.findings_beyond_requests());
        match &self.review.forecast {
            Some(EditForecast::Made { warnings: of_edit, .. }) => warnings.extend(of_edit),
            Some(EditForecast::Refused(cause)) => {
                blocks.push(Block::Paragraph(format!("apply refuses this edit: {cause}")));
            }
            _ => {}
        }
        blocks.push(Block::Warnings(merge_alike(warnings)));
        blocks
    }

    /// Returns the sentences on what the requests mean for a node and a queue, or `None` if there
    /// are none, as when no result names a node.
    fn on_a_node(&self) -> Option<Vec<String>> {
        let capacity = self.capacity.as_ref()?;
        let reservations = capacity.pods.iter().map(|pod| capacity::reservation(capacity, pod));
        let mut lines: Vec<_> = reservations.chain(capacity::fit(capacity)).collect();
        if let Some(mut quota) = capacity::quota(capacity) {
            let others =
                self.review.judgement.other_pods.iter().filter(|pod| pod.request_bytes.is_some());
            let names: Vec<_> = others.map(|pod| pod.name.clone()).collect();
            if !names.is_empty() {
                quota += &format!(" That counts what {} request already.", listed(names));
            }
            lines.push(quota);
        }
        if lines.is_empty() { None } else { Some(lines) }
    }

    fn verification(&self) -> Vec<Block> {
        let commands = &self.review.render_commands;
        let sentence = match (&self.review.forecast, commands.is_empty()) {
            (None, _) => "No file was checked for this description.",
            (Some(EditForecast::Refused(_)), _) => {
                "The edit could not be made, for the cause given above."
            }
            (Some(EditForecast::Made { keeps_defaults: true, .. }), false) => {
                "The edit was verified by rendering: the pods get these values, and nothing else in \
                 them changes. For that, it also writes out the resources that the chart gave them \
                 by default."
            }
            (Some(EditForecast::Made { .. }), false) => {
                "The edit was verified by rendering: the pods get these values, and nothing else in \
                 them changes."
            }
            (Some(EditForecast::Made { .. }), true) => {
                "The edit was tried on a copy of the file. No rendering has shown what the pods get."
            }
            (Some(EditForecast::NothingChanges), false) => {
                "There is no edit. The requests were read from the rendered pods."
            }
            (Some(EditForecast::NothingChanges), true) => {
                "There is no edit. The requests were read from the file, which was not rendered."
            }
        };
        let mut blocks = vec![Block::Paragraph(sentence.to_owned())];
        if !commands.is_empty() {
            blocks.push(Block::Verbatim(commands.join("\n")));
        }
        let with_images =
            Measurement::all(self.records).filter(|one| !one.service.evidence.image.is_empty());
        let images: IndexSet<_> = with_images
            .map(|one| format!("{}: {}", one.service.name, one.service.evidence.image))
            .collect();
        if !images.is_empty() {
            blocks.push(Block::Paragraph("The figures are those of these images:".to_owned()));
            blocks.push(Block::List(images.into_iter().collect()));
        }
        blocks
    }
}

/// Says whether the warning must stay unfolded, because a reviewer who missed it could merge a pod
/// with too small a request.
fn must_be_seen(warning: &Diagnostic) -> bool {
    let hides_a_pod = [Code::UnsizedPod, Code::UnreadConstant, Code::NotMeasured, Code::NotJudged];
    warning.is_doubt() || hides_a_pod.contains(&warning.code)
}
