//! Parses Python with tree-sitter, which gives every node's position in the text.

use regex_lite::{Captures, Regex};
use tree_sitter::{Node, Parser, Tree};

/// The deepest syntax tree that is accepted. It is far above real files, and low enough that
/// nothing which recurses can overflow its stack.
const MAX_NESTING: usize = 500;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SyntaxError {
    #[error("line {0} has a syntax error, or a rare form that our parser does not know")]
    Invalid(usize),
    #[error("line {0} is nested more than {MAX_NESTING} levels deep, which is the limit")]
    TooDeep(usize),
}

pub fn parse(text: &str) -> Result<Tree, SyntaxError> {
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

pub fn line_of(node: Node) -> usize {
    node.start_position().row + 1
}

/// Returns the children of `node`, without punctuation, keywords and comments.
pub fn parts(node: Node<'_>) -> Vec<Node<'_>> {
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
