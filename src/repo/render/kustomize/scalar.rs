//! Where kustomize reads a scalar otherwise than kubectl does.

use std::sync::Arc;

use crate::repo::yaml::{self, Data, Field, Location, Node};

/// A scalar as it was written. Empty for a list or a map.
pub fn text(node: &Node) -> Arc<str> {
    match (node.data(), node.spelling()) {
        (Data::String(text), _) => Arc::clone(text),
        (_, Some(spelling)) => spelling.into(),
        (Data::List(_) | Data::Map(_), _) => Arc::default(),
        (_, None) => node.to_json().to_string().into(),
    }
}

pub fn is_scalar(node: &Node) -> bool {
    !matches!(node.data(), Data::List(_) | Data::Map(_))
}

/// What this text is when it stands without quotes. `yes` and `off` are not booleans here.
pub fn resolve(text: &str) -> Data {
    match yaml::plain_scalar(text) {
        Ok(Data::Bool(_)) if is_old_boolean(text) => Data::String(text.into()),
        Ok(data) => data,
        Err(_) => Data::String(text.into()),
    }
}

fn is_old_boolean(spelling: &str) -> bool {
    !spelling.eq_ignore_ascii_case("true") && !spelling.eq_ignore_ascii_case("false")
}

/// A document with `yes` and `off` as text, and each unquoted date as a time.
pub fn reread(node: &Node) -> Node {
    reread_within(node, false)
}

/// Kustomize prints annotations from their text, so a date stays a date there.
fn reread_within(node: &Node, annotations: bool) -> Node {
    let data = match (node.data(), node.spelling()) {
        (Data::Bool(_), Some(word)) if is_old_boolean(word) => Data::String(word.into()),
        (Data::String(text), _) if !annotations && is_date(text) && !is_written_quoted(node) => {
            Data::String(format!("{text}T00:00:00Z").into())
        }
        (Data::List(items), _) => Data::List(items.iter().map(reread).collect()),
        (Data::Map(fields), _) => {
            let field = |(name, field): (&Arc<str>, &Field)| {
                let value = reread_within(&field.value, annotations || &**name == "annotations");
                match field.key.spelling() {
                    Some(word) if matches!(&**name, "true" | "false") && is_old_boolean(word) => {
                        let key = field.key.with_data(Data::String(word.into()));
                        (word.into(), Field { key, value })
                    }
                    _ => (Arc::clone(name), field.with_value(value)),
                }
            };
            Data::Map(fields.iter().map(field).collect())
        }
        _ => return node.clone(),
    };
    node.with_data(data)
}

fn is_date(text: &str) -> bool {
    text.len() == 10 && text.as_bytes()[4] == b'-' && text.parse::<jiff::civil::Date>().is_ok()
}

/// A `|` or `>` block counts. Its place is that of its text, which starts a line.
fn is_written_quoted(node: &Node) -> bool {
    let (line, start) = (node.location().source_line(), node.location().column() - 1);
    let is_block = line.chars().take(start).all(|c| c == ' ');
    let first = line.chars().nth(start);
    node.as_str().is_some() && (is_block || matches!(first, Some('"' | '\'' | '|' | '>')))
}

/// Which of a resource's strings are in quotes. A merge patch's value takes the quotes of the one
/// that it replaces, so `cpu: 2000` over `cpu: "1000"` is a string.
#[derive(Clone, Default)]
pub struct Quoting {
    inherited: Vec<Location>,
    /// A JSON patch writes the resource anew, with only the quotes that it needs.
    rewritten: bool,
}

impl Quoting {
    pub fn rewrite(&mut self) {
        self.inherited.clear();
        self.rewritten = true;
    }

    /// What `new` becomes in the place of `old`.
    pub fn replace(&mut self, old: &Node, new: &Node) -> Node {
        let quoted = old.as_str().is_some_and(|text| {
            !matches!(yaml::plain_scalar(text), Ok(Data::String(_)))
                || self.inherited.contains(old.location())
                || (!self.rewritten && is_written_quoted(old))
        });
        if quoted || is_written_quoted(new) {
            self.inherited.push(new.location().clone());
        }
        match new.data() {
            Data::Bool(_) | Data::Number(_) if quoted => new.with_data(Data::String(text(new))),
            _ => new.clone(),
        }
    }
}
