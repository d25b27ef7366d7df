//! A time series, or a spread of sizes, in one line of block characters.

use model::record::Point;
use units::Bytes;

const COLUMNS: u128 = 32;
const MOST_BARS: usize = 20;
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
        bar_of(highest.unwrap_or(latest), top)
    };
    (0..COLUMNS).map(bar).collect()
}

/// Draws ascending `sizes` as bars. If they are too many for a line, each bar is the highest of several.
pub fn bars(sizes: &[Bytes]) -> String {
    let top = sizes.last().map_or(1, |size| u128::from(size.0).max(1));
    let groups = sizes.rchunks(sizes.len().div_ceil(MOST_BARS).max(1)).rev();
    groups.filter_map(<[_]>::last).map(|size| bar_of(size.0.into(), top)).collect()
}

fn bar_of(size: u128, top: u128) -> char {
    BARS[usize::try_from((size.min(top) * 7 + top / 2) / top).unwrap_or(0)]
}

#[cfg(test)]
mod tests {
    use super::*;
    use units::Span;

    #[test]
    fn one_outlier_among_many_keeps_its_own_bar() {
        let sizes = [vec![Bytes(1); 49], vec![Bytes(700)]].concat();
        assert_eq!(bars(&sizes), format!("{}█", "▁".repeat(16)));
    }

    #[test]
    fn a_spike_shorter_than_a_column_still_shows() {
        let series = [(0, 0), (1600, 700), (1601, 300), (3199, 300)];
        let series = series.map(|(at, size)| Point(Span(at), Bytes(size)));
        assert_eq!(sparkline(&series), format!("{}█{}", "▁".repeat(16), "▄".repeat(15)));
    }
}
