//! What the Python and YAML editors share of tree-sitter.

use std::ops::Range;

use tree_sitter::{Language, Node, Parser, Tree};

/// Far above real files, and low enough that nothing which recurses can overflow its stack.
const MAX_NESTING: usize = 500;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SyntaxError {
    #[error("line {0} has a syntax error, or a rare form that our parser does not know")]
    Invalid(usize),
    #[error("line {0} is nested more than {MAX_NESTING} levels deep")]
    TooDeep(usize),
}

pub fn parse(language: impl Into<Language>, text: &str) -> Result<Tree, SyntaxError> {
    let mut parser = Parser::new();
    parser.set_language(&language.into()).expect("the grammar is built with this tree-sitter");
    // Both languages also end a line at a lone CR, and the grammars do not. Offsets stay the same.
    let text = if text.contains('\n') { text.to_owned() } else { text.replace('\r', "\n") };
    let tree = parser.parse(text, None).expect("parsing has a language and no time limit");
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

pub fn line_of(node: Node) -> usize {
    node.start_position().row + 1
}

/// The named children, without comments.
pub fn parts(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|child| child.kind() != "comment").collect()
}

pub fn splice(text: &str, range: Range<usize>, replacement: &str) -> String {
    [&text[..range.start], replacement, &text[range.end..]].concat()
}
