//! A document as GitHub Markdown that fits one comment.

use indexmap::IndexMap;
use model::diagnostic::Diagnostic;
use model::safe_text::{plain, plain_lines, shorten};

use super::document::{Block, Column, Document, Table};

/// The length that a report is cut down to. A GitHub comment takes 65,536 characters, and the rest
/// is room for the author's own words.
const COMMENT_LIMIT: usize = 60_000;
/// The most that a command's answer and its warnings may take. The remainder is for the sentences
/// around them, such as the command that mends a failure.
const VITAL_LIMIT: usize = 55_000;
const MAX_TEXT: usize = 600;
/// The most rows in a table or a list that is not the command's answer.
const MAX_ROWS: usize = 200;
const CUT_NOTE: &str = "_Parts were left out to fit a comment: `--format json` has everything._";
const SEPARATOR: &str = "\n\n";

impl Document {
    pub fn to_markdown(&self) -> String {
        let row_limit = self.vital_rows_that_fit();
        let render = |item| block(item, if is_vital(item) { row_limit } else { MAX_ROWS });
        let mut parts: Vec<String> = self.0.iter().map(render).collect();
        let mut was_cut = row_limit < self.most_vital_rows();

        // Folded blocks are dropped before any others, and longer blocks before shorter ones.
        let mut expendable: Vec<_> = (0..parts.len()).filter(|i| !is_vital(&self.0[*i])).collect();
        expendable.sort_by_key(|i| (matches!(self.0[*i], Block::Detail { .. }), parts[*i].len()));
        let mut length: usize = parts.iter().map(|part| part.len() + SEPARATOR.len()).sum();
        while length + CUT_NOTE.len() >= COMMENT_LIMIT
            && let Some(index) = expendable.pop()
        {
            length -= std::mem::take(&mut parts[index]).len() + SEPARATOR.len();
            was_cut = true;
        }
        if was_cut {
            parts.push(CUT_NOTE.to_owned());
        }
        join(parts) + "\n"
    }

    fn most_vital_rows(&self) -> usize {
        let rows = |item: &Block| match item {
            Block::Verdicts(table) => table.rows.len(),
            Block::Warnings(all) => all.len(),
            _ => 0,
        };
        self.0.iter().map(rows).max().unwrap_or(0)
    }

    fn vital_rows_that_fit(&self) -> usize {
        let length_with = |rows| -> usize {
            self.0.iter().filter(|item| is_vital(item)).map(|item| block(item, rows).len()).sum()
        };
        // No row takes less than a byte, so more rows than this never fit.
        let mut rows = self.most_vital_rows().min(VITAL_LIMIT);
        while rows > 0 && length_with(rows) > VITAL_LIMIT {
            rows = rows * 3 / 4;
        }
        rows
    }
}

/// Says whether `item` is kept, if need be with fewer rows, when others are dropped.
fn is_vital(item: &Block) -> bool {
    matches!(item, Block::Title(_) | Block::Verdicts(_) | Block::Warnings(_))
}

fn join(mut parts: Vec<String>) -> String {
    parts.retain(|part| !part.is_empty());
    parts.join(SEPARATOR)
}

fn block(item: &Block, max_rows: usize) -> String {
    match item {
        Block::Title(text) => format!("## {}", escape(text)),
        Block::Heading(text) => format!("### {}", escape(text)),
        Block::Paragraph(text) => escape_line(text),
        Block::Prose(text) => {
            let paragraphs = text.split("\n\n").map(|text| guard_line_start(escape_whole(text)));
            join(paragraphs.collect())
        }
        Block::List(lines) => list(lines, max_rows),
        Block::Table(rows) | Block::Verdicts(rows) => table(rows, max_rows),
        Block::Verbatim(text) => {
            let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
            let fence = "`".repeat((longest_run + 1).max(3));
            format!("{fence}text\n{}\n{fence}", plain_lines(text))
        }
        Block::Sparklines(_) | Block::Hint(_) => String::new(),
        Block::Warnings(all) => warnings(all, max_rows),
        Block::Detail { summary, blocks } => format!(
            "<details><summary>{}</summary>\n\n{}\n\n</details>",
            escape(summary),
            join(blocks.iter().map(|inner| block(inner, max_rows)).collect())
        ),
    }
}

fn list(items: &[String], max_rows: usize) -> String {
    let shown = items.iter().take(max_rows);
    let mut lines: Vec<_> = shown.map(|item| format!("- {}", escape_line(item))).collect();
    if items.len() > max_rows {
        lines.push(format!("- and {} more", items.len() - max_rows));
    }
    lines.join("\n")
}

/// Renders the section of warnings. If they would crowd out the rest of the comment, only the first
/// of each kind is shown, with a count.
fn warnings(warnings: &[Diagnostic], max_rows: usize) -> String {
    let mut items = list(&Vec::from_iter(warnings.iter().map(labelled)), max_rows);
    if warnings.len() > max_rows || items.len() > COMMENT_LIMIT / 2 {
        let mut kinds = IndexMap::<_, (&Diagnostic, usize)>::new();
        for warning in warnings {
            let (_, count) = kinds.entry(warning.code).or_insert((warning, 0));
            *count += 1;
        }
        let lines =
            kinds.values().map(|(first, count)| format!("{count} like this: {}", labelled(first)));
        items = list(&Vec::from_iter(lines), max_rows);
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
        assert_eq!(block(&Block::Verbatim("```\n@x".into()), MAX_ROWS), "````text\n```\n@x\n````");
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
        for kept in [
            "service number 899",
            "- 900 like this: In doubt: no_load",
            "- 1 like this: In doubt: gvisor",
            CUT_NOTE,
        ] {
            assert!(markdown.contains(kept), "{kept}");
        }
        assert!(!markdown.contains("<details>"));
    }

    #[test]
    fn an_answer_that_is_too_long_loses_rows_and_says_so() {
        for (rows, text) in [(20_000, "a pod".to_owned()), (30, "#".repeat(MAX_TEXT))] {
            let mut verdicts = Table::new(&["Service"]);
            verdicts.rows = vec![vec![text]; rows];
            let mend = Block::Verbatim("layersize apply".into());
            let markdown = Document(vec![Block::Verdicts(verdicts), mend]).to_markdown();
            assert!(markdown.len() <= COMMENT_LIMIT);
            for kept in ["more rows", "layersize apply", CUT_NOTE] {
                assert!(markdown.contains(kept), "{kept}");
            }
        }
    }
}
