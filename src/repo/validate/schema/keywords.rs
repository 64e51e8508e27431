//! What a schema asks of one value, leaving aside the values inside it.

use serde_json::{Map, Value};

use super::compiled::Node;
use super::format::{self, Fit};
use super::hints::Hints;
use super::place::Place;
use crate::model::code::Severity;
use crate::model::humanize::{count, thousands};
use crate::model::karpenter::{Constraints, ValueType};
use crate::model::suggest;
use crate::repo::validate::Problem;

pub fn wrong_type(wanted: &Constraints, value: &Value, at: &Place) -> Option<Problem> {
    let (fits, name) = match wanted.value_type {
        _ if value.is_null() && wanted.nullable => return None,
        _ if wanted.int_or_string => (
            value.is_i64() || value.is_string(),
            "a whole number or a string",
        ),
        Some(ValueType::Object) => (value.is_object(), "a map"),
        Some(ValueType::Array) => (value.is_array(), "a list"),
        Some(ValueType::String) => (value.is_string(), "a string"),
        Some(ValueType::Integer) => (value.is_i64(), "a whole number"),
        Some(ValueType::Number) => (value.is_number(), "a number"),
        Some(ValueType::Boolean) => (value.is_boolean(), "true or false"),
        None => return None,
    };
    (!fits).then(|| Problem {
        help: quoting_help(wanted, value).map(Into::into),
        ..at.must(value, &format!("be {name}"))
    })
}

fn quoting_help(wanted: &Constraints, value: &Value) -> Option<&'static str> {
    let takes_string = wanted.int_or_string || wanted.value_type == Some(ValueType::String);
    let unquoted = value.as_str().and_then(|text| text.parse::<Value>().ok());
    match (wanted.value_type, value, unquoted) {
        (_, Value::Number(_) | Value::Bool(_), _) if takes_string => Some("put it in quotes"),
        (Some(ValueType::Integer | ValueType::Number), _, Some(Value::Number(_)))
        | (Some(ValueType::Boolean), _, Some(Value::Bool(_))) => Some("remove the quotes"),
        _ => None,
    }
}

/// The faults of a value of the right type.
pub fn check(node: &Node, value: &Value, at: &Place, hints: &Hints, found: &mut Vec<Problem>) {
    let wanted = &node.constraints;
    found.extend(wrong_choice(wanted, value, at, hints));
    match value {
        Value::Number(number) => {
            let allowed = number
                .as_f64()
                .and_then(|number| broken_bound(wanted, number));
            let fault = allowed.map(|allowed| at.must(value, &format!("be {allowed}")));
            found.extend(fault.or_else(|| beyond_int32(wanted, value, at)));
        }
        Value::String(text) => {
            let bounds = (wanted.min_length, wanted.max_length);
            found.extend(wrong_size(text.chars().count(), bounds, "character", at));
            found.extend(wrong_pattern(node, text, at));
            found.extend(wrong_format(wanted, text, at));
        }
        Value::Array(items) => {
            let bounds = (wanted.min_items, wanted.max_items);
            found.extend(wrong_size(items.len(), bounds, "item", at));
        }
        Value::Object(fields) => {
            let bounds = (wanted.min_properties, wanted.max_properties);
            found.extend(wrong_size(fields.len(), bounds, "key", at));
            for name in &wanted.required {
                if !fields.contains_key(name) && !is_misspelt(name, node, fields) {
                    found.push(Place::Key(at, name).error("is required, but missing"));
                }
            }
        }
        Value::Null | Value::Bool(_) => {}
    }
}

/// Whether the field is there under a wrong name, which is an error of its own.
fn is_misspelt(name: &str, node: &Node, fields: &Map<String, Value>) -> bool {
    let is_closed = node.constraints.value_type.is_some()
        && !node.constraints.preserves_unknown_fields
        && !node.constraints.is_resource;
    let mut unknown = fields.keys().filter(|key| node.field(key).is_none());
    is_closed && unknown.any(|key| suggest::closest(key, [name]).is_some())
}

fn wrong_choice(wanted: &Constraints, value: &Value, at: &Place, hints: &Hints) -> Option<Problem> {
    if wanted.choices.is_empty() || wanted.choices.contains(value) {
        return None;
    }
    let choices: Vec<_> = wanted.choices.iter().map(Value::to_string).collect();
    let problem = at.must(value, &format!("be one of {}", choices.join(", ")));
    Some(Problem {
        help: hints.for_choice(&problem.path, value, &wanted.choices),
        ..problem
    })
}

/// What the number must be, if it is not.
fn broken_bound(wanted: &Constraints, number: f64) -> Option<String> {
    let below = |least: &f64| number < *least;
    let above = |most: &f64| number > *most;
    let reached = |exclusive: bool| move |bound: &f64| exclusive && number == *bound;
    let indivisible = |step: &f64| ((number / step).round() - number / step).abs() > 1e-9;
    let broken = [
        ("at least", wanted.minimum.filter(below)),
        ("at most", wanted.maximum.filter(above)),
        (
            "above",
            wanted.minimum.filter(reached(wanted.exclusive_minimum)),
        ),
        (
            "below",
            wanted.maximum.filter(reached(wanted.exclusive_maximum)),
        ),
        ("a multiple of", wanted.multiple_of.filter(indivisible)),
    ];
    (broken.iter()).find_map(|(words, bound)| bound.map(|bound| format!("{words} {bound}")))
}

/// Only a warning, since a server of Kubernetes 1.34 does not hold a number to its format.
fn beyond_int32(wanted: &Constraints, value: &Value, at: &Place) -> Option<Problem> {
    let overflows = i32::try_from(value.as_i64()?).is_err();
    (overflows && wanted.format.as_deref() == Some("int32")).then(|| {
        let problem = at.must(value, &format!("be from {} to {}", i32::MIN, i32::MAX));
        let help = "the server may accept it, but Karpenter holds this field in 32 bits";
        problem.with_severity(Severity::Warning).with_help(help)
    })
}

fn wrong_size(
    size: usize,
    bounds: (Option<usize>, Option<usize>),
    noun: &str,
    at: &Place,
) -> Option<Problem> {
    let (words, bound) = match bounds {
        (Some(least), _) if size < least => ("at least", least),
        (_, Some(most)) if size > most => ("at most", most),
        _ => return None,
    };
    let (size, bound) = (count(size, noun), thousands(bound));
    Some(at.error(&format!("has {size}, but must have {words} {bound}")))
}

fn wrong_pattern(node: &Node, text: &str, at: &Place) -> Option<Problem> {
    let pattern = node.pattern.as_ref()?;
    let source = &pattern.source;
    match pattern.matches(text) {
        Some(true) => None,
        Some(false) => Some(at.must(&text.into(), &format!("match `{source}`"))),
        None => Some(at.not_checked(&format!("the pattern `{source}`"))),
    }
}

fn wrong_format(wanted: &Constraints, text: &str, at: &Place) -> Option<Problem> {
    let name = wanted.format.as_deref()?;
    match format::fit(name, text) {
        Fit::Fits => None,
        Fit::Expected(expected) => Some(at.must(&text.into(), &format!("be {expected}"))),
        Fit::NotChecked => Some(at.not_checked(&format!("the format `{name}`"))),
    }
}
