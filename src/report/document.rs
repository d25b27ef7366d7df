//! The one model that the terminal and Markdown are both rendered from.
//!
//! Every string in it is plain text, which each renderer makes safe in its own way.

use std::fmt;

#[derive(Debug)]
pub struct Document(pub Vec<Block>);

#[derive(Debug)]
pub enum Block {
    Title(String),
    Heading(String),
    Paragraph(String),
    /// The user's own paragraphs, which are never shortened.
    Prose(String),
    /// Short lines that belong together.
    List(Vec<String>),
    Table(Table),
    /// A table that is never cut to save room.
    Verdicts(Table),
    /// A command or its output, shown as it is.
    Verbatim(String),
    /// A name, a sparkline and a caption, a row each. Markdown has the plot instead.
    Sparklines(Vec<[String; 3]>),
    /// On a terminal these go to stderr, and so are no part of the page.
    Warnings(Vec<SharedWarning>),
    /// Open in Markdown. A terminal shows it with `--details`.
    Extra(Vec<Block>),
    /// Folded away in Markdown. A terminal shows it with `--details`.
    Detail {
        summary: String,
        blocks: Vec<Block>,
    },
    /// For a terminal without `--details`.
    Hint(String),
}

/// One warning's text, with every subject that it holds for.
#[derive(Debug)]
pub struct SharedWarning {
    pub kind: &'static str,
    pub subjects: Vec<String>,
    pub text: String,
}

impl fmt::Display for SharedWarning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subjects[..] {
            [] => f.write_str(&self.text),
            [a, b, c, rest @ ..] if rest.len() > 1 => {
                write!(f, "{a}, {b}, {c} and {} more: {}", rest.len(), self.text)
            }
            all => write!(f, "{}: {}", all.join(", "), self.text),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<String>>,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub title: String,
    pub is_figure: bool,
    /// A terminal leaves it out where the table would not fit.
    pub is_optional: bool,
}

impl Table {
    /// A title that starts with `>` makes a column of figures, aligned right. One that starts
    /// with `?` makes an optional column.
    pub fn new(titles: &[&str]) -> Self {
        let column = |title: &&str| Column {
            title: title.trim_start_matches(['>', '?']).to_owned(),
            is_figure: title.starts_with('>'),
            is_optional: title.starts_with('?'),
        };
        Self { columns: titles.iter().map(column).collect(), rows: Vec::new() }
    }

    pub fn push(&mut self, cells: impl Into<Vec<String>>) {
        self.rows.push(cells.into());
    }

    pub fn into_block(self) -> Block {
        Block::Table(self.without_empty_columns())
    }

    pub fn without_empty_columns(self) -> Self {
        self.without(|table, index| table.rows.iter().all(|row| row[index].is_empty()))
    }

    pub fn without_optional_columns(self) -> Self {
        self.without(|table, index| table.columns[index].is_optional)
    }

    fn without(mut self, is_dropped: impl Fn(&Self, usize) -> bool) -> Self {
        for index in (0..self.columns.len()).rev() {
            if is_dropped(&self, index) {
                self.columns.remove(index);
                self.rows.iter_mut().for_each(|row| drop(row.remove(index)));
            }
        }
        self
    }
}

/// A value's text, or an empty cell.
pub fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
