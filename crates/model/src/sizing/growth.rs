//! Finds growth that would go on past the request.

use units::{Bytes, Rate, Span};

use crate::diagnostic::{Code, Diagnostic};
use crate::record::DISK_PER_INODE;
use crate::record::{Measured, Point, ServiceRecord, Trend};

/// Growth that would pass the request within a year.
struct Overrun {
    trend: Trend,
    passes_in: Span,
    /// Whether the inodes run out before the bytes do.
    is_in_inodes: bool,
}

/// Returns a doubt about the step whose growth, if it went on, would pass the request soonest.
/// Only a counted tail with `growth_of` that step answers for such growth.
pub fn still_growing(service: &ServiceRecord, measured: &Measured) -> Option<Diagnostic> {
    let is_projected = |trend: &Trend| {
        let counted = service.evidence.tails.iter().filter(|tail| tail.counted);
        counted.flat_map(|tail| &tail.projection).any(|projection| trend.is_for(projection))
    };
    let unprojected =
        measured.trends.iter().filter(|trend| trend.may_go_on && !is_projected(trend));
    let steady = unprojected.filter_map(|trend| Overrun::of(trend.clone(), service));
    if let Some(overrun) = steady.min_by_key(|overrun| overrun.passes_in) {
        let tail = format!(
            "give {} a tail with growth_of = \"{}\" and the pod's life as `over`",
            overrun.trend.service, overrun.trend.step
        );
        let help = if overrun.is_in_inodes {
            format!(
                "No request reserves inodes. Have old files removed; or {tail}. With `memory` and a \
                 [node], the report then says how many such pods fit. If it is only a warm-up, run the step for longer."
            )
        } else {
            format!("If that goes on, {tail}. If it is only a warm-up, run the step for longer.")
        };
        return Some(overrun.diagnostic().with_help(help));
    }
    let overrun = Overrun::of(trend_of_closing_wait(service, measured)?, service)?;
    let help =
        "Wait for longer, until it levels off or is steady enough for a tail with `growth_of`.";
    Some(overrun.diagnostic().with_help(help))
}

impl Overrun {
    fn of(trend: Trend, service: &ServiceRecord) -> Option<Self> {
        let request = service.request.bytes?;
        let in_bytes =
            trend.time_for(request.above(service.evidence.usage(service.evidence.basis)?.r#final));
        // A pod's fair share of a node's inodes is those of the disk that it requests.
        let share = request.0 / DISK_PER_INODE.0;
        let in_inodes = trend
            .time_for_inodes(share.saturating_sub(service.measured()?.peak_inodes.unwrap_or(0)));
        let passes_in = in_bytes.into_iter().chain(in_inodes).min()?;
        let is_in_inodes = in_bytes != Some(passes_in);
        (passes_in <= Span::YEAR).then_some(Self { trend, passes_in, is_in_inodes })
    }

    fn diagnostic(&self) -> Diagnostic {
        let Self { trend, passes_in, is_in_inodes } = self;
        let files = trend.files_per_hour.unwrap_or_default();
        let in_directory = trend.directory.as_ref().map(|path| format!(" in {path}"));
        let (rate, place, limit) = if *is_in_inodes {
            let rate = format!("{} inodes an hour", trend.inodes_per_hour.unwrap_or(0));
            (rate, in_directory, "the request's share of a node's inodes")
        } else {
            let place =
                if files == Rate::ZERO { Some(" in its logs".into()) } else { in_directory };
            (files.plus(trend.logs_per_hour).to_string(), place, "the request")
        };
        let when = if passes_in.0 == 0 {
            format!("which has passed {limit}")
        } else {
            format!("which would pass {limit} in {passes_in}")
        };
        let (step, place) = (&trend.step, place.unwrap_or_default());
        let message =
            format!("still growing when step \"{step}\" ended, by about {rate}{place}, {when}");
        Diagnostic::new(Code::StillGrowing, message)
    }
}

/// Estimates a rate of growth from the last quarter of the service's final step, if that step only
/// waited. A wait that was too short or too uneven to have a recorded rate can still end with the
/// size on its way up.
fn trend_of_closing_wait(service: &ServiceRecord, measured: &Measured) -> Option<Trend> {
    let step =
        measured.steps.iter().rfind(|step| step.tail.is_none()).filter(|step| step.waited)?;
    let is_of_step = |trend: &&Trend| trend.service == service.name && trend.step == step.name;
    let known = measured.trends.iter().find(is_of_step);
    if measured.entrypoint_ended || known.is_some_and(|trend| trend.files_per_hour.is_some()) {
        return None;
    }
    let usage = step.usage.get(service.evidence.basis)?;
    let eighth = step.duration_ms.0 / 8;
    let series = &measured.sampling.get(service.evidence.basis)?.series;
    let growth_in_last = |eighths: u64| {
        let from = Span(step.started_at_ms.0.saturating_add(eighth * (8 - eighths)));
        let Point(_, size_then) = series.iter().rfind(|Point(at, _)| *at <= from)?;
        Some(usage.r#final.above(*size_then))
    };
    let late_growth = growth_in_last(2)?;
    let has_levelled_off = known.is_some() && growth_in_last(1)? == Bytes::ZERO;
    let is_late_growth_slight = i128::from(late_growth.0) * 8 < usage.growth.0;
    if is_late_growth_slight || has_levelled_off {
        return None;
    }
    Some(Trend {
        step: step.name.clone(),
        files_per_hour: Some(Rate::of(late_growth, Span(eighth * 2))),
        directory: known.and_then(|trend| trend.directory.clone()),
        ..Trend::default()
    })
}
