//! One series of an answer.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use units::Bytes;

use super::exporters::LabelNames;

#[derive(Debug, Deserialize)]
pub struct Series {
    #[serde(rename = "metric")]
    pub labels: BTreeMap<String, String>,
    /// An instant query has one `value`, and a range query has `values`. Each is a time in seconds,
    /// and a number as text.
    value: Option<(f64, String)>,
    #[serde(default)]
    values: Vec<(f64, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PodKey {
    pub namespace: String,
    pub name: String,
    /// The pod's UID, if the exporter gives it. Without one, the pods that had one name in turn
    /// cannot be told apart.
    pub uid: Option<String>,
}

impl Series {
    /// Returns the value of the first of `names` that the series has.
    pub fn label(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.labels.get(*name)).map(String::as_str)
    }

    pub fn pod(&self, names: LabelNames) -> Option<PodKey> {
        Some(PodKey {
            namespace: self.label(names.namespace)?.to_owned(),
            name: self.label(names.pod)?.to_owned(),
            uid: self.label(names.uid).map(String::from),
        })
    }

    /// Returns the points that are above 0. An exporter gives 0 for what has not been read yet.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "both saturate")]
    pub fn points(&self) -> impl Iterator<Item = (Timestamp, Bytes)> {
        self.value.iter().chain(&self.values).filter_map(|(seconds, text)| {
            let size = text.parse::<f64>().ok().filter(|size| size.is_finite() && *size > 0.0)?;
            Some((Timestamp::from_second(*seconds as i64).ok()?, Bytes(size.ceil() as u64)))
        })
    }

    /// Returns the points whose value is infinite.
    pub fn infinite_points(&mut self) -> impl Iterator<Item = &mut (f64, String)> {
        let is_infinite = |text: &str| text.parse::<f64>().is_ok_and(f64::is_infinite);
        self.value.iter_mut().chain(&mut self.values).filter(move |(_, text)| is_infinite(text))
    }

    pub fn peak(&self) -> Option<Bytes> {
        self.points().map(|(_, size)| size).max()
    }
}
