//! The forms of `${…}` in one string.

use super::glob::{self, End, Extent};
use crate::repo::expression::Work;
use crate::repo::yaml::{Diagnostic, MAX_DEPTH};

const ESCAPE_HELP: &str = "if it is meant for the shell, write `$${`";

/// A variable's text, if it is set.
pub type Variables<'a> = dyn Fn(&str) -> Result<Option<String>, Diagnostic> + 'a;

/// An error, and the text from the `${` that it is about.
pub struct Fault<'t> {
    pub error: Diagnostic,
    pub rest: &'t str,
}

pub fn expand<'t>(
    mut rest: &'t str,
    variables: &Variables,
    work: &mut Work,
) -> Result<String, Fault<'t>> {
    let mut text = String::new();
    while let Some(at) = rest.find('$') {
        text += &rest[..at];
        rest = &rest[at..];
        // `${{` is our own syntax, and is here only if it was escaped.
        if rest.starts_with("${") && !rest.starts_with("${{") {
            let start = rest;
            let filled = Form::parse(&mut rest, 0).and_then(|form| form.fill(variables, work));
            text += &filled.map_err(|error| Fault { error, rest: start })?;
        } else {
            text.push('$');
            rest = rest.strip_prefix("$$").unwrap_or(&rest[1..]);
        }
    }
    Ok(text + rest)
}

struct Form<'t> {
    name: &'t str,
    operator: Operator,
    arguments: [Vec<Piece<'t>>; 2],
}

enum Piece<'t> {
    Character(char),
    Form(Form<'t>),
}

#[derive(Clone, Copy)]
enum Operator {
    Value,
    Length,
    Default,
    Required,
    Upper(Extent),
    Lower(Extent),
    Slice,
    Trim(End, Extent),
    Replace(Extent),
    ReplaceAt(End),
}

/// Each comes before those that it starts with.
const OPERATORS: [(&str, Operator); 17] = [
    (":=", Operator::Default),
    (":-", Operator::Default),
    ("=", Operator::Default),
    (":?", Operator::Required),
    (":", Operator::Slice),
    ("^^", Operator::Upper(Extent::Most)),
    ("^", Operator::Upper(Extent::Least)),
    (",,", Operator::Lower(Extent::Most)),
    (",", Operator::Lower(Extent::Least)),
    ("##", Operator::Trim(End::Front, Extent::Most)),
    ("#", Operator::Trim(End::Front, Extent::Least)),
    ("%%", Operator::Trim(End::Back, Extent::Most)),
    ("%", Operator::Trim(End::Back, Extent::Least)),
    ("//", Operator::Replace(Extent::Most)),
    ("/#", Operator::ReplaceAt(End::Front)),
    ("/%", Operator::ReplaceAt(End::Back)),
    ("/", Operator::Replace(Extent::Least)),
];

impl<'t> Form<'t> {
    /// Reads from `${` to its `}`.
    fn parse(rest: &mut &'t str, depth: usize) -> Result<Self, Diagnostic> {
        if depth >= MAX_DEPTH {
            return Err(invalid(&format!("nests deeper than {MAX_DEPTH} levels")));
        }
        eat(rest, "${");
        let is_length = eat(rest, "#");
        let length = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let (name, after) = rest.split_at(length.unwrap_or(rest.len()));
        *rest = after;
        if name.is_empty() || name.starts_with(|c: char| c.is_ascii_digit()) {
            return Err(invalid("does not start with the name of a variable"));
        }
        if rest.starts_with(":+") {
            return Err(invalid("uses `:+`, which Flux takes for a default"));
        }
        let operator = match is_length {
            true => Operator::Length,
            false => (OPERATORS.iter().find(|(sign, _)| eat(rest, sign)))
                .map_or(Operator::Value, |(_, operator)| *operator),
        };
        let arguments = match operator {
            Operator::Default | Operator::Required | Operator::Trim(..) => {
                [argument(rest, None, depth)?, Vec::new()]
            }
            Operator::Slice => pair(rest, ":", depth)?,
            Operator::Replace(_) | Operator::ReplaceAt(_) => pair(rest, "/", depth)?,
            Operator::Value | Operator::Length | Operator::Upper(_) | Operator::Lower(_) => {
                Default::default()
            }
        };
        if !eat(rest, "}") {
            return Err(invalid("has no `}`, or is not one of Flux's forms"));
        }
        Ok(Self {
            name,
            operator,
            arguments,
        })
    }

