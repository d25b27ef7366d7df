//! What every format of a report is made from.

use deploy::plan::{PlanError, Review};
use model::diagnostic::{Code, Diagnostic, merge_alike};
use model::record::Record;
use model::sizing::{Capacity, Keys, Largest, Measurement, NewPin, needs_of};
use units::Overflow;

use super::document::{Block, cell};

/// All that is worked out from a set of results, ready for any format.
pub struct Report<'a> {
    pub(super) records: &'a [Record],
    pub(super) requests: Vec<Largest>,
    pub(super) capacity: Option<Capacity>,
    pub(super) warnings: Vec<Diagnostic>,
    pub(super) review: Review,
    /// Earlier results to compare with.
    pub(super) baseline: &'a [Record],
    /// The measurement that set each service's request among the earlier results of `baseline`.
    pub(super) baseline_measurements: Vec<Measurement<'a>>,
    pub(super) new_pin: Option<NewPin>,
    /// The position at which each of `records` was given. JSON lists them in that order.
    pub given_positions: Vec<usize>,
    /// Whether a terminal shows node capacity without `--details`.
    pub leads_with_capacity: bool,
    pub states_failures: bool,
}

impl<'a> Report<'a> {
    pub fn new(records: &'a [Record], review: Review) -> Result<Self, Overflow> {
        let capacity = Capacity::of(records, &review.needs, &review.shipped)?;
        let mut warnings = review.judgement.warnings.clone();
        warnings.extend(capacity.iter().flat_map(|capacity| capacity.warnings(records)));
        Ok(Self {
            records,
            requests: Largest::by_service(&review.needs),
            capacity,
            warnings,
            review,
            baseline: &[],
            baseline_measurements: Vec::new(),
            new_pin: None,
            given_positions: (0..records.len()).collect(),
            leads_with_capacity: false,
            states_failures: true,
        })
    }

    /// Reports on a result that was just made.
    pub fn of_one(record: &'a Record) -> Result<Self, PlanError> {
        let records = std::slice::from_ref(record);
        Ok(Self::new(records, Review::of_results(records)?)?)
    }

    pub fn compare_with(&mut self, baseline: &'a [Record]) -> Result<(), Overflow> {
        let earlier = Largest::by_service(&needs_of(baseline, &Keys::default())?);
        self.baseline = baseline;
        if let Some(capacity) = &self.capacity {
            self.new_pin = capacity.new_pin(self.records, baseline)?;
        }
        self.baseline_measurements =
            earlier.iter().map(|largest| largest.set_by().measurement(baseline)).collect();
        Ok(())
    }

    /// Returns every warning about the results, and every failure or warning about the checked file
    /// that the table of verdicts does not show.
    pub fn shared_warnings(&self) -> Vec<Diagnostic> {
        merge_alike(self.warnings.iter().chain(self.findings_beyond_requests()))
    }

    pub(super) fn findings_beyond_requests(&self) -> impl Iterator<Item = &Diagnostic> {
        let is_in_the_table =
            |one: &Diagnostic| matches!(one.code, Code::Missing | Code::TooLow | Code::FarAbove);
        self.review.judgement.findings.iter().filter(move |one| !is_in_the_table(one))
    }

    pub(super) fn warnings_block(&self) -> Block {
        Block::Warnings(self.shared_warnings())
    }

    /// Returns, for each service, the measurement that sets its request.
    pub(super) fn deciding_measurements(&self) -> impl Iterator<Item = Measurement<'a>> {
        self.requests.iter().map(|largest| largest.set_by().measurement(self.records))
    }

    /// Names what was measured, for a title: a workload and its pinned commit, or the number of
    /// results.
    pub(super) fn subject(&self) -> String {
        match self.records {
            [record] => {
                let pin = record.pin().as_ref().map(|pin| format!(" at {}", pin.short()));
                format!("{}{}", record.workload, cell(pin))
            }
            all => format!("{} results", all.len()),
        }
    }

    /// Returns a service's name, followed by the label of its result if the report has several.
    pub(super) fn title_of(&self, record: &Record, service: &str) -> String {
        match self.records {
            [_] => service.to_owned(),
            all => format!("{service} ({})", record.label_among(all)),
        }
    }
}
