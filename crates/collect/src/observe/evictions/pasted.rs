//! Finds the kubelet's messages in any text, such as `kubectl describe`, a table of events or a log.

use std::sync::LazyLock;

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use regex_lite::Regex;

use super::cause::messages_in;
use super::node_events::REASONS;

/// What the lines above say of the object that a line is about.
#[derive(Default)]
struct Surroundings<'a> {
    name: Option<&'a str>,
    namespace: Option<&'a str>,
    node: Option<&'a str>,
    /// Whether this is a table whose first column is the namespace.
    has_a_namespace_column: bool,
}

/// Returns an event for each message in `text`, with as much as the text tells of its pod.
pub fn events_in(text: &str) -> Vec<Event> {
    let mut messages = messages_in(text).peekable();
    let mut surroundings = Surroundings::default();
    let mut events = Vec::new();
    let mut end_of_line = 0;
    for line in text.split_inclusive('\n') {
        end_of_line += line.len();
        surroundings.take_in(line);
        while let Some((_, message)) = messages.next_if(|(offset, _)| *offset < end_of_line) {
            events.push(surroundings.eviction(line, message));
        }
        events.extend(surroundings.node_event(line));
    }
    events
}

impl<'a> Surroundings<'a> {
    fn take_in(&mut self, line: &'a str) {
        // `kubectl describe` indents the names of volumes and other things further than the pod's own.
        let mut words = line.split_whitespace();
        let is_outermost = !line.starts_with("    ");
        match (words.next(), words.next()) {
            (Some("Name:"), name) if is_outermost => *self = Self { name, ..Self::default() },
            (Some("Namespace:"), namespace) => self.namespace = namespace,
            (Some("Node:"), node) => self.node = node.and_then(|node| node.split('/').next()),
            (Some(first @ ("NAMESPACE" | "LAST")), _) => {
                *self = Self { has_a_namespace_column: first == "NAMESPACE", ..Self::default() }
            }
            _ => {}
        }
    }

    fn eviction(&self, line: &str, message: String) -> Event {
        static POD: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r#"(?i)\bpod(?:/|="(?<namespace>[\w.-]+)/)(?<name>[\w.-]+)"#;
            Regex::new(pattern).expect("a valid pattern")
        });
        let on_the_line = POD.captures(line);
        let part = |group| on_the_line.as_ref()?.name(group).map(|found| found.as_str());
        let in_column = line.split_whitespace().next().filter(|_| self.has_a_namespace_column);
        let name = part("name").or(self.name);
        let involved_object = ObjectReference {
            kind: Some("Pod".into()),
            name: name.map(String::from),
            namespace: part("namespace").or(in_column).or(self.namespace).map(String::from),
            // With no name, only its message tells one pod from another.
            uid: name.is_none().then(|| message.clone()),
            ..Default::default()
        };
        Event {
            involved_object,
            reason: Some("Evicted".into()),
            message: Some(message),
            source: Some(EventSource { host: self.node.map(String::from), component: None }),
            ..Default::default()
        }
    }

    fn node_event(&self, line: &str) -> Option<Event> {
        let mut words = line.split_whitespace();
        let reason = words.find(|word| REASONS.contains(word))?;
        let rest: Vec<_> = words.collect();
        let node_in = |word: &&str| Some(word.to_lowercase().strip_prefix("node/")?.to_owned());
        // The message follows the object in a table, and the source in `kubectl describe`.
        let start =
            rest.iter().position(|word| node_in(word).is_some() || word.starts_with("kubelet"));
        let involved_object = ObjectReference {
            kind: Some("Node".into()),
            name: rest.iter().find_map(node_in).or(self.name.map(String::from)),
            ..Default::default()
        };
        let message = rest[start.map_or(0, |start| start + 1)..].join(" ");
        Some(Event {
            involved_object,
            reason: Some(reason.into()),
            message: Some(message),
            ..Default::default()
        })
    }
}
