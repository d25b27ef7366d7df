//! A document as GitHub Markdown that fits one comment.

use indexmap::IndexMap;
use model::diagnostic::Diagnostic;
use model::safe_text::{plain, plain_lines, shorten};

use super::document::{Block, Column, Document, Table};

/// The length that a report is cut down to. A GitHub comment takes 65,536 characters, and the rest
/// is room for the author's own words.
const COMMENT_LIMIT: usize = 60_000;
const MAX_TEXT: usize = 600;
const MAX_ROWS: usize = 200;
const CUT_NOTE: &str = "_Parts were left out to fit a comment: `--format json` has everything._";

impl Document {
    pub fn to_markdown(&self) -> String {
        let mut parts: Vec<String> = self.0.iter().map(block).collect();
        let mut was_cut = false;
        while parts.iter().map(|part| part.len() + 2).sum::<usize>() > COMMENT_LIMIT {
            let is_expendable = |index: &usize| {
                let is_vital = matches!(
                    self.0[*index],
                    Block::Title(_) | Block::Verdicts(_) | Block::Warnings(_)
                );
                !is_vital && !parts[*index].is_empty()
            };
            // Folded blocks are dropped before any others, and longer blocks before shorter ones.
            let expendable = (0..parts.len()).filter(is_expendable).max_by_key(|index| {
                (matches!(self.0[*index], Block::Detail { .. }), parts[*index].len())
            });
            let Some(index) = expendable else { break };
            parts[index].clear();
            was_cut = true;
        }
        if was_cut {
            parts.push(CUT_NOTE.to_owned());
        }
        join(parts) + "\n"
    }
}

fn join(mut parts: Vec<String>) -> String {
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n")
}

fn block(item: &Block) -> String {
    match item {
        Block::Title(text) => format!("## {}", escape(text)),
        Block::Heading(text) => format!("### {}", escape(text)),
        Block::Paragraph(text) => escape_line(text),
        Block::Prose(text) => {
            let paragraphs = text.split("\n\n").map(|text| guard_line_start(escape_whole(text)));
            join(paragraphs.collect())
        }
        Block::List(lines) => list(lines),
        Block::Table(rows) => table(rows, MAX_ROWS),
        Block::Verdicts(rows) => table(rows, usize::MAX),
        Block::Verbatim(text) => {
            let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
            let fence = "`".repeat((longest_run + 1).max(3));
            format!("{fence}text\n{}\n{fence}", plain_lines(text))
        }
        Block::Sparklines(_) | Block::Hint(_) => String::new(),
        Block::Warnings(all) => warnings(all),
        Block::Extra(blocks) => join(blocks.iter().map(block).collect()),
        Block::Detail { summary, blocks } => format!(
            "<details><summary>{}</summary>\n\n{}\n\n</details>",
            escape(summary),
            join(blocks.iter().map(block).collect())
        ),
    }
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items = items.into_iter().map(|item| format!("- {}", escape_line(&item.to_string())));
    items.collect::<Vec<_>>().join("\n")
}

/// Renders the section of warnings. If they would crowd out the rest of the comment, only the first
/// of each kind is shown, with a count.
fn warnings(warnings: &[Diagnostic]) -> String {
    let mut items = list(warnings.iter().map(labelled));
    if items.len() > COMMENT_LIMIT / 2 {
        let mut kinds = IndexMap::<_, (&Diagnostic, usize)>::new();
        for warning in warnings {
            let (_, count) = kinds.entry(warning.code).or_insert((warning, 0));
            *count += 1;
        }
        items = list(kinds.values().map(|(first, count)| format!("{count} like this: {first}")));
    }
    if items.is_empty() { items } else { format!("### Warnings\n\n{items}") }
}

fn labelled(diagnostic: &Diagnostic) -> String {
    let is_open_doubt = diagnostic.is_doubt() && diagnostic.fails_the_check();
    format!("{}{diagnostic}", if is_open_doubt { "In doubt: " } else { "" })
}

