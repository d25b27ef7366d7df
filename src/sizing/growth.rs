//! Finds growth that would go on past the request.

use crate::diagnostic::{Code, Diagnostic};
use crate::record::{Point, ServiceRecord, Trend};
use crate::units::{Bytes, Rate, Span};

/// Returns a warning about the step whose growth, if it went on, would pass the request soonest.
/// Growth that the workload already projects over the pod's life, with `growth_of`, is left out.
pub fn still_growing(service: &ServiceRecord) -> Option<Diagnostic> {
    let counted = || service.tails.iter().filter(|tail| tail.counted);
    let is_projected = |trend: &Trend| {
        let mut projections = counted().flat_map(|tail| &tail.projection);
        projections.any(|projection| trend.is_for(projection))
    };
    let request = service.request_bytes?;
    let room = request.above(service.usage(service.basis)?.r#final);
    let unprojected = service.trends.iter().filter(|trend| trend.may_go_on && !is_projected(trend));
    let trends = unprojected.cloned().chain(trend_of_closing_wait(service));
    let passing_within_a_year = trends.filter_map(|trend| {
        let time = trend.time_for(room)?;
        if time <= Span::YEAR { Some((time, trend)) } else { None }
    });
    let (passes_in, trend) = passing_within_a_year.min_by_key(|(time, _)| *time)?;
    let files = trend.files_per_hour.unwrap_or_default();
    let place = if files == Rate::ZERO { Some("its logs".to_owned()) } else { trend.directory };
    let step = trend.step;
    let message = format!(
        "still growing when step \"{step}\" ended, by about {}{}, which would pass the request in \
         {passes_in}",
        files.plus(trend.logs_per_hour),
        place.map(|place| format!(" in {place}")).unwrap_or_default()
    );
    let help = format!(
        "If that goes on, add a tail with growth_of = \"{step}\" and the pod's life as `over`."
    );
    Some(Diagnostic::new(Code::StillGrowing, message).with_help(help))
}

/// Estimates a rate of growth from the last quarter of the service's final step, if that step only
/// waited. A wait that was too short or too uneven to have a recorded rate can still end with the
/// size on its way up.
fn trend_of_closing_wait(service: &ServiceRecord) -> Option<Trend> {
    let step = service.steps.iter().rfind(|step| step.tail.is_none()).filter(|step| step.waited)?;
    let is_of_step = |trend: &&Trend| trend.service == service.name && trend.step == step.name;
    let known = service.trends.iter().find(is_of_step);
    if service.entrypoint_ended || known.is_some_and(|trend| trend.files_per_hour.is_some()) {
        return None;
    }
    let usage = step.usage.get(service.basis)?;
    let eighth = step.duration_ms.0 / 8;
    let series = &service.sampling.get(service.basis)?.series;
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
