//! One series of an answer, and the labels under which exporters name a pod.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;

use crate::units::Bytes;

// Prometheus puts the exporter's own namespace, pod and container on a series, and renames a label
// that is in the way to `exported_...`. So in each list, the plain name comes last.
pub const NAMESPACE: &[&str] =
    &["pod_namespace", "k8s_namespace_name", "exported_namespace", "namespace"];
pub const POD: &[&str] = &["pod_name", "k8s_pod_name", "exported_pod", "pod"];
pub const UID: &[&str] = &["k8s_pod_uid", "pod_uid", "uid"];
pub const NODE: &[&str] = &["node_name", "k8s_node_name", "exported_node", "node"];
pub const CONTAINER: &[&str] = &["k8s_container_name", "exported_container", "name", "container"];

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

    pub fn pod(&self) -> Option<PodKey> {
        Some(PodKey {
            namespace: self.label(NAMESPACE)?.to_owned(),
            name: self.label(POD)?.to_owned(),
            uid: self.label(UID).map(String::from),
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

    pub fn peak(&self) -> Option<Bytes> {
        self.points().map(|(_, size)| size).max()
    }
}
