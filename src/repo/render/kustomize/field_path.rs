//! The paths of replacements, such as `spec.subnetSelectorTerms.0.tags.[karpenter.sh/discovery]`.

use regex::Regex;

use super::resource::put;
use super::{scalar, select};
use crate::repo::yaml::{Data, Diagnostic, Fields, MAX_DEPTH, Node};

pub struct Path(Vec<Step>);

enum Step {
    Key(String),
    Index(usize),
    Every,
    /// `[field=value]`, or `[=value]` in a list of scalars.
    Where {
        field: String,
        value: String,
    },
}

/// What to do at the end of a path.
pub struct Write<'a> {
    /// Given the old value, or none where the field is being made.
    pub set: &'a dyn Fn(Option<&Node>) -> Result<Node, Diagnostic>,
    /// The place of the fields that are made on the way, if any may be.
    pub create: Option<&'a Node>,
}

/// A backslash keeps the separator that follows it.
pub fn split(text: &str, separator: char) -> Vec<String> {
    let mut parts: Vec<String> = Vec::new();
    for part in text
        .strip_prefix(separator)
        .unwrap_or(text)
        .split(separator)
    {
        match parts.last_mut() {
            Some(last) if last.ends_with('\\') => {
                last.pop();
                last.extend([separator].into_iter().chain(part.chars()));
            }
            _ => parts.push(part.into()),
        }
    }
    parts
}

impl Path {
    pub fn parse(text: &str) -> Result<Self, Diagnostic> {
        let mut parts = split(text, '.').into_iter();
        let mut steps = Vec::new();
        while let Some(mut part) = parts.next() {
            while part.starts_with('[')
                && !part.ends_with(']')
                && let Some(next) = parts.next()
            {
                part = format!("{part}.{next}");
            }
            let inside = part.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
            steps.push(
                match inside.map(|inside| (inside, inside.split_once('='))) {
                    Some((_, Some((field, value)))) => Step::Where {
                        field: field.into(),
                        value: value.into(),
                    },
                    Some((key, None)) if key.contains('.') => Step::Key(key.into()),
                    Some((key, None)) => {
                        let error = Diagnostic::new(format!("`{part}` is not `[field=value]`"));
                        return Err(
                            error.with_help(format!("`{key}` has no dot, so needs no brackets"))
                        );
                    }
                    None if part == "*" => Step::Every,
                    None => part.parse().map_or(Step::Key(part), Step::Index),
                },
            );
        }
        if steps.len() > MAX_DEPTH {
            let message = format!("this path is longer than the limit of {MAX_DEPTH} steps");
            return Err(Diagnostic::new(message));
        }
        Ok(Self(steps))
    }

    /// Here `[field=value]` is the first item with exactly that value, and `-` is the last item.
    pub fn read<'a>(&self, tree: &'a Node) -> Option<&'a Node> {
        self.0.iter().try_fold(tree, |node, step| match step {
            Step::Key(key) if key == "-" => node.as_list()?.last(),
            Step::Key(key) => node.get(key),
            Step::Index(index) => node.as_list()?.get(*index),
            Step::Every => None,
            Step::Where { field, value } => (node.as_list()?.iter())
                .find(|item| compared(item, field).is_some_and(|it| *scalar::text(it) == **value)),
        })
    }

    /// `None` if the path leads nowhere.
    pub fn write(&self, tree: &Node, write: &Write<'_>) -> Result<Option<Node>, Diagnostic> {
        write.at(Some(tree), &self.0)
    }
}

fn compared<'a>(item: &'a Node, field: &str) -> Option<&'a Node> {
    match field {
        "" => Some(item),
        field => item.get(field),
    }
}

impl Write<'_> {
    fn at(&self, node: Option<&Node>, steps: &[Step]) -> Result<Option<Node>, Diagnostic> {
        let (node, step, rest) = match (node, self.create, steps) {
            (None, None, _) => return Ok(None),
            (_, _, []) => return (self.set)(node).map(Some),
            (Some(node), _, [step, rest @ ..]) => (node.clone(), step, rest),
            (None, Some(place), [step, rest @ ..]) => {
                let empty = match step {
                    Step::Key(_) => Data::Map(Fields::new()),
                    _ => Data::List(Vec::new()),
                };
                (place.with_data(empty), step, rest)
            }
        };
        if node.as_str().is_some() {
            let error = Diagnostic::new("this path leads into a string, which is not supported");
            return Err(error.with_help("replace the whole string, or a part with `delimiter`"));
        }
        if let Step::Key(key) = step {
            let child = self.at(node.map()?.get(key).map(|field| &field.value), rest)?;
            return Ok(child.map(|child| put(&node, &[key], Some(child))));
        }
        let mut items = node.list()?.to_vec();
        let found = self.in_list(&mut items, step, rest)?;
        Ok(found.then(|| node.with_data(Data::List(items))))
    }

    /// Here the value in `[field=value]` is a regular expression, and any part of the text may match.
    fn in_list(
        &self,
        items: &mut Vec<Node>,
        step: &Step,
        rest: &[Step],
    ) -> Result<bool, Diagnostic> {
        let pattern = match step {
            Step::Where { field, value } => {
                Some((field, select::regex(value, value).map_err(Diagnostic::new)?))
            }
            _ => None,
        };
        let matches = |item: &Node, (field, regex): &(&String, Regex)| {
            compared(item, field).is_some_and(|it| regex.is_match(&scalar::text(it)))
        };
        let mut found = false;
        for (index, item) in items.iter_mut().enumerate() {
            let chosen = match step {
                Step::Index(wanted) => index == *wanted,
                _ => pattern.iter().all(|pattern| matches(item, pattern)),
            };
            if chosen && let Some(written) = self.at(Some(item), rest)? {
                (*item, found) = (written, true);
            }
        }
        let added = match (step, self.create) {
            _ if found => return Ok(true),
            (Step::Index(index), _) if *index == items.len() => self.at(None, rest)?,
            (Step::Where { field, value }, Some(place)) => {
                let value = place.with_data(scalar::resolve(value));
                let item = match field.as_str() {
                    "" => value,
                    field => put(&place.with_data(Data::Null), &[field], Some(value)),
                };
                self.at(Some(&item), rest)?
            }
            _ => None,
        };
        Ok(added.map(|item| items.push(item)).is_some())
    }
}
