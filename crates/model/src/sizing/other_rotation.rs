//! Works a saved measurement out again for a kubelet that rotates logs differently.
//!
//! The log's history is played through both rotations, and each recorded size moves by the
//! difference. So a size that rotation never touched stays exactly as it was measured.

use units::{Bytes, Overflow, Span};

use super::rotation::{RotatingLog, log_ceiling};
use crate::record::{Evidence, LogPoint, LogRotation, Record, TailKind, Written};

/// The log is taken to grow evenly between two points of its history, in this many slices.
const SLICES: u64 = 32;

#[derive(Debug, thiserror::Error)]
pub enum LogsUnknown {
    #[error(
        "the result does not record how the log of `{0}` grew, so its rotation cannot be changed: \
         measure again"
    )]
    NoHistory(String),
    #[error(transparent)]
    Overflow(#[from] Overflow),
}

/// The size of a container at one time, under one rotation.
#[derive(Clone, Copy)]
struct ReplayedSize {
    at: Span,
    logs: Bytes,
    total: Bytes,
}

/// The sizes that a container would have had under one rotation, in order of time.
struct Replay(Vec<ReplayedSize>);

impl Record {
    /// Sizes every service's logs by the `stated` rotation, or else by that of its own kubelet.
    pub fn rotate_logs_by(&mut self, stated: Option<LogRotation>) -> Result<(), LogsUnknown> {
        for service in self.services.iter_mut().filter(|one| one.evidence.failure().is_none()) {
            let Some(before) = service.evidence.on_disk else { continue };
            service.evidence.rotate_logs_by(stated, &service.name)?;
            let pod = self.pods.iter_mut().find(|pod| pod.services.contains(&service.name));
            let Some(pod) = pod else { continue };
            if !pod.is_shared() {
                pod.on_disk = service.evidence.on_disk;
            } else if let Some(of_pod) = &mut pod.on_disk
                && let Some(after) = service.evidence.on_disk
            {
                // The pod may have peaked at another time, so its peak is never lowered.
                of_pod.peak = of_pod.peak.plus(after.peak.above(before.peak))?;
            }
        }
        Ok(())
    }
}

impl Evidence {
    fn rotate_logs_by(
        &mut self,
        stated: Option<LogRotation>,
        service: &str,
    ) -> Result<(), LogsUnknown> {
        let recorded = self.measured().and_then(|measured| measured.logs.clone());
        let has_no_history = recorded.is_none();
        let mut logs = recorded.unwrap_or_default();
        let rotation = stated.or(logs.of_kubelet).unwrap_or_default();
        if rotation == logs.rotation {
            return Ok(());
        }
        if has_no_history && self.largest_logs() >= rotation.max_size.min(logs.rotation.max_size) {
            return Err(LogsUnknown::NoHistory(service.to_owned()));
        }
        let old = Replay::of(&logs.history, logs.rotation);
        let new = Replay::of(&logs.history, rotation);
        let first_of_tails = self.steps().iter().find(|step| step.tail.is_some());
        let ordinary_end = first_of_tails.map_or(Span(u64::MAX), |step| step.started_at_ms);

        self.move_ordinary_figures(&old, &new, ordinary_end);
        self.raise_tails(&old, &new)?;
        // A log of which nothing is known is taken not to compress at all.
        let written = logs.history.last().map(|point| point.written);
        let sample = written.filter(|written| written.plain > 0);
        let sample = sample.unwrap_or(Written { plain: 1, gzipped: 1 });
        let Some(measured) = self.measured_mut() else { return Ok(()) };
        for trend in &mut measured.trends {
            let ceiling = log_ceiling(rotation, trend.logs_per_hour, sample)?;
            trend.log_room = ceiling.above(new.logs_at(ordinary_end));
        }
        logs.rotation = rotation;
        measured.logs = Some(logs);
        Ok(())
    }

    fn move_ordinary_figures(&mut self, old: &Replay, new: &Replay, end: Span) {
        let moved = |figure: Bytes, from: Bytes, to: Bytes| {
            Bytes::saturating_total([figure, to]).above(from)
        };
        let old_peak = old.peak_until(end);
        let new_peak = new.peak_until(end);
        if let Some(usage) = &mut self.on_disk {
            usage.peak = moved(usage.peak, old_peak.total, new_peak.total);
            usage.r#final = moved(usage.r#final, old.logs_at(end), new.logs_at(end));
        }
        if let Some(breakdown) = &mut self.breakdown {
            breakdown.logs = moved(breakdown.logs, old_peak.logs, new_peak.logs);
        }
    }

    /// Raises each measured tail, a piece of rare extra work, by what its logs would add under the
    /// `new` rotation beyond the `old`. A tail is never lowered, since its growth may have had
    /// other causes.
    fn raise_tails(&mut self, old: &Replay, new: &Replay) -> Result<(), Overflow> {
        let times: Vec<_> = self.tails.iter().map(|tail| self.time_of(&tail.name)).collect();
        for (tail, time) in self.tails.iter_mut().zip(times) {
            let Some((from, to)) = time else { continue };
            // A restart keeps the whole log of the container before it, so the log's growth from
            // the start up to the restarts is what counts.
            let (from, to) = if tail.restarts.is_some() { (Span(0), from) } else { (from, to) };
            if tail.kind == TailKind::Measured
                && let Some(bytes) = &mut tail.bytes.on_disk
            {
                *bytes =
                    bytes.plus(new.rise_of_logs(from, to).above(old.rise_of_logs(from, to)))?;
            }
        }
        Ok(())
    }

