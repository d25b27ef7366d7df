//! The one model that the terminal and Markdown are both rendered from.
//!
//! Every string in it is plain text, which each renderer makes safe in its own way.

use model::diagnostic::Diagnostic;

#[derive(Debug)]
pub struct Document(pub Vec<Block>);

#[derive(Debug)]
pub enum Block {
    Title(String),
    Heading(String),
    Paragraph(String),
    /// The user's own paragraphs, which are never shortened.
    Prose(String),
    /// A list of short lines, which Markdown shows with bullets.
    List(Vec<String>),
    Table(Table),
    /// The table with a command's answer, to which Markdown gives room before all else.
    Verdicts(Table),
    /// A command or its output, shown as it is.
    Verbatim(String),
    /// Rows that each hold a name, a sparkline and a caption. Only a terminal shows them, since
    /// Markdown has the plot instead.
    Sparklines(Vec<[String; 3]>),
    /// The warnings, which only Markdown shows in the page. On a terminal they go to stderr
    /// instead.
    Warnings(Vec<Diagnostic>),
    /// Blocks that Markdown folds away under `summary`, and a terminal shows only with `--details`.
    Detail {
        summary: String,
        blocks: Vec<Block>,
    },
    /// A line of advice that only a terminal shows, and only without `--details`.
    Hint(String),
}

impl Block {
    /// Folds `blocks` under `summary`, unless there are none.
    pub fn detail(summary: impl Into<String>, blocks: Vec<Self>) -> Option<Self> {
        (!blocks.is_empty()).then(|| Self::Detail { summary: summary.into(), blocks })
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
    /// Whether a terminal leaves this column out when the table would not fit.
    pub is_optional: bool,
}

impl Table {
    /// Makes an empty table with these columns. A title that starts with `>` makes a column of
    /// numbers, aligned right. One that starts with `?` makes a column that a narrow terminal may
    /// leave out.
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
                for row in &mut self.rows {
                    row.remove(index);
                }
            }
        }
        self
    }
}

/// Returns the text of `value`, or an empty string if there is none.
pub fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
