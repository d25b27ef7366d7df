//! Joins pieces of text and `{{placeholders}}` into one string for a workload file.

/// The workload variable whose value is `{`. A workload file has no other way to put that character
/// right before a placeholder, since `{{{name}}` does not parse.
pub const OPEN_BRACE: &str = "open_brace";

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
