//! Shows how an edit changes a file, and no value that the edit leaves alone. The file may hold
//! secrets, and the diff goes into CI logs.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::LazyLock;

use model::safe_text::plain_lines;
use regex_lite::Regex;
use similar::{Algorithm, DiffTag, capture_diff_slices};
use units::Quantity;

/// How many lines or tokens are compared at a time. Comparing all at once would take time that
/// grows with the square of the number of edits.
const WINDOW: usize = 256;
const ELLIPSIS: &str = "…";

/// A stretch of the old text, and the stretch of the new one that replaces it.
struct Change {
    old: Range<usize>,
    new: Range<usize>,
}

/// Returns a unified diff with no context lines. Of a line that changes, it shows only the change
/// and its key.
pub fn diff(name: &str, old: &str, new: &str) -> String {
    let edited = edited_tokens(old, new);
    let [old, new] = [old, new].map(|text| text.lines().collect::<Vec<_>>());
    let mut shown = format!("--- {name}\n+++ {name}\n");
    for hunk in changes(&old, &new) {
        shown += &format!("@@ -{} +{} @@\n", line_numbers(&hunk.old), line_numbers(&hunk.new));
        let [old, new] = [&old[hunk.old], &new[hunk.new]].map(|lines| {
            lines.iter().flat_map(|line| tokens(line).chain(["\n"])).collect::<Vec<_>>()
        });
        let (removed, added): (Vec<_>, Vec<_>) =
            changes(&old, &new).into_iter().map(|change| (change.old, change.new)).unzip();
        for (sign, tokens, changed) in [('-', old, removed), ('+', new, added)] {
            let mut marked: Vec<_> = tokens.into_iter().map(|token| (token, false)).collect();
            for index in changed.into_iter().flatten() {
                let (token, is_shown) = &mut marked[index];
                // A size may move from one place to another, and leave its count as it was.
                *is_shown = !token.starts_with(is_in_word)
                    || edited.contains(token)
                    || token.parse::<Quantity>().is_ok();
            }
            for line in marked.split_inclusive(|(token, _)| *token == "\n") {
                shown += &format!("{sign}{}\n", abridged(&line[..line.len() - 1]));
            }
        }
    }
    plain_lines(&shown)
}

/// Returns the tokens that the two texts have in different numbers. No other word is shown, so an
/// untouched value stays hidden even where the texts are lined up badly.
fn edited_tokens<'a>(old: &'a str, new: &'a str) -> HashSet<&'a str> {
    let mut surplus = HashMap::<_, i64>::new();
    for (text, step) in [(old, -1), (new, 1)] {
        tokens(text).for_each(|token| *surplus.entry(token).or_default() += step);
    }
    surplus.into_iter().filter(|(_, count)| *count != 0).map(|(token, _)| token).collect()
}

/// Joins the tokens of a line that are marked to be shown, with an ellipsis for the others.
fn abridged(line: &[(&str, bool)]) -> String {
    let mut shown = String::new();
    let runs: Vec<_> = line.chunk_by(|a, b| a.1 == b.1).collect();
    let text_of = |run: &[(&str, bool)]| run.iter().map(|(token, _)| *token).collect::<String>();
    for (index, run) in runs.iter().enumerate() {
        let text = text_of(run);
        if run[0].1 || !text.contains(char::is_alphanumeric) {
            shown += &text;
            continue;
        }
        let next = runs.get(index + 1).map(|run| text_of(run)).unwrap_or_default();
        // A change that brings its own key needs no other.
        let key = if next.is_empty() || next.contains(':') { "" } else { final_key(&text) };
        let rest = &text[..text.len() - key.len()];
        shown += &rest[..rest.len() - rest.trim_start().len()];
        if !rest.trim().is_empty() {
            shown += ELLIPSIS;
        }
        shown += key;
    }
    shown
}

/// Returns the end of `text` from its last key on, if a value is to follow that key.
fn final_key(text: &str) -> &str {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        let yaml = r#"(?:[\w./-]+: +|["'][\w./-]+["'] *: *)["']?"#;
        let python = r"^\w+ *(?:: *[\w.\[\]]+ *)?= *";
        Regex::new(&format!("(?:{yaml}|{python})$")).expect("a valid pattern")
    });
    const LONGEST_KEY: usize = 200;
    let end = &text[text.ceil_char_boundary(text.len().saturating_sub(LONGEST_KEY))..];
    KEY.find(end).map_or("", |key| key.as_str())
}

