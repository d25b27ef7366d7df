//! Module-level integer constants in Python source.

mod syntax;

use std::ops::Range;

use tree_sitter::Node;

use crate::units::Bytes;
use syntax::{SyntaxError, line_of, parse, parts};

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

/// Returns the size that the constant stands for, and the line that it is assigned on.
pub fn read(text: &str, name: &str, unit: Bytes) -> Result<(Bytes, usize), PythonError> {
    let (literal, line) = find(text, name)?;
    let request = integer(&text[literal]).and_then(|value| unit.times(value).ok());
    let request = request.ok_or_else(|| PythonError::TooLarge { name: name.to_owned(), line })?;
    Ok((request, line))
}

pub fn write(text: &str, name: &str, value: u64) -> Result<String, PythonError> {
    let (literal, _) = find(text, name)?;
    Ok([&text[..literal.start], &value.to_string(), &text[literal.end..]].concat())
}

/// Says whether any expression in the file reads the constant. The constant must be assigned in
/// that file.
pub fn is_read(text: &str, name: &str) -> Result<bool, PythonError> {
    let tree = parse(text)?;
    let mut pending = vec![tree.root_node()];
    while let Some(node) = pending.pop() {
        if node.kind() == "identifier" && &text[node.byte_range()] == name {
            return Ok(true);
        }
        // These parts spell a name without reading the module's variable of that name.
        let label = match node.kind() {
            "assignment" => {
                node.child_by_field_name("left").filter(|left| left.kind() == "identifier")
            }
            "attribute" => node.child_by_field_name("attribute"),
            "keyword_argument" | "default_parameter" => node.child_by_field_name("name"),
            _ => None,
        };
        pending.extend(parts(node).into_iter().filter(|part| Some(*part) != label));
    }
    Ok(false)
}

/// Returns the byte range and the line of the integer in the one assignment to `name`.
fn find(text: &str, name: &str) -> Result<(Range<usize>, usize), PythonError> {
    let tree = parse(text)?;
    let mut search = BindingSearch { text, name, bindings: Vec::new() };
    search.visit(tree.root_node(), true);
    let name = name.to_owned();
    match search.bindings[..] {
        [] => Err(PythonError::Missing(name)),
        [binding] => match literal_of(binding, text) {
            Some(literal) => Ok((literal.byte_range(), line_of(literal))),
            None => Err(PythonError::NotALiteral { name, line: line_of(binding) }),
        },
        [first, second, ..] => {
            Err(PythonError::Twice { name, first: line_of(first), second: line_of(second) })
        }
    }
}

/// A walk of the syntax tree that collects every node which binds the module-level `name`, in any
/// way.
struct BindingSearch<'a> {
    text: &'a str,
    name: &'a str,
    bindings: Vec<Node<'a>>,
}

impl<'a> BindingSearch<'a> {
    fn visit(&mut self, node: Node<'a>, is_global: bool) {
        if is_global && bound_by(node).is_some_and(|target| self.is_named_in(target)) {
            self.bindings.push(node);
        }
        let is_global = if opens_scope(node) { self.declares_global(node) } else { is_global };
        for part in parts(node) {
            self.visit(part, is_global);
        }
    }

    fn is_named_in(&self, target: Node) -> bool {
        match target.kind() {
            "identifier" => &self.text[target.byte_range()] == self.name,
            // Assigning to `x.a` or `x[i]` changes an object, and leaves the name bound as it was.
            "attribute" | "subscript" => false,
            "aliased_import" => {
                target.child_by_field_name("alias").is_some_and(|alias| self.is_named_in(alias))
            }
            "import_from_statement" | "import_statement" => target
                .children_by_field_name("name", &mut target.walk())
                .any(|imported| self.is_named_in(imported)),
            "dotted_name" => target.child(0).is_some_and(|first| self.is_named_in(first)),
            _ => parts(target).into_iter().any(|part| self.is_named_in(part)),
        }
    }

    fn declares_global(&self, scope: Node) -> bool {
        parts(scope).into_iter().any(|part| match part.kind() {
            "global_statement" => self.is_named_in(part),
            _ => !opens_scope(part) && self.declares_global(part),
        })
    }
}

fn opens_scope(node: Node) -> bool {
    matches!(node.kind(), "function_definition" | "class_definition" | "lambda")
}

/// Returns the part of `node` that holds the names which it binds.
fn bound_by(node: Node<'_>) -> Option<Node<'_>> {
    match node.kind() {
        // `X: int` alone binds nothing.
        "assignment" => node.child_by_field_name("right").and(node.child_by_field_name("left")),
        "augmented_assignment" | "for_statement" | "type_alias_statement" => {
            node.child_by_field_name("left")
        }
        "named_expression" | "function_definition" | "class_definition" => {
            node.child_by_field_name("name")
        }
        "as_pattern_target"
        | "case_pattern"
        | "delete_statement"
        | "import_statement"
        | "import_from_statement" => Some(node),
        _ => None,
    }
}

/// Returns the integer's node if `binding` is a plain `NAME = 1`, under no condition and not
/// chained.
fn literal_of<'a>(binding: Node<'a>, text: &str) -> Option<Node<'a>> {
    let mut ancestors = std::iter::successors(binding.parent(), Node::parent);
    let is_plain = binding.kind() == "assignment"
        && ancestors.all(|node| matches!(node.kind(), "expression_statement" | "module"))
        && binding.child_by_field_name("left")?.kind() == "identifier";
    if !is_plain {
        return None;
    }
    let mut value = binding.child_by_field_name("right")?;
    while value.kind() == "parenthesized_expression" {
        value = *parts(value).first()?;
    }
    // The grammar calls `20j` and Python 2's `20L` integers too.
    let is_int =
        value.kind() == "integer" && !text[value.byte_range()].ends_with(['j', 'J', 'l', 'L']);
    is_int.then_some(value)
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
        assert_eq!(write(&source("0x1_4"), "X", 9).unwrap(), source("9"));
    }

    #[test]
    fn only_an_expression_reads_a_constant() {
        for (rest, expected) in [
            ("def f():\n    return g(size=X)", true),
            ("text = f'{X}Gi'", true),
            ("sizes[X] = X_2", true),
            ("'X'  # X\nMAX_X = other.X\nf(X=1)\nX: int", false),
        ] {
            assert_eq!(is_read(&format!("X = 1\n{rest}"), "X"), Ok(expected), "{rest}");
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
