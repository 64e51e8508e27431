//! Operators and look-ups, with errors in the user's terms.

use std::cmp::Ordering;

use kube_cel::cel::common::ast::{Expr, LiteralValue, operators as op};
use kube_cel::cel::objects::{Key, Map};
use kube_cel::cel::{ExecutionError, IdedExpr, Value};

use super::eval::{Cause, Failure, Outcome, expected};
use super::syntax::is_name;
use super::value::{as_optional, describe, optional, to_text};
use super::work::{STEP, Work};
use crate::model::suggest;
use crate::repo::yaml::Diagnostic;

/// The parser names these `_+_`, `_<=_` and so on.
pub fn is_binary(name: &str) -> bool {
    let symbol = name.trim_matches('_');
    name == op::IN || (symbol != name && op::find_operator(symbol) == Some(name))
}

pub fn binary(name: &str, left: Value, right: Value) -> Outcome {
    let (first, second) = (describe(&left), describe(&right));
    let symbol = name.trim_matches(['_', '@']);
    let mismatch = || {
        Diagnostic::new(format!("cannot apply `{symbol}` to {first} and {second}"))
            .with_help("CEL converts nothing by itself: use `string()`, `int()` or `double()`")
    };
    let compare = |holds: fn(Ordering) -> bool| -> Outcome {
        let order = left.partial_cmp(&right).ok_or_else(mismatch)?;
        Ok(Value::Bool(holds(order)))
    };
    let result = match name {
        op::EQUALS => return Ok(Value::Bool(left == right)),
        op::NOT_EQUALS => return Ok(Value::Bool(left != right)),
        op::LESS => return compare(Ordering::is_lt),
        op::LESS_EQUALS => return compare(Ordering::is_le),
        op::GREATER => return compare(Ordering::is_gt),
        op::GREATER_EQUALS => return compare(Ordering::is_ge),
        op::IN => return contains(&right, &left),
        op::ADD => left + right,
        op::SUBSTRACT => left - right,
        op::MULTIPLY => left * right,
        op::DIVIDE => left / right,
        _ => left % right,
    };
    result.map_err(|error| match error {
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => Failure {
            diagnostic: Diagnostic::new("division by zero"),
            cause: Some(Cause::DivisionByZero),
        },
        ExecutionError::Overflow(..) => Diagnostic::new(format!("`{symbol}` overflows")).into(),
        _ => mismatch().into(),
    })
}

pub fn negate(value: &Value) -> Outcome {
    match value {
        Value::Int(_) => binary(op::SUBSTRACT, Value::Int(0), value.clone()),
        Value::Float(value) => Ok(Value::Float(-value)),
        other => Err(expected("a number after `-`", other).into()),
    }
}

fn contains(container: &Value, item: &Value) -> Outcome {
    match container {
        Value::List(items) => Ok(Value::Bool(items.contains(item))),
        Value::Map(map) => Ok(Value::Bool(entry(map, item).is_some())),
        other => Err(expected("a list or a map after `in`", other).into()),
    }
}

fn entry<'a>(map: &'a Map, key: &Value) -> Option<&'a Value> {
    let key: Key = key.clone().try_into().ok()?;
    map.get(&key)
}

/// A field or item of `container`, which `operand` gave. The result is an optional if one is asked
/// for or the container is one.
pub fn look_up(
    operand: &IdedExpr,
    container: &Value,
    key: &Value,
    lenient: bool,
    work: &mut Work,
) -> Outcome {
    let (container, lenient) = match as_optional(container) {
        Some(inner) => (inner.unwrap_or(&Value::Null), true),
        None => (container, lenient),
    };
    work.weigh(key)?;
    let found = match (container, key) {
        (Value::Map(map), _) => entry(map, key),
        (Value::List(items), Value::Int(index)) => {
            usize::try_from(*index).ok().and_then(|i| items.get(i))
        }
        (Value::List(items), Value::UInt(index)) => {
            usize::try_from(*index).ok().and_then(|i| items.get(i))
        }
        (Value::Null, _) if lenient => None,
        _ => {
            let (path, parent) = (extend(&path_of(operand), key), path_of(operand));
            let message = format!(
                "cannot read `{path}`: `{parent}` is {}",
                describe(container)
            );
            return Err(Diagnostic::new(message).into());
        }
    };
    match found {
        _ if lenient => Ok(optional(found.cloned())),
        Some(value) => Ok(value.clone()),
        None => Err(Failure {
            diagnostic: missing(&path_of(operand), container, key, work)?,
            cause: Some(match key {
                Value::String(name) => Cause::MissingKey(name.clone()),
                _ => Cause::MissingItem,
            }),
        }),
    }
}

fn missing(
    parent: &str,
    container: &Value,
    key: &Value,
    work: &mut Work,
) -> Result<Diagnostic, Diagnostic> {
    let error = Diagnostic::new(format!("`{}` is not set", extend(parent, key)));
    let help = match (container, key) {
        (Value::List(items), _) => format!("the list's size is {}", items.len()),
        (Value::Map(map), Value::String(name)) => {
            let keys: Vec<_> = map.map.keys().map(Key::to_string).collect();
            // The search is not free, and `||` can swallow this error again and again.
            let compared = keys.iter().map(|key| STEP + key.len() * name.len() / STEP);
            work.spend(compared.sum())?;
            let keys = || keys.iter().map(String::as_str);
            // `labels.cost-centre` is a subtraction.
            let cut_short = |key: &&str| {
                key.strip_prefix(name.as_str())
                    .is_some_and(|rest| rest.starts_with(['-', '.', '/']))
            };
            match keys()
                .filter(cut_short)
                .min()
                .or_else(|| suggest::closest(name, keys()))
            {
                Some(near) => format!("did you mean `{}`?", extend(parent, &near.into())),
                None if is_name(name) => {
                    format!("set it, or give a default: `{parent}.?{name}.orValue(…)`")
                }
                None => format!("set it, or give a default: `{parent}[?'{name}'].orValue(…)`"),
            }
        }
        _ => return Ok(error),
    };
    Ok(error.with_help(help))
}

/// How the user wrote the way to a value.
fn path_of(expr: &IdedExpr) -> String {
    match &expr.expr {
        Expr::Ident(name) => name.clone(),
        Expr::Select(select) => format!("{}.{}", path_of(&select.operand), select.field),
        Expr::Literal(LiteralValue::String(text)) => format!("'{}'", text.inner()),
        Expr::Literal(LiteralValue::Int(index)) => index.inner().to_string(),
        Expr::Call(call) => match (call.func_name.as_str(), &call.args[..]) {
            (op::INDEX, [operand, key]) => format!("{}[{}]", path_of(operand), path_of(key)),
            _ => "(…)".into(),
        },
        _ => "(…)".into(),
    }
}

fn extend(parent: &str, key: &Value) -> String {
    match key {
        Value::String(name) if is_name(name) => format!("{parent}.{name}"),
        Value::String(name) => format!("{parent}['{name}']"),
        other => format!(
            "{parent}[{}]",
            to_text(other).unwrap_or_else(|_| "…".into())
        ),
    }
}
