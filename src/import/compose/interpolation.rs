//! Splits a Compose value into its text and its references to variables.

use crate::import::fields::{Malformed, Read};

/// A default may hold a reference in turn. No real file nests them this deep.
const MAX_NESTING: usize = 16;

#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    Text(&'a str),
    Reference { name: &'a str, fallback: Fallback<'a> },
}

#[derive(Debug, PartialEq)]
pub enum Fallback<'a> {
    /// `$NAME` and `${NAME}` are empty where the variable is unset.
    Empty,
    /// `${NAME:-default}`
    Default(Vec<Piece<'a>>),
    /// `${NAME:?message}`
    Error,
    /// `${NAME:+replacement}` is the replacement where the variable is set, and otherwise empty.
    UnlessSet(Vec<Piece<'a>>),
}

pub fn pieces(mut text: &str) -> Read<Vec<Piece<'_>>> {
    pieces_at(&mut text, 0)
}

/// Inside a reference, where `depth` is above 0, it stops after the closing brace.
fn pieces_at<'a>(rest: &mut &'a str, depth: usize) -> Read<Vec<Piece<'a>>> {
    let mut pieces = Vec::new();
    // A default may hold braces of its own, as JSON does.
    let mut open_braces = 0_usize;
    loop {
        let Some(at) = rest.find(|c| c == '$' || (depth > 0 && matches!(c, '{' | '}'))) else {
            if depth > 0 {
                return Err(Malformed("a `${` is never closed: write `$$` for a plain `$`".into()));
            }
            pieces.push(Piece::Text(rest));
            return Ok(pieces);
        };
        pieces.push(Piece::Text(&rest[..at]));
        let mark = &rest[at..=at];
        *rest = &rest[at + 1..];
        match mark {
            "$" => pieces.push(after_dollar(rest, depth)?),
            "}" if open_braces == 0 => return Ok(pieces),
            _ => {
                open_braces = if mark == "{" { open_braces + 1 } else { open_braces - 1 };
                pieces.push(Piece::Text(mark));
            }
        }
    }
}

fn after_dollar<'a>(rest: &mut &'a str, depth: usize) -> Read<Piece<'a>> {
    if take(rest, "$") {
        return Ok(Piece::Text("$"));
    }
    let is_braced = take(rest, "{");
    let length = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len());
    let (name, after_name) = rest.split_at(length);
    let is_a_name = name.starts_with(|c: char| !c.is_ascii_digit());
    if !is_braced && !is_a_name {
        return Ok(Piece::Text("$"));
    }
    *rest = after_name;
    if !is_braced || (is_a_name && take(rest, "}")) {
        return Ok(Piece::Reference { name, fallback: Fallback::Empty });
    }
    // The colon makes an empty variable count as unset, which a workload's variables always do.
    take(rest, ":");
    let operator = ["-", "?", "+"].into_iter().find(|operator| take(rest, operator));
    if !is_a_name || operator.is_none() || depth >= MAX_NESTING {
        return Err(Malformed(format!(
            "`${{{name}` does not start a valid reference: write `$$` for a plain `$`"
        )));
    }
    let argument = pieces_at(rest, depth + 1)?;
    let fallback = match operator {
        Some("-") => Fallback::Default(argument),
        Some("+") => Fallback::UnlessSet(argument),
        _ => Fallback::Error,
    };
    Ok(Piece::Reference { name, fallback })
}

/// Removes `prefix` from the front of `rest`, and tells whether it was there.
fn take(rest: &mut &str, prefix: &str) -> bool {
    let after = rest.strip_prefix(prefix);
    *rest = after.unwrap_or(rest);
    after.is_some()
}
