//! Finds the rate at which one size grows, once any warm-up is over.
//!
//! The last part of the readings is cut into five equal stretches. It is steady if each stretch's
//! mean is about as far above the one before. Means smooth out small stairs, and files that come
//! and go. A size that is not steady either stays bounded, or has no rate.
//!
//! | During the step | The rate is |
//! |---|---|
//! | The stretches rise evenly, even if a burst came before them | that rise |
//! | Equal stairs come at equal intervals, as from a probe | a stair for each interval |
//! | The size levels off within the first half, falls, or swings between bounds | zero |
//! | A pause and then a burst after the first quarter, or other uneven growth | unknown |

use model::record::Point;
use units::{Bytes, Rate, Span};

const STRETCHES: u64 = 5;
const LOOKS_PER_STRETCH: u64 = 50;
/// The shares of the time, in percent, that are tried as the warm-up to leave out. The shortest one
/// that leaves steady growth is taken.
const WARM_UPS: [u64; 3] = [10, 25, 50];
/// How far, in percent, one rise may differ from the mean rise, for growth to count as steady.
const TOLERANCE: u64 = 35;
const FEWEST_STAIRS: usize = 3;
/// Changes in size that follow each other within this share of the time, in percent, count as one
/// sudden change.
const WIDTH_OF_A_STAIR: u64 = 5;
/// The share of the time, in percent, for which a size must have stood still for its next rise to
/// count as a separate burst, and not as part of the warm-up.
const PAUSE_BEFORE_A_BURST: u64 = 15;
/// A rise is too small to count as a separate burst if the whole warm-up rose by this many times as
/// much.
const WARM_UP_PER_BURST: u64 = 20;

/// Returns the rate at which the size grows after its warm-up. The rate is zero for a size that
/// stays bounded, and `None` for one that grows unevenly.
pub fn steady_rate(points: &[Point]) -> Option<Rate> {
    let curve = Curve { points, start: points.first()?.0.0, end: points.last()?.0.0 };
    let rate_after = |warm_up| curve.after(warm_up).even_rate();
    let rate = curve.after(WARM_UPS[0]).rate_of_stairs();
    let rate = rate.or_else(|| WARM_UPS.into_iter().find_map(rate_after));
    if rate.is_some() {
        return rate;
    }
    let is_bounded = WARM_UPS.into_iter().any(|warm_up| curve.after(warm_up).is_bounded());
    if is_bounded && !curve.has_a_burst() { Some(Rate::ZERO) } else { None }
}

/// A size over time, between the times `start` and `end` in milliseconds. `points` may reach beyond
/// them.
#[derive(Clone, Copy)]
struct Curve<'a> {
    points: &'a [Point],
    start: u64,
    end: u64,
}

/// One sudden change of a size that otherwise stands still.
struct Stair {
    began_at: u64,
    ended_at: u64,
    before: u64,
    after: u64,
}

