//! A page as Markdown, for a pull request's comment.
//!
//! Any word that GitHub or GitLab could take for markup, a link or a mention goes in a code span.
//! Unlike a backslash, that notifies nobody, and leaves the word the same in the source.

use std::fmt::Write as _;
use std::sync::LazyLock;

use regex::Regex;

use super::{Block, Cell, Page, joined, split_at_code};
use crate::model::humanize::count;

/// In bytes. GitHub refuses a comment of more than 65,536 characters, and a job may add its own.
const MAX_MARKDOWN: usize = 64_000;
/// So that one long value does not crowd out everything after it.
const MAX_MARKDOWN_CELL: usize = 2_000;

static MARKUP: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(
        r"(?xi)
          [\\`*_<>&~\#$@!^]             # emphasis, HTML, mathematics, mentions and references
        | gh-\d | %[^\s,.;:)] | \[\w+:  # other references
        | \]\( | \[\[ | :// | www\.     # links
        | :[\w+-]+:                     # emoji
        | [\[{][+-]                     # GitLab's inline diffs",
    )
});
/// At the start of a line: a list, a rule, a task, a link's definition or a GitLab quick action.
static BLOCK_MARKUP: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r"^([-+=/:\[|]|\d+[.)]$)"));

impl Page {
    /// Short enough for a pull request's comment. What does not fit is cut from the end, where the
    /// least important is, and the closing summary stays.
    pub fn to_markdown(&self) -> String {
        let (summary, body) = self
            .0
            .split_last()
            .map_or((String::new(), &[][..]), |(last, body)| {
                (last.to_markdown(), body)
            });
        let mut text = String::new();
        for (index, block) in body.iter().enumerate() {
            let in_list = matches!(
                (block, body.get(index + 1)),
                (Block::Item(..), Some(Block::Item(..)))
            );
            text += &block.to_markdown();
            text += if in_list { "" } else { "\n" };
        }
        let room = MAX_MARKDOWN.saturating_sub(summary.len());
        if text.len() > room {
            let end = text.as_bytes()[..room]
                .iter()
                .rposition(|byte| *byte == b'\n');
            let cut = text.split_off(end.unwrap_or_default()).lines().count();
            let _ = write!(
                text,
                "\n\n*About {} more did not fit. `-o json` has all.*\n\n",
                count(cut, "line")
            );
        }
        text + &summary
    }
}

impl Block {
    fn to_markdown(&self) -> String {
        match self {
            Self::Heading(cell) => format!("### {}\n", inline(cell)),
            Self::Paragraph(cell) => format!("{}\n", inline(cell)),
            Self::Item(words, details) => {
                let details = joined(details, |cell| format!("\n  - {}", inline(cell)), "");
                format!("- {}{details}\n", joined(words, inline, " "))
            }
            Self::Table(header, rows) => {
                // A table is split at `|` before code spans are read.
                let cell = |cell: &Cell| inline(cell).replace('|', "\\|");
                let line = |row: &Vec<Cell>| format!("| {} |\n", joined(row, cell, " | "));
                let rows: String = rows.iter().map(line).collect();
                format!("{}|{}\n{rows}", line(header), " --- |".repeat(header.len()))
            }
        }
    }
}

fn inline(cell: &Cell) -> String {
    let (kept, cut) = (cell.text).split_at(cell.text.floor_char_boundary(MAX_MARKDOWN_CELL));
    let parts = match cell.verbatim {
        true => vec![kept],
        false => split_at_code(kept),
    };
    let mut spans = Spans::default();
    for (index, part) in parts.into_iter().enumerate() {
        if index % 2 == 1 {
            spans.code(part);
        } else {
            spans.words(part);
        }
    }
    spans.end_code();
    spans.done + if cut.is_empty() { "" } else { "…" }
}

/// A line being written. Code that touches other code joins it, or their backticks would merge.
#[derive(Default)]
struct Spans {
    done: String,
    open_code: String,
}

impl Spans {
    fn words(&mut self, mut text: &str) {
        let matches = |pattern: &Result<Regex, _>, word| {
            pattern.as_ref().ok().is_none_or(|it| it.is_match(word))
        };
        while let Some(first) = text.chars().next() {
            let end = text.find(|c| (c == ' ') != (first == ' '));
            let (run, rest) = text.split_at(end.unwrap_or(text.len()));
            let starts_line = self.done.is_empty() && self.open_code.is_empty();
            // Outside code, several spaces show as one.
            let is_markup = run.starts_with("  ") || matches(&MARKUP, run);
            if is_markup || (starts_line && (first == ' ' || matches(&BLOCK_MARKUP, run))) {
                let word = run.strip_suffix([',', '.', ':', ';']);
                let word = word.filter(|word| !word.is_empty()).unwrap_or(run);
                self.code(word);
                self.plain(&run[word.len()..]);
            } else {
                self.plain(run);
            }
            text = rest;
        }
    }

    fn code(&mut self, text: &str) {
        self.open_code += text;
    }

    fn plain(&mut self, text: &str) {
        if !text.is_empty() {
            self.end_code();
            self.done += text;
        }
    }

    fn end_code(&mut self) {
        let code = std::mem::take(&mut self.open_code);
        if code.is_empty() {
            return;
        }
        let longest = code.split(|c| c != '`').map(str::len).max();
        let fence = "`".repeat(longest.unwrap_or_default() + 1);
        // Markdown strips one space from each end, unless there is nothing else.
        let edges = [' ', '`'];
        let padded = (code.starts_with(edges) || code.ends_with(edges)) && !code.trim().is_empty();
        let pad = if padded { " " } else { "" };
        let _ = write!(self.done, "{fence}{pad}{code}{pad}{fence}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::page::plain;

    #[test]
    fn words_that_would_be_markup_or_notify_someone_are_code_and_keep_their_text() {
        for (text, expected) in [
            ("al2023@v1 → al2023@v2", "`al2023@v1` → `al2023@v2`"),
            (
                "ask @ops, see #1 and GH-2.",
                "ask `@ops`, see `#1` and `GH-2`.",
            ),
            ("see !3 and %4, at 10%.", "see `!3` and `%4`, at 10%."),
            ("tags.my_tag: In [a, b]", "`tags.my_tag`: In [a, b]"),
            ("a <b> [c](d) https://e", "a `<b>` `[c](d)` `https://e`"),
            ("arn:aws:iam::1:role/x", "`arn:aws:iam::1:role/x`"),
            ("run `a_b c`, twice", "run `a_b c`, twice"),
            ("`a`@b", "`a@b`"),
            ("one ` @b", "one `` ` `` `@b`"),
            ("a  b", "a`  `b"),
            ("/close it", "`/close` it"),
            ("- a", "`-` a"),
            ("1. a", "`1`. a"),
            ("3 changes: 3 planned.", "3 changes: 3 planned."),
        ] {
            assert_eq!(inline(&plain(text)), expected);
        }
    }

    #[test]
    fn a_value_keeps_its_backticks() {
        assert_eq!(inline(&plain("x=`date`").verbatim()), "`` x=`date` ``");
    }

    #[test]
    fn a_value_cannot_add_a_column_or_a_row() {
        let mut page = Page::default();
        page.table(&["A", "B"], vec![vec![plain("a|b @c|d"), plain("e\nf")]]);
        let printed = page.to_markdown();
        assert_eq!(printed.lines().nth(2), Some(r"| a\|b `@c\|d` | `e\nf` |"));
    }
}
