//! Where a text that is no file of the repository came from: a template's output, or a file in an
//! archive.
//!
//! Helm does not say which line of a template gave a line of its output. So the line's parents are
//! looked up in the template, from the top down, with each `{{ }}` standing for any text.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::Location;

/// The first words of actions that print nothing.
const CONTROL_WORDS: [&str; 6] = ["if", "else", "end", "range", "with", "define"];

/// How many lines of a document tell it from the template's other documents.
const HEADER_LINES: usize = 6;

#[derive(Clone)]
pub struct Origin {
    /// A file of the repository.
    pub file: String,
    /// If that is an archive, the path in it.
    pub member: Option<String>,
    /// Its content, if the text is its output.
    pub template: Option<Arc<[u8]>>,
}

/// A place that an editor can open.
pub struct Position<'a> {
    pub file: &'a str,
    pub line: usize,
    pub column: Option<usize>,
    /// If the file is an archive, the path and line in it.
    pub member: Option<String>,
}

impl fmt::Display for Position<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.member {
            Some(member) => write!(f, "{} ({member})", self.file),
            None => write!(f, "{}:{}", self.file, self.line),
        }
    }
}

impl Location {
    pub fn position(&self) -> Position<'_> {
        let lines = self.template_lines();
        let line = lines.map_or(self.line(), |it| it.first().map_or(1, |(line, _)| *line));
        let member = self.origin().and_then(|origin| origin.member.as_ref());
        Position {
            file: self.file(),
            line: member.map_or(line, |_| 1),
            column: self.origin().is_none().then_some(self.column()),
            member: member.map(|name| format!("{name}:{line}")),
        }
    }

    /// The numbered lines of the template that gave this line of output and what is nested in it.
    /// `None` unless this is a template's output.
    pub fn template_lines(&self) -> Option<Vec<(usize, &str)>> {
        let template = str::from_utf8(self.origin()?.template.as_ref()?).ok()?;
        let template: Vec<_> = template.lines().collect();
        let (mut scopes, mut parent) = (vec![self.template_document(&template)], None);
        let mut is_written = true;
        for printed in self.with_parents() {
            let lines = scopes.iter().flat_map(Range::clone);
            let found: Vec<_> = lines.filter(|&it| gives(template[it], printed)).collect();
            if found.is_empty() {
                is_written = false;
                break;
            }
            // A line with no action in it is the better match.
            let literal = found.iter().find(|&&it| !template[it].contains("{{"));
            let best = *literal.unwrap_or(&found[0]);
            parent = Some(best);
            let others = found.into_iter().filter(|&it| it != best);
            let found = [best].into_iter().chain(others);
            scopes = found.map(|it| nested(&template, it)).collect();
        }
        // A line that the template does not spell out was printed by an action under its parent.
        let prints =
            |&it: &usize| !is_control(template[it]) && (is_written || is_action(template[it]));
        let mut lines = Vec::from_iter(parent.filter(|_| is_written));
        lines.extend(scopes[0].clone().filter(prints));
        lines.extend(parent.filter(|_| lines.is_empty()));
        Some(lines.into_iter().map(|it| (it + 1, template[it])).collect())
    }

    /// The lines of output from the top of the document down to this one.
    fn with_parents(&self) -> Vec<&str> {
        let mut chain: Vec<&str> = Vec::new();
        for line in self.lines_upwards().filter(|line| is_content(line)) {
            if chain.last().is_none_or(|last| depth(line) < depth(last)) {
                chain.push(line);
            }
        }
        chain.reverse();
        chain
    }

    /// This line, and those above it in its document.
    fn lines_upwards(&self) -> impl Iterator<Item = &str> {
        let lines = (1..=self.line()).rev().map(|line| self.line_text(line));
        lines.take_while(|line| !line.starts_with("---"))
    }

    /// The template's document whose lines best match the start of this one.
    fn template_document(&self, template: &[&str]) -> Range<usize> {
        let start = self.line() + 1 - self.lines_upwards().count();
        let header = || (start..start + HEADER_LINES).map(|line| self.line_text(line));
        let breaks = (0..template.len()).filter(|&it| template[it].starts_with("---"));
        let bounds: Vec<_> = [0]
            .into_iter()
            .chain(breaks)
            .chain([template.len()])
            .collect();
        let score = |document: &Range<usize>| {
            let lines = &template[document.clone()];
            let is_given = |printed: &&str| lines.iter().any(|line| gives(line, printed));
            let literal = header().filter(|printed| lines.contains(printed));
            (header().filter(is_given).count(), literal.count())
        };
        let documents = bounds.windows(2).rev().map(|it| it[0]..it[1]);
        documents.max_by_key(score).unwrap_or_default()
    }
}

/// The lines after this one that are nested in it.
fn nested(template: &[&str], parent: usize) -> Range<usize> {
    let is_outside = |&it: &usize| {
        let line = template[it];
        is_content(line) && !is_action(line) && depth(line) <= depth(template[parent])
    };
    let end = (parent + 1..template.len()).find(is_outside);
    parent + 1..end.unwrap_or(template.len())
}

/// Whether the text is these parts in order, with anything between them.
pub fn matches_parts(parts: &[&str], text: &str) -> bool {
    let [first, middle @ .., last] = parts else {
        return parts == [text];
    };
    let inner = text
        .strip_prefix(first)
        .and_then(|it| it.strip_suffix(last));
    let skip = |rest, part: &&str| Some(str::split_once(rest, *part)?.1);
    inner
        .and_then(|it| middle.iter().try_fold(it, skip))
        .is_some()
}

/// Whether a line of a template can print this line.
fn gives(line: &str, printed: &str) -> bool {
    let mut parts = line.split("{{");
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|part| part.split_once("}}").map_or("", |(_, text)| text));
    let parts: Vec<_> = [first].into_iter().chain(rest).map(str::trim).collect();
    let has_text = parts.iter().any(|part| !part.is_empty());
    has_text && indent(line) == indent(printed) && matches_parts(&parts, printed.trim())
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// A list may stand at the indentation of its key.
fn depth(line: &str) -> usize {
    indent(line) + usize::from(line.trim_start().starts_with("- "))
}

fn is_content(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with('#')
}

fn is_action(line: &str) -> bool {
    line.trim_start().starts_with("{{")
}

fn is_control(line: &str) -> bool {
    let code = line.trim_start_matches([' ', '{', '-']);
    let word = code.split([' ', '}']).next().unwrap_or_default();
    let is_silent = CONTROL_WORDS.contains(&word) || code.starts_with("/*") || code.contains(":=");
    is_action(line) && is_silent
}
