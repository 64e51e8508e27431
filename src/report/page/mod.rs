//! A page of headings, lines and tables, printed for a terminal or as Markdown.

mod html;

use std::fmt::Write as _;

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use crate::words::count;
pub use html::{BASE_STYLE, with_code};

/// In bytes. GitHub refuses a comment of more than 65,536 characters, and a job may add its own.
const MOST_MARKDOWN: usize = 64_000;
/// So that one long value does not crowd out everything after it.
const MOST_MARKDOWN_CELL: usize = 2_000;

/// What a piece of text means to its reader. The words always say it too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Quiet,
    Good,
    Warn,
    Bad,
}

/// Text with a tone.
#[derive(Clone, Debug, Default)]
pub struct Cell {
    text: String,
    tone: Tone,
}

impl Tone {
    pub(super) fn on(self, text: impl ToString) -> Cell {
        Cell {
            text: printable(&text.to_string()),
            tone: self,
        }
    }

    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Quiet => Style::new().dimmed(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Warn => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
        }
    }
}

pub(super) fn plain(text: impl ToString) -> Cell {
    Tone::Plain.on(text)
}

#[derive(Clone, Debug)]
enum Block {
    Heading(Cell),
    /// A line, and the lines that explain it.
    Item(Vec<Cell>, Vec<Cell>),
    Table(Vec<Cell>, Vec<Vec<Cell>>),
    Paragraph(Cell),
}

/// A report, laid out.
#[derive(Clone, Debug, Default)]
pub struct Page(Vec<Block>);

impl Page {
    pub fn of_lines(lines: impl IntoIterator<Item = String>) -> Self {
        let item = |line| Block::Item(vec![plain(line)], Vec::new());
        Self(lines.into_iter().map(item).collect())
    }

    pub(super) fn heading(&mut self, text: impl ToString) {
        self.0.push(Block::Heading(plain(text)));
    }

    pub(super) fn item(&mut self, words: impl Into<Vec<Cell>>, details: impl Into<Vec<Cell>>) {
        self.0.push(Block::Item(words.into(), details.into()));
    }

    /// A table with no row is left out.
    pub(super) fn table(&mut self, header: &[&str], rows: Vec<Vec<Cell>>) {
        if !rows.is_empty() {
            let header = header.iter().map(plain).collect();
            self.0.push(Block::Table(header, rows));
        }
    }

    pub(super) fn paragraph(&mut self, text: Cell) {
        self.0.push(Block::Paragraph(text));
    }

    /// With colour codes, which the output stream strips where they are not wanted.
    pub fn to_terminal(&self) -> String {
        let mut out = String::new();
        let mut indent = "";
        for block in &self.0 {
            let gap = if out.is_empty() { "" } else { "\n" };
            match block {
                Block::Heading(cell) => {
                    let bold = Style::new().bold();
                    let _ = writeln!(out, "{gap}{bold}{}{bold:#}", cell.text);
                    indent = "  ";
                }
                Block::Item(words, details) => {
                    let _ = writeln!(out, "{indent}{}", joined(words, paint, " "));
                    for detail in details {
                        let _ = writeln!(out, "{indent}    {}", paint(detail));
                    }
                }
                Block::Table(header, rows) => {
                    out.push_str(if indent.is_empty() { gap } else { "" });
                    write_columns(&mut out, indent, header, rows);
                }
                Block::Paragraph(cell) => {
                    let _ = writeln!(out, "{gap}{}", paint(cell));
                    indent = "";
                }
            }
        }
        out
    }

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
        let room = MOST_MARKDOWN.saturating_sub(summary.len());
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
            Self::Heading(cell) => format!("### {}\n", escape(cell)),
            Self::Paragraph(cell) => format!("{}\n", escape(cell)),
            Self::Item(words, details) => {
                let details = joined(details, |cell| format!("\n  - {}", escape(cell)), "");
                format!("- {}{details}\n", joined(words, escape, " "))
            }
            Self::Table(header, rows) => {
                let rows: String = rows
                    .iter()
                    .map(|row| format!("| {} |\n", joined(row, escape, " | ")))
                    .collect();
                format!(
                    "| {} |\n|{}\n{rows}",
                    joined(header, escape, " | "),
                    " --- |".repeat(header.len())
                )
            }
        }
    }
}

fn joined(cells: &[Cell], show: impl Fn(&Cell) -> String, between: &str) -> String {
    cells.iter().map(show).collect::<Vec<_>>().join(between)
}

fn paint(cell: &Cell) -> String {
    let style = cell.tone.style();
    format!("{style}{}{style:#}", cell.text)
}

fn write_columns(out: &mut String, indent: &str, header: &[Cell], rows: &[Vec<Cell>]) {
    let header: Vec<_> = header
        .iter()
        .map(|name| Tone::Quiet.on(name.text.to_uppercase()))
        .collect();
    let all = || [&header].into_iter().chain(rows);
    let width = |column: usize| {
        all()
            .filter_map(|row| Some(row.get(column)?.text.width()))
            .max()
    };
    let widths: Vec<_> = (0..header.len()).filter_map(width).collect();
    for row in all() {
        let mut padding = indent.to_owned();
        for (cell, width) in row.iter().zip(&widths) {
            if !cell.text.is_empty() {
                let _ = write!(out, "{}{}", std::mem::take(&mut padding), paint(cell));
            }
            padding.push_str(&" ".repeat(width - cell.text.width() + 2));
        }
        out.push('\n');
    }
}

/// Text comes from Git and from clusters, and must not drive the terminal or break a line.
fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    out
}

/// Keeps text from becoming markup, a link or a mention. What is between a pair of backticks is
/// code already, where only a table's `|` means anything.
fn escape(cell: &Cell) -> String {
    let (kept, cut) = cell
        .text
        .split_at(cell.text.floor_char_boundary(MOST_MARKDOWN_CELL));
    let parts: Vec<_> = kept.split('`').collect();
    let paired = parts.len() % 2 == 1 && !kept.contains("``");
    let escape_part = |(index, part): (usize, &&str)| {
        let in_code = paired && index % 2 == 1;
        let mut out = String::new();
        for c in part.chars() {
            match c {
                '|' => out.push_str("\\|"),
                '@' if !in_code => out.push_str("@\u{200b}"),
                '\\' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '~' | '#' | '$' if !in_code => {
                    out.extend(['\\', c]);
                }
                _ => out.push(c),
            }
        }
        out
    };
    let parts: Vec<_> = parts.iter().enumerate().map(escape_part).collect();
    parts.join(if paired { "`" } else { "\\`" }) + if cut.is_empty() { "" } else { "…" }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(text: &str) -> Page {
        let mut page = Page::default();
        let rows = vec![
            vec![plain(text), plain("x")],
            vec![plain("日本"), plain("")],
        ];
        page.table(&["Name", "Value"], rows);
        page
    }

    #[test]
    fn columns_line_up_and_control_characters_stay_text() {
        let printed = table("a\u{1b}[2J").to_terminal();
        assert_eq!(
            anstream::adapter::strip_str(&printed).to_string(),
            "NAME        VALUE\na\\u{1b}[2J  x\n日本\n"
        );
    }

    #[test]
    fn markup_in_a_cell_stays_text() {
        let printed = table("<b>|[a](b) `c_d`").to_markdown();
        assert_eq!(
            printed.lines().nth(2),
            Some(r"| \<b\>\|\[a\](b) `c_d` | x |")
        );
        assert!(table("`<b>").to_markdown().contains(r"\`\<b\>"));
    }
}
