//! Sums up the readings of one figure: over the current step, over the current phase, and over the
//! whole run.

use std::time::Duration;

use agent::Ticket;
use model::record::{Figure, Point, Sampling, Usage};
use units::{Bytes, Span};

const MAX_STRETCHES: usize = 160;

#[derive(Default)]
pub struct FigureReadings {
    pub figure: Figure,
    /// Whether the measurement fails if readings stop coming.
    pub is_required: bool,
    /// The longest time that a reading may take once it was asked for.
    pub timeout: Duration,
    pub is_given_up: bool,
    /// The newest ticket that has been answered, even if with an error.
    pub last_answered: Ticket,
    /// The newest ticket that has been answered with a size.
    pub last_read: Ticket,
    readings: u64,
    lost: u64,
    pub last_loss: Option<String>,
    longest_gap: Span,
    /// The time since which a reading has been due: that of the last one, or the container's start.
    unread_since: Span,
    series: Series,
    pub latest: Option<Point>,
    pub step: Option<Window>,
    pub phase: Option<Window>,
}

/// A summary of the readings over a step or a phase, including the reading that it began with.
#[derive(Clone, Copy)]
pub struct Window {
    start: Bytes,
    peak: Point,
    lowest: Bytes,
    last: Bytes,
    /// The most that a reading stood above the lowest one before it.
    pub rise: Bytes,
}

impl Window {
    fn starting_at(point: Point) -> Self {
        let size = point.1;
        Self { start: size, peak: point, lowest: size, last: size, rise: Bytes::ZERO }
    }

    fn add(&mut self, point: Point) {
        let size = point.1;
        if size > self.peak.1 {
            self.peak = point;
        }
        self.lowest = self.lowest.min(size);
        self.rise = self.rise.max(size.above(self.lowest));
        self.last = size;
    }

    pub fn usage(self) -> Usage {
        let Point(peak_at_ms, peak) = self.peak;
        Usage { peak, peak_at_ms, r#final: self.last, growth: self.last.growth_since(self.start) }
    }
}

impl FigureReadings {
    pub fn new(figure: Figure, is_required: bool, timeout: Duration) -> Self {
        Self { figure, is_required, timeout, ..Self::default() }
    }

    pub fn add(&mut self, ticket: Ticket, point: Point) {
        self.last_answered = ticket;
        self.last_read = ticket;
        self.readings += 1;
        let Point(time, _) = point;
        self.longest_gap = self.longest_gap.max(time.since(self.unread_since));
        self.unread_since = time;
        self.latest = Some(point);
        self.series.push(point);
        for window in [&mut self.step, &mut self.phase] {
            window.get_or_insert(Window::starting_at(point)).add(point);
        }
    }

    pub fn lose(&mut self, ticket: Ticket, reason: String) {
        self.last_answered = self.last_answered.max(ticket);
        self.lost += 1;
        self.last_loss = Some(reason);
    }

    /// The running step will have no reading at its end, so the summaries that include it are
    /// dropped.
    pub fn give_up(&mut self) {
        self.is_given_up = true;
        self.latest = None;
        self.step = None;
        self.phase = None;
    }

    /// Goes on with a new container that started at `time`. The time with no container is not
    /// counted as a gap in the readings, and the current step now sums up only the new container.
    pub fn resume(&mut self, time: Span) {
        self.unread_since = time;
        self.step = None;
    }

    pub fn begin_step(&mut self) {
        self.step = self.latest.map(Window::starting_at);
    }

    pub fn begin_phase(&mut self) {
        self.phase = self.latest.map(Window::starting_at);
    }

    /// Returns `None` if no reading was even tried.
    pub fn sampling(&self) -> Option<Sampling> {
        (self.readings + self.lost > 0).then(|| Sampling {
            readings: self.readings,
            lost: self.lost,
            last_loss: self.last_loss.clone(),
            longest_gap_ms: self.longest_gap,
            fell_back_to_walking: None,
            series: self.series.points(),
        })
    }
}

/// A time series that keeps the lowest, highest and last point of each stretch of time. The
/// stretches are of equal length, which doubles whenever there are too many. So it is bounded,
/// and loses no peak and no trough.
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
    fn a_rise_is_from_the_lowest_earlier_reading() {
        let rise = |sizes: &[u64]| {
            let mut readings = FigureReadings::default();
            sizes.iter().for_each(|size| readings.add(0, Point(Span(0), Bytes(*size))));
            readings.phase.unwrap().rise.0
        };
        assert_eq!(rise(&[100, 130, 110]), 30);
        assert_eq!(rise(&[100, 10, 60]), 50);
        assert_eq!(rise(&[100, 120, 0]), 20);
    }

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
