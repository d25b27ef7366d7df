//! Sets one scalar in YAML text by splicing, so that every other byte stays.
//!
//! This knows where things are, not what they mean: the caller checks what each edit would do.

use tree_sitter::{Node, Tree};

use super::syntax::{SyntaxError, line_of, parse, parts, splice};

pub struct Yaml<'a> {
    text: &'a str,
    tree: Tree,
}

/// How far a path of keys is spelled out.
struct Reach<'a> {
    /// The pairs of the keys that are there.
    pairs: Vec<Node<'a>>,
    /// The value of the last of them, without its anchor or tag. `None` if it is empty.
    value: Option<Node<'a>>,
}

impl<'a> Yaml<'a> {
    pub fn parse(text: &'a str) -> Result<Self, SyntaxError> {
        Ok(Self { text, tree: parse(tree_sitter_yaml::LANGUAGE, text)? })
    }

    /// The line of the last key of `path` that is there.
    pub fn line(&self, path: &[&str]) -> usize {
        self.reach(path).pairs.last().map_or(1, |pair| line_of(*pair))
    }

    /// The alias that `path` runs into, if any.
    pub fn alias_on(&self, path: &[&str]) -> Option<&str> {
        self.reach(path).value.filter(|node| node.kind() == "alias").map(|node| self.source(node))
    }

    /// Ways to make `path` hold `scalar`, the most natural first.
    pub fn edits(&self, path: &[&str], scalar: &str) -> Vec<String> {
        let Reach { pairs, value } = self.reach(path);
        let missing = &path[pairs.len()..];
        let Some(&pair) = pairs.last() else { return Vec::new() };
        match value {
            Some(map) if map.kind() == "block_mapping" && !missing.is_empty() => {
                let lines = self.block_lines(map.start_position().column, &pairs, missing, scalar);
                // Appending can change a block scalar that ends the map; then go in first.
                let (last, first) = (last_token(map), self.line_end(colon_end(pair)));
                let end = self.line_end(last.end_byte());
                // There parsers differ on whether it has a final newline, so no check could tell.
                let ends_the_file = last.kind() == "block_scalar" && end == self.text.len();
                let places = [(!ends_the_file).then_some(end), Some(first)];
                places.into_iter().flatten().map(|at| splice(self.text, at..at, &lines)).collect()
            }
            Some(map) if map.kind() == "flow_mapping" && !missing.is_empty() => {
                let entry = self.flow_entry(pair, missing, scalar);
                let (at, entry) = match parts(map).last() {
                    Some(last) => (last.end_byte(), format!(", {entry}")),
                    None => (map.start_byte() + 1, entry),
                };
                vec![splice(self.text, at..at, &entry)]
            }
            None if pair.kind() == "block_mapping_pair" && !missing.is_empty() => {
                let indent = pair.start_position().column + indent_step(&pairs);
                let at = self.line_end(colon_end(pair));
                vec![splice(self.text, at..at, &self.block_lines(indent, &pairs, missing, scalar))]
            }
            Some(old) if missing.is_empty() && old.kind().ends_with("quote_scalar") => {
                vec![splice(self.text, old.start_byte() + 1..old.end_byte() - 1, scalar)]
            }
            Some(old) if missing.is_empty() => vec![splice(self.text, old.byte_range(), scalar)],
            Some(old) => {
                vec![splice(self.text, old.byte_range(), &self.flow_value(pair, missing, scalar))]
            }
            None => {
                let (at, value) = (colon_end(pair), self.flow_value(pair, missing, scalar));
                vec![splice(self.text, at..at, &format!(" {value}"))]
            }
        }
    }

    fn reach(&self, path: &[&str]) -> Reach<'_> {
        let documents = parts(self.tree.root_node());
        let root = documents.iter().flat_map(|document| parts(*document));
        let root = root.into_iter().find(|node| node.kind().ends_with("_node"));
        let mut reach = Reach { pairs: Vec::new(), value: root.and_then(content) };
        for key in path {
            let is_key = |pair: &Node| {
                let found = pair.child_by_field_name("key").and_then(content);
                found.is_some_and(|found| self.source(found).trim_matches(['"', '\'']) == *key)
            };
            let map = reach.value.filter(|node| node.kind().ends_with("_mapping"));
            let Some(pair) = map.and_then(|map| parts(map).into_iter().find(is_key)) else { break };
            reach.pairs.push(pair);
            reach.value = pair.child_by_field_name("value").and_then(content);
        }
        reach
    }

    fn source(&self, node: Node) -> &str {
        &self.text[node.byte_range()]
    }

    /// Each line has its line break in front, so a file with no final one keeps none.
    fn block_lines(&self, indent: usize, pairs: &[Node], keys: &[&str], scalar: &str) -> String {
        let newline =
            ["\r\n", "\n", "\r"].into_iter().find(|end| self.text.contains(end)).unwrap_or("\n");
        let step = indent_step(pairs);
        let line = |(depth, key)| format!("{newline}{}{key}:", " ".repeat(indent + depth * step));
        keys.iter().enumerate().map(line).collect::<String>() + " " + scalar
    }

    /// `a: {b: scalar}`, quoted if `parent`'s key is, so that JSON stays JSON.
    fn flow_entry(&self, parent: Node, keys: &[&str], scalar: &str) -> String {
        let quote = self.quote_of(parent);
        format!("{quote}{}{quote}: {}", keys[0], self.flow_value(parent, &keys[1..], scalar))
    }

    fn flow_value(&self, parent: Node, keys: &[&str], scalar: &str) -> String {
        let quote = self.quote_of(parent);
        match keys {
            [] => format!("{quote}{scalar}{quote}"),
            _ => format!("{{{}}}", self.flow_entry(parent, keys, scalar)),
        }
    }

    fn quote_of(&self, pair: Node) -> &'static str {
        if self.source(pair).starts_with('"') { "\"" } else { "" }
    }

    fn line_end(&self, from: usize) -> usize {
        let from = self.text[..from].trim_end().len();
        self.text[from..].find(['\r', '\n']).map_or(self.text.len(), |length| from + length)
    }
}

fn content(node: Node<'_>) -> Option<Node<'_>> {
    parts(node).into_iter().find(|part| !matches!(part.kind(), "anchor" | "tag"))
}

/// A block's own end is no use: it takes in the comments that follow.
fn last_token(node: Node<'_>) -> Node<'_> {
    match parts(node).last() {
        Some(last) if node.kind().starts_with("block_") && node.kind() != "block_scalar" => {
            last_token(*last)
        }
        _ => node,
    }
}

fn colon_end(pair: Node) -> usize {
    let colon = pair.children(&mut pair.walk()).find(|child| child.kind() == ":");
    colon.unwrap_or(pair).end_byte()
}

/// How far the file indents a nested map.
fn indent_step(pairs: &[Node]) -> usize {
    match pairs {
        [.., outer, inner] => {
            inner.start_position().column.saturating_sub(outer.start_position().column).max(1)
        }
        _ => 2,
    }
}