impl Curve<'_> {
    /// Returns the part between two shares of the time, in percent.
    fn part(self, from: u64, to: u64) -> Self {
        let time_at = |percent| self.start + (self.end - self.start) * percent / 100;
        Self { start: time_at(from), end: time_at(to), ..self }
    }

    fn after(self, percent: u64) -> Self {
        self.part(percent, 100)
    }

    /// Cuts the curve into equal stretches of time, and returns the value of `figure` for each.
    fn by_stretch(self, figure: impl Fn(Self) -> u64) -> Vec<u64> {
        let share = 100 / STRETCHES;
        (0..STRETCHES).map(|index| figure(self.part(index * share, (index + 1) * share))).collect()
    }

    /// Returns each time and size, beginning with the size at the start.
    fn readings(self) -> impl Iterator<Item = (u64, u64)> {
        let first = self.points.partition_point(|point| point.0.0 <= self.start);
        let later = self.points[first..].iter().map(|&Point(Span(at), Bytes(size))| (at, size));
        let within = later.take_while(move |(at, _)| *at <= self.end);
        std::iter::once((self.start, size_at(self.points, self.start))).chain(within)
    }

    fn mean(self) -> u64 {
        let time_of = |look| self.start + (self.end - self.start) * look / LOOKS_PER_STRETCH;
        let sizes = (0..LOOKS_PER_STRETCH).map(|look| size_at(self.points, time_of(look)));
        let sum: u128 = sizes.map(u128::from).sum();
        (sum / u128::from(LOOKS_PER_STRETCH)).try_into().unwrap_or(u64::MAX)
    }

    fn lowest(self) -> u64 {
        self.readings().map(|(_, size)| size).min().unwrap_or(0)
    }

    /// Returns the lowest size that lasted for two readings, or zero if none did. Unlike the lowest
    /// reading, it does not depend on how soon after a fall that reading came.
    fn floor(self) -> u64 {
        let pairs = self.readings().zip(self.readings().skip(1));
        let lasting = pairs.filter(|(earlier, later)| earlier.1 == later.1);
        lasting.map(|((_, size), _)| size).min().unwrap_or(0)
    }

    fn highest(self) -> u64 {
        self.readings().map(|(_, size)| size).max().unwrap_or(0)
    }

    /// Returns the most that a reading stood below the highest one before it.
    fn largest_fall(self) -> u64 {
        let mut highest = 0;
        let mut largest = 0;
        for (_, size) in self.readings() {
            highest = highest.max(size);
            largest = largest.max(highest - size);
        }
        largest
    }

    /// Returns the rate of growth if the size rises evenly from each stretch of time to the next.
    /// Large scratch files that come and go can drown a slow growth in the stretches' means, so the
    /// size that each stretch falls back to between such files is tried too.
    fn even_rate(self) -> Option<Rate> {
        let lowest = self.by_stretch(Self::lowest);
        let lasting_rise = lowest.last()?.saturating_sub(*lowest.first()?);
        // The means of a size that swings between fixed bounds can rise evenly by chance.
        let rise = even_value(&rises(&self.by_stretch(Self::mean)))
            .filter(|rise| *rise <= lasting_rise)
            .or_else(|| even_value(&rises(&self.by_stretch(Self::floor))))?;
        Some(Rate::of(Bytes(rise), Span((self.end - self.start) / STRETCHES)))
    }

    /// Returns the rate of a size that rises by equal stairs at equal intervals, to the end. A
    /// periodic job makes such stairs, and may make too few for the means to smooth out.
    fn rate_of_stairs(self) -> Option<Rate> {
        let stairs = self.stairs();
        if stairs.len() < FEWEST_STAIRS {
            return None;
        }
        let heights: Vec<_> =
            stairs.iter().map(|stair| stair.after.saturating_sub(stair.before)).collect();
        let times: Vec<_> = stairs.iter().map(|stair| stair.began_at).collect();
        let height = even_value(&heights)?;
        let interval = even_value(&rises(&times))?;
        let is_next_overdue = self.end - times.last()? > interval + tolerance_of(interval);
        if is_next_overdue { None } else { Some(Rate::of(Bytes(height), Span(interval))) }
    }

    fn stairs(self) -> Vec<Stair> {
        let width = (self.end - self.start) * WIDTH_OF_A_STAIR / 100;
        let mut stairs: Vec<Stair> = Vec::new();
        let pairs = self.readings().zip(self.readings().skip(1));
        for ((_, before), (at, after)) in pairs.filter(|(earlier, later)| earlier.1 != later.1) {
            match stairs.last_mut() {
                Some(stair) if at - stair.ended_at <= width => {
                    stair.ended_at = at;
                    stair.after = after;
                }
                _ => stairs.push(Stair { began_at: at, ended_at: at, before, after }),
            }
        }
        stairs.retain(|stair| stair.before != stair.after);
        stairs
    }

    /// Returns whether the size no longer rises, or only swings as a cache or a rotated file does.
    fn is_bounded(self) -> bool {
        if rises(&self.by_stretch(Self::mean)).iter().all(|rise| *rise == 0) {
            return true;
        }
        let earlier = self.part(0, 50);
        let later = self.after(50);
        // A cache does not fill or empty to the very same size each time.
        let leeway = later.largest_fall() / 2;
        let comes_back_down = later.highest() - later.lowest() <= leeway.saturating_mul(3);
        let keeps_its_bounds = later.highest().saturating_sub(earlier.highest()) <= leeway
            && later.lowest().saturating_sub(earlier.lowest()) <= leeway;
        let floors = self.by_stretch(Self::floor);
        let rises_of_floor = rises(&floors).into_iter().filter(|rise| *rise > 0).count();
        let creeps_up = floors.is_sorted() && rises_of_floor > 1;
        leeway > 0 && comes_back_down && keeps_its_bounds && !creeps_up
    }

    /// Returns whether the size stood still and then rose for good, in the part of the time that
    /// only the longest warm-up leaves out. A warm-up begins with the step, but such a burst may
    /// come again after as long a pause.
    fn has_a_burst(self) -> bool {
        let [_, from, to] = WARM_UPS;
        let lasting_size = |percent| self.after(percent).lowest();
        let lasting_rise = |from, to| lasting_size(to).saturating_sub(lasting_size(from));
        let noise = self.after(to).largest_fall().max(lasting_rise(0, to) / WARM_UP_PER_BURST);
        (from..=to - WIDTH_OF_A_STAIR).any(|at| {
            let rise = lasting_rise(at, at + WIDTH_OF_A_STAIR);
            let rise_before = lasting_rise(at - PAUSE_BEFORE_A_BURST, at);
            rise > noise && rise_before <= rise / WARM_UP_PER_BURST
        })
    }
}

