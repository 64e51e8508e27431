//! One manifest for what several clusters hold. A field that all have, with different values,
//! becomes an expression. One that only some have stays if most do, and patches do the rest.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::selection::Family;
use super::{Member, naming};
use crate::model::karpenter::{FieldPath, Step};
use crate::repo::fleet::names::replace_word;
use crate::repo::render::{escape, merges_by_key};

/// The tag by which Karpenter's guides find subnets. It holds the cluster's name in the cloud,
/// which roles and other tags then repeat.
const DISCOVERY_TAG: &str = "karpenter.sh/discovery";
const DISCOVERY: &str = "discoveryTag";

/// One field in each member that has it.
type Column<'a> = Vec<(usize, &'a Value)>;

/// One entry of `values`.
pub struct Variable {
    pub keys: Vec<String>,
    /// For the fleet's own `values`. A new cluster should not inherit what is one cluster's alone.
    pub usual: Option<Value>,
    /// The members that have another value.
    pub own: BTreeMap<usize, Value>,
}

pub struct Templater<'a> {
    members: &'a [Member<'a>],
    discovery: BTreeMap<usize, &'a Value>,
    pub variables: Vec<Variable>,
    /// The present family's key in `values`, and how many clusters render it.
    group: String,
    size: usize,
}

impl<'a> Templater<'a> {
    pub fn new(members: &'a [Member<'a>], families: &'a [Family]) -> Self {
        let tags = families.iter().flat_map(|it| &it.held).filter_map(|held| {
            let tag = &held.manifest["spec"]["subnetSelectorTerms"][0]["tags"][DISCOVERY_TAG];
            tag.is_string().then_some((held.member, tag))
        });
        Self {
            members,
            discovery: tags.rev().collect(),
            variables: Vec::new(),
            group: String::new(),
            size: 0,
        }
    }

    pub fn template(&mut self, family: &Family) -> Value {
        (self.group, self.size) = (naming::group(&family.id), family.held.len());
        let column = Vec::from_iter(family.held.iter().map(|it| (it.member, &it.manifest)));
        self.unify(&FieldPath::default(), &column)
    }

    fn unify(&mut self, path: &FieldPath, column: &Column) -> Value {
        let (usual, agreeing) = most_common(column);
        let all = |test: &dyn Fn(&Value) -> bool| column.iter().all(|(_, value)| test(value));
        let is_keyed = matches!(path.steps().last(), Some(Step::Key(key)) if merges_by_key(key));
        if agreeing == column.len() {
            literal(usual)
        } else if all(&Value::is_object) {
            self.unify_fields(path, column)
        } else if all(&Value::is_array) && is_keyed {
            self.unify_entries(path, column)
        } else if let Some(text) = self.by_name(column) {
            text.into()
        } else if let Some(items) = usual.as_array()
            && items.iter().all(Value::is_object)
            && all(&|value| same_shape(value, usual))
        {
            let item = |index| {
                let below = column.iter().map(|(member, list)| (*member, &list[index]));
                self.unify(&path.index(index), &below.collect())
            };
            (0..items.len()).map(item).collect()
        } else if all(&fits_in_values) {
            self.variable(path, column)
        } else {
            literal(usual)
        }
    }

    fn unify_fields(&mut self, path: &FieldPath, column: &Column) -> Value {
        let mut fields = BTreeMap::<&str, Column>::new();
        for (member, object) in column {
            for (key, value) in object.as_object().into_iter().flatten() {
                fields.entry(key).or_default().push((*member, value));
            }
        }
        fields.retain(|_, below| below.len() * 2 > column.len());
        let field = |(key, below)| (escape(key), self.unify(&path.key(key), &below));
        fields.into_iter().map(field).collect()
    }

    /// Entries are alike if they have the same key, and the same operator or effect.
    fn unify_entries(&mut self, path: &FieldPath, column: &Column) -> Value {
        let mut entries: Vec<(_, Column)> = Vec::new();
        for (member, list) in column {
            for entry in list.as_array().into_iter().flatten() {
                let identity = ["key", "operator", "effect"].map(|field| &entry[field]);
                let is_its = |(other, holders): &&mut (_, Column)| {
                    *other == identity && holders.last().is_some_and(|(last, _)| last != member)
                };
                match entries.iter_mut().find(is_its) {
                    Some((_, holders)) => holders.push((*member, entry)),
                    None => entries.push((identity, vec![(*member, entry)])),
                }
            }
        }
        entries.retain(|(_, holders)| holders.len() * 2 > column.len());
        let entry = |([key, ..], holders): ([&Value; 3], Column)| {
            let step = Step::Entry(key.as_str().unwrap_or_default().into());
            self.unify(&path.then(step), &holders)
        };
        entries.into_iter().map(entry).collect()
    }

    /// Text that is the same everywhere but for the cluster's name.
    fn by_name(&mut self, column: &Column) -> Option<String> {
        let members = self.members;
        let named = common_text(column, "cluster.name", |member| Some(members[member].name));
        if named.is_some() || column.len() < self.size {
            return named;
        }
        let tag = |member| self.discovery.get(&member)?.as_str();
        let text = common_text(column, &format!("values.{DISCOVERY}"), tag)?;
        if !self.variables.iter().any(|it| it.keys == [DISCOVERY]) {
            let tags = self.discovery.iter();
            self.variables.push(Variable {
                keys: vec![DISCOVERY.into()],
                usual: None,
                own: tags
                    .map(|(member, tag)| (*member, (*tag).clone()))
                    .collect(),
            });
        }
        Some(text)
    }

    fn variable(&mut self, path: &FieldPath, column: &Column) -> Value {
        let is_taken = |name: &str| {
            self.variables
                .iter()
                .any(|it| it.keys == [&self.group, name])
        };
        let name = naming::unused(&naming::field(path), "", is_taken);
        let (usual, agreeing) = most_common(column);
        // A cluster that lacks the field renders it too, before its patch removes it.
        let usual = (agreeing > 1 || column.len() < self.size).then_some(usual);
        let others = column.iter().filter(|(_, value)| Some(*value) != usual);
        let expression = format!("${{{{ values.{}.{name} }}}}", self.group);
        self.variables.push(Variable {
            keys: vec![self.group.clone(), name],
            own: others
                .map(|(member, it)| (*member, (*it).clone()))
                .collect(),
            usual: usual.cloned(),
        });
        expression.into()
    }
}

