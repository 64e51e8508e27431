//! Flux's `${VAR}`, in the keys and scalars of a tree.
//!
//! Flux replaces text and then parses it. Here the YAML is parsed first, so a value cannot add a
//! field, and a quoted scalar stays a string. An unquoted one is read again, as Flux would read it.

mod forms;
mod glob;

use std::sync::Arc;

use super::values::Written;
use crate::repo::expression::{self, Work};
use crate::repo::yaml::{self, Data, Diagnostic, Field, Fields, Node};

const EXEMPTION: &str = "kustomize.toolkit.fluxcd.io/substitute";

/// The document with its variables filled in, unless it carries Flux's exemption.
pub fn apply(document: &Node, values: &Written, work: &mut Work) -> Result<Node, Diagnostic> {
    if is_exempt(document) {
        return Ok(document.clone());
    }
    Substitution { values, work }.tree(document)
}

fn is_exempt(document: &Node) -> bool {
    let setting = |map| document.get("metadata")?.get(map)?.get(EXEMPTION)?.as_str();
    ["labels", "annotations"]
        .map(setting)
        .contains(&Some("disabled"))
}

struct Substitution<'a> {
    values: &'a Written,
    work: &'a mut Work,
}

impl Substitution<'_> {
    fn tree(&mut self, node: &Node) -> Result<Node, Diagnostic> {
        let data = match node.data() {
            Data::String(text) if text.contains('$') => return self.scalar(node, text),
            Data::List(items) => {
                let items = items.iter().map(|item| self.tree(item));
                Data::List(items.collect::<Result<_, _>>()?)
            }
            Data::Map(fields) => Data::Map(self.fields(fields)?),
            _ => return Ok(node.clone()),
        };
        // What holds no variable stays shared between clusters.
        Ok(match data == *node.data() {
            true => node.clone(),
            false => node.with_data(data),
        })
    }

    fn fields(&mut self, written: &Fields) -> Result<Fields, Diagnostic> {
        let mut fields = Fields::new();
        for (name, field) in written {
            let (name, key) = match name.contains('$') {
                true => {
                    let name = Arc::from(self.text(&field.key, name)?);
                    (Arc::clone(&name), field.key.with_data(Data::String(name)))
                }
                false => (Arc::clone(name), field.key.clone()),
            };
            if let Some(other) = fields.get(&name) {
                let error = key.error(format!("duplicate key `{name}`"));
                return Err(error.with_related("also set", other.key.location()));
            }
            let value = self.tree(&field.value)?;
            fields.insert(name, Field { key, value });
        }
        Ok(fields)
    }

    fn scalar(&mut self, node: &Node, written: &str) -> Result<Node, Diagnostic> {
        let text = self.text(node, written)?;
        let is_unquoted = node.spelling().is_some();
        if text == written {
            Ok(node.clone())
        } else if !is_unquoted {
            Ok(node.with_data(Data::String(text.into())))
        } else if text.starts_with(['[', '{', '"', '\'']) {
            read_flow(node, &text)
        } else {
            yaml::load_plain(text.trim_matches([' ', '\t']), node.location())
        }
    }

    fn text(&mut self, node: &Node, text: &str) -> Result<String, Diagnostic> {
        let values = self.values;
        let variables = |name: &str| variable(values, name);
        forms::expand(text, &variables, self.work).map_err(|forms::Fault { error, rest }| {
            // Points at the variable itself, which may be many lines into `userData`.
            let at = node.location();
            let found = at.advanced_to(rest.lines().next().unwrap_or(rest));
            let is_within = found.line() <= at.line() + text.lines().count();
            error.or_at(if is_within { &found } else { at })
        })
    }
}

/// A value's text as it was written, so that `012345678901` keeps its zero and `1.30` its own.
fn variable(values: &Written, name: &str) -> Result<Option<String>, Diagnostic> {
    let Some(value) = values.get(name) else {
        return Ok(None);
    };
    let text = match (value.data(), value.spelling()) {
        (Data::List(_) | Data::Map(_), _) => {
            let error = Diagnostic::new(format!("the variable `{name}` is a list or a map"));
            let help = format!("write `${{{{ values.{name} }}}}`, or make the value a string");
            return Err(error.with_related("set", value.location()).with_help(help));
        }
        (_, Some(spelling)) => spelling.into(),
        (_, None) => expression::to_text(&expression::from_node(value))?,
    };
    Ok(Some(text.replace('\n', "")))
}

/// Flux's users pass a list as `"[a, b]"`, and keep a number a string with `${quote}`.
fn read_flow(node: &Node, text: &str) -> Result<Node, Diagnostic> {
    let invalid = |cause: &str| {
        let error = node.error(format!("with its variables filled in, this is {cause}"));
        error.with_help("quote it if it is text")
    };
    let documents = yaml::Reader::new(node.location().budget()).load("", text.as_bytes());
    let documents = documents.map_err(|error| invalid(&error.message))?;
    match &documents[..] {
        [value] => expression::to_node(&expression::from_node(value), node.location()),
        _ => Err(invalid("not one value")),
    }
}
