//! Asks about a metric over time, in as many pieces as the server needs.

use jiff::Timestamp;

use super::client::Prometheus;
use super::error::PrometheusError;
use super::exporters::LabelNames;
use super::series::Series;
use crate::observe::tally::REACH_OF_A_READING;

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

    /// Returns the number of the window that holds `time`, from 0.
    pub fn number_of(self, time: Timestamp) -> i64 {
        ((time.as_second() - self.start() - 1) / self.length).clamp(0, self.count - 1)
    }

    pub fn end_of(self, number: i64) -> Timestamp {
        Timestamp::from_second(self.start() + (number + 1) * self.length).unwrap_or_default()
    }

    /// Returns the one window in which a sample counts as current.
    pub fn lately(self) -> Self {
        Self::covering(self.end, (REACH_OF_A_READING.0 / 1000).cast_signed(), 1)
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
    pub labels: LabelNames,
    pub namespace: Option<&'a str>,
    /// A further label that the series must have, with its value.
    pub with: Option<(&'static str, &'static str)>,
}

/// What is asked of each window.
#[derive(Clone, Copy, PartialEq)]
pub enum Question {
    /// Each series' highest value. A bare selector would give only the last sample, and lose a spike.
    Highest,
    /// In how many slots of five minutes each series had a sample above 0.
    Slots,
    /// How many series each node had.
    SeriesOnEachNode,
}

impl Metric<'_> {
    fn promql(self, question: Question, seconds: i64) -> String {
        let slot = REACH_OF_A_READING.0 / 1000;
        let ask = |namespace: Option<(&str, &str)>| {
            let series = selector(
                [Some(("__name__", self.name)), self.with, namespace].into_iter().flatten(),
            );
            match question {
                Question::Highest => format!("max_over_time({series}[{seconds}s])"),
                Question::Slots => {
                    format!(
                        "count_over_time((max_over_time({series}[{slot}s]) > 0)[{seconds}s:{slot}s])"
                    )
                }
                Question::SeriesOnEachNode => {
                    let labels = Vec::from_iter(
                        self.labels.node.iter().copied().filter(|name| is_plain(name)),
                    );
                    format!("count by ({}) (max_over_time({series}[{seconds}s]))", labels.join(","))
                }
            }
        };
        let Some(namespace) = self.namespace else { return ask(None) };
        let labels = self.labels.namespace.iter().filter(|name| is_plain(name));
        Vec::from_iter(labels.map(|label| ask(Some((label, namespace))))).join(" or ")
    }
}

fn is_plain(name: &str) -> bool {
    !name.contains('.')
}

fn selector<'a>(matchers: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let matcher = |(label, value): (&str, &str)| {
        let is_a_word = label.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        format!("{}={}", if is_a_word { label.to_owned() } else { quoted(label) }, quoted(value))
    };
    format!("{{{}}}", Vec::from_iter(matchers.map(matcher)).join(","))
}

/// Makes a PromQL string of `text`. Each of JSON's escapes means the same in PromQL.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

impl Prometheus {
    pub(super) async fn highest(
        &self,
        metric: Metric<'_>,
        windows: Windows,
    ) -> Result<Vec<Series>, PrometheusError> {
        self.answers(Question::Highest, metric, windows).await
    }

    /// Returns the answer for each series in each window. Where a query had to be split, one series
    /// comes several times.
    pub(super) async fn answers(
        &self,
        question: Question,
        metric: Metric<'_>,
        windows: Windows,
    ) -> Result<Vec<Series>, PrometheusError> {
        // Not every server can match a label with dots in its name, so the namespace is then chosen here.
        let asked =
            Metric { namespace: metric.namespace.filter(|_| is_plain(metric.name)), ..metric };
        let mut found = Vec::new();
        let mut to_ask = vec![windows];
        while let Some(windows) = to_ask.pop() {
            let query = ("query", asked.promql(question, windows.length));
            let end = windows.end.to_string();
            let answer = if windows.count == 1 {
                self.ask("query", &[query, ("time", end)]).await
            } else {
                let start = ("start", (windows.start() + windows.length).to_string());
                let step = ("step", windows.length.to_string());
                self.ask("query_range", &[query, start, ("end", end), step]).await
            };
            match answer {
                Ok(mut all) => {
                    // The query also matches the pods of other namespaces, if the exporter runs in this one.
                    if metric.namespace.is_some() {
                        all.retain(|series| {
                            series.label(metric.labels.namespace) == metric.namespace
                        });
                    }
                    for series in &mut all {
                        self.look_past_bad_samples(metric.name, series, windows.length).await;
                    }
                    found.extend(all);
                }
                Err(fault) if fault.is_too_large() => {
                    let metric = metric.name.to_owned();
                    let halves = windows.halves();
                    to_ask.extend(halves.ok_or(PrometheusError::TooLarge { metric, fault })?);
                }
                Err(fault) => return Err(fault.into()),
            }
        }
        Ok(found)
    }

    /// One infinite sample hides all the others of its window, so those are read one by one. If that
    /// fails, the window stays without a figure.
    async fn look_past_bad_samples(&self, metric: &str, series: &mut Series, seconds: i64) {
        let has_any = series.infinite_points().next().is_some();
        let labels = has_any.then(|| series.labels.clone());
        for (time, value) in series.infinite_points() {
            let own =
                labels.iter().flatten().map(|(label, value)| (label.as_str(), value.as_str()));
            let own = own.filter(|(label, _)| *label != "__name__");
            let query = format!("{}[{seconds}s]", selector(own.chain([("__name__", metric)])));
            let samples = self.ask("query", &[("query", query), ("time", time.to_string())]).await;
            if let Some(peak) = samples.iter().flatten().filter_map(Series::peak).max() {
                *value = peak.0.to_string();
            }
        }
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
        let metric = Metric {
            name: "a\"} or b{\\\n",
            labels: super::super::exporters::PLAIN,
            namespace: None,
            with: None,
        };
        assert_eq!(
            metric.promql(Question::Highest, 5),
            r#"max_over_time({__name__="a\"} or b{\\\n"}[5s])"#
        );
    }
}
