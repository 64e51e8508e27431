//! What is wrong with a file, where, and how to put it right.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use super::Location;

/// How many characters of a line are quoted on each side of the caret. Minified JSON is one line.
const QUOTED: usize = 100;

/// A fault in the repository, or a note about it. `Display` gives one line, and
/// [`report`](Self::report) several, with the source text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Diagnostic {
    pub location: Option<Location>,
    pub message: String,
    pub help: Option<String>,
    /// Other places that play a part, each with a phrase such as "first defined".
    pub related: Vec<(String, Location)>,
    /// Whether the cause lies outside the repository, so that another try may succeed.
    pub is_transient: bool,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            location: None,
            message: message.into(),
            help: None,
            related: Vec::new(),
            is_transient: false,
        }
    }

    pub fn transient(mut self) -> Self {
        self.is_transient = true;
        self
    }

    pub fn at(location: &Location, message: impl Into<String>) -> Self {
        Self::new(message).or_at(location)
    }

    /// Gives it a place, unless it has a more exact one already.
    pub fn or_at(mut self, location: &Location) -> Self {
        self.location.get_or_insert_with(|| location.clone());
        self
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        self.with_help_if(Some(help.into()))
    }

    pub fn with_help_if(mut self, help: Option<String>) -> Self {
        self.help = help.or(self.help);
        self
    }

    pub fn with_related(mut self, phrase: impl Into<String>, location: &Location) -> Self {
        self.related.push((phrase.into(), location.clone()));
        self
    }

    /// The message, then each place with its source text and a caret, then the help. The caller
    /// puts `error: ` or `note: ` in front. There is no final line break.
    pub fn report(&self) -> String {
        let related = self
            .related
            .iter()
            .map(|(phrase, at)| (at, phrase.as_str()));
        let places: Vec<_> = (self.location.iter().map(|at| (at, "")).chain(related)).collect();
        let number = |at: &Location| at.position().line.to_string();
        let widths = places.iter().map(|(at, _)| number(at).len());
        let width = widths.max().unwrap_or(1);
        let gutter = " ".repeat(width);

        let mut lines = vec![self.message.clone()];
        for (at, phrase) in places {
            let (text, indent) = excerpt(at);
            lines.push(format!("{gutter}--> {at}"));
            lines.push(format!("{gutter} |"));
            lines.push(format!("{:>width$} | {text}", number(at)));
            lines.push(format!("{gutter} | {:indent$}^ {phrase}", ""));
        }
        lines.extend(
            self.help
                .iter()
                .map(|help| format!("{gutter} = help: {help}")),
        );
        let lines: Vec<_> = lines.iter().map(|l| printable(l.trim_end())).collect();
        lines.join("\n")
    }
}

/// The part of a line around a location, and the width of what comes before the caret.
fn excerpt(at: &Location) -> (String, usize) {
    let hidden = (at.column() - 1).saturating_sub(QUOTED);
    let line = at.quoted_line();
    let mut rest = line.chars().skip(hidden);
    let mut text = String::from(if hidden > 0 { "…" } else { "" });
    text.extend(rest.by_ref().take(at.column() - 1 - hidden));
    let indent = printable(&text).width();
    text.extend(rest.by_ref().take(QUOTED));
    text.extend(rest.next().map(|_| '…'));
    (text, indent)
}

/// Messages quote the repository, which must not get to break a line or drive a terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        parts.extend(self.location.iter().map(|at| format!("{at}: ")));
        parts.push(self.message.clone());
        let related = self.related.iter();
        parts.extend(related.map(|(phrase, at)| format!("; {phrase} at {at}")));
        parts.extend(self.help.iter().map(|help| format!(" ({help})")));
        f.write_str(&printable(&parts.concat()))
    }
}

impl std::error::Error for Diagnostic {}
