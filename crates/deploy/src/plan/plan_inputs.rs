//! What a plan is made from.

use model::diagnostic::Trust;
use model::record::Record;

use super::left_out::LeftOutService;
use super::rendering::Renderer;
use crate::sources::Target;

pub struct PlanInputs<'a> {
    pub records: &'a [Record],
    pub left_out: &'a [LeftOutService],
    pub file_name: &'a str,
    pub target: &'a Target,
    pub renderers: Vec<&'a dyn Renderer>,
    pub trust: Trust,
    /// Whether every pod with no request fails, as with `--all-pods`.
    pub judges_all_pods: bool,
}

impl<'a> PlanInputs<'a> {
    /// Returns what a command with no flags would give.
    pub fn plain(records: &'a [Record], target: &'a Target) -> Self {
        Self {
            records,
            left_out: &[],
            file_name: "file",
            target,
            renderers: Vec::new(),
            trust: Trust::default(),
            judges_all_pods: false,
        }
    }
}
