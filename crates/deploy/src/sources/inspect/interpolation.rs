//! Splits a Compose value into its text and its references to variables.

/// The deepest that references may nest, as in `${A:-${B}}`. No real file comes near it.
const MAX_NESTING: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum BadReference {
    #[error("a `${{` is never closed: write `$$` for a plain `$`")]
    Unclosed,
    // The text is not quoted, since it may be part of a password.
    #[error("a `${{` does not start a valid reference: write `$$` for a plain `$`")]
    Invalid,
}

#[derive(Debug, PartialEq)]
pub enum ComposePiece<'a> {
    Text(&'a str),
    /// With a colon, as in `${NAME:-default}`, an empty variable counts as unset.
    Reference {
        name: &'a str,
        has_colon: bool,
        fallback: Fallback<'a>,
    },
}

#[derive(Debug, PartialEq)]
pub enum Fallback<'a> {
    /// `$NAME` and `${NAME}` are empty where the variable is unset.
    Empty,
    /// `${NAME:-default}` is the default where the variable is unset.
    Default(Vec<ComposePiece<'a>>),
    /// `${NAME:?message}` is an error where the variable is unset.
    Error,
    /// `${NAME:+replacement}` is the replacement where the variable is set, and otherwise empty.
    Replacement(Vec<ComposePiece<'a>>),
}

pub fn pieces(mut text: &str) -> Result<Vec<ComposePiece<'_>>, BadReference> {
    pieces_at(&mut text, 0)
}

/// Takes pieces from the front of `rest`. Inside a reference, where `depth` is above 0, it stops
/// after the closing brace. Otherwise it reads to the end.
fn pieces_at<'a>(rest: &mut &'a str, depth: usize) -> Result<Vec<ComposePiece<'a>>, BadReference> {
    let mut pieces = Vec::new();
    // A default may hold braces of its own, as JSON does.
    let mut open_braces = 0_usize;
    loop {
        let is_special = |c: char| c == '$' || (depth > 0 && matches!(c, '{' | '}'));
        let Some(at) = rest.find(is_special) else {
            if depth > 0 {
                return Err(BadReference::Unclosed);
            }
            pieces.push(ComposePiece::Text(rest));
            return Ok(pieces);
        };
        pieces.push(ComposePiece::Text(&rest[..at]));
        let mark = &rest[at..=at];
        *rest = &rest[at + 1..];
        match mark {
            "$" => pieces.push(after_dollar(rest, depth)?),
            "}" if open_braces == 0 => return Ok(pieces),
            _ => {
                open_braces = if mark == "{" { open_braces + 1 } else { open_braces - 1 };
                pieces.push(ComposePiece::Text(mark));
            }
        }
    }
}

/// Takes what follows a `$` from the front of `rest`. It is a reference, or else the `$` is
/// literal.
fn after_dollar<'a>(rest: &mut &'a str, depth: usize) -> Result<ComposePiece<'a>, BadReference> {
    if take(rest, "$") {
        return Ok(ComposePiece::Text("$"));
    }
    let is_braced = take(rest, "{");
    let length = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len());
    let (name, after_name) = rest.split_at(length);
    let is_a_name = name.starts_with(|c: char| !c.is_ascii_digit());
    if !is_braced && !is_a_name {
        return Ok(ComposePiece::Text("$"));
    }
    *rest = after_name;
    if !is_braced || (is_a_name && take(rest, "}")) {
        return Ok(ComposePiece::Reference { name, has_colon: false, fallback: Fallback::Empty });
    }
    let has_colon = take(rest, ":");
    let operator = ["-", "?", "+"].into_iter().find(|operator| take(rest, operator));
    if !is_a_name || operator.is_none() || depth >= MAX_NESTING {
        return Err(BadReference::Invalid);
    }
    let argument = pieces_at(rest, depth + 1)?;
    let fallback = match operator {
        Some("-") => Fallback::Default(argument),
        Some("+") => Fallback::Replacement(argument),
        _ => Fallback::Error,
    };
    Ok(ComposePiece::Reference { name, has_colon, fallback })
}

/// Removes `prefix` from the front of `rest`, and tells whether it was there.
fn take(rest: &mut &str, prefix: &str) -> bool {
    let after = rest.strip_prefix(prefix);
    *rest = after.unwrap_or(rest);
    after.is_some()
}

/// Returns what `text` stands for where no variable is set, or `None` if one of them has no default.
pub fn by_its_defaults(text: &str) -> Option<String> {
    fn joined(pieces: &[ComposePiece]) -> Option<String> {
        let text_of = |piece: &ComposePiece| match piece {
            ComposePiece::Text(text) => Some((*text).to_owned()),
            ComposePiece::Reference { fallback: Fallback::Default(inner), .. } => joined(inner),
            ComposePiece::Reference { .. } => None,
        };
        pieces.iter().map(text_of).collect()
    }
    joined(&pieces(text).ok()?)
}
