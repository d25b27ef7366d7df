//! Parses templates, which are text with `{{name}}` placeholders. `{{{{` stands for a literal `{{`.

#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    Text(&'a str),
    Variable(&'a str),
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("`{{{{` starts a variable such as `{{{{pin}}}}`: for a literal `{{{{`, write `{{{{{{{{`")]
pub struct NotAPlaceholder;

pub fn pieces(mut text: &str) -> Result<Vec<Piece<'_>>, NotAPlaceholder> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = text.split_once("{{") {
        pieces.push(Piece::Text(before));
        if let Some(rest) = after.strip_prefix("{{") {
            pieces.push(Piece::Text("{{"));
            text = rest;
        } else {
            let (name, rest) = after.split_once("}}").ok_or(NotAPlaceholder)?;
            if !is_identifier(name.trim()) {
                return Err(NotAPlaceholder);
            }
            pieces.push(Piece::Variable(name.trim()));
            text = rest;
        }
    }
    pieces.push(Piece::Text(text));
    Ok(pieces)
}

/// Returns the template that expands to exactly `text`.
pub fn escape(text: &str) -> String {
    text.replace("{{", "{{{{")
}

/// Returns whether `template` is valid and has a placeholder for the variable `name`.
pub fn uses_variable(template: &str, name: &str) -> bool {
    pieces(template).is_ok_and(|pieces| pieces.contains(&Piece::Variable(name)))
}

pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

#[cfg(test)]
mod tests {
    use super::Piece::{Text, Variable};
    use super::*;

    #[test]
    fn splits_variables_from_escaped_braces() {
        assert_eq!(
            pieces("a{{ pin }}{{{{n : Nat}}").unwrap(),
            [Text("a"), Variable("pin"), Text(""), Text("{{"), Text("n : Nat}}")]
        );
        assert_eq!(pieces("{{n : Nat}}"), Err(NotAPlaceholder));
        assert_eq!(pieces("{{pin"), Err(NotAPlaceholder));
    }
}
