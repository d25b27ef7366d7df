//! Finds the rate at which a size grows, once any warm-up is over.
//!
//! The last part of the readings is cut into five equal stretches. It is steady if each stretch's
//! mean is about as far above the one before. Means smooth out stairs, and files that come and go.

use crate::record::Point;
use crate::units::{Bytes, Rate, Span};

const STRETCHES: u64 = 5;
const LOOKS_PER_STRETCH: u64 = 50;
/// The shares of the time, in percent, that are tried as the warm-up to leave out. The shortest one
/// that leaves steady growth is taken.
const WARM_UPS: [u64; 3] = [10, 25, 50];
/// How far, in percent, the rise from one stretch to the next may differ from the mean rise, for
/// growth to count as steady.
const TOLERANCE: u64 = 35;

/// Returns the rate at which the size grows after its warm-up. The rate is zero for a size that has
/// levelled off, and `None` for one that grows unevenly.
pub fn steady_rate(points: &[Point]) -> Option<Rate> {
    let Point(Span(start), _) = *points.first()?;
    let Point(Span(end), _) = *points.last()?;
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
        let is_steady = is_level || (is_even && usual > 0);
        is_steady.then(|| Rate::of(Bytes(usual), Span(stretch)))
    })
}

/// Returns the size at the time `at`, interpolated between the readings before and after it.
fn size_at(points: &[Point], at: u64) -> u64 {
    let next = points.partition_point(|&Point(Span(time), _)| time <= at);
    let Point(Span(from), Bytes(before)) = points[next.saturating_sub(1)];
    let Some(&Point(Span(to), Bytes(after))) = points.get(next) else { return before };
    let weighed =
        u128::from(before) * u128::from(to - at) + u128::from(after) * u128::from(at - from);
    (weighed / u128::from(to - from)).try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the steady rate in kB a second, where `size` gives the kB at each millisecond of 30
    /// s.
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
