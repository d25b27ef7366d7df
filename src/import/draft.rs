//! One service of the workload that is being written, and its TOML.

use indexmap::IndexMap;
use toml::Value;

use crate::safe_text::plain;

/// Longer lists and tables get a line for each item.
const LONGEST_LINE: usize = 100;

#[derive(Default)]
pub struct Draft {
    keys: IndexMap<&'static str, Value>,
}

impl Draft {
    pub fn set(&mut self, key: &'static str, value: impl Into<Value>) {
        self.keys.insert(key, value.into());
    }

    pub fn set_if(&mut self, key: &'static str, value: Option<impl Into<Value>>) {
        self.keys.extend(value.map(|value| (key, value.into())));
    }

    pub fn push(&mut self, key: &'static str, item: impl Into<Value>) {
        if let Value::Array(items) = self.keys.entry(key).or_insert(Value::Array(Vec::new())) {
            items.push(item.into());
        }
    }

    pub fn to_toml(&self, name: &str) -> String {
        let (header, mut tables) = (format!("services.{}", key(name)), String::new());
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

/// An inline table of the entries that have values.
pub fn table<const N: usize>(entries: [(&str, Option<Value>); N]) -> Value {
    Value::Table(
        entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect(),
    )
}

/// Quoted if it must be.
pub fn key(name: &str) -> String {
    let is_bare =
        !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    if is_bare { name.to_owned() } else { serde_json::Value::from(name).to_string() }
}

pub fn comment(text: &str) -> String {
    format!("# {}\n", plain(text))
}
