//! Finds the rate at which a size grows, once any warm-up is over.
//!
//! The last part of the readings is cut into five equal stretches. It is steady if each stretch's
//! mean is about as far above the one before. Means smooth out stairs, and files that come and go.

use crate::record::Point;
use crate::units::{Bytes, Rate, Span};

const STRETCHES: u64 = 5;
const LOOKS_PER_STRETCH: u64 = 50;
/// The shares of the time that may be warm-up, in percent. The shortest that works is taken.
const WARM_UPS: [u64; 3] = [10, 25, 50];
/// How far each rise may be from their mean, in percent.
const TOLERANCE: u64 = 35;

/// Zero for a size that has levelled off. `None` for one that grows unevenly.
pub fn steady_rate(points: &[Point]) -> Option<Rate> {
    let (start, end) = (points.first()?.0.0, points.last()?.0.0);
    WARM_UPS.into_iter().find_map(|warm_up| {
        let from = start + (end - start) * warm_up / 100;
        let stretch = (end - from) / STRETCHES;
        let mean = |index| {
            let times = (0..LOOKS_PER_STRETCH)
                .map(|look| from + stretch * index + stretch * look / LOOKS_PER_STRETCH);
            times.map(|at| size_at(points, at) / LOOKS_PER_STRETCH).sum::<u64>()
        };
        let means: Vec<u64> = (0..STRETCHES).map(mean).collect();
        let rises = || means.windows(2).map(|pair| pair[1].saturating_sub(pair[0]));
        let usual = rises().sum::<u64>() / (STRETCHES - 1);
        let is_even =
            rises().all(|rise| rise.abs_diff(usual) <= (usual / 100).saturating_mul(TOLERANCE));
        let is_level = rises().all(|rise| rise == 0);
        (is_level || (is_even && usual > 0)).then(|| Rate::of(Bytes(usual), Span(stretch)))
    })
}

/// On the line between the two nearest readings.
fn size_at(points: &[Point], at: u64) -> u64 {
    let next = points.partition_point(|point| point.0.0 <= at);
    let Point(Span(from), Bytes(before)) = points[next.saturating_sub(1)];
    let Some(&Point(Span(to), Bytes(after))) = points.get(next) else { return before };
    let weighed =
        u128::from(before) * u128::from(to - at) + u128::from(after) * u128::from(at - from);
    (weighed / u128::from(to - from)).try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In kB a second, for a size in kB at each millisecond of 30 s.
    fn rate(size: impl Fn(u64) -> u64) -> Option<u64> {
        let points = (0..30_000).step_by(70).map(|at| Point(Span(at), Bytes(size(at) * 1000)));
        Some(steady_rate(&points.collect::<Vec<_>>())?.over(Span(1)).unwrap().0)
    }

    #[test]
    fn steady_growth_is_found_behind_warm_up_stairs_and_scratch_files() {
        let shapes: [fn(u64) -> u64; 5] = [
            |at| at,
            |at| at + at.min(2000) * 100,
            |at| at + at.min(14_000) * 5,
            |at| at / 2000 * 2000,
            |at| at + at % 500 * 8,
        ];
        for (index, shape) in shapes.into_iter().enumerate() {
            assert!(
                rate(shape).is_some_and(|rate| rate.abs_diff(1000) < 60),
                "{index}: {:?}",
                rate(shape)
            );
        }
    }

    #[test]
    fn a_size_that_levels_off_has_no_growth_and_an_uneven_one_no_rate() {
        assert_eq!(rate(|_| 5), Some(0));
        assert_eq!(rate(|at| at.min(12_000)), Some(0));
        assert_eq!(rate(|at| 30_000 - at), Some(0));
        assert_eq!(rate(|at| at.min(22_000)), None);
        assert_eq!(rate(|at| if at > 25_000 { 9000 } else { 0 }), None);
    }
}
