//! Replaces a string that holds a text of its own, as an Argo CD Application's `values` does.

use serde_json::Value;

use super::outline::{NodeKind, Style};
use super::splice::{NEWLINES, line_end};
use super::{ValuePath, Yaml, YamlError};

impl Yaml {
    /// A string that is written under `|` stays so, with its lines indented as they were.
    pub fn with_text(&self, path: &ValuePath, new: &str) -> Result<Self, YamlError> {
        self.only_with(self.text_with(path, new), path, new.into())
    }

    fn text_with(&self, path: &ValuePath, new: &str) -> Option<String> {
        let step = *self.outline.follow(path).get(path.0.len() - 1)?;
        let mut text = self.text.clone();
        if !matches!(step.value.kind, NodeKind::Scalar { style: Style::Block, .. }) {
            text.replace_range(step.value.bytes.clone(), &Value::from(new).to_string());
            return Some(text);
        }
        let start = line_end(&self.text, step.key?.bytes.end);
        let count = self.get(path).as_str()?.trim_end().lines().count();
        let rest = &self.text[start..];
        // A file may mix its line ends, so the block takes that of its own key.
        let newline = NEWLINES.into_iter().find(|end| rest.starts_with(end))?;
        // The end of the key's line counts as one line more.
        let old: String = rest.split_inclusive(newline.chars().last()?).take(count + 1).collect();
        let old = old.trim_end_matches(['\r', '\n']);
        let first = old.split(['\r', '\n']).find(|line| !line.trim().is_empty())?;
        let indent = &first[..first.len() - first.trim_start().len()];
        let indented =
            |line: &str| format!("{newline}{}{line}", if line.is_empty() { "" } else { indent });
        let lines = new.trim_end_matches('\n').lines();
        text.replace_range(start..start + old.len(), &lines.map(indented).collect::<String>());
        Some(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_keeps_its_indent_its_line_ends_and_what_follows() {
        let path = ValuePath::document(0).key("values");
        let edited = |text: &str| {
            Yaml::parse(text.into()).unwrap().with_text(&path, "# why\n\na: 1\nb: 2\n")
        };
        let block = "values: | # c\r\n   # why\r\n\r\n   a: 1\r\n\r\nz: 0\r\n";
        assert_eq!(edited(block).unwrap().text, block.replace("a: 1", "a: 1\r\n   b: 2"));
        let mixed = "y: 0\r\nvalues: |\n  # why\n\n  a: 1\r\nz: 0\r\n";
        assert_eq!(edited(mixed).unwrap().text, mixed.replace("a: 1", "a: 1\n  b: 2"));
        assert_eq!(
            edited("values: 'a: 1'\n").unwrap().text,
            "values: \"# why\\n\\na: 1\\nb: 2\\n\"\n"
        );
        assert!(edited("values: >\n  a: 1\n").is_err());
    }
}
