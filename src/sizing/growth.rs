//! Finds growth that would go on past the request.

use super::WarningKind;
use crate::record::{ServiceRecord, TailKind, Trend};
use crate::units::{Bytes, Rate, Span};

/// Of the step whose growth would pass the request soonest, unless a tail projects it.
pub fn still_growing(service: &ServiceRecord) -> Option<WarningKind> {
    let counted = || service.tails.iter().filter(|tail| tail.counted);
    let is_projected =
        |trend: &Trend| counted().flat_map(|t| &t.projection).any(|p| trend.is_for(p));
    let room = service.request_bytes?.above(service.usage(service.basis)?.r#final);
    let unprojected = service.trends.iter().filter(|trend| trend.may_go_on && !is_projected(trend));
    let passing = unprojected.cloned().chain(of_closing_wait(service)).filter_map(|trend| {
        Some((trend.time_for(room).filter(|time| *time <= Span::YEAR)?, trend))
    });
    let (passes_in, trend) = passing.min_by_key(|(time, _)| *time)?;
    let files = trend.files_per_hour.unwrap_or_default();
    Some(WarningKind::StillGrowing {
        rate: files.plus(trend.logs_per_hour),
        place: if files == Rate::ZERO { Some("its logs".to_owned()) } else { trend.directory },
        step: trend.step,
        passes_in,
        has_tail: counted()
            .any(|tail| matches!(tail.kind, TailKind::Declared | TailKind::Projected)),
    })
}

/// A watch that was too short or too uneven for a rate can still end with the size on its way up.
fn of_closing_wait(service: &ServiceRecord) -> Option<Trend> {
    let step = service.steps.iter().rfind(|step| step.tail.is_none()).filter(|step| step.waited)?;
    let known = service.trends.iter().find(|t| t.service == service.name && t.step == step.name);
    if service.entrypoint_ended || known.is_some_and(|trend| trend.files_per_hour.is_some()) {
        return None;
    }
    let (usage, eighth) = (step.usage.get(service.basis)?, step.duration_ms.0 / 8);
    let series = &service.sampling.get(service.basis)?.series;
    let growth_in_last = |eighths: u64| {
        let from = Span(step.started_at_ms.0.saturating_add(eighth * (8 - eighths)));
        Some(usage.r#final.above(series.iter().rfind(|point| point.0 <= from)?.1))
    };
    let late = growth_in_last(2)?;
    let has_levelled_off = known.is_some() && growth_in_last(1)? == Bytes::ZERO;
    (i128::from(late.0) * 8 >= usage.growth.0 && !has_levelled_off).then(|| Trend {
        step: step.name.clone(),
        files_per_hour: Some(Rate::of(late, Span(eighth * 2))),
        directory: known.and_then(|trend| trend.directory.clone()),
        ..Trend::default()
    })
}
