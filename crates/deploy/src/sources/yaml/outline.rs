//! Records where each node of a YAML text stands, without resolving aliases or merge keys.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::OnceLock;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Span, StructureStyle};

use super::error::{MAX_DEPTH, YamlError, mistake_near};
use super::{Segment, ValuePath};

#[derive(Debug)]
pub struct OutlineNode {
    /// The node's byte range in the text. It leaves out the node's anchor or tag, and the comments
    /// that follow a block.
    pub bytes: Range<usize>,
    pub line: usize,
    pub column: usize,
    pub kind: NodeKind,
    /// A list's items, or a map's keys and values alternately.
    pub children: Vec<OutlineNode>,
    /// The parser's number for the anchor on this map or list, or 0 if it has none.
    anchor: usize,
    /// The positions of each key among a map's `children`, so that a large map is searched once.
    key_positions: OnceLock<HashMap<String, Vec<usize>>>,
}

#[derive(Debug, PartialEq)]
pub enum NodeKind {
    Map(StructureStyle),
    List(StructureStyle),
    Scalar {
        text: String,
        style: Style,
    },
    /// An alias, with the number of the anchor that it stands for.
    Alias(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Plain,
    Quoted,
    /// The scalar is written on the lines after `|` or `>`.
    Block,
}

/// The nodes that one segment of a path leads through: a map or a list, and the entry or item in
/// it.
#[derive(Clone, Copy)]
pub struct PathStep<'a> {
    pub parent: &'a OutlineNode,
    /// The key of the map's entry, or `None` if the value is an item of a list.
    pub key: Option<&'a OutlineNode>,
    pub value: &'a OutlineNode,
}

impl OutlineNode {
    /// Parses `text` into a list node, whose items are the documents that hold anything.
    pub fn of_documents(text: &str) -> Result<Self, YamlError> {
        let mut open = vec![Self::new(Span::default(), NodeKind::List(StructureStyle::Block))];
        for event in Parser::new_from_str(text) {
            let (event, span) = event.map_err(|error| {
                // The parser looks ahead, and so meets a limit of its own before we meet ours.
                let is_too_deep = error.to_string().starts_with("recursion limit");
                if is_too_deep {
                    YamlError::TooDeep(error.marker().line())
                } else {
                    mistake_near(text, error.marker().line())
                        .unwrap_or_else(|| YamlError::Invalid(error.to_string()))
                }
            })?;
            let finished = match event {
                Event::MappingStart { style, anchor_id: anchor, .. } => {
                    open.push(Self { anchor, ..Self::new(span, NodeKind::Map(style)) });
                    None
                }
                Event::SequenceStart { style, anchor_id: anchor, .. } => {
                    open.push(Self { anchor, ..Self::new(span, NodeKind::List(style)) });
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
                    Some(Self::new(span, NodeKind::Scalar { text: value.into_owned(), style }))
                }
                Event::Alias { anchor_id, .. } => Some(Self::new(span, NodeKind::Alias(anchor_id))),
                _ => None,
            };
            if open.len() > MAX_DEPTH + 1 {
                return Err(YamlError::TooDeep(span.start.line()));
            }
            if let Some(parent) = open.last_mut() {
                let is_key =
                    matches!(parent.kind, NodeKind::Map(_)) && parent.children.len() % 2 == 0;
                let is_odd = |key: &&Self| {
                    key.is_null() || matches!(key.kind, NodeKind::Map(_) | NodeKind::List(_))
                };
                if is_key && let Some(key) = finished.as_ref().filter(is_odd) {
                    return Err(mistake_near(text, key.line).unwrap_or(YamlError::OddKey(key.line)));
                }
                parent.children.extend(finished);
            }
        }
        let mut documents = open.swap_remove(0);
        documents.children.retain(|document| !document.is_null());
        Ok(documents)
    }

    fn new(span: Span, kind: NodeKind) -> Self {
        let start = span.start.byte_offset().unwrap_or_default();
        let end = span.end.byte_offset().unwrap_or_default();
        let line = span.start.line();
        let column = span.start.col();
        let key_positions = OnceLock::new();
        Self {
            bytes: start..end,
            line,
            column,
            kind,
            children: Vec::new(),
            anchor: 0,
            key_positions,
        }
    }

