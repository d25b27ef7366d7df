//! Proposes the text edit that sets one YAML value, in the file's own style and with every other
//! byte kept. The caller parses the edited text to see what the edit really does.

use std::ops::Range;

use serde_json::Value;
use serde_saphyr::granit_parser::StructureStyle;

use super::outline::{NodeKind, OutlineNode, PathStep, Style};
use super::{Segment, ValuePath, boolean_in_yaml_1_1};

/// The first one holds the other two, and so must be tried before them.
pub const NEWLINES: [&str; 3] = ["\r\n", "\n", "\r"];

const DEFAULT_INDENT: usize = 2;

/// The line ending and the indentation of a file, which added lines copy.
#[derive(Clone, Copy)]
pub struct FileStyle {
    pub newline: &'static str,
    indent_step: usize,
}

impl FileStyle {
    pub fn of(text: &str, outline: &OutlineNode) -> Self {
        let newline = NEWLINES.into_iter().find(|end| text.contains(end));
        let indent_step = outline.indent_step().unwrap_or(DEFAULT_INDENT);
        Self { newline: newline.unwrap_or("\n"), indent_step }
    }
}

/// The layout in which a new entry is added to a YAML map.
#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    /// The entry is written as a person most likely would: as a block, after the map's other
    /// entries.
    Usual,
    /// The entry is written in braces, or before the other entries, for cases where the usual
    /// layout would change another value.
    Unusual,
}

/// A piece of new text, and the byte range of the old text that it replaces.
pub struct Replacement {
    pub bytes: Range<usize>,
    pub new: String,
    /// How many maps and lists enclose the new text.
    pub depth: usize,
}

pub struct Splice<'a> {
    text: &'a str,
    style: FileStyle,
    path: &'a ValuePath,
    /// The steps of the path that the text has already.
    steps: Vec<PathStep<'a>>,
    /// The remaining keys of the path, which the edit must add.
    missing: Vec<&'a str>,
    new_value: &'a Value,
}

impl<'a> Splice<'a> {
    pub fn new(
        text: &'a str,
        outline: &'a OutlineNode,
        style: FileStyle,
        path: &'a ValuePath,
        new_value: &'a Value,
    ) -> Self {
        let steps = outline.follow(path);
        let missing = path.0[steps.len()..].iter().filter_map(|segment| match segment {
            Segment::Key(key) => Some(key.as_str()),
            Segment::Index(_) => None,
        });
        Self { text, style, path, missing: missing.collect(), steps, new_value }
    }

    /// Returns the start of the path, down to the value that this edit creates or replaces. Two
    /// edits that return the same segments would collide, and so cannot be made in one pass.
    pub fn claim(&self) -> Vec<Segment> {
        let adds_an_entry = self.steps.last().is_some_and(|step| !step.value.children.is_empty());
        let length = self.steps.len() + usize::from(adds_an_entry);
        self.path.0.iter().take(length).cloned().collect()
    }

    pub fn replacement(&self, manner: Manner) -> Option<Replacement> {
        let Some(&PathStep { parent, key, value }) = self.steps.last() else {
            return Some(self.in_empty_file());
        };
        let has_comment = || self.text[value.bytes.clone()].contains('#');
        let is_empty =
            value.is_null() || (value.is_flow() && value.children.is_empty() && !has_comment());
        match (&value.kind, key) {
            _ if self.missing.is_empty() => self.replacing(key, value),
            (NodeKind::Map(StructureStyle::Block), _) => self.in_block_map(value, manner),
            (_, Some(key)) if is_empty && !parent.is_flow() && manner == Manner::Usual => {
                self.as_new_block(key, value)
            }
            _ => self.in_flow_style(key, value),
        }
    }

    fn in_empty_file(&self) -> Replacement {
        let lines = self.block_lines(0);
        let is_at_line_start = self.text.is_empty() || self.text.ends_with(['\n', '\r']);
        let lines = if is_at_line_start { lines.trim_start() } else { &lines };
        self.at(self.text.len()..self.text.len(), &[lines, self.style.newline].concat())
    }

    fn replacing(&self, key: Option<&OutlineNode>, old: &OutlineNode) -> Option<Replacement> {
        let NodeKind::Scalar { style, .. } = old.kind else {
            return Some(self.at(old.bytes.clone(), &self.spelled_value()));
        };
        match (style, self.new_value) {
            (Style::Quoted, Value::String(new)) => {
                Some(self.at(old.bytes.start + 1..old.bytes.end - 1, new))
            }
            _ => self.replacing_value(key, old, &self.spelled_value()),
        }
    }

    /// Returns the replacement that puts `new` in place of `old`. A value that is left out, as in
    /// `key:`, has no bytes of its own, so the new one goes after the colon.
    fn replacing_value(
        &self,
        key: Option<&OutlineNode>,
        old: &OutlineNode,
        new: &str,
    ) -> Option<Replacement> {
        if self.is_left_out(old) {
            let at = self.after_colon(key?)?;
            Some(self.at(at..at, &format!(" {new}")))
        } else {
            Some(self.at(old.bytes.clone(), new))
        }
    }

