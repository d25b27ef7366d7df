//! Says what it means that a file has no place for a need.

use std::collections::HashSet;

use indexmap::IndexSet;
use model::diagnostic::{Code, Diagnostic};
use model::record::Record;
use model::sizing::Need;

use crate::sources::{Destination, listed_out_of};

const WORKLOADS_NAMED: usize = 5;

pub struct Absence<'a> {
    pub destination: Destination<'a>,
    pub cause: String,
}

impl Absence<'_> {
    /// Returns the diagnostics, and the names of the observed workloads that are absent as a whole.
    /// `looked_in` completes "has no place in".
    pub fn diagnose<'n>(
        absences: &[Self],
        placed: impl Iterator<Item = &'n Need> + Clone,
        looked_in: &str,
        records: &[Record],
    ) -> (Vec<Diagnostic>, Vec<String>) {
        let pod_of = |need: &Need| (need.result_index, need.pod_index);
        let held_pods: HashSet<_> = placed.clone().map(pod_of).collect();
        let held_services: HashSet<_> =
            placed.map(|need| (&need.service, need.observed_itself().is_some())).collect();
        let mut found = Vec::new();
        let mut elsewhere = IndexSet::new();
        for absence in absences {
            let Destination { need, also_key } = absence.destination;
            let is_held = |is_observed| held_services.contains(&(&need.service, is_observed));
            // An observation of a service clears its `no_load`, so one of them must have a place.
            let is_spare = need.is_unnamed
                || need.observed.as_ref().is_some_and(|seen| {
                    is_held(true) || (seen.shares_only_the_image && is_held(false))
                });
            if let Some(key) = also_key.filter(|_| !absence.destination.is_demanded()) {
                let message = format!("also goes to `{key}`, which is not in {looked_in}");
                found.push(Diagnostic::new(Code::NotInFile, message).about(&need.service));
            } else if !is_spare {
                found.push(absence.as_doubt(looked_in));
            } else if !held_pods.contains(&pod_of(need)) {
                elsewhere.extend(need.measurement(records).pod().map(|pod| &pod.name));
            }
        }
        (found, elsewhere.into_iter().cloned().collect())
    }

    fn as_doubt(&self, looked_in: &str) -> Diagnostic {
        let need = self.destination.need;
        let service = shlex::try_quote(&need.service).unwrap_or_default();
        let message = format!("has no place in {looked_in}: {}", self.cause);
        let doubt = Diagnostic::new(Code::Unplaced, message).about(&need.service);
        need.affected_by(
            doubt.with_help(format!("If it ships elsewhere, pass --except {service}.")),
        )
    }
}

/// An observation holds more workloads than any one file does, so they share one line.
pub fn not_in_the_file(workloads: &[String]) -> Option<Diagnostic> {
    let names = workloads.iter().take(WORKLOADS_NAMED).cloned();
    let names = listed_out_of(workloads.len(), names);
    let message = format!("These observed workloads are not in this file: {names}");
    let warning = Diagnostic::new(Code::NotInFile, message);
    let help = "If one should be, name its place with --key.";
    (!workloads.is_empty()).then(|| warning.with_help(help))
}
