//! The sizes of a container's logs at one reading, and how they grew.

use model::record::{LogPoint, Written};
use units::{Bytes, Span};

/// A result keeps at most this many points of a log's history.
const MAX_POINTS: usize = 128;

#[derive(Clone, Copy, Debug, Default)]
pub struct Logs {
    /// The disk space that the logs take after the kubelet's rotation.
    pub on_disk: Bytes,
    /// All the log that the container has written since it started, including what was rotated
    /// away.
    pub written: Written,
}

/// Keeps the last point of each stretch of time. The stretches are of equal length, which doubles
/// whenever there are too many.
#[derive(Default)]
pub struct LogHistory {
    /// The length of each stretch, as a power of two: it is `2^scale` milliseconds.
    scale: u32,
    points: Vec<LogPoint>,
}

impl LogHistory {
    pub fn add(&mut self, point: LogPoint) {
        self.merge(point);
        while self.points.len() > MAX_POINTS {
            self.scale += 1;
            std::mem::take(&mut self.points).into_iter().for_each(|old| self.merge(old));
        }
    }

    fn merge(&mut self, next: LogPoint) {
        let stretch_of = |Span(milliseconds)| milliseconds >> self.scale;
        match self.points.last_mut() {
            Some(last) if stretch_of(last.at_ms) == stretch_of(next.at_ms) => {
                *last = LogPoint { beside: last.beside.max(next.beside), ..next };
            }
            _ => self.points.push(next),
        }
    }

    /// Returns the points in order of time. Of a run in which nothing changed, only the two ends are
    /// kept.
    pub fn points(&self) -> Vec<LogPoint> {
        let sizes = |point: &LogPoint| (point.written, point.beside);
        let mut points: Vec<LogPoint> = Vec::new();
        for point in &self.points {
            match &mut points[..] {
                [.., before, last]
                    if sizes(before) == sizes(point) && sizes(last) == sizes(point) =>
                {
                    *last = *point;
                }
                _ => points.push(*point),
            }
        }
        points
    }
}