    fn in_block_map(&self, map: &OutlineNode, manner: Manner) -> Option<Replacement> {
        let first = map.children.first()?;
        let lines = self.block_lines(first.column);
        let end = line_end(self.text, map.bytes.end);
        let last = std::iter::successors(Some(map), |node| node.children.last()).last();
        let ends_in_block_scalar = last
            .is_some_and(|last| matches!(last.kind, NodeKind::Scalar { style: Style::Block, .. }));
        // Parsers differ on whether a block scalar that ends a file has a final newline, so parsing
        // the result could not tell whether an appended line changes that scalar.
        let may_append = !(ends_in_block_scalar && end == self.text.len());
        if may_append && manner == Manner::Usual {
            return Some(self.at(end..end, &lines));
        }
        let in_front = [lines.trim_start(), self.style.newline, &" ".repeat(first.column)].concat();
        Some(self.at(first.bytes.start..first.bytes.start, &in_front))
    }

    /// Replaces an empty value, as in `key: {}` or `key: ~`, with an indented block. An example
    /// that is commented out below the key then still fits.
    fn as_new_block(&self, key: &OutlineNode, old: &OutlineNode) -> Option<Replacement> {
        let removed = if self.is_left_out(old) {
            self.after_colon(key).map(|at| at..at)?
        } else {
            self.text.get(..old.bytes.start)?.trim_end().len()..old.bytes.end
        };
        let line_end = line_end(self.text, removed.end);
        let comment = self.text.get(removed.end..line_end)?;
        let lines = self.block_lines(key.column + self.indent_step());
        Some(self.at(removed.start..line_end, &format!("{comment}{lines}")))
    }

    fn in_flow_style(&self, key: Option<&OutlineNode>, old: &OutlineNode) -> Option<Replacement> {
        let quote = if self.is_json() { "\"" } else { "" };
        let opened = self.missing.iter().map(|key| match spelled_key(key) {
            quoted if quoted.starts_with('"') => format!("{quoted}: "),
            plain => format!("{quote}{plain}{quote}: "),
        });
        let entry = opened.collect::<Vec<_>>().join("{")
            + &self.spelled_value()
            + &"}".repeat(self.missing.len() - 1);
        if !matches!(old.kind, NodeKind::Map(_)) {
            return self.replacing_value(key, old, &format!("{{{entry}}}"));
        }
        let (at, separator) = match old.children.as_slice() {
            [] => (old.bytes.start + 1, ""),
            [.., key, value] if self.is_left_out(value) => (self.after_colon(key)?, " , "),
            [.., last] => (last.bytes.end, ", "),
        };
        Some(self.at(at..at, &format!("{separator}{entry}")))
    }

    /// Spells the missing keys and the value as nested block lines. Each line has its line break
    /// in front, so a file with no final one keeps none.
    fn block_lines(&self, indent: usize) -> String {
        let newline = self.style.newline;
        let step = self.indent_step();
        let line = |(depth, key): (usize, &&str)| {
            format!("{newline}{}{}:", " ".repeat(indent + depth * step), spelled_key(key))
        };
        self.missing.iter().enumerate().map(line).collect::<String>() + " " + &self.spelled_value()
    }

    fn spelled_value(&self) -> String {
        if self.is_json() { self.new_value.to_string() } else { spelled(self.new_value) }
    }

    /// Says whether the edit is inside JSON, which must stay JSON. A quoted key in a flow map is
    /// taken as the sign of that.
    fn is_json(&self) -> bool {
        self.steps.last().is_some_and(|PathStep { parent, key, value }| {
            let key = key.or(value.children.first());
            (parent.is_flow() || value.is_flow())
                && key.is_some_and(|key| self.text[key.bytes.start..].starts_with('"'))
        })
    }

    fn is_left_out(&self, value: &OutlineNode) -> bool {
        let source = self.text.get(value.bytes.clone()).unwrap_or_default();
        value.is_null() && !source.starts_with(['~', 'n', 'N'])
    }

    fn indent_step(&self) -> usize {
        let nearest = self.steps.iter().rev().find_map(|step| step.value.indent_step());
        nearest.unwrap_or(self.style.indent_step)
    }

    fn after_colon(&self, key: &OutlineNode) -> Option<usize> {
        Some(key.bytes.end + self.text.get(key.bytes.end..)?.find(':')? + 1)
    }

    fn at(&self, bytes: Range<usize>, new: &str) -> Replacement {
        Replacement { bytes, new: new.to_owned(), depth: self.steps.len() }
    }
}

/// Returns the end of the line that holds the last character before `offset`, not counting white
/// space.
pub fn line_end(text: &str, offset: usize) -> usize {
    let from = text.get(..offset).unwrap_or(text).trim_end().len();
    text[from..].find(['\r', '\n']).map_or(text.len(), |length| from + length)
}

pub fn spelled(value: &Value) -> String {
    match value {
        Value::String(text) if is_plain(text) => text.clone(),
        other => other.to_string(),
    }
}

pub fn spelled_key(key: &str) -> String {
    if is_plain(key) { key.to_owned() } else { Value::from(key).to_string() }
}

/// Says whether every YAML parser reads `text` as a string when it has no quotes. Helm's takes `on`
/// for true.
fn is_plain(text: &str) -> bool {
    let lower_case = text.to_lowercase();
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        && text.parse::<f64>().is_err()
        && boolean_in_yaml_1_1(&lower_case).is_none()
        && lower_case != "null"
}
