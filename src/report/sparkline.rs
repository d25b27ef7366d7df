//! A time series in one line of block characters.

use model::record::Point;

const COLUMNS: u128 = 32;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// Draws `series` as one line of bars. Each column shows the highest size of its stretch of time,
/// so that no spike is lost.
pub fn sparkline(series: &[Point]) -> String {
    let end = series.last().map_or(0, |Point(at, _)| u128::from(at.0)) + 1;
    let top = series.iter().map(|Point(_, size)| u128::from(size.0)).max().unwrap_or(0).max(1);
    let mut points = series.iter().peekable();
    let mut latest = 0;
    let bar = |column| {
        let mut highest = None;
        let in_column = |Point(at, _): &&Point| u128::from(at.0) * COLUMNS / end <= column;
        while let Some(Point(_, size)) = points.next_if(in_column) {
            latest = u128::from(size.0);
            highest = highest.max(Some(latest));
        }
        let level = (highest.unwrap_or(latest) * 7 + top / 2) / top;
        BARS[usize::try_from(level).unwrap_or(0)]
    };
    (0..COLUMNS).map(bar).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use units::{Bytes, Span};

    #[test]
    fn a_spike_shorter_than_a_column_still_shows() {
        let series = [(0, 0), (1600, 700), (1601, 300), (3199, 300)];
        let series = series.map(|(at, size)| Point(Span(at), Bytes(size)));
        assert_eq!(sparkline(&series), format!("{}█{}", "▁".repeat(16), "▄".repeat(15)));
    }
}