fn table(table: &Table, max_rows: usize) -> String {
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let rule = |column: &Column| if column.is_figure { "---:" } else { "---" }.to_owned();
    let mut lines = vec![
        line(table.columns.iter().map(|column| escape(&column.title)).collect()),
        line(table.columns.iter().map(rule).collect()),
    ];
    let rows = table.rows.iter().take(max_rows);
    lines.extend(rows.map(|row| line(row.iter().map(|cell| escape(cell)).collect())));
    if table.rows.len() > max_rows {
        lines.push(line(vec![format!("and {} more rows", table.rows.len() - max_rows)]));
    }
    lines.join("\n")
}

fn escape_line(text: &str) -> String {
    guard_line_start(escape(text))
}

/// Escapes a leading `-` or `+`, which at the start of a line would begin a list or a rule.
fn guard_line_start(escaped: String) -> String {
    if escaped.starts_with(['-', '+']) { format!("\\{escaped}") } else { escaped }
}

fn escape(text: &str) -> String {
    escape_whole(&shorten(plain(text).trim(), MAX_TEXT))
}

/// Escapes all Markdown in `text`, without shortening it. It writes HTML entities and not
/// backslashes, because entities also work inside `<summary>`.
fn escape_whole(text: &str) -> String {
    let chars: Vec<char> = plain(text).trim().chars().collect();
    let is_word = |index: Option<usize>| {
        index.and_then(|i| chars.get(i)).is_some_and(|c| c.is_alphanumeric())
    };
    let mut escaped = String::new();
    for (index, &c) in chars.iter().enumerate() {
        let rest = &chars[index + 1..];
        match c {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            // GitHub finds mentions, references and links after it has decoded entities, so
            // these need a zero-width space.
            '@' => escaped += "@&#8203;",
            '#' => escaped += "&#35;&#8203;",
            ':' if rest.starts_with(&['/', '/']) => escaped += ":&#8203;",
            '.' if chars[..index].ends_with(&['w'; 3]) => escaped += "&#8203;.",
            '_' if is_word(index.checked_sub(1)) && is_word(Some(index + 1)) => escaped.push(c),
            '|' | '`' | '*' | '_' | '[' | ']' | '~' | '\\' | '$' => {
                escaped += &format!("&#{};", u32::from(c));
            }
            _ => escaped.push(c),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;
    use model::diagnostic::Code;

    #[test]
    fn hostile_text_stays_text() {
        assert_eq!(
            escape("a|b `c` <img> @team #1 [x](https://y) \x1b[2J\nsnake_case"),
            "a&#124;b &#96;c&#96; &lt;img&gt; @&#8203;team &#35;&#8203;1 \
             &#91;x&#93;(https:&#8203;//y) &#92;u{1b}&#91;2J snake_case"
        );
        assert_eq!(block(&Block::Verbatim("```\n@x".into())), "````text\n```\n@x\n````");
    }

    #[test]
    fn all_else_gives_way_to_the_verdicts_and_the_warnings() {
        let long_block = || Block::Verbatim("x".repeat(5000));
        let detail = |_| Block::Detail { summary: "detail".into(), blocks: vec![long_block()] };
        let mut verdicts = Table::new(&["Service"]);
        (0..900).for_each(|index| verdicts.push([format!("service number {index}")]));
        let warning = |kind, index| Diagnostic::new(kind, format!("{kind} {index:>200}"));
        let warnings =
            (0..900).map(|index| warning(Code::NoLoad, index)).chain([warning(Code::Gvisor, 0)]);
        let blocks = [Block::Verdicts(verdicts), Block::Warnings(warnings.collect())].into_iter();
        let blocks = blocks.chain((0..50).map(detail)).chain((0..50).map(|_| long_block()));
        let markdown = Document(blocks.collect()).to_markdown();
        assert!(markdown.len() < 65_536);
        for kept in
            ["service number 899", "- 900 like this: no_load", "- 1 like this: gvisor", CUT_NOTE]
        {
            assert!(markdown.contains(kept), "{kept}");
        }
        assert!(!markdown.contains("<details>"));
    }
}
