//! Lists whose items have an identity, and what that means for comparing values.

use std::collections::HashMap;

use serde_json::Value;

use super::compiled::Node;
use super::place::Place;
use crate::model::karpenter::ListType;
use crate::repo::validate::Problem;

/// What no two items of the list may share. `None` if the list allows repeats.
pub fn identity(list: &Node, item: &Value) -> Option<String> {
    let keys = list.constraints.list_keys.iter();
    match list.constraints.list_type {
        ListType::Atomic => None,
        ListType::Set => Some(item.to_string()),
        ListType::Map => Some(Value::from_iter(keys.map(|key| item[key].clone())).to_string()),
    }
}

/// The stored item that this one updates. Only keys say so: a position does not.
pub fn counterpart<'a>(list: &Node, item: &Value, stored: &'a Value) -> Option<&'a Value> {
    let keys = &list.constraints.list_keys;
    let has_keys = list.constraints.list_type == ListType::Map;
    let mut stored = stored.as_array().filter(|_| has_keys)?.iter();
    stored.find(|old| keys.iter().all(|key| old[key] == item[key]))
}

/// Whether an update leaves the value as it was. The order of a list with keys does not count.
pub fn is_unchanged(node: &Node, value: &Value, stored: &Value) -> bool {
    let same = |node: Option<&Node>, value: &Value, stored: Option<&Value>| match (node, stored) {
        (Some(node), Some(stored)) => is_unchanged(node, value, stored),
        (_, stored) => stored == Some(value),
    };
    match (value, stored) {
        (Value::Object(fields), Value::Object(old)) if fields.len() == old.len() => {
            (fields.iter()).all(|(name, field)| same(node.field(name), field, old.get(name)))
        }
        (Value::Array(items), Value::Array(old))
            if items.len() == old.len() && node.constraints.list_type == ListType::Map =>
        {
            let schema = node.items.as_deref();
            (items.iter()).all(|item| same(schema, item, counterpart(node, item, stored)))
        }
        _ => value == stored,
    }
}

/// Every repeated item, at any depth.
pub fn repeats(node: &Node, value: &Value, at: &Place, found: &mut Vec<Problem>) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                if let Some(schema) = node.field(name) {
                    repeats(schema, field, &Place::Key(at, name), found);
                }
            }
        }
        Value::Array(items) => {
            let mut seen = HashMap::new();
            for (index, item) in items.iter().enumerate() {
                let at = Place::Index(at, index);
                let first = identity(node, item).map(|key| *seen.entry(key).or_insert(index));
                if let Some(first) = first.filter(|first| *first != index) {
                    found.push(repeated(node, first, &at));
                }
                if let Some(schema) = &node.items {
                    repeats(schema, item, &at, found);
                }
            }
        }
        _ => {}
    }
}

fn repeated(list: &Node, first: usize, at: &Place) -> Problem {
    let what = match list.constraints.list_keys.as_slice() {
        [] => "is the same".into(),
        keys => format!("has the same `{}`", keys.join("` and `")),
    };
    at.error(&format!("{what} as item [{first}], but must be unique"))
}
