//! From JSON to the values that a rule sees, which depend on the schema.

use std::collections::HashMap;
use std::sync::Arc;

use kube_cel::cel::{Value as Cel, functions};
use serde_json::Value;

use crate::model::karpenter::ValueType;
use crate::repo::validate::schema::compiled::Node;
use crate::repo::validate::schema::{format, lists};

/// The server compares sets, and lists with keys, whatever their order. The evaluator does not,
/// so they are `sorted` for a rule that compares new with old.
pub fn to_cel(value: &Value, node: Option<&Node>, sorted: bool) -> Cel {
    let constraints = node.map(|node| &node.constraints);
    match value {
        Value::Null => Cel::Null,
        Value::Bool(flag) => Cel::Bool(*flag),
        Value::Number(number) => {
            let is_double = constraints.is_some_and(|c| c.value_type == Some(ValueType::Number));
            let integer = number.as_i64().filter(|_| !is_double);
            integer.map_or_else(|| Cel::Float(number.as_f64().unwrap_or_default()), Cel::Int)
        }
        Value::String(text) => {
            let text = Arc::new(text.clone());
            let format = constraints.and_then(|constraints| constraints.format.as_deref());
            (format.and_then(|format| formatted(format, &text))).unwrap_or(Cel::String(text))
        }
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().collect();
            if let Some(list) = node.filter(|_| sorted) {
                items.sort_by_cached_key(|item| lists::identity(list, item));
            }
            let schema = node.and_then(|node| node.items.as_deref());
            let items = items.into_iter().map(|item| to_cel(item, schema, sorted));
            Cel::List(Arc::new(items.collect()))
        }
        Value::Object(fields) => {
            let entries = fields.iter().map(|(name, field)| {
                let schema = node.and_then(|node| node.field(name));
                (name.clone(), to_cel(field, schema, sorted))
            });
            Cel::from(entries.collect::<HashMap<_, _>>())
        }
    }
}

fn formatted(format: &str, text: &Arc<String>) -> Option<Cel> {
    match format {
        "duration" => functions::duration(Arc::clone(text)).ok(),
        "date-time" => functions::timestamp(Arc::clone(text)).ok(),
        "date" => functions::timestamp(Arc::new(format!("{text}T00:00:00Z"))).ok(),
        "byte" => Some(Cel::Bytes(format::decode_base64(text)?.into())),
        _ => None,
    }
}
