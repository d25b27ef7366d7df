//! Writes what the splicer does not: a new item of a list, and a whole new document.

use serde_json::Value;

use super::splice::{FileStyle, line_end, spelled, spelled_key};
use super::{ValuePath, Yaml, YamlError};

impl Yaml {
    /// Appends `items`, which are maps, to the list under the top-level `key`, or makes that list.
    pub fn with_items(&self, key: &str, items: &[Value]) -> Result<Self, YamlError> {
        let path = ValuePath::document(0).key(key);
        let all = self.get(&path).as_array().into_iter().flatten().chain(items).cloned().collect();
        self.only_with(self.text_with_items(&path, items), &path, all)
    }

    fn text_with_items(&self, path: &ValuePath, items: &[Value]) -> Option<String> {
        let newline = FileStyle::of(&self.text, &self.outline).newline;
        let lines = |indent: usize| -> String {
            let line = |line: &String| format!("{newline}{}{line}", " ".repeat(indent));
            block_lines(&items.into()).iter().map(line).collect()
        };
        // A new list is indented as the file's first one is.
        let mut dashes = self.text.lines().filter(|line| line.trim_start().starts_with("- "));
        let usual_indent = dashes.next().and_then(|line| line.find('-')).unwrap_or(2);
        let (at, new) = match self.outline.follow(path).get(1) {
            None => {
                let end = line_end(&self.text, self.text.len());
                (end, format!("{newline}{}:{}", spelled_key(path.last_key()?), lines(usual_indent)))
            }
            Some(step) if step.value.is_null() => {
                (line_end(&self.text, step.key?.bytes.end), lines(usual_indent))
            }
            Some(step) if step.value.is_flow() => {
                let new = Vec::from_iter(items.iter().map(Value::to_string)).join(", ");
                match step.value.children.last() {
                    Some(last) => (last.bytes.end, format!(", {new}")),
                    None => (step.value.bytes.start + 1, new),
                }
            }
            Some(step) => {
                let before_item = &self.text[..step.value.children.first()?.bytes.start];
                let dash = before_item.rfind('-')?;
                let indent = dash - before_item[..dash].rfind(['\r', '\n'])? - 1;
                (line_end(&self.text, step.value.bytes.end), lines(indent))
            }
        };
        Some([&self.text[..at], &new, &self.text[at..]].concat())
    }

    /// Writes `document` as a person would, with no braces.
    pub fn text_of(document: &Value) -> String {
        block_lines(document).join("\n") + "\n"
    }
}

fn block_lines(value: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for (key, inner) in value.as_object().into_iter().flatten() {
        match block_lines(inner) {
            below if below.is_empty() => {
                lines.push(format!("{}: {}", spelled_key(key), spelled(inner)))
            }
            below => {
                lines.push(format!("{}:", spelled_key(key)));
                lines.extend(below.iter().map(|line| format!("  {line}")));
            }
        }
    }
    for item in value.as_array().into_iter().flatten() {
        let below = Some(block_lines(item)).filter(|below| !below.is_empty());
        for (index, line) in below.unwrap_or_else(|| vec![spelled(item)]).iter().enumerate() {
            lines.push(format!("{} {line}", if index == 0 { '-' } else { ' ' }));
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_item_is_added_in_the_files_own_style() {
        for (before, after) in [
            ("a:\n- x\n", "a:\n- x\npatches:\n- path: p\n"),
            ("a: 1", "a: 1\npatches:\n  - path: p"),
            ("patches: # none\na: 1\n", "patches: # none\n  - path: p\na: 1\n"),
            ("patches: []\n", "patches: [{\"path\":\"p\"}]\n"),
            (
                "patches:\r\n    - patch: |\r\n        - op\r\n\r\na: 1\r\n",
                "patches:\r\n    - patch: |\r\n        - op\r\n    - path: p\r\n\r\na: 1\r\n",
            ),
        ] {
            let edited =
                Yaml::parse(before.into()).unwrap().with_items("patches", &[json!({"path": "p"})]);
            assert_eq!(edited.unwrap().text, after);
        }
    }
}