    fn fill(&self, variables: &Variables, work: &mut Work) -> Result<String, Diagnostic> {
        let value = match (variables(self.name)?, self.operator) {
            (Some(value), Operator::Default | Operator::Required) if !value.is_empty() => {
                work.spend_on_cluster(value.len())?;
                return Ok(value);
            }
            (_, Operator::Default) => return join(&self.arguments[0], variables, work),
            (None, _) | (_, Operator::Required) => return Err(unset(self.name)),
            (Some(value), _) => value,
        };
        work.spend_on_cluster(value.len())?;
        let first = join(&self.arguments[0], variables, work)?;
        let second = join(&self.arguments[1], variables, work)?;
        Ok(match self.operator {
            Operator::Value | Operator::Default | Operator::Required => value,
            Operator::Length => value.len().to_string(),
            Operator::Upper(extent) => recase(&value, extent, str::to_uppercase),
            Operator::Lower(extent) => recase(&value, extent, str::to_lowercase),
            Operator::Slice => slice(&value, &first, &second)?,
            Operator::Trim(end, extent) => glob::trim(&value, &first, end, extent, work)?,
            Operator::Replace(Extent::Least) => value.replacen(&first, &second, 1),
            Operator::Replace(Extent::Most) => {
                let matches = value.matches(&first).count();
                work.spend_on_cluster(matches.saturating_mul(second.len()))?;
                value.replace(&first, &second)
            }
            Operator::ReplaceAt(End::Front) => {
                (value.strip_prefix(&first).map(|rest| second + rest)).unwrap_or(value)
            }
            Operator::ReplaceAt(End::Back) => (value.strip_suffix(&first))
                .map_or_else(|| value.clone(), |rest| format!("{rest}{second}")),
        })
    }
}

fn eat(rest: &mut &str, sign: &str) -> bool {
    let after = rest.strip_prefix(sign);
    after.map(|after| *rest = after).is_some()
}

fn pair<'t>(
    rest: &mut &'t str,
    separator: &str,
    depth: usize,
) -> Result<[Vec<Piece<'t>>; 2], Diagnostic> {
    let first = argument(rest, Some(separator), depth)?;
    eat(rest, separator);
    Ok([first, argument(rest, Some(separator), depth)?])
}

/// Reads up to the closing brace or the separator. Only the forms that have one know `\`.
fn argument<'t>(
    rest: &mut &'t str,
    separator: Option<&str>,
    depth: usize,
) -> Result<Vec<Piece<'t>>, Diagnostic> {
    let mut pieces = Vec::new();
    while !rest.starts_with('}') && !separator.is_some_and(|sign| rest.starts_with(sign)) {
        if rest.starts_with("${") {
            pieces.push(Piece::Form(Form::parse(rest, depth + 1)?));
            continue;
        }
        if separator.is_some() && (rest.starts_with(r"\/") || rest.starts_with(r"\\")) {
            eat(rest, r"\");
        }
        let mut characters = rest.chars();
        let Some(next) = characters.next() else { break };
        pieces.push(Piece::Character(next));
        *rest = characters.as_str();
    }
    Ok(pieces)
}

fn join(pieces: &[Piece], variables: &Variables, work: &mut Work) -> Result<String, Diagnostic> {
    let mut text = String::new();
    for piece in pieces {
        match piece {
            Piece::Character(character) => text.push(*character),
            Piece::Form(form) => text += &form.fill(variables, work)?,
        }
    }
    Ok(text)
}

fn recase(value: &str, extent: Extent, change: fn(&str) -> String) -> String {
    let length = match extent {
        Extent::Least => value.chars().next().map_or(0, char::len_utf8),
        Extent::Most => value.len(),
    };
    change(&value[..length]) + &value[length..]
}

/// A negative offset counts from the end.
fn slice(value: &str, offset: &str, length: &str) -> Result<String, Diagnostic> {
    let not_a_number = |_| invalid("has an offset or a length that is not a number");
    let offset: isize = offset.trim().parse().map_err(not_a_number)?;
    let length = match length.trim() {
        "" => usize::MAX,
        length => length.parse().map_err(not_a_number)?,
    };
    let from_end = || value.chars().count().saturating_add_signed(offset);
    let start = usize::try_from(offset).unwrap_or_else(|_| from_end());
    Ok(value.chars().skip(start).take(length).collect())
}

fn unset(name: &str) -> Diagnostic {
    let help = format!("add it to `values`, or give a default: `${{{name}:=…}}`; {ESCAPE_HELP}");
    Diagnostic::new(format!("the variable `{name}` is not set")).with_help(help)
}

/// Quotes nothing of the text, which may be a secret in `userData`.
fn invalid(fault: &str) -> Diagnostic {
    Diagnostic::new(format!("this `${{` {fault}")).with_help(ESCAPE_HELP)
}