    fn closed_at(mut self, closer: Span) -> Self {
        self.bytes.end = match self.children.iter().rfind(|child| !child.bytes.is_empty()) {
            Some(last) if !self.is_flow() => last.bytes.end,
            // The parser's span for a closing bracket includes any comment after it, so only the
            // start of that span is used.
            _ => closer.start.byte_offset().unwrap_or_default() + 1,
        };
        self
    }

    pub fn is_flow(&self) -> bool {
        matches!(
            self.kind,
            NodeKind::Map(StructureStyle::Flow) | NodeKind::List(StructureStyle::Flow)
        )
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.kind, NodeKind::Scalar { text, style: Style::Plain }
            if matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL"))
    }

    /// Returns the text of a scalar that has no quotes.
    pub fn plain_text(&self) -> Option<&str> {
        match &self.kind {
            NodeKind::Scalar { text, style: Style::Plain } => Some(text),
            _ => None,
        }
    }

    /// Returns the entries of this map whose key is `name`. Valid YAML has at most one.
    pub fn entries_named<'a>(&'a self, name: &str) -> impl Iterator<Item = PathStep<'a>> + use<'a> {
        let positions = self.key_positions.get_or_init(|| self.find_keys()).get(name);
        positions.into_iter().flatten().map(|&position| PathStep {
            parent: self,
            key: Some(&self.children[position]),
            value: &self.children[position + 1],
        })
    }

    fn find_keys(&self) -> HashMap<String, Vec<usize>> {
        let mut positions = HashMap::<_, Vec<_>>::new();
        if matches!(self.kind, NodeKind::Map(_)) {
            for (position, key) in self.children.iter().enumerate().step_by(2) {
                if let NodeKind::Scalar { text, .. } = &key.kind {
                    positions.entry(text.clone()).or_default().push(position);
                }
            }
        }
        positions
    }

    /// Returns, for each anchor at or below this node, the positions among `children` that lead to
    /// it.
    pub fn anchors(&self) -> HashMap<usize, Vec<usize>> {
        let mut found = HashMap::new();
        self.collect_anchors(&mut Vec::new(), &mut found);
        found
    }

    fn collect_anchors(&self, way: &mut Vec<usize>, found: &mut HashMap<usize, Vec<usize>>) {
        if self.anchor != 0 {
            found.insert(self.anchor, way.clone());
        }
        for (position, child) in self.children.iter().enumerate() {
            way.push(position);
            child.collect_anchors(way, found);
            way.pop();
        }
    }

    /// Follows `path` from this node for as long as the text itself has its segments, and returns
    /// each step. Aliases and merge keys are not followed.
    pub fn follow(&self, path: &ValuePath) -> Vec<PathStep<'_>> {
        let mut steps: Vec<PathStep> = Vec::new();
        for segment in &path.0 {
            let parent = steps.last().map_or(self, |step| step.value);
            let next = match segment {
                Segment::Key(key) => parent.entries_named(key).last(),
                Segment::Index(index) if matches!(parent.kind, NodeKind::List(_)) => {
                    parent.children.get(*index).map(|value| PathStep { parent, key: None, value })
                }
                Segment::Index(_) => None,
            };
            let Some(next) = next else { break };
            steps.push(next);
        }
        steps
    }

    /// Returns how far the first nested block map at or below this node is indented from its
    /// parent.
    pub fn indent_step(&self) -> Option<usize> {
        const BLOCK_MAP: NodeKind = NodeKind::Map(StructureStyle::Block);
        let column = |map: &Self| map.children.first().map(|key| key.column);
        self.children.iter().find_map(|child| {
            if self.kind == BLOCK_MAP && child.kind == BLOCK_MAP {
                column(child)?.checked_sub(column(self)?).filter(|step| *step > 0)
            } else {
                child.indent_step()
            }
        })
    }
}

impl PathStep<'_> {
    pub fn line(&self) -> usize {
        self.key.unwrap_or(self.value).line
    }
}
