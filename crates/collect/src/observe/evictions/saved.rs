//! Reads the pods and events that kubectl has printed, as JSON, as YAML or as plain text.

use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::{Event, Pod};
use k8s_openapi::api::events::v1 as newer;
use model::files::{FileError, Text};
use serde::de::DeserializeOwned;
use serde_json::Value;
use units::Bytes;

use super::EvictionFinder;
use super::pasted::events_in;

const MAX_FILE_SIZE: Bytes = Bytes::mib(128);

#[derive(Debug, thiserror::Error)]
pub enum SavedError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{path} is not what kubectl prints of pods or events: {cause}")]
    Malformed { path: PathBuf, cause: String },
}

#[derive(Default)]
struct SavedObjects {
    pods: Vec<Pod>,
    events: Vec<Event>,
}

impl EvictionFinder {
    pub fn in_files(paths: &[PathBuf]) -> Result<Self, SavedError> {
        let mut saved = SavedObjects::default();
        for path in paths {
            saved.read(path)?;
        }
        let mut finder = Self::default();
        saved.events.into_iter().for_each(|event| finder.add_event(event));
        saved.pods.into_iter().for_each(|pod| drop(finder.add_pod(pod)));
        Ok(finder)
    }
}

impl SavedObjects {
    fn read(&mut self, path: &Path) -> Result<(), SavedError> {
        let malformed = |cause: String| SavedError::Malformed { path: path.to_owned(), cause };
        let text = if path == Path::new("-") {
            Text::read_from(std::io::stdin().lock(), "standard input", MAX_FILE_SIZE)?.content
        } else {
            Text::read(path, MAX_FILE_SIZE)?.content
        };
        let start = text.trim_start();
        if start.is_empty() {
            return Err(malformed("it is empty".to_owned()));
        }
        // With `--watch`, or with `>>`, kubectl leaves several documents in one file.
        let documents: Vec<Value> = if start.starts_with('{') {
            let documents = serde_json::Deserializer::from_str(&text).into_iter();
            documents.collect::<Result<_, _>>().map_err(|error| malformed(error.to_string()))?
        } else {
            yaml_documents(&text)
        };
        if documents.iter().any(|document| document["kind"].is_string()) {
            let mut documents = documents.into_iter().filter(|document| !document.is_null());
            return documents.try_for_each(|document| self.add(document)).map_err(malformed);
        }
        let events = events_in(&text);
        if events.is_empty() {
            return Err(malformed(
                "it has no `kind`, and no message of a kubelet about storage".to_owned(),
            ));
        }
        self.events.extend(events);
        Ok(())
    }

    fn add(&mut self, mut document: Value) -> Result<(), String> {
        let kind = document["kind"].as_str().ok_or("it has no `kind`")?.to_owned();
        let Some(kind_of_items) = kind.strip_suffix("List") else {
            let is_known = self.add_object(&kind, document)?;
            return if is_known { Ok(()) } else { Err(format!("it holds a {kind}")) };
        };
        let items: Option<Vec<Value>> = parsed(document["items"].take())?;
        let mut is_any_known = items.as_ref().is_none_or(Vec::is_empty);
        for item in items.into_iter().flatten() {
            // The API server's own lists name the kind only once.
            let kind = item["kind"].as_str().unwrap_or(kind_of_items).to_owned();
            is_any_known |= self.add_object(&kind, item)?;
        }
        if is_any_known { Ok(()) } else { Err("it holds no pod and no event".to_owned()) }
    }

    /// Keeps `object` if it is a pod or an event, and returns whether it was.
    fn add_object(&mut self, kind: &str, object: Value) -> Result<bool, String> {
        match kind {
            "Pod" => self.pods.push(parsed(object)?),
            "Event" if object.get("regarding").is_some() => {
                self.events.push(as_core_event(parsed(object)?))
            }
            "Event" => self.events.push(parsed(object)?),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// Returns no documents for a text that is not YAML.
fn yaml_documents(text: &str) -> Vec<Value> {
    // The limit on the file's size bounds these counts already.
    let budget = serde_saphyr::budget! {
        max_events: usize::MAX,
        max_nodes: usize::MAX,
        max_documents: usize::MAX,
        max_total_scalar_bytes: usize::MAX,
    };
    let options =
        serde_saphyr::options! { budget: budget, strict_booleans: true, with_snippet: false };
    serde_saphyr::from_str_multiple_with_options(text, options).unwrap_or_default()
}

fn parsed<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_json::from_value(value).map_err(|error| error.to_string())
}

/// Converts an event of `events.k8s.io`, which has the same fields as a core event under other
/// names.
fn as_core_event(event: newer::Event) -> Event {
    Event {
        metadata: event.metadata,
        involved_object: event.regarding.unwrap_or_default(),
        reason: event.reason,
        message: event.note,
        source: event.deprecated_source,
        reporting_instance: event.reporting_instance,
        count: event.deprecated_count,
        event_time: event.event_time,
        first_timestamp: event.deprecated_first_timestamp,
        last_timestamp: event.deprecated_last_timestamp,
        ..Event::default()
    }
}
