//! Joins pieces of text and `{{placeholders}}` into one workload template.

/// The variable that stands for `{`. A template has no other way to put that character right before
/// a placeholder, since `{{{name}}` does not parse.
pub const OPEN_BRACE: &str = "open_brace";

pub fn placeholder(variable: &str) -> String {
    format!("{{{{{variable}}}}}")
}

/// Adds the template `next` to the end of `template`, so that each keeps its meaning.
pub fn append(template: &mut String, next: &str) {
    let final_braces = template.len() - template.trim_end_matches('{').len();
    if final_braces % 2 == 1 && next.starts_with('{') {
        template.pop();
        *template += &placeholder(OPEN_BRACE);
    }
    *template += next;
}
