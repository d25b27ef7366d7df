//! Parses Python with tree-sitter, to find where a file binds its module-level names and which
//! names it reads.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use regex_lite::{Captures, Regex};
use tree_sitter::{Node, Parser, Tree};

/// The deepest syntax tree that is accepted. It is far above real files, and low enough that
/// nothing which recurses can overflow its stack.
const MAX_NESTING: usize = 500;

#[derive(Debug, Default)]
pub struct Names {
    /// Every statement that binds each module-level name, in any way.
    pub bindings: HashMap<String, Vec<Binding>>,
    /// The names that some expression reads.
    pub read: HashSet<String>,
}

#[derive(Debug)]
pub struct Binding {
    pub line: usize,
    /// The byte range of the integer in the source, if the statement is a plain `NAME = 1`.
    pub literal: Option<Range<usize>>,
}

/// The scope of a piece of Python code, which decides whether a name that it binds is a
/// module-level one.
enum Scope<'a> {
    Module,
    /// A function or a class, which binds at module level only these names that it declares
    /// `global`.
    Local(HashSet<&'a str>),
}

impl Names {
    pub fn of(text: &str) -> Result<Self, SyntaxError> {
        let tree = parse(text)?;
        let mut names = Self::default();
        names.collect_bindings(tree.root_node(), &Scope::Module, text);
        names.collect_reads(tree.root_node(), text);
        Ok(names)
    }

    fn collect_bindings(&mut self, node: Node, scope: &Scope, text: &str) {
        for name in bound_by(node).map(|target| names_in(target, text)).unwrap_or_default() {
            let is_global = match scope {
                Scope::Module => true,
                Scope::Local(declared) => declared.contains(name),
            };
            if is_global {
                let literal = literal_of(node, text);
                let line = line_of(literal.unwrap_or(node));
                let binding = Binding { line, literal: literal.map(|found| found.byte_range()) };
                self.bindings.entry(name.to_owned()).or_default().push(binding);
            }
        }
        let inner = opens_scope(node).then(|| Scope::Local(declared_global(node, text)));
        for part in parts(node) {
            self.collect_bindings(part, inner.as_ref().unwrap_or(scope), text);
        }
    }

    fn collect_reads(&mut self, node: Node, text: &str) {
        if node.kind() == "identifier" {
            self.read.insert(text[node.byte_range()].to_owned());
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
        for part in parts(node).into_iter().filter(|part| Some(*part) != label) {
            self.collect_reads(part, text);
        }
    }
}

/// Returns the names that an assignment to `target` binds.
fn names_in<'a>(target: Node, text: &'a str) -> HashSet<&'a str> {
    let inner = match target.kind() {
        "identifier" => return HashSet::from([&text[target.byte_range()]]),
        // Assigning to `x.a` or `x[i]` changes an object, and leaves the name bound as it was.
        "attribute" | "subscript" => Vec::new(),
        "aliased_import" => Vec::from_iter(target.child_by_field_name("alias")),
        "import_from_statement" | "import_statement" => {
            target.children_by_field_name("name", &mut target.walk()).collect()
        }
        "dotted_name" => Vec::from_iter(target.child(0)),
        _ => parts(target),
    };
    inner.into_iter().flat_map(|part| names_in(part, text)).collect()
}

fn declared_global<'a>(scope: Node, text: &'a str) -> HashSet<&'a str> {
    let declared_in = |part: Node| match part.kind() {
        "global_statement" => names_in(part, text),
        _ if opens_scope(part) => HashSet::new(),
        _ => declared_global(part, text),
    };
    parts(scope).into_iter().flat_map(declared_in).collect()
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

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SyntaxError {
    #[error("line {0} has a syntax error, or a rare form that our parser does not know")]
    Invalid(usize),
    #[error("line {0} is nested more than {MAX_NESTING} levels deep, which is the limit")]
    TooDeep(usize),
}

fn parse(text: &str) -> Result<Tree, SyntaxError> {
    let mut parser = Parser::new();
    let python = tree_sitter_python::LANGUAGE.into();
    parser.set_language(&python).expect("the grammar is built with this tree-sitter");
    // Python also ends a line at a lone CR, and the grammar does not. In a file with no LF,
    // swapping CR for LF keeps every byte offset.
    let text = if text.contains('\n') { text.to_owned() } else { text.replace('\r', "\n") };
    let tree = parser.parse(blank_comment_lines(&text), None);
    let tree = tree.expect("parsing has a language and no time limit");
    let mut pending = vec![(tree.root_node(), 0)];
    while let Some((node, depth)) = pending.pop() {
        if node.is_error() || node.is_missing() {
            return Err(SyntaxError::Invalid(line_of(node)));
        }
        if depth > MAX_NESTING {
            return Err(SyntaxError::TooDeep(line_of(node)));
        }
        let children: Vec<Node> = node.children(&mut node.walk()).collect();
        pending.extend(children.into_iter().rev().map(|child| (child, depth + 1)));
    }
    if tree.root_node().has_error() {
        return Err(SyntaxError::Invalid(line_of(tree.root_node())));
    }
    Ok(tree)
}

/// Replaces each line that holds only a comment with spaces, which keep every offset. At each
/// comment the grammar looks past all the comments that follow, so a long run of them would take
/// time that grows with its square.
fn blank_comment_lines(text: &str) -> String {
    // Strings and other comments are matched only so that a `#` or a quote in them is passed over.
    let token = Regex::new(concat!(
        r#"(?ms)(^[ \t]*#[^\n]*)|#[^\n]*"#,
        r#"|"""(?:\\.|.)*?(?:"""|\z)|'''(?:\\.|.)*?(?:'''|\z)"#,
        r#"|"(?:\\\r?.|[^"\n])*"?|'(?:\\\r?.|[^'\n])*'?"#,
    ));
    let blanked = |found: &Captures| match found.get(1) {
        Some(comment) => " ".repeat(comment.len()),
        None => found[0].to_owned(),
    };
    token.expect("a valid pattern").replace_all(text, blanked).into_owned()
}

fn line_of(node: Node) -> usize {
    node.start_position().row + 1
}

/// Returns the children of `node`, without punctuation, keywords and comments.
fn parts(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|child| child.kind() != "comment").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_that_is_a_comment_is_blanked() {
        let kept = "a = '''\n# b'''  # it's\nc = \"\\\n# d\"\n";
        assert_eq!(
            blank_comment_lines(&format!("{kept} # \"\"\"é\nx")),
            format!("{kept}        \nx")
        );
    }
}