/// The text that all share, once each member's own word is replaced by the expression.
fn common_text<'a>(
    column: &Column,
    expression: &str,
    word_of: impl Fn(usize) -> Option<&'a str>,
) -> Option<String> {
    let expression = format!("${{{{ {expression} }}}}");
    let mut texts = column.iter().map(|(member, value)| {
        let text = replace_word(&escape(value.as_str()?), word_of(*member)?, &expression);
        // A dollar just before it would escape it.
        (!text.contains(&format!("${expression}"))).then_some(text)
    });
    let first = texts.next()??;
    (texts.all(|text| text.as_ref() == Some(&first))).then_some(first)
}

/// The first of the most common values, and how many have it.
fn most_common<'a>(column: &Column<'a>) -> (&'a Value, usize) {
    let mut counts: Vec<(&Value, usize)> = Vec::new();
    for (_, value) in column {
        match counts.iter_mut().find(|(other, _)| other == value) {
            Some((_, count)) => *count += 1,
            None => counts.push((value, 1)),
        }
    }
    let most = counts.into_iter().rev().max_by_key(|(_, count)| *count);
    most.unwrap_or((&Value::Null, 0))
}

fn same_shape(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Object(a), Value::Object(b)) => {
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| same_shape(a, b))
        }
        (Value::Array(a), Value::Array(b)) if a.iter().chain(b).any(Value::is_object) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_shape(a, b))
        }
        _ => !a.is_object() && !b.is_object(),
    }
}

/// A script belongs in a file, and what looks like an expression would get a note.
fn fits_in_values(value: &Value) -> bool {
    let is_script = value.as_str().is_some_and(|text| text.contains('\n'));
    !value.is_object() && !is_script && literal(value) == *value
}

fn literal(value: &Value) -> Value {
    match value {
        Value::String(text) => escape(text).into(),
        Value::Array(items) => items.iter().map(literal).collect(),
        Value::Object(fields) => {
            let field = |(key, value): (&String, _)| (escape(key), literal(value));
            fields.iter().map(field).collect::<Map<_, _>>().into()
        }
        other => other.clone(),
    }
}
