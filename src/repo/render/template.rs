//! `${{ }}` in the keys and scalars of a tree.

use std::sync::Arc;

use super::cache::Cache;
use crate::repo::expression::{self, Expression, Scope, Value};
use crate::repo::yaml::{Data, Diagnostic, Field, Fields, Node, Reservation};

pub const OPEN: &str = "${{";

/// Roughly the memory that a compiled expression takes for each byte of its text.
const MEMORY_PER_BYTE: usize = 32;

/// The text that renders as this text.
pub fn escape(text: &str) -> String {
    text.replace(OPEN, "$${{")
}

/// Compiled expressions, by their source.
pub type Expressions = Cache<String, Result<Arc<Expression>, Diagnostic>>;

/// A tree, ready to be filled in. Every render shares the parts that hold no expression.
pub struct Template {
    node: Node,
    shape: Shape,
}

enum Shape {
    Fixed,
    /// A scalar that is exactly one expression, and takes its type.
    Whole(Hole),
    Text(Vec<Part>),
    List(Vec<Template>),
    Map(Vec<(Template, Template)>),
}

enum Part {
    Literal(String),
    Hole(Hole),
}

struct Hole {
    /// As written, with its braces.
    written: String,
    expression: Arc<Expression>,
    _memory: Reservation,
}

impl Template {
    pub fn compile(node: &Node, expressions: &Expressions) -> Result<Self, Diagnostic> {
        let compile = |node| Self::compile(node, expressions);
        let shape = match node.data() {
            _ if !node.has_dollar() => Shape::Fixed,
            Data::String(text) if text.contains(OPEN) => {
                match <[Part; 1]>::try_from(parts(node, text, expressions)?) {
                    Ok([Part::Hole(hole)]) => Shape::Whole(hole),
                    Ok(literal) => Shape::Text(literal.into()),
                    Err(parts) => Shape::Text(parts),
                }
            }
            Data::List(items) => {
                let items = items.iter().map(compile).collect::<Result<Vec<_>, _>>()?;
                if items.iter().all(Self::is_fixed) {
                    Shape::Fixed
                } else {
                    Shape::List(items)
                }
            }
            Data::Map(fields) => {
                let fields = fields
                    .values()
                    .map(|f| Ok((compile(&f.key)?, compile(&f.value)?)));
                let fields = fields.collect::<Result<Vec<_>, Diagnostic>>()?;
                let fixed = fields
                    .iter()
                    .all(|(key, value)| key.is_fixed() && value.is_fixed());
                if fixed {
                    Shape::Fixed
                } else {
                    Shape::Map(fields)
                }
            }
            _ => Shape::Fixed,
        };
        Ok(Self {
            node: node.clone(),
            shape,
        })
    }

    /// An expression that gives null removes its list item. In a map it leaves a null, which a
    /// manifest drops and a merge patch takes as a removal.
    pub fn render(&self, scope: &mut Scope) -> Result<Node, Diagnostic> {
        let data = match &self.shape {
            Shape::Fixed => return Ok(self.node.clone()),
            Shape::Whole(hole) => {
                return self.fill(hole, scope, |value| {
                    expression::to_node(&value, self.node.location())
                });
            }
            Shape::Text(parts) => Data::String(self.text(parts, scope)?.into()),
            Shape::List(items) => Data::List(render_items(items, scope)?),
            Shape::Map(fields) => Data::Map(render_fields(fields, scope)?),
        };
        Ok(self.node.with_data(data))
    }

    pub fn written(&self) -> &Node {
        &self.node
    }

    fn is_fixed(&self) -> bool {
        matches!(self.shape, Shape::Fixed)
    }

    fn text(&self, parts: &[Part], scope: &mut Scope) -> Result<String, Diagnostic> {
        let mut text = String::new();
        for part in parts {
            match part {
                Part::Literal(literal) => text += literal,
                Part::Hole(hole) => {
                    text += &self.fill(hole, scope, |value| expression::to_text(&value))?
                }
            }
        }
        Ok(text)
    }

    /// A key is always text. `None` if its expression gives null, which removes the field.
    fn key(&self, scope: &mut Scope) -> Result<Option<(Arc<str>, Node)>, Diagnostic> {
        let name = match (&self.shape, self.node.data()) {
            (Shape::Fixed, Data::String(name)) => {
                return Ok(Some((Arc::clone(name), self.node.clone())));
            }
            (Shape::Whole(hole), _) => self.fill(hole, scope, |value| match value {
                Value::Null => Ok(None),
                value => expression::to_text(&value).map(Some),
            })?,
            _ => Some(self.render(scope)?.string()?.into()),
        };
        let name = name.map(Arc::<str>::from);
        Ok(name.map(|name| (Arc::clone(&name), self.node.with_data(Data::String(name)))))
    }

    fn fill<T>(
        &self,
        hole: &Hole,
        scope: &mut Scope,
        convert: impl FnOnce(Value) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        let filled = hole.expression.evaluate(scope).and_then(convert);
        filled.map_err(|error| place(error, &self.node, &hole.written))
    }
}

fn render_items(templates: &[Template], scope: &mut Scope) -> Result<Vec<Node>, Diagnostic> {
    let mut items = Vec::with_capacity(templates.len());
    for template in templates {
        let item = template.render(scope)?;
        if template.is_fixed() || !item.is_null() {
            items.push(item);
        }
    }
    Ok(items)
}

fn render_fields(
    templates: &[(Template, Template)],
    scope: &mut Scope,
) -> Result<Fields, Diagnostic> {
    let mut fields = Fields::new();
    for (key, value) in templates {
        let Some((name, key)) = key.key(scope)? else {
            continue;
        };
        if let Some(other) = fields.get(&name) {
            let error = key.error(format!("duplicate key `{name}`"));
            return Err(error.with_related("also set", other.key.location()));
        }
        let value = value.render(scope)?;
        fields.insert(name, Field { key, value });
    }
    Ok(fields)
}

fn parts(node: &Node, mut rest: &str, expressions: &Expressions) -> Result<Vec<Part>, Diagnostic> {
    let mut parts = Vec::new();
    while let Some((before, inside)) = rest.split_once(OPEN) {
        if let Some(before) = before.strip_suffix('$') {
            parts.push(Part::Literal(format!("{before}{OPEN}")));
            rest = inside;
            continue;
        }
        let opened = &rest[before.len()..];
        let (source, after) =
            expression::split_source(inside).map_err(|error| place(error, node, opened))?;
        let written = &opened[..opened.len() - after.len()];
        let expression = expressions.get(source, || Expression::compile(source).map(Arc::new));
        let expression = expression.map_err(|error| place(error, node, written))?;
        let memory = (node.location().budget()).reserve(written.len() * MEMORY_PER_BYTE);
        parts.extend((!before.is_empty()).then(|| Part::Literal(before.into())));
        parts.push(Part::Hole(Hole {
            written: written.into(),
            expression,
            _memory: memory.map_err(|error| error.or_at(node.location()))?,
        }));
        rest = after;
    }
    parts.extend((!rest.is_empty()).then(|| Part::Literal(rest.into())));
    Ok(parts)
}

/// Points at the expression itself, which may be many lines into a `userData` block.
fn place(error: Diagnostic, scalar: &Node, written: &str) -> Diagnostic {
    let first_line = written.lines().next().unwrap_or(written);
    let found = scalar.location().advanced_to(first_line);
    let lines = scalar.as_str().map_or(0, |text| text.lines().count());
    // Where escapes hide it, the same text further down the file is another expression.
    let within = found.line() <= scalar.location().line() + lines;
    error.or_at(if within { &found } else { scalar.location() })
}
