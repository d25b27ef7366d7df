//! A time series of bounded length that loses no peak and no trough.

use model::record::Point;
use units::Span;

const MAX_STRETCHES: usize = 160;

/// A time series that keeps the lowest, highest and last point of each stretch of time. The
/// stretches are of equal length, which doubles whenever there are too many.
#[derive(Default)]
pub struct Series {
    /// The length of each stretch, as a power of two: it is `2^scale` milliseconds.
    scale: u32,
    stretches: Vec<Stretch>,
}

#[derive(Clone, Copy)]
struct Stretch {
    lowest: Point,
    highest: Point,
    last: Point,
}

impl Series {
    pub fn push(&mut self, point: Point) {
        self.merge(Stretch { lowest: point, highest: point, last: point });
        while self.stretches.len() > MAX_STRETCHES {
            self.scale += 1;
            std::mem::take(&mut self.stretches).into_iter().for_each(|old| self.merge(old));
        }
    }

    fn merge(&mut self, next: Stretch) {
        let index = |stretch: &Stretch| {
            let Point(Span(milliseconds), _) = stretch.last;
            milliseconds >> self.scale
        };
        let size = |point: &Point| point.1;
        match self.stretches.last_mut() {
            Some(current) if index(current) == index(&next) => {
                current.lowest = std::cmp::min_by_key(current.lowest, next.lowest, size);
                current.highest = std::cmp::max_by_key(next.highest, current.highest, size);
                current.last = next.last;
            }
            _ => self.stretches.push(next),
        }
    }

    /// Returns the points in order of time. Of a run of equal sizes, only the two ends are kept.
    pub fn points(&self) -> Vec<Point> {
        let mut points: Vec<Point> = Vec::new();
        for stretch in &self.stretches {
            let mut three = [stretch.lowest, stretch.highest, stretch.last];
            three.sort_by_key(|point| (point.0, *point == stretch.last));
            for point in three {
                match &mut points[..] {
                    [.., last] if *last == point => {}
                    [.., before, last] if before.1 == point.1 && last.1 == point.1 => *last = point,
                    _ => points.push(point),
                }
            }
        }
        points
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use units::Bytes;

    #[test]
    fn an_hour_of_readings_stays_small_and_keeps_its_one_spike() {
        let mut series = Series::default();
        let mut random = fastrand::Rng::with_seed(5);
        let spike = Point(Span(1_234_560), Bytes(1 << 40));
        for at in (0..3_600_000).step_by(20).map(Span) {
            series.push(if at == spike.0 {
                spike
            } else {
                Point(at, Bytes(random.u64(..1 << 30)))
            });
        }
        let points = series.points();
        assert!(points.len() <= 3 * MAX_STRETCHES && points.contains(&spike));
        assert!(points.is_sorted_by_key(|point| point.0));
        assert_eq!(points.last().unwrap().0, Span(3_599_980));
    }
}
