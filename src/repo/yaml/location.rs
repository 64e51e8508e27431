//! A place in a file.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{Budget, Origin, Reservation};

struct File {
    name: String,
    text: String,
    line_starts: Box<[u32]>,
    origin: Option<Origin>,
    memory: Reservation,
}

/// A line and column of a file, both counted from 1. It shares the file's text, so it is cheap to
/// clone and can quote its line. Locations compare by file name, line and column.
#[derive(Clone)]
pub struct Location {
    file: Arc<File>,
    line: u32,
    column: u32,
    is_unterminated: bool,
}

impl Location {
    /// The start of a file whose lines end in `\n`.
    pub(super) fn start_of(
        name: &str,
        text: String,
        origin: Option<Origin>,
        budget: &Budget,
    ) -> Self {
        let breaks = text.match_indices('\n').map(|(at, _)| narrow(at + 1));
        let line_starts: Box<[_]> = [0].into_iter().chain(breaks).collect();
        let bytes = size_of::<File>() + text.capacity() + size_of_val(&*line_starts);
        let file = File {
            name: name.into(),
            line_starts,
            text,
            origin,
            memory: budget.reserve_unchecked(bytes),
        };
        Self {
            file: Arc::new(file),
            line: 1,
            column: 1,
            is_unterminated: false,
        }
    }

    /// The file's path in the repository.
    pub fn file(&self) -> &str {
        self.origin().map_or(&self.file.name, |origin| &origin.file)
    }

    /// In the text that was parsed. To show a place, use [`position`](Self::position).
    pub fn line(&self) -> usize {
        self.line as usize
    }

    /// In characters.
    pub fn column(&self) -> usize {
        self.column as usize
    }

    /// The text of the line, without its line break.
    pub fn source_line(&self) -> &str {
        self.line_text(self.line())
    }

    /// What the file, and every value placed in it, counts against.
    pub fn budget(&self) -> &Budget {
        &self.file.memory.budget
    }

    /// Whether a `|` or `>` block starts here that kustomize reads with no final line break.
    pub fn is_unterminated(&self) -> bool {
        self.is_unterminated
    }

    /// Where `text` next appears: the way from the start of a long string to a part of it.
    /// Stays here if the file spells it otherwise, as it may inside quotes.
    pub fn advanced_to(&self, text: &str) -> Self {
        let columns = self.source_line().chars().take(self.column() - 1);
        let from = self.line_start(self.line()) + columns.map(char::len_utf8).sum::<usize>();
        match self.file.text[from..].find(text) {
            Some(distance) => self.at_offset(from + distance),
            None => self.clone(),
        }
    }

    pub(super) fn unterminated(mut self, is_unterminated: bool) -> Self {
        self.is_unterminated = is_unterminated;
        self
    }

    pub(super) fn origin(&self) -> Option<&Origin> {
        self.file.origin.as_ref()
    }

    /// Empty past the end of the file.
    pub(super) fn line_text(&self, line: usize) -> &str {
        let text = &self.file.text[self.line_start(line)..self.line_start(line + 1)];
        text.strip_suffix('\n').unwrap_or(text)
    }

    pub(super) fn file_text(&self) -> &str {
        &self.file.text
    }

    /// Another place in the same file.
    pub(super) fn at(&self, line: usize, column: usize) -> Self {
        Self {
            file: Arc::clone(&self.file),
            line: narrow(line),
            column: narrow(column),
            is_unterminated: false,
        }
    }

    /// The place of a byte of the same file.
    pub(super) fn at_offset(&self, offset: usize) -> Self {
        let starts = &self.file.line_starts;
        let line = starts.partition_point(|&start| start as usize <= offset);
        let before = &self.file.text[self.line_start(line)..offset];
        self.at(line, before.chars().count() + 1)
    }

    fn line_start(&self, line: usize) -> usize {
        let start = self.file.line_starts.get(line - 1);
        start.map_or(self.file.text.len(), |&start| start as usize)
    }

    /// Unlike `==`, this tells apart two texts of one name, such as two outputs of a template.
    pub(super) fn is_identical(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.file, &other.file)
            && (self.line, self.column, self.is_unterminated)
                == (other.line, other.column, other.is_unterminated)
    }

    fn key(&self) -> (&str, u32, u32) {
        (&self.file.name, self.line, self.column)
    }
}

fn narrow(number: usize) -> u32 {
    u32::try_from(number.max(1)).unwrap_or(u32::MAX)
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
        let position = self.position();
        write!(f, "{position}")?;
        position.column.map_or(Ok(()), |it| write!(f, ":{it}"))
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
