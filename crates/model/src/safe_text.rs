//! Makes text safe to print. Names, paths and output come from containers and files, and could
//! otherwise steer a terminal or a CI runner.

/// Returns `text` as one line that cannot move a cursor, override the direction of text, or
/// command GitHub's runner.
pub fn plain(text: &str) -> String {
    let is_invisible = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' | '\n' => line.push(' '),
            _ if is_invisible(c) => line.extend(c.escape_default()),
            _ => line.push(c),
        }
    }
    // GitHub Actions obeys `::` at the start of a line, and `##[` anywhere in one.
    if line.trim_start().starts_with("::") {
        line = line.replacen("::", ": :", 1);
    }
    line.replace("##[", "## [")
}

/// Makes each line of `text` safe to print, as [`plain`] does, and keeps the line breaks.
pub fn plain_lines(text: &str) -> String {
    text.lines().map(plain).collect::<Vec<_>>().join("\n")
}

/// Shortens `text` to at most `limit` characters, by replacing its middle with an ellipsis.
pub fn shorten(text: &str, limit: usize) -> String {
    let count = text.chars().count();
    if count <= limit {
        return text.to_owned();
    }
    let half = (limit - 1) / 2;
    let start: String = text.chars().take(half).collect();
    let end: String = text.chars().skip(count - half).collect();
    format!("{start}…{end}")
}
