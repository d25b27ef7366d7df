//! Asks for the highest values of a metric, in as many pieces as the server needs.

use super::client::Prometheus;
use super::error::PrometheusError;
use super::series::{NAMESPACE, Series};

/// A window of this many seconds is not split further.
const SHORTEST_WINDOW: i64 = 60;

/// Windows of equal length that follow one another with no gap. All times are in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Windows {
    pub end: i64,
    pub length: i64,
    pub count: i64,
}

impl Windows {
    /// Covers the `seconds` before `end` with at most `count` windows.
    pub fn covering(end: i64, seconds: i64, count: i64) -> Self {
        let length = ((seconds + count - 1) / count).max(1);
        Self { end, length, count: ((seconds + length - 1) / length).max(1) }
    }

    pub fn start(self) -> i64 {
        self.end - self.length * self.count
    }

    fn halves(self) -> Option<[Self; 2]> {
        let (earlier, later) = if self.count > 1 {
            let later = Self { count: self.count / 2, ..self };
            (Self { count: self.count - later.count, ..self }, later)
        } else if self.length > SHORTEST_WINDOW {
            let later = Self { length: self.length / 2, ..self };
            (Self { length: self.length - later.length, ..self }, later)
        } else {
            return None;
        };
        Some([Self { end: later.start(), ..earlier }, later])
    }
}

/// The series of one metric, in one namespace or in all.
#[derive(Clone, Copy)]
pub struct Metric<'a> {
    pub name: &'a str,
    pub namespace: Option<&'a str>,
    /// A further label that the series must have, with its value.
    pub with: Option<(&'static str, &'static str)>,
}

impl Metric<'_> {
    /// Returns the PromQL for each series' highest value over `seconds`. A bare selector would give
    /// only the last sample before each step, and would lose a spike.
    fn highest_over(self, seconds: i64) -> String {
        let highest = |namespace: Option<(&str, &str)>| {
            let all = [Some(("__name__", self.name)), self.with, namespace].into_iter().flatten();
            let matchers: Vec<_> =
                all.map(|(label, value)| format!("{label}={}", quoted(value))).collect();
            format!("max_over_time({{{}}}[{seconds}s])", matchers.join(","))
        };
        let Some(namespace) = self.namespace else { return highest(None) };
        let choices = NAMESPACE.iter().map(|label| highest(Some((label, namespace))));
        choices.collect::<Vec<_>>().join(" or ")
    }
}

/// Makes a PromQL string of `text`. Each of JSON's escapes means the same in PromQL.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

impl Prometheus {
    /// Returns the highest value of each series in each window. Where a query had to be split, one
    /// series comes several times.
    pub(super) async fn highest(
        &self,
        metric: Metric<'_>,
        windows: Windows,
    ) -> Result<Vec<Series>, PrometheusError> {
        let mut found = Vec::new();
        let mut to_ask = vec![windows];
        while let Some(windows) = to_ask.pop() {
            let query = ("query", metric.highest_over(windows.length));
            let end = windows.end.to_string();
            let answer = if windows.count == 1 {
                self.ask("query", &[query, ("time", end)]).await
            } else {
                let start = ("start", (windows.start() + windows.length).to_string());
                let step = ("step", windows.length.to_string());
                self.ask("query_range", &[query, start, ("end", end), step]).await
            };
            match answer {
                Ok(series) => found.extend(series),
                Err(fault) if fault.is_too_large() => {
                    let metric = metric.name.to_owned();
                    let halves = windows.halves();
                    to_ask.extend(halves.ok_or(PrometheusError::TooLarge { metric, fault })?);
                }
                Err(fault) => return Err(fault.into()),
            }
        }
        // The query also matches the pods of other namespaces, if the exporter runs in this one.
        if metric.namespace.is_some() {
            found.retain(|series| series.label(NAMESPACE) == metric.namespace);
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halves_cover_exactly_the_same_time() {
        for windows in [Windows::covering(9999, 1001, 1), Windows::covering(9999, 1001, 7)] {
            let [earlier, later] = windows.halves().unwrap();
            assert_eq!((earlier.start(), earlier.end), (windows.start(), later.start()));
            assert_eq!(later.end, 9999);
        }
        assert_eq!(Windows::covering(9999, 60, 1).halves(), None);
    }

    #[test]
    fn a_name_stays_text() {
        let metric = Metric { name: "a\"} or b{\\\n", namespace: None, with: None };
        assert_eq!(metric.highest_over(5), r#"max_over_time({__name__="a\"} or b{\\\n"}[5s])"#);
    }
}
