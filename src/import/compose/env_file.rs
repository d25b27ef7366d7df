//! Reads a file of `NAME=VALUE` lines, as Compose's `env_file` and `.env` are.

use std::path::Path;

use crate::files::Text;
use crate::import::fields::{FieldResult, Malformed};
use crate::workload::MAX_FILE_SIZE;

/// Returns the file's names and values. Each value is in Compose's own notation, and may refer to
/// variables. A name that stands alone has no value here, and takes one from the environment.
pub fn read(path: &Path) -> FieldResult<Vec<(String, Option<String>)>> {
    let text =
        Text::read_unicode(path, MAX_FILE_SIZE).map_err(|error| Malformed(error.to_string()))?;
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    entries(&text).map_err(|cause| Malformed(format!("{}: {cause}", path.display())))
}

fn entries(text: &str) -> Result<Vec<(String, Option<String>)>, String> {
    let mut entries = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let start = text.len() - rest.len();
        // The message leaves the line's text out, since it may hold a secret.
        let mistake = |what| format!("line {} {what}", text[..start].matches('\n').count() + 1);
        let (line, after_line) = rest.split_once('\n').unwrap_or((rest, ""));
        if line.starts_with('#') {
            rest = after_line.trim_start();
            continue;
        }
        let separator = line.find(['=', ':']);
        let name = &line[..separator.unwrap_or(line.len())];
        let name = name.strip_prefix("export ").unwrap_or(name).trim();
        if name.is_empty() || name.contains(char::is_whitespace) {
            return Err(mistake("is not NAME=VALUE"));
        }
        let mut value = None;
        if let Some(separator) = separator {
            rest = rest[separator + 1..].trim_start_matches([' ', '\t']);
            value = Some(take_value(&mut rest).ok_or_else(|| mistake("has an unclosed quote"))?);
        }
        entries.push((name.to_owned(), value));
        rest = rest.split_once('\n').map_or("", |(_, next)| next).trim_start();
    }
    Ok(entries)
}

/// Takes one value from the front of `rest`. Returns `None` if its quote is never closed.
fn take_value(rest: &mut &str) -> Option<String> {
    let Some(quote) = rest.chars().next().filter(|first| matches!(first, '\'' | '"')) else {
        let line = rest.lines().next().unwrap_or_default();
        return Some(line.split(" #").next().unwrap_or_default().trim_end().to_owned());
    };
    let mut value = String::new();
    let mut chars = rest[1..].chars();
    loop {
        match (chars.next()?, quote) {
            (found, _) if found == quote => break,
            // Between single quotes a `$` starts no reference, so it is escaped as `$$`.
            ('$', '\'') => value += "$$",
            ('\\', '\'') if chars.as_str().starts_with('\'') => value.extend(chars.next()),
            ('\\', '"') => match chars.next()? {
                'n' => value.push('\n'),
                'r' => value.push('\r'),
                't' => value.push('\t'),
                '$' => value += "$$",
                escaped @ ('"' | '\\') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            (other, _) => value.push(other),
        }
    }
    *rest = chars.as_str();
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_may_end_in_a_lone_carriage_return() {
        let read_text = |text: &str| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(file.path(), text).unwrap();
            read(file.path()).unwrap()
        };
        let clean = "# a comment\nA=1\n\nB=\"two\nlines\" # why\nC\n";
        assert_eq!(read_text(clean).len(), 3);
        assert_eq!(read_text(&clean.replace('\n', "\r")), read_text(clean));
    }

    #[test]
    fn reads_each_form_that_compose_takes() {
        let text = "# a comment\n\nexport A = two words # why\nB='$C #'\nC=\"1\\n2\n3\" # why\nD\nE=\nF: a#b";
        let expected =
            [Some("two words"), Some("$$C #"), Some("1\n2\n3"), None, Some(""), Some("a#b")];
        let found = entries(text).unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|(_, value)| value.as_deref())), expected);
        assert_eq!(entries("A=1\nB='x").unwrap_err(), "line 2 has an unclosed quote");
        assert_eq!(entries("not a name=1").unwrap_err(), "line 1 is not NAME=VALUE");
    }
}