/// Returns how far each value is above the one before it.
fn rises(values: &[u64]) -> Vec<u64> {
    values.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).collect()
}

/// Returns the mean of the values, if it is above zero and they are all close to it.
fn even_value(values: &[u64]) -> Option<u64> {
    let sum = values.iter().copied().fold(0, u64::saturating_add);
    let mean = sum.checked_div(values.len() as u64)?;
    let is_even = values.iter().all(|value| value.abs_diff(mean) <= tolerance_of(mean));
    if is_even && mean > 0 { Some(mean) } else { None }
}

fn tolerance_of(value: u64) -> u64 {
    value.saturating_mul(TOLERANCE) / 100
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
        let shapes: [fn(u64) -> u64; 6] = [
            |at| at,
            |at| at + at.min(2000) * 100,
            |at| at + at.min(14_000) * 5,
            |at| at / 2000 * 2000,
            |at| at + at % 500 * 8,
            |at| at / 300 * 300 + if at % 900 < at % 7000 / 10 { 900_000 } else { 0 },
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
    fn a_few_equal_stairs_have_a_rate_whenever_they_begin() {
        for period in [2500, 7500] {
            for offset in (0..period).step_by(100) {
                let found = rate(|at| (at + offset) / period * period);
                assert!(found.is_some_and(|rate| rate.abs_diff(1000) < 60), "{offset}: {found:?}");
            }
        }
    }

    #[test]
    fn a_size_that_levels_off_has_no_growth_and_an_uneven_one_no_rate() {
        assert_eq!(rate(|_| 5), Some(0));
        assert_eq!(rate(|at| at.min(12_000)), Some(0));
        assert_eq!(rate(|at| at.min(12_000) / 2000), Some(0));
        assert_eq!(rate(|at| 30_000 - at), Some(0));
        assert_eq!(rate(|at| at.min(22_000)), None);
    }

    #[test]
    fn a_burst_has_no_rate_unless_it_is_early_enough_to_be_a_warm_up() {
        let burst_at = |time| rate(|at| if at > time { 9000 } else { 0 });
        assert_eq!(burst_at(5000), Some(0));
        for time in (8000..29_500).step_by(250) {
            assert_eq!(burst_at(time), None, "{time}");
        }
    }

    #[test]
    fn a_size_that_swings_between_bounds_has_no_growth() {
        for period in (500..12_000).step_by(130) {
            assert_eq!(rate(|at| 5000 + at % period), Some(0), "{period}");
        }
        for seed in 0..50 {
            let size_of_file = |number| fastrand::Rng::with_seed(seed * 1000 + number).u64(..1000);
            let newest_ten_files = |at: u64| (at / 200..at / 200 + 10).map(size_of_file).sum();
            assert_eq!(rate(newest_ten_files), Some(0), "seed {seed}");
        }
    }
}
