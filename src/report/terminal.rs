//! A document as text for a terminal or a log.

use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, presets};
use model::safe_text::{plain, plain_lines};

use super::document::{Block, Document, Table};

/// The terminal width below which columns of numbers, and their headers, may wrap like other text.
const NARROW: u16 = 72;

#[derive(Clone, Copy, Debug, Default)]
pub struct TerminalStyle {
    /// The width to wrap at, in columns. It is `None` when the output is not a terminal.
    pub width: Option<u16>,
    pub bold: bool,
    pub details: bool,
}

impl Document {
    pub fn to_terminal(&self, style: TerminalStyle) -> String {
        style.blocks(&self.0) + "\n"
    }
}

impl TerminalStyle {
    fn blocks(self, blocks: &[Block]) -> String {
        blocks.iter().filter_map(|block| self.block(block)).collect::<Vec<_>>().join("\n\n")
    }

    fn block(self, block: &Block) -> Option<String> {
        let text = match block {
            Block::Title(text) | Block::Heading(text) => self.heading(text),
            Block::Paragraph(text) | Block::Prose(text) => self.wrapped(text),
            Block::List(lines) => {
                lines.iter().map(|line| self.wrapped(line)).collect::<Vec<_>>().join("\n")
            }
            Block::Table(table) | Block::Verdicts(table) => self.table(table),
            Block::Verbatim(text) => textwrap::indent(&plain_lines(text), "    "),
            Block::Hint(text) if !self.details => self.wrapped(text),
            Block::Sparklines(rows) if self.details => self.sparklines(rows),
            Block::Detail { summary, blocks } if self.details => {
                format!("{}\n\n{}", self.heading(summary), self.blocks(blocks))
            }
            _ => return None,
        };
        if text.is_empty() { None } else { Some(text) }
    }

    fn heading(self, text: &str) -> String {
        let text = self.wrapped(text);
        if self.bold { format!("\x1b[1m{text}\x1b[0m") } else { text }
    }

    fn wrapped(self, text: &str) -> String {
        match self.width {
            Some(width) => plain_lines(&textwrap::fill(&plain(text), usize::from(width))),
            None => plain(text),
        }
    }

    fn table(self, table: &Table) -> String {
        let mut drawn = comfy_table::Table::new();
        drawn.load_style(presets::UTF8_FULL_CONDENSED);
        drawn.set_header(table.columns.iter().map(|column| plain(&column.title)));
        drawn.add_rows(table.rows.iter().map(|row| row.iter().map(|cell| plain(cell))));
        if let Some(width) = self.width {
            let is_too_wide = drawn.lines().any(|line| line.chars().count() > width.into());
            if is_too_wide && table.columns.iter().any(|column| column.is_optional) {
                return self.table(&table.clone().without_optional_columns());
            }
            drawn.set_content_arrangement(ContentArrangement::Dynamic).set_width(width);
        }
        for (index, column) in drawn.column_iter_mut().enumerate() {
            if table.columns[index].is_figure {
                column.set_cell_alignment(CellAlignment::Right);
                if self.width.is_some_and(|width| width >= NARROW) {
                    let widest = table.rows.iter().map(|row| row[index].chars().count()).max();
                    let padded = u16::try_from(widest.unwrap_or(0) + 2).unwrap_or(u16::MAX);
                    column.set_constraint(ColumnConstraint::LowerBoundary(
                        comfy_table::Width::Fixed(padded),
                    ));
                }
            }
        }
        drawn.to_string()
    }

    fn sparklines(self, rows: &[[String; 3]]) -> String {
        let name_width =
            rows.iter().map(|[name, ..]| plain(name).chars().count()).max().unwrap_or(0);
        let line = |[name, spark, caption]: &[String; 3]| {
            let line = format!("{:name_width$}  {spark}  {caption}", plain(name));
            let fits = self.width.is_none_or(|width| line.chars().count() <= width.into());
            if fits {
                line.trim_end().to_owned()
            } else {
                self.wrapped(&format!("{name} {spark} {caption}"))
            }
        };
        rows.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}
