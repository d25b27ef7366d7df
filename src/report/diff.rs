//! Shows how an edit changes a file.

use crate::safe_text::plain_lines;

pub fn diff(name: &str, old: &str, new: &str) -> String {
    let diff = similar::TextDiff::from_lines(old, new);
    plain_lines(&diff.unified_diff().header(name, name).to_string())
}
