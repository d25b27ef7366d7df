//! Where each part of a YAML text is. It knows nothing of what aliases and merge keys mean.

use std::ops::Range;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Span, StructureStyle};

use super::error::{MAX_DEPTH, YamlError};
use super::{Segment, ValuePath};

#[derive(Debug)]
pub struct Node {
    /// Without its anchor or tag, and without the comments that follow a block.
    pub bytes: Range<usize>,
    pub line: usize,
    pub column: usize,
    pub shape: Shape,
    /// A list's items, or a map's keys and values in turn.
    pub children: Vec<Node>,
}

#[derive(Debug, PartialEq)]
pub enum Shape {
    Map(StructureStyle),
    List(StructureStyle),
    Scalar { text: String, style: Style },
    Alias,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Plain,
    Quoted,
    /// After `|` or `>`.
    Block,
}

/// One step of a path that the text spells out.
#[derive(Clone, Copy)]
pub struct Visit<'a> {
    pub parent: &'a Node,
    /// `None` for an item of a list.
    pub key: Option<&'a Node>,
    pub value: &'a Node,
}

impl Node {
    /// A list of the documents that hold anything.
    pub fn of_documents(text: &str) -> Result<Self, YamlError> {
        let mut open = vec![Self::new(Span::default(), Shape::List(StructureStyle::Block))];
        for event in Parser::new_from_str(text) {
            let (event, span) = event.map_err(|error| {
                // The parser looks ahead, and so meets a limit of its own before we meet ours.
                let is_too_deep = error.to_string().starts_with("recursion limit");
                if is_too_deep {
                    YamlError::TooDeep(error.marker().line())
                } else {
                    YamlError::Invalid(error.to_string())
                }
            })?;
            let finished = match event {
                Event::MappingStart { style, .. } => {
                    open.push(Self::new(span, Shape::Map(style)));
                    None
                }
                Event::SequenceStart { style, .. } => {
                    open.push(Self::new(span, Shape::List(style)));
                    None
                }
                Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                    open.pop().map(|node| node.closed_at(span))
                }
                Event::Scalar { value, style, .. } => {
                    let style = match style {
                        ScalarStyle::Plain { .. } => Style::Plain,
                        ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. } => Style::Block,
                        _ => Style::Quoted,
                    };
                    Some(Self::new(span, Shape::Scalar { text: value.into_owned(), style }))
                }
                Event::Alias { .. } => Some(Self::new(span, Shape::Alias)),
                _ => None,
            };
            if open.len() > MAX_DEPTH + 1 {
                return Err(YamlError::TooDeep(span.start.line()));
            }
            if let Some(parent) = open.last_mut() {
                let is_key =
                    matches!(parent.shape, Shape::Map(_)) && parent.children.len() % 2 == 0;
                let is_odd = |key: &&Self| {
                    key.is_null() || matches!(key.shape, Shape::Map(_) | Shape::List(_))
                };
                if let Some(key) = finished.as_ref().filter(|_| is_key).filter(is_odd) {
                    return Err(YamlError::OddKey(key.line));
                }
                parent.children.extend(finished);
            }
        }
        let mut documents = open.swap_remove(0);
        documents.children.retain(|document| !document.is_null());
        Ok(documents)
    }

    fn new(span: Span, shape: Shape) -> Self {
        let [start, end] = [span.start, span.end].map(|at| at.byte_offset().unwrap_or_default());
        let (line, column) = (span.start.line(), span.start.col());
        Self { bytes: start..end, line, column, shape, children: Vec::new() }
    }

    fn closed_at(mut self, closer: Span) -> Self {
        self.bytes.end = match self.children.iter().rfind(|child| !child.bytes.is_empty()) {
            Some(last) if !self.is_flow() => last.bytes.end,
            // The closing bracket's own span runs on over any comment.
            _ => closer.start.byte_offset().unwrap_or_default() + 1,
        };
        self
    }

    pub fn is_flow(&self) -> bool {
        matches!(self.shape, Shape::Map(StructureStyle::Flow) | Shape::List(StructureStyle::Flow))
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.shape, Shape::Scalar { text, style: Style::Plain }
            if matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL"))
    }

    /// The entries of a map that have this key. Valid YAML has at most one.
    pub fn entries_named<'a>(&'a self, name: &str) -> impl Iterator<Item = Visit<'a>> {
        let entries = self.children.chunks_exact(2).filter(|_| matches!(self.shape, Shape::Map(_)));
        entries
            .filter(
                move |entry| matches!(&entry[0].shape, Shape::Scalar { text, .. } if text == name),
            )
            .map(|entry| Visit { parent: self, key: Some(&entry[0]), value: &entry[1] })
    }

    /// As many steps of `path` as the text spells out.
    pub fn follow(&self, path: &ValuePath) -> Vec<Visit<'_>> {
        let mut visits: Vec<Visit> = Vec::new();
        for segment in &path.0 {
            let parent = visits.last().map_or(self, |visit| visit.value);
            let next = match segment {
                Segment::Key(key) => parent.entries_named(key).last(),
                Segment::Index(index) => parent
                    .children
                    .get(*index)
                    .filter(|_| matches!(parent.shape, Shape::List(_)))
                    .map(|value| Visit { parent, key: None, value }),
            };
            let Some(next) = next else { break };
            visits.push(next);
        }
        visits
    }

    /// How far the first nested block map at or below this node is indented.
    pub fn indent_step(&self) -> Option<usize> {
        const BLOCK_MAP: Shape = Shape::Map(StructureStyle::Block);
        let column = |map: &Self| map.children.first().map(|key| key.column);
        self.children.iter().find_map(|child| {
            if self.shape == BLOCK_MAP && child.shape == BLOCK_MAP {
                column(child)?.checked_sub(column(self)?).filter(|step| *step > 0)
            } else {
                child.indent_step()
            }
        })
    }
}

impl Visit<'_> {
    pub fn line(&self) -> usize {
        self.key.unwrap_or(self.value).line
    }
}
