//! Module-level integer constants in Python source.

mod names;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;

use names::{Binding, Names, SyntaxError};
use units::Bytes;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum PythonError {
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
    #[error(
        "{0} is not assigned at module level: add `{0} = 1`, or mend `constant` in the workload"
    )]
    Missing(String),
    #[error("{name} is assigned twice, on lines {first} and {second}: keep one")]
    Twice { name: String, first: usize, second: usize },
    #[error("{name} on line {line} is not a plain `{name} = <integer literal>` at module level")]
    NotALiteral { name: String, line: usize },
    #[error("{name} on line {line} is too large: sizes end at 16 EiB")]
    TooLarge { name: String, line: usize },
}

#[derive(Debug)]
pub struct PythonFile {
    pub text: String,
    /// The names that the file binds and reads. They are parsed only when a constant is asked for,
    /// since a check with `--render` may need none.
    names: OnceLock<Result<Names, SyntaxError>>,
}

impl PythonFile {
    pub fn new(text: String) -> Self {
        Self { text, names: OnceLock::new() }
    }

    /// Returns the size that the constant stands for, and the line that it is assigned on.
    pub fn read(&self, name: &str, unit: Bytes) -> Result<(Bytes, usize), PythonError> {
        let (literal, line) = self.find(name)?;
        let request = integer(&self.text[literal]).and_then(|value| unit.times(value).ok());
        let too_large = || PythonError::TooLarge { name: name.to_owned(), line };
        Ok((request.ok_or_else(too_large)?, line))
    }

    /// Returns the text in which each named constant has its new value.
    pub fn with(&self, values: &[(&str, u64)]) -> Result<String, PythonError> {
        let mut by_start = BTreeMap::new();
        for (name, value) in values {
            let (literal, _) = self.find(name)?;
            by_start.insert(literal.start, (literal.end, value));
        }
        let mut edited = String::new();
        let mut copied_up_to = 0;
        for (start, (end, value)) in by_start {
            edited += &format!("{}{value}", &self.text[copied_up_to..start]);
            copied_up_to = end;
        }
        Ok(edited + &self.text[copied_up_to..])
    }

    /// Says whether any expression in the file reads the constant.
    pub fn is_read(&self, name: &str) -> Result<bool, PythonError> {
        Ok(self.names()?.read.contains(name))
    }

    fn names(&self) -> Result<&Names, SyntaxError> {
        self.names.get_or_init(|| Names::of(&self.text)).as_ref().map_err(Clone::clone)
    }

    /// Returns the byte range and the line of the integer in the one assignment to `name`.
    fn find(&self, name: &str) -> Result<(Range<usize>, usize), PythonError> {
        let bindings = self.names()?.bindings.get(name).map_or(&[][..], Vec::as_slice);
        let name = name.to_owned();
        match bindings {
            [] => Err(PythonError::Missing(name)),
            [Binding { literal: Some(literal), line }] => Ok((literal.clone(), *line)),
            [Binding { line, .. }] => Err(PythonError::NotALiteral { name, line: *line }),
            [first, second, ..] => {
                Err(PythonError::Twice { name, first: first.line, second: second.line })
            }
        }
    }
}

fn integer(literal: &str) -> Option<u64> {
    let digits = literal.replace('_', "").to_ascii_lowercase();
    match digits.split_at_checked(2) {
        Some(("0x", rest)) => u64::from_str_radix(rest, 16).ok(),
        Some(("0o", rest)) => u64::from_str_radix(rest, 8).ok(),
        Some(("0b", rest)) => u64::from_str_radix(rest, 2).ok(),
        _ => digits.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, name: &str, unit: Bytes) -> Result<(Bytes, usize), PythonError> {
        PythonFile::new(text.to_owned()).read(name, unit)
    }

    #[test]
    fn leaves_the_same_name_alone_everywhere_else() {
        let source = |value: &str| {
            format!(
                "'''\nX = 1\n'''\n# X = 2\nfrom X import a as b\nX: int\nMAX = X_2 = 3\nX = {value}\n\
                 f(X=4)\no.X = d[X] = 5\nclass C:\n    X = 6\ndef g(X=7):\n    X = 8\n[0 for X in b]\n"
            )
        };
        let found = read(&source("0x1_4"), "X", Bytes::GIB).unwrap();
        assert_eq!(found, (Bytes(20 << 30), 8));
        assert_eq!(PythonFile::new(source("0x1_4")).with(&[("X", 9)]).unwrap(), source("9"));
    }

    #[test]
    fn only_an_expression_reads_a_constant() {
        for (rest, expected) in [
            ("def f():\n    return g(size=X)", true),
            ("text = f'{X}Gi'", true),
            ("sizes[X] = X_2", true),
            ("'X'  # X\nMAX_X = other.X\nf(X=1)\nX: int", false),
        ] {
            assert_eq!(
                PythonFile::new(format!("X = 1\n{rest}")).is_read("X"),
                Ok(expected),
                "{rest}"
            );
        }
    }

    #[test]
    fn a_constant_after_a_long_run_of_comments_keeps_its_line() {
        let source = format!("def f():\n    pass\n{}X = 1\n", "# it's \"\"\"\n".repeat(20_000));

        assert_eq!(read(&source, "X", Bytes::GIB), Ok((Bytes::GIB, 20_003)));
    }

    #[test]
    fn refuses_what_it_cannot_edit_safely() {
        for (source, cause) in [
            ("Y = 1", "not assigned"),
            ("def f():\n    X = 1", "not assigned"),
            ("X = 1\nX = 2", "lines 1 and 2"),
            ("X = 1\nX += 2", "twice"),
            ("X = 1\nif c:\n    X = 2", "twice"),
            ("X = 1\na, X = 2, 3", "twice"),
            ("X = 1\nfrom m import X", "twice"),
            ("X = 1\nwith a as X: pass", "twice"),
            ("X = 1\ndef f():\n    global X\n    X = 2", "twice"),
            ("X = 1\ntype X = int", "twice"),
            ("X = 1\nmatch a:\n    case X: pass", "twice"),
            ("X = Y = 1", "not a plain"),
            ("Y = X = 1", "not a plain"),
            ("if c:\n    X = 1", "not a plain"),
            ("X = 2 * 10", "not a plain"),
            ("X = 20.0", "not a plain"),
            ("X = '20'", "not a plain"),
            ("X = -1", "not a plain"),
            ("X = 1j", "not a plain"),
            ("X = 1,", "not a plain"),
            ("X = 99999999999", "too large"),
            ("X = 1\ndef (", "line 2 has a syntax error"),
            (&format!("X = 1\ny = {}{}", "[".repeat(5000), "]".repeat(5000)), "nested"),
        ] {
            let error = read(source, "X", Bytes::GIB).unwrap_err().to_string();
            assert!(error.contains(cause), "{source}: {error}");
        }
    }
}
