//! Writes the parts of the generated workload file: a service's keys as TOML, and the templates
//! in them.

use std::collections::HashSet;

use indexmap::IndexMap;
use model::safe_text::plain;
use model::secrets::{NamedSecret, secrets_in_line, secrets_in_variable, secrets_in_words};
use toml::Value;
use units::Span;

/// The longest line that a TOML list or table may take. A longer one is written with a line for
/// each item.
const LONGEST_LINE: usize = 100;

/// The workload variable whose value is `{`. A workload file has no other way to put that character
/// right before a placeholder, since `{{{name}}` does not parse.
pub const OPEN_BRACE: &str = "open_brace";

#[derive(Default)]
pub struct Draft {
    keys: IndexMap<&'static str, Value>,
}

/// A text of a container's commands, environment or files.
pub struct Setting<'a> {
    pub template: &'a mut String,
    /// The secrets in it that a name marks.
    pub secrets: Vec<NamedSecret>,
    /// Whether a secret variable may stand in it.
    pub takes_variables: bool,
}

impl Draft {
    pub fn set(&mut self, key: &'static str, value: impl Into<Value>) {
        self.keys.insert(key, value.into());
    }

    pub fn set_if(&mut self, key: &'static str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.set(key, value);
        }
    }

    pub fn push(&mut self, key: &'static str, item: impl Into<Value>) {
        if let Value::Array(items) = self.keys.entry(key).or_insert(Value::Array(Vec::new())) {
            items.push(item.into());
        }
    }

    /// Sets the entry `name` of the table `key`.
    pub fn insert(&mut self, key: &'static str, name: &str, value: impl Into<Value>) {
        if let Value::Table(entries) = self.keys.entry(key).or_insert(toml::Table::new().into()) {
            entries.insert(name.to_owned(), value.into());
        }
    }

    /// Returns the texts that may tell the container where to connect: its commands, its
    /// environment and its files.
    pub fn settings(&self) -> Vec<&str> {
        let keys = ["command", "args", "env", "files", "post_start", "probes"];
        let mut pending: Vec<_> = keys.iter().filter_map(|key| self.keys.get(key)).collect();
        let mut texts = Vec::new();
        while let Some(value) = pending.pop() {
            match value {
                Value::String(text) => texts.push(text.as_str()),
                Value::Array(items) => pending.extend(items),
                Value::Table(entries) => pending.extend(entries.values()),
                _ => {}
            }
        }
        texts
    }

    /// Returns every text that may hold a secret.
    pub fn settings_mut(&mut self) -> Vec<Setting<'_>> {
        let mut settings = Vec::new();
        let mut main_process = Vec::new();
        for (key, value) in &mut self.keys {
            match (*key, value) {
                ("command" | "args", words) => main_process.extend(texts_of(words)),
                ("env", Value::Table(variables)) => {
                    for (name, value) in variables.iter_mut() {
                        settings.extend(texts_of(value).into_iter().map(|template| {
                            let secrets = secrets_in_variable(name, template);
                            Setting { template, secrets, takes_variables: true }
                        }));
                    }
                }
                ("files", Value::Array(files)) => {
                    let texts = files.iter_mut().filter_map(|file| file.get_mut("text"));
                    settings.extend(texts.flat_map(texts_of).map(|template| Setting {
                        template,
                        secrets: Vec::new(),
                        takes_variables: true,
                    }));
                }
                ("probes", Value::Array(probes)) => {
                    for command in probes.iter_mut().filter_map(|probe| probe.get_mut("run")) {
                        settings.extend(command_settings(texts_of(command)));
                    }
                }
                ("startup" | "ready", Value::Table(check)) => {
                    for template in check.get_mut("http").into_iter().flat_map(texts_of) {
                        let secrets = secrets_in_line(template);
                        settings.push(Setting { template, secrets, takes_variables: false });
                    }
                }
                ("post_start" | "startup" | "ready", command) => {
                    settings.extend(command_settings(texts_of(command)));
                }
                _ => {}
            }
        }
        settings.extend(command_settings(main_process));
        settings
    }

    pub fn to_toml(&self, name: &str) -> String {
        let header = format!("services.{}", key(name));
        let mut tables = String::new();
        let mut text = format!("\n[{header}]\n");
        for (name, value) in &self.keys {
            let line = format!("{name} = {value}\n");
            match value {
                Value::Array(items) if line.len() > LONGEST_LINE => {
                    let items: String = items.iter().map(|item| format!("  {item},\n")).collect();
                    text += &format!("{name} = [\n{items}]\n");
                }
                Value::Table(entries) if line.len() > LONGEST_LINE => {
                    tables += &format!("\n[{header}.{name}]\n");
                    tables.extend(
                        entries.iter().map(|(name, value)| format!("{} = {value}\n", key(name))),
                    );
                }
                _ => text += &line,
            }
        }
        text + &tables
    }
}

/// Returns a string, or each string of a list.
fn texts_of(value: &mut Value) -> Vec<&mut String> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter_mut().flat_map(texts_of).collect(),
        _ => Vec::new(),
    }
}

fn command_settings(words: Vec<&mut String>) -> impl Iterator<Item = Setting<'_>> {
    let secrets = secrets_in_words(&words);
    let found = words.into_iter().zip(secrets);
    found.map(|(template, secrets)| Setting { template, secrets, takes_variables: true })
}

/// Makes an inline table of those entries that have a value.
pub fn table<const N: usize>(entries: [(&str, Option<Value>); N]) -> Value {
    Value::Table(
        entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect(),
    )
}

/// Formats `name` as a TOML key, with quotes only if it needs them.
pub fn key(name: &str) -> String {
    let is_bare =
        !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    if is_bare { name.to_owned() } else { serde_json::Value::from(name).to_string() }
}

/// Formats a number of seconds as a duration for a workload file, clamped to between a second and a
/// week.
pub fn seconds(count: u64) -> String {
    format!("{}s", count.clamp(1, Span::WEEK.duration().as_secs()))
}

pub fn comment(text: &str) -> String {
    format!("# {}\n", plain(text))
}

/// An entry of the workload's `[vars]`.
pub struct Variable {
    pub name: String,
    /// The environment variable from which this variable takes its value.
    pub env: String,
    pub default: Option<String>,
    pub is_secret: bool,
}

pub fn placeholder(variable: &str) -> String {
    format!("{{{{{variable}}}}}")
}

/// Joins two templates, so that braces at the join do not combine into something else.
pub fn append(template: &mut String, next: &str) {
    let final_braces = template.len() - template.trim_end_matches('{').len();
    if final_braces % 2 == 1 && next.starts_with('{') {
        template.pop();
        *template += &placeholder(OPEN_BRACE);
    }
    *template += next;
}

/// Returns a name that is not in `taken`, and adds it there. It is `name` if that is free, and
/// otherwise `name` followed by `separator` and a number.
pub fn unique(taken: &mut HashSet<String>, name: &str, separator: char) -> String {
    let mut candidate = name.to_owned();
    let mut number = 1;
    while !taken.insert(candidate.clone()) {
        number += 1;
        candidate = format!("{name}{separator}{number}");
    }
    candidate
}
