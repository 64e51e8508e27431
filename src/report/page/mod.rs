//! A page of headings, lines and tables, printed for a terminal or as Markdown.

mod html;
mod markdown;

use std::fmt::Write as _;
use std::sync::LazyLock;

use anstyle::{AnsiColor, Style};
use regex::{Captures, Regex};
use unicode_width::UnicodeWidthStr;

pub use html::{BASE_STYLE, with_code};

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
    verbatim: bool,
}

impl Cell {
    /// For a field's value, in which a backtick is only a character.
    pub(super) fn verbatim(self) -> Self {
        Self {
            verbatim: true,
            ..self
        }
    }
}

/// Our messages put code between backticks, so every second part is code. Backticks that do not
/// pair up are only characters.
fn split_at_code(text: &str) -> Vec<&str> {
    let parts: Vec<_> = text.split('`').collect();
    if parts.len() % 2 == 1 && !text.contains("``") {
        parts
    } else {
        vec![text]
    }
}

impl Tone {
    pub(super) fn on(self, text: impl ToString) -> Cell {
        Cell {
            text: printable(&text.to_string()),
            tone: self,
            verbatim: false,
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

    pub fn to_plain_text(&self) -> String {
        anstream::adapter::strip_str(&self.to_terminal()).to_string()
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

/// Text comes from Git and from clusters. It must not drive the terminal, break a line or hide a
/// character, so such characters are shown as escapes.
pub(super) fn printable(text: &str) -> String {
    static INVISIBLE: LazyLock<Result<Regex, regex::Error>> =
        LazyLock::new(|| Regex::new(r"[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}--\x20]"));
    let escape = |found: &Captures<'_>| found[0].escape_default().to_string();
    match &*INVISIBLE {
        Ok(invisible) => invisible.replace_all(text, escape).into_owned(),
        Err(_) => text.escape_default().to_string(),
    }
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
    fn no_format_holds_an_invisible_character() {
        let page = table("al2023@\u{200b}v1\u{202e}\u{a0}\u{fe0f} é");
        for printed in [page.to_terminal(), page.to_markdown(), page.to_html()] {
            let shown = r"al2023@\u{200b}v1\u{202e}\u{a0}\u{fe0f}";
            assert!(
                printed.contains(shown) && printed.contains('é'),
                "{printed}"
            );
        }
    }
}
