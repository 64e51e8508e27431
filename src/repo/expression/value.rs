//! Between trees and CEL's values.

use std::collections::HashMap;
use std::sync::Arc;

use kube_cel::cel::Value;
use kube_cel::cel::objects::{Key, Map, OptionalValue};

use crate::repo::yaml::{Data, Diagnostic, Field, Fields, Location, Node};

pub fn from_node(node: &Node) -> Value {
    match node.data() {
        Data::Null => Value::Null,
        Data::Bool(value) => Value::Bool(*value),
        Data::Number(number) => {
            let value = number.as_i64().map(Value::Int);
            value
                .or(number.as_f64().map(Value::Float))
                .unwrap_or(Value::Null)
        }
        Data::String(text) => Value::from(&**text),
        Data::List(items) => Value::List(Arc::new(items.iter().map(from_node).collect())),
        Data::Map(fields) => map_of(
            fields
                .iter()
                .map(|(name, field)| (&**name, from_node(&field.value))),
        ),
    }
}

pub fn map_of<K: Into<Key>>(entries: impl IntoIterator<Item = (K, Value)>) -> Value {
    let entries = entries.into_iter().map(|(key, value)| (key.into(), value));
    let map = Arc::new(entries.collect::<HashMap<_, _>>());
    Value::Map(Map { map })
}

/// Maps merge deeply. Anything else, null included, replaces what was there.
pub fn merge(base: &mut Value, layer: &Value) {
    match (base, layer) {
        (Value::Map(base), Value::Map(layer)) => {
            let base = Arc::make_mut(&mut base.map);
            for (key, value) in layer.map.iter() {
                merge(base.entry(key.clone()).or_insert(Value::Null), value);
            }
        }
        (base, layer) => *base = layer.clone(),
    }
}

/// By key, so that no render depends on the order of a hash table.
pub fn sorted_entries(map: &Map) -> Vec<(&Key, &Value)> {
    let mut entries: Vec<_> = map.map.iter().collect();
    entries.sort_unstable_by_key(|(key, _)| *key);
    entries
}

/// A tree that lies wholly at the expression that gave it. Null removes an item from a list.
pub fn to_node(value: &Value, at: &Location) -> Result<Node, Diagnostic> {
    let data = match unwrap_optional(value) {
        Value::Null => Data::Null,
        Value::Bool(value) => Data::Bool(*value),
        Value::Int(value) => Data::Number((*value).into()),
        Value::UInt(value) => Data::Number((*value).into()),
        Value::Float(value) => Data::from_f64(*value).ok_or_else(|| not_finite(*value))?,
        Value::String(text) => Data::String(text.as_str().into()),
        Value::List(items) => {
            let items = items
                .iter()
                .filter(|item| !matches!(unwrap_optional(item), Value::Null));
            Data::List(
                items
                    .map(|item| to_node(item, at))
                    .collect::<Result<_, _>>()?,
            )
        }
        Value::Map(map) => Data::Map(to_fields(map, at)?),
        other => {
            let error = Diagnostic::new(format!("a manifest cannot hold {}", describe(other)));
            return Err(error.with_help("convert it to a string or a number"));
        }
    };
    Ok(Node::new(data, at.clone()))
}

fn to_fields(map: &Map, at: &Location) -> Result<Fields, Diagnostic> {
    let mut fields = Fields::new();
    for (key, value) in sorted_entries(map) {
        let name: Arc<str> = key.to_string().into();
        let key = Node::new(Data::String(Arc::clone(&name)), at.clone());
        let value = to_node(value, at)?;
        if fields
            .insert(Arc::clone(&name), Field { key, value })
            .is_some()
        {
            return Err(Diagnostic::new(format!("duplicate key `{name}`")));
        }
    }
    Ok(fields)
}

/// What is spliced into text.
pub fn to_text(value: &Value) -> Result<String, Diagnostic> {
    let help = match value {
        Value::String(text) => return Ok(text.to_string()),
        Value::Bool(value) => return Ok(value.to_string()),
        Value::Int(value) => return Ok(value.to_string()),
        Value::UInt(value) => return Ok(value.to_string()),
        Value::Float(value) if value.is_finite() => return Ok(value.to_string()),
        Value::Float(value) => return Err(not_finite(*value)),
        Value::Null => "null removes a field only when the expression is the whole value",
        Value::List(_) => "make the expression the whole value, or use `.join(',')`",
        Value::Map(_) => "make the expression the whole value, or pick one of its fields",
        _ => "convert it to a string or a number",
    };
    Err(Diagnostic::new(format!("cannot put {} into text", describe(value))).with_help(help))
}

fn not_finite(value: f64) -> Diagnostic {
    Diagnostic::new(format!(
        "the result is {value}, which is not a finite number"
    ))
}

pub fn optional(value: Option<Value>) -> Value {
    Value::Opaque(Arc::new(
        value.map_or_else(OptionalValue::none, OptionalValue::of),
    ))
}

/// `None` unless it is one of CEL's optionals.
pub fn as_optional(value: &Value) -> Option<Option<&Value>> {
    match value {
        Value::Opaque(opaque) => opaque.downcast_ref().map(OptionalValue::value),
        _ => None,
    }
}

pub fn unwrap_optional(value: &Value) -> &Value {
    match as_optional(value) {
        Some(Some(inner)) => unwrap_optional(inner),
        Some(None) => &Value::Null,
        None => value,
    }
}

/// Its type, for a message.
pub fn describe(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Int(_) => "an int",
        Value::UInt(_) => "a uint",
        Value::Float(_) => "a double",
        Value::String(_) => "a string",
        Value::Bytes(_) => "bytes",
        Value::List(_) => "a list",
        Value::Map(_) => "a map",
        Value::Duration(_) => "a duration",
        Value::Timestamp(_) => "a timestamp",
        _ if as_optional(value).is_some() => "an optional",
        _ => "a quantity, version, address or other opaque value",
    }
}
