//! Gives a file new content by editing only the lines that change, so that its comments stay.

use std::ops::Range;

use serde_json::{Value, json};

use crate::repo::yaml::{self, Field, Node, to_manifest};

/// Each document becomes the last of its `wanted`, with the others before it. Editing goes by
/// indentation, so the result is read back: `None` unless it says just what was wanted.
pub fn in_place(bytes: &[u8], documents: &[Node], wanted: &[Vec<Value>]) -> Option<String> {
    let text = str::from_utf8(bytes).ok()?;
    let (mark, text) = text.split_at(if text.starts_with('\u{feff}') { 3 } else { 0 });
    let mut editor = Editor {
        lines: text.split_inclusive('\n').collect(),
        edits: Vec::new(),
    };
    for (document, wanted) in documents.iter().zip(wanted) {
        let (new, before) = wanted.split_last()?;
        for copy in before {
            let top = document.as_map()?.values().map(line_of).min()?;
            (editor.edits).push((top..top, to_manifest(copy).ok()? + "---\n"));
        }
        if document.to_json() != *new {
            editor.edit_map(document, new)?;
        }
    }
    let text = mark.to_owned() + &editor.finish()?;
    let read = yaml::load("", text.as_bytes()).ok()?;
    (read.iter().map(Node::to_json))
        .eq(wanted.iter().flatten().cloned())
        .then_some(text)
}

pub fn afresh(path: &str, wanted: &[Vec<Value>]) -> Result<String, serde_saphyr::SerializeError> {
    match &wanted.concat()[..] {
        [only] if path.ends_with(".json") => Ok(format!("{only:#}\n")),
        all if path.ends_with(".json") => {
            let list = json!({"apiVersion": "v1", "kind": "List", "items": all});
            Ok(format!("{list:#}\n"))
        }
        all => Ok((all.iter().map(to_manifest).collect::<Result<Vec<_>, _>>()?).join("---\n")),
    }
}

struct Editor<'a> {
    lines: Vec<&'a str>,
    /// Lines, counted from zero, and what replaces them.
    edits: Vec<(Range<usize>, String)>,
}

impl Editor<'_> {
    fn edit_map(&mut self, old: &Node, new: &Value) -> Option<()> {
        let (fields, new) = (old.as_map()?, new.as_object()?);
        let indent = self.block_indent(old)?;
        let entry = |key: &str, value: &Value| {
            let text = to_manifest(&json!({key: value})).ok()?;
            let pad = |line: &str| " ".repeat(if line == "\n" { 0 } else { indent }) + line;
            Some(text.split_inclusive('\n').map(pad).collect::<String>())
        };
        // New fields go first: after the last, they could change how a script there ends.
        let mut top = fields.values().map(line_of).min()?;
        while top > 0 && self.lines[top - 1].trim_start().starts_with('#') {
            top -= 1;
        }
        for (key, value) in new.iter().filter(|(key, _)| old.get(key).is_none()) {
            self.edits.push((top..top, entry(key, value)?));
        }
        for (key, field) in fields {
            let lines = self.extent(line_of(field), indent);
            match new.get(&**key) {
                None => self.edits.push((lines, String::new())),
                Some(value) if field.value.to_json() == *value => {}
                Some(value @ Value::Object(kept))
                    if !kept.is_empty() && self.block_indent(&field.value) > Some(indent) =>
                {
                    self.edit_map(&field.value, value)?;
                }
                Some(value) => {
                    let mut text = entry(key, value)?;
                    let comment = self.lines[lines.start].split_once(" #");
                    if let Some((_, comment)) = comment.filter(|_| lines.len() == 1) {
                        text = text.replacen('\n', &format!(" #{}\n", comment.trim_end()), 1);
                    }
                    self.edits.push((lines, text));
                }
            }
        }
        Some(())
    }

    /// Of a map each of whose keys begins a line.
    fn block_indent(&self, map: &Node) -> Option<usize> {
        let mut indents = map.as_map()?.values().map(|field| {
            let indent = indent_of(self.lines.get(line_of(field))?);
            (indent + 1 == field.key.location().column()).then_some(indent)
        });
        let first = indents.next()??;
        indents.all(|it| it == Some(first)).then_some(first)
    }

    /// A field's lines: all that are indented below its key, or are items of its list.
    fn extent(&self, start: usize, indent: usize) -> Range<usize> {
        let mut end = start + 1;
        for (number, line) in self.lines.iter().enumerate().skip(start + 1) {
            let text = line.trim();
            let is_item = indent_of(line) == indent && (text == "-" || text.starts_with("- "));
            if !text.is_empty() && (indent_of(line) > indent || is_item) {
                end = number + 1;
            } else if !text.is_empty() && !text.starts_with('#') {
                break;
            }
        }
        start..end
    }

    fn finish(mut self) -> Option<String> {
        let is_crlf = self.lines.first()?.ends_with("\r\n");
        self.edits
            .sort_by_key(|(lines, _)| (lines.start, lines.end));
        let (mut text, mut next) = (String::new(), 0);
        for (lines, new) in self.edits {
            text += &self.lines.get(next..lines.start)?.concat();
            text += &new.replace('\n', if is_crlf { "\r\n" } else { "\n" });
            next = lines.end;
        }
        Some(text + &self.lines.get(next..)?.concat())
    }
}

fn line_of(field: &Field) -> usize {
    field.key.location().line().saturating_sub(1)
}

fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}
