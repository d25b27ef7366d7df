//! Tells a leak from a daily cycle, and from a cache that levels off.

use jiff::Timestamp;
use model::record::{SteadyGrowth, time_between};
use units::{Bytes, Rate};

/// A curve of fewer points has no shape to judge.
const FEWEST_POINTS: usize = 8;
const MOST_POINTS: usize = 64;

/// One pod's size over its life, at evenly spaced readings and in bounded memory.
#[derive(Debug, Default)]
pub struct LifeCurve {
    points: Vec<(Timestamp, Bytes)>,
    readings: u64,
    /// How many times every second point has been dropped.
    halvings: u32,
}

impl LifeCurve {
    pub fn add(&mut self, at: Timestamp, size: Bytes) {
        if self.readings.is_multiple_of(1 << self.halvings) {
            if self.points.len() == MOST_POINTS {
                self.points = self.points.iter().copied().step_by(2).collect();
                self.halvings += 1;
            }
            self.points.push((at, size));
        }
        self.readings += 1;
    }

    pub fn steady_growth(&self) -> Option<SteadyGrowth> {
        steady_growth(&self.points)
    }
}

/// Returns the growth of a curve that rose throughout, or since the last half or quarter of it began.
/// `points` are in order of time.
pub fn steady_growth(points: &[(Timestamp, Bytes)]) -> Option<SteadyGrowth> {
    let highest_of_first =
        |count: usize| points[..count].iter().map(|(_, size)| *size).max().unwrap_or_default();
    let rise = |from, to| highest_of_first(to).above(highest_of_first(from)).0;
    let end = points.len();
    [0, end / 2, end * 3 / 4].into_iter().find_map(|start| {
        // The rising side of a cycle stays below its earlier peaks, and a cache rose faster before.
        let reaches_new_heights = rise(start, start.midpoint(end)) > 0;
        let keeps_its_pace =
            rise(start, end) >= rise((start * 2).saturating_sub(end), start) / 4 * 3;
        growth_throughout(&points[start..]).filter(|_| reaches_new_heights && keeps_its_pace)
    })
}

/// Returns the growth of a curve whose troughs and peaks both rose in each quarter of it, and which
/// had not slowed down by its end.
fn growth_throughout(points: &[(Timestamp, Bytes)]) -> Option<SteadyGrowth> {
    if points.len() < FEWEST_POINTS {
        return None;
    }
    let range_of = |part: &[(Timestamp, Bytes)]| {
        let sizes = part.iter().map(|(_, size)| *size);
        sizes.clone().min().zip(sizes.max())
    };
    let quarter =
        |index| range_of(&points[points.len() * index / 4..points.len() * (index + 1) / 4]);
    let quarters = [quarter(0)?, quarter(1)?, quarter(2)?, quarter(3)?];
    let rises_throughout =
        quarters.windows(2).all(|pair| pair[1].0 > pair[0].0 && pair[1].1 > pair[0].1);
    let mean_rise = quarters[3].1.above(quarters[0].1).0 / 3;
    let last_rise = quarters[3].1.above(quarters[2].1).0;
    let (lowest, highest) = range_of(&points[points.len() * 7 / 8 - 1..])?;
    let has_slowed = last_rise < mean_rise / 2 || highest.above(lowest).0 < mean_rise / 8;
    let ((first, _), (last, last_bytes)) = (points[0], points[points.len() - 1]);
    let seen_for_ms = time_between(first, last);
    (rises_throughout && !has_slowed).then(|| SteadyGrowth {
        per_hour: Rate::of(Bytes(mean_rise.saturating_mul(4)), seen_for_ms),
        seen_for_ms,
        last_bytes,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use units::Span;

    /// Returns the megabytes a day of a curve over `days`, which gives megabytes for each hour.
    fn growth_of(days: u64, megabytes: fn(u64) -> u64) -> Option<u64> {
        let mut curve = LifeCurve::default();
        for hour in 0..days * 24 {
            let at = Timestamp::from_second((hour * 3600).cast_signed()).unwrap();
            curve.add(at, Bytes(megabytes(hour) * 1_000_000));
        }
        assert!(curve.points.len() <= MOST_POINTS);
        Some(curve.steady_growth()?.per_hour.over(Span::seconds(86_400)).unwrap().0 / 1_000_000)
    }

    #[test]
    fn a_leak_has_its_rate_even_under_a_daily_cycle() {
        assert!((3900..4200).contains(&growth_of(3, |hour| hour * 4000 / 24).unwrap()));
        assert!(growth_of(14, |hour| hour * 100 + hour % 24 * 50).is_some());
    }

    #[test]
    fn a_leak_that_starts_late_is_found() {
        assert!(growth_of(3, |hour| 1000 + hour.saturating_sub(38) * 166).is_some());
        assert!(growth_of(8, |hour| 1000 + hour.saturating_sub(150) * 166).is_some());
    }

    #[test]
    fn a_cycle_a_cache_and_a_single_step_are_no_leak() {
        for days in [2, 3, 7, 14] {
            assert_eq!(growth_of(days, |hour| hour % 24 * 500), None);
            assert_eq!(growth_of(days, |hour| 9000 - 9000 / (hour + 1)), None);
            assert_eq!(growth_of(days, |hour| if hour < 40 { 5 } else { 900 }), None);
        }
        assert_eq!(growth_of(3, |hour| hour.min(58) * 100), None);
    }
}