/// Finds where two lists differ, one window at a time.
fn changes(old: &[&str], new: &[&str]) -> Vec<Change> {
    let mut found: Vec<Change> = Vec::new();
    let (mut old_at, mut new_at) = (0, 0);
    while old_at < old.len() || new_at < new.len() {
        if old.get(old_at) == new.get(new_at) {
            (old_at, new_at) = (old_at + 1, new_at + 1);
            continue;
        }
        let [old_part, new_part] =
            [&old[old_at..], &new[new_at..]].map(|rest| &rest[..rest.len().min(WINDOW)]);
        for operation in capture_diff_slices(Algorithm::Myers, old_part, new_part) {
            let (tag, removed, added) = operation.as_tag_tuple();
            let old = old_at..old_at + removed.len();
            let new = new_at..new_at + added.len();
            (old_at, new_at) = (old.end, new.end);
            match found.last_mut() {
                // Near a window's end, items seem to differ only because their partners lie beyond.
                _ if tag == DiffTag::Equal && removed.end.max(added.end) > WINDOW / 2 => break,
                _ if tag == DiffTag::Equal => {}
                Some(last) if (last.old.end, last.new.end) == (old.start, new.start) => {
                    (last.old.end, last.new.end) = (old.end, new.end);
                }
                _ => found.push(Change { old, new }),
            }
        }
    }
    found
}

/// Splits `text` into words, runs of spaces, and single other characters.
fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let first = text.chars().next()?;
        let length = match first {
            ' ' => text.find(|c| c != ' '),
            _ if is_in_word(first) => text.find(|c| !is_in_word(c)),
            _ => Some(first.len_utf8()),
        };
        let (token, rest) = text.split_at(length.unwrap_or(text.len()));
        text = rest;
        Some(token)
    })
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-' | '.')
}

/// Formats a range of lines as a unified diff does. An empty one names the line before it.
fn line_numbers(lines: &Range<usize>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => lines.end.to_string(),
        count => format!("{},{count}", lines.start + 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines_of_diff(old: &str, new: &str) -> Vec<String> {
        diff("f", old, new).lines().skip(2).map(String::from).collect()
    }

    #[test]
    fn added_lines_are_shown_without_their_neighbours() {
        let old = "env:\n- {name: DB_PASSWORD, value: hunter2}";
        let new = format!("{old}\nresources:\n  requests: {{ephemeral-storage: 1Gi}}\n");
        let expected = ["@@ -2,0 +3,2 @@", "+resources:", "+  requests: {ephemeral-storage: 1Gi}"];
        assert_eq!(lines_of_diff(old, &new), expected);
    }

    #[test]
    fn a_changed_line_shows_only_the_change_and_its_key() {
        for (line, old, new, removed, added) in [
            ("  size: X # hunter2", "1Gi", "2Gi", "  size: 1Gi …", "  size: 2Gi …"),
            ("{a: hunter2, size: X, b: c}", "1Gi", "2Gi", "…size: 1Gi…", "…size: 2Gi…"),
            (r#"{"a":"b","size":"X"}"#, "1Gi", "2Gi", r#"…"size":"1Gi"}"#, r#"…"size":"2Gi"}"#),
            ("GIB: int = X; T = 'hunter2'", "1", "3", "GIB: int = 1…", "GIB: int = 3…"),
            ("  - {a: hunter2=X}", "", ", size: 1Gi", "  …", "  …, size: 1Gi}"),
        ] {
            let shown = lines_of_diff(&line.replace('X', old), &line.replace('X', new));
            assert_eq!(shown[1..], [format!("-{removed}"), format!("+{added}")]);
        }
    }

    #[test]
    fn each_of_many_edits_is_shown_and_nothing_between_them() {
        for separator in ["\n", ", "] {
            let file = |added: &str| -> String {
                let item = |n| format!("{{name: a, token: hunter{n}{added}}}{separator}");
                (0..2000).map(item).collect()
            };
            let shown = diff("f", &file(""), &file(", size: 1Gi"));
            assert_eq!(shown.matches("size: 1Gi").count(), 2000);
            assert!(!shown.contains("hunter"));
        }
    }
}
