//! A place in a file.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

struct File {
    name: String,
    text: String,
    line_starts: Vec<usize>,
}

/// A line and column of a file, both counted from 1. It shares the file's text, so it is cheap to
/// clone and can quote its line. Locations compare by file name, line and column.
#[derive(Clone)]
pub struct Location {
    file: Arc<File>,
    line: u32,
    column: u32,
}

impl Location {
    /// The start of a file whose lines end in `\n`.
    pub(super) fn start_of(name: &str, text: String) -> Self {
        let breaks = text.match_indices('\n').map(|(at, _)| at + 1);
        let file = File {
            name: name.into(),
            line_starts: [0].into_iter().chain(breaks).collect(),
            text,
        };
        Self {
            file: Arc::new(file),
            line: 1,
            column: 1,
        }
    }

    /// The file's path in the repository.
    pub fn file(&self) -> &str {
        &self.file.name
    }

    pub fn line(&self) -> usize {
        self.line as usize
    }

    /// In characters.
    pub fn column(&self) -> usize {
        self.column as usize
    }

    /// The text of the line, without its line break.
    pub fn source_line(&self) -> &str {
        let starts = &self.file.line_starts;
        let end = starts.get(self.line()).map(|next| next - 1);
        let line = self.line_start()..end.unwrap_or(self.file.text.len());
        &self.file.text[line]
    }

    /// Where `text` next appears: the way from the start of a long string to a part of it.
    /// Stays here if the file spells it otherwise, as it may inside quotes.
    pub fn advanced_to(&self, text: &str) -> Self {
        let columns = self.source_line().chars().take(self.column() - 1);
        let from = self.line_start() + columns.map(char::len_utf8).sum::<usize>();
        match self.file.text[from..].find(text) {
            Some(distance) => self.at_offset(from + distance),
            None => self.clone(),
        }
    }

    pub(super) fn file_text(&self) -> &str {
        &self.file.text
    }

    /// Another place in the same file.
    pub(super) fn at(&self, line: usize, column: usize) -> Self {
        let narrow = |n: usize| u32::try_from(n.max(1)).unwrap_or(u32::MAX);
        Self {
            file: Arc::clone(&self.file),
            line: narrow(line),
            column: narrow(column),
        }
    }

    /// The place of a byte of the same file.
    pub(super) fn at_offset(&self, offset: usize) -> Self {
        let starts = &self.file.line_starts;
        let line = starts.partition_point(|&start| start <= offset);
        let before = &self.file.text[starts[line - 1]..offset];
        self.at(line, before.chars().count() + 1)
    }

    fn line_start(&self) -> usize {
        let start = self.file.line_starts.get(self.line() - 1);
        start.copied().unwrap_or(self.file.text.len())
    }

    fn key(&self) -> (&str, u32, u32) {
        (self.file(), self.line, self.column)
    }
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Location {}

impl Ord for Location {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for Location {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Location {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file(), self.line, self.column)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
