//! Reads a file of `NAME=VALUE` lines, as Compose's `env_file` and `.env` are.

use std::path::{Path, PathBuf};

use deploy::sources::interpolation::{ComposePiece, Fallback, pieces};
use indexmap::IndexMap;
use model::files::{FileError, Text};
use units::Bytes;

use super::raw::{self, EnvFormat};

/// The limit for a file, and for all the values that a container gets from files. References can
/// double a value again and again.
const MAX_SIZE: Bytes = Bytes::mib(1);

/// No error quotes a value, since all are secret.
#[derive(Debug, thiserror::Error)]
pub enum EnvFileError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{path}: {cause}")]
    Malformed { path: PathBuf, cause: String },
}

/// The variables of the env files that have been read so far.
#[derive(Default)]
pub struct Variables {
    pub values: IndexMap<String, String>,
    /// The values of the project's `.env` file. A reference looks in the environment, then here, and
    /// then in `values`, as in Compose.
    pub project: IndexMap<String, String>,
    /// The name and the value of each variable that a reference has put into another's value.
    pub referred_to: IndexMap<String, String>,
    size: u64,
}

/// Returns the values in the workload's `vars_file`. Like Compose's `.env`, it may be missing.
pub(super) fn of_project(
    raw: &raw::Workload,
    directory: &Path,
) -> Result<IndexMap<String, String>, EnvFileError> {
    let mut variables = Variables::default();
    let path = raw.vars_file.as_ref().map(|path| directory.join(path));
    if let Some(path) = path.filter(|path| path.exists()) {
        variables.read(&path, EnvFormat::Dotenv)?;
    }
    Ok(variables.values)
}

/// Returns a file's names and values. Each value is in Compose's own notation, and may refer to
/// variables. A name that stands alone has no value here, and takes one from the environment.
pub fn read(path: &Path, format: EnvFormat) -> Result<Vec<(String, Option<String>)>, EnvFileError> {
    let text = Text::read(path, MAX_SIZE)?.content.replace("\r\n", "\n").replace('\r', "\n");
    let found = match format {
        EnvFormat::Dotenv => entries(&text),
        EnvFormat::Raw => raw_entries(&text),
    };
    found.map_err(|cause| EnvFileError::Malformed { path: path.to_owned(), cause })
}

impl Variables {
    pub fn read(&mut self, path: &Path, format: EnvFormat) -> Result<(), EnvFileError> {
        for (name, written) in read(path, format)? {
            let value = match written {
                Some(written) => {
                    let parsed = pieces(&written).map_err(|error| error.to_string());
                    Some(parsed.and_then(|pieces| self.expand(&pieces)).map_err(|cause| {
                        let cause = format!("the value of {name}: {cause}");
                        EnvFileError::Malformed { path: path.to_owned(), cause }
                    })?)
                }
                None => self.look_up(&name),
            };
            self.values.extend(value.map(|value| (name, value)));
        }
        Ok(())
    }

    fn look_up(&self, name: &str) -> Option<String> {
        std::env::var(name)
            .ok()
            .or_else(|| self.project.get(name).or(self.values.get(name)).cloned())
    }

    fn expand(&mut self, pieces: &[ComposePiece]) -> Result<String, String> {
        let mut text = String::new();
        for piece in pieces {
            let part = match piece {
                ComposePiece::Text(part) => (*part).to_owned(),
                ComposePiece::Reference { name, has_colon, fallback } => {
                    let value =
                        self.look_up(name).filter(|value| !(*has_colon && value.is_empty()));
                    match (value, fallback) {
                        (Some(_), Fallback::Replacement(inner))
                        | (None, Fallback::Default(inner)) => self.expand(inner)?,
                        (Some(value), _) => {
                            self.referred_to.insert((*name).to_owned(), value.clone());
                            value
                        }
                        (None, Fallback::Error) => {
                            return Err(format!("it needs ${name} to be set"));
                        }
                        (None, _) => String::new(),
                    }
                }
            };
            self.size += part.len() as u64;
            if self.size > MAX_SIZE.0 {
                return Err("the values come to more than 1 MiB, which is the limit".to_owned());
            }
            text += &part;
        }
        Ok(text)
    }
}

fn raw_entries(text: &str) -> Result<Vec<(String, Option<String>)>, String> {
    let mut entries = Vec::new();
    for (number, line) in (1..).zip(text.lines().map(str::trim_start)) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (name, value) = match line.split_once('=') {
            Some((name, value)) => (name, Some(value.replace('$', "$$"))),
            None => (line.trim_end(), None),
        };
        if name.is_empty() || name.contains(char::is_whitespace) {
            return Err(format!("line {number} is not NAME=VALUE"));
        }
        entries.push((name.to_owned(), value));
    }
    Ok(entries)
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
            read(file.path(), EnvFormat::Dotenv).unwrap()
        };
        let clean = "# a comment\nA=1\n\nB=\"two\nlines\" # why\nC\n";
        assert_eq!(read_text(clean).len(), 3);
        assert_eq!(read_text(&clean.replace('\n', "\r")), read_text(clean));
    }

    fn values_of(text: &str, format: EnvFormat) -> Result<Vec<String>, EnvFileError> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), text).unwrap();
        let project = [("IN_PROJECT".to_owned(), "p".to_owned())].into();
        let mut variables = Variables { project, ..Default::default() };
        variables.read(file.path(), format)?;
        Ok(variables.values.into_values().collect())
    }

    #[test]
    fn references_are_filled_in_unless_the_format_is_raw() {
        let text =
            "V1=\nV2=${V1-a}${V1:-b}${V1+c}${V1:+d}\nV3=\"$V2 $IN_PROJECT\" # why\nNOWHERE\n";
        assert_eq!(values_of(text, EnvFormat::Dotenv).unwrap(), ["", "bc", "bc p"]);
        assert_eq!(values_of(text, EnvFormat::Raw).unwrap()[2], "\"$V2 $IN_PROJECT\" # why");
    }

    #[test]
    fn a_bad_value_is_refused_and_not_quoted() {
        let doubling: String = (1..40).map(|n| format!("V{n}=$V{0}$V{0}\n", n - 1)).collect();
        for text in ["V=${hunter2", "V=${NOWHERE:?hunter2}", &format!("V0=hunter2\n{doubling}")] {
            let error = values_of(text, EnvFormat::Dotenv).unwrap_err().to_string();
            assert!(!error.contains("hunter2"), "{error}");
        }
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
