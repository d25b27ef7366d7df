//! Joins pieces of text and `{{placeholders}}` into one string for a workload file, and names the
//! variables behind them.

use std::collections::HashSet;

/// The workload variable whose value is `{`. A workload file has no other way to put that character
/// right before a placeholder, since `{{{name}}` does not parse.
pub const OPEN_BRACE: &str = "open_brace";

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

/// Appends `next` to `template`, both of which may hold `{{placeholders}}`, so that braces at the
/// join do not combine into something else.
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