    /// Returns when the steps of the rare extra work named `tail` began and ended.
    fn time_of(&self, tail: &String) -> Option<(Span, Span)> {
        let mut steps = self.steps().iter().filter(|step| step.tail.as_ref() == Some(tail));
        let first = steps.next()?;
        let last = steps.next_back().unwrap_or(first);
        Some((first.started_at_ms, Span(last.started_at_ms.0.saturating_add(last.duration_ms.0))))
    }

    fn largest_logs(&self) -> Bytes {
        let breakdowns = self.tails.iter().flat_map(|tail| &tail.breakdown).chain(&self.breakdown);
        breakdowns.map(|breakdown| breakdown.logs).max().unwrap_or_default()
    }
}

impl Replay {
    fn of(history: &[LogPoint], rotation: LogRotation) -> Self {
        let mut log = RotatingLog::new(rotation);
        let mut sizes = vec![ReplayedSize { at: Span(0), logs: Bytes::ZERO, total: Bytes::ZERO }];
        let mut earlier =
            LogPoint { at_ms: Span(0), written: Written::default(), beside: Bytes::ZERO };
        let mut written = Written::default();
        for point in history {
            for slice in 1..=SLICES {
                let between =
                    |from: u64, to: u64| to - to.saturating_sub(from) / SLICES * (SLICES - slice);
                // The time is capped at a year. The replay goes through each of a kubelet's checks
                // in turn, so a damaged time could make it endless.
                let at = Span(between(earlier.at_ms.0, point.at_ms.0)).min(Span::YEAR);
                log.advance(at.duration(), written);
                written = Written {
                    plain: between(earlier.written.plain, point.written.plain),
                    gzipped: between(earlier.written.gzipped, point.written.gzipped),
                };
                let logs = log.on_disk(written);
                let total = Bytes::saturating_total([logs, point.beside]);
                sizes.push(ReplayedSize { at, logs, total });
            }
            earlier = *point;
        }
        Self(sizes)
    }

    fn until(&self, end: Span) -> &[ReplayedSize] {
        // The first size is at time 0, so there is always one.
        &self.0[..self.0.partition_point(|size| size.at <= end).max(1)]
    }

    fn peak_until(&self, end: Span) -> ReplayedSize {
        let sizes = self.until(end);
        sizes.iter().copied().max_by_key(|size| size.total).unwrap_or(sizes[0])
    }

    fn logs_at(&self, time: Span) -> Bytes {
        self.until(time).last().map_or(Bytes::ZERO, |size| size.logs)
    }

    fn rise_of_logs(&self, from: Span, to: Span) -> Bytes {
        let during = self.until(to).iter().filter(|size| size.at >= from);
        during.map(|size| size.logs).max().unwrap_or_default().above(self.logs_at(from))
    }
}

#[cfg(test)]
mod tests {
    use super::super::samples::{measured, record, service, size};
    use super::*;
    use crate::record::{Breakdown, LogRecord};

    fn rotation(max_size: &str) -> Option<LogRotation> {
        Some(LogRotation { max_size: size(max_size), max_files: 5 })
    }

    #[test]
    fn a_peak_follows_the_rotation_both_ways_and_comes_back() {
        // The log grows by 100 KiB a second for an hour, and gzips to a tenth.
        let history = (1..=120).map(|half_minutes| {
            let plain = half_minutes * 30 * (100 << 10);
            let written = Written { plain, gzipped: plain / 10 };
            LogPoint { at_ms: Span::seconds(half_minutes * 30), written, beside: Bytes::ZERO }
        });
        let logs = LogRecord { history: history.collect(), ..LogRecord::default() };
        let mut record = record(vec![service("s", "25Mi", vec![])]);
        measured(&mut record.services[0]).logs = Some(logs);
        let mut peak_at = |stated| {
            record.rotate_logs_by(stated).unwrap();
            assert_eq!(record.pods[0].on_disk, record.services[0].evidence.on_disk);
            record.services[0].evidence.on_disk.unwrap().peak.0 >> 20
        };
        assert!((114..=120).contains(&peak_at(rotation("50Mi"))));
        assert!((4..=8).contains(&peak_at(rotation("2Mi"))));
        assert!((350..=354).contains(&peak_at(rotation("1Gi"))));
        assert_eq!(peak_at(None), 25);
    }

    #[test]
    fn a_log_with_no_history_can_be_changed_only_if_it_was_never_rotated() {
        let outcome = |logs| {
            let breakdown = Some(Breakdown { logs: size(logs), ..Breakdown::default() });
            let mut record = record(vec![service("s", "25Mi", vec![])]);
            record.services[0].evidence.breakdown = breakdown;
            record
                .rotate_logs_by(rotation("50Mi"))
                .map(|()| record.services[0].evidence.on_disk.unwrap().peak)
        };
        assert_eq!(outcome("9Mi").unwrap(), size("25Mi"));
        assert!(matches!(outcome("21Mi"), Err(LogsUnknown::NoHistory(_))));
    }
}
