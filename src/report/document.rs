//! The one model that the terminal and Markdown are both rendered from.
//!
//! Every string in it is plain text, which each renderer makes safe in its own way.

#[derive(Debug)]
pub struct Document(pub Vec<Block>);

#[derive(Debug)]
pub enum Block {
    Title(String),
    Heading(String),
    Paragraph(String),
    Table(Table),
    /// A command or its output, shown as it is.
    Verbatim(String),
    /// A name, a sparkline and a caption, a row each. Markdown has the plot instead.
    Sparklines(Vec<[String; 3]>),
    /// On a terminal these go to stderr, and so are no part of the page.
    Warnings(Vec<String>),
    /// Folded away in Markdown. A terminal shows it open if `always`, else only on request.
    Detail {
        summary: String,
        blocks: Vec<Block>,
        always: bool,
    },
}

#[derive(Debug)]
pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<String>>,
}

#[derive(Debug)]
pub struct Column {
    pub title: String,
    pub is_figure: bool,
}

impl Table {
    /// A title that starts with `>` makes a column of figures, aligned right.
    pub fn new(titles: &[&str]) -> Self {
        let column = |title: &&str| Column {
            title: title.trim_start_matches('>').to_owned(),
            is_figure: title.starts_with('>'),
        };
        Self { columns: titles.iter().map(column).collect(), rows: Vec::new() }
    }

    pub fn push(&mut self, cells: impl Into<Vec<String>>) {
        self.rows.push(cells.into());
    }

    /// Leaves out the columns that no row fills.
    pub fn into_block(mut self) -> Block {
        for index in (0..self.columns.len()).rev() {
            if self.rows.iter().all(|row| row[index].is_empty()) {
                self.columns.remove(index);
                self.rows.iter_mut().for_each(|row| drop(row.remove(index)));
            }
        }
        Block::Table(self)
    }
}

/// A value's text, or an empty cell.
pub fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
