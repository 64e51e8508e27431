//! Calls CEL's and Kubernetes' function libraries, once it is known that the call is safe and paid.

use std::mem::discriminant;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use kube_cel::KubeCelExt;
use kube_cel::cel::common::ast::{CallExpr, Expr, operators as op};
use kube_cel::cel::{Context, ExecutionError, IdedExpr, Value};

use super::eval::{Cause, Failure, Outcome, expected};
use super::operators;
use super::value::{describe, to_text};
use super::work::{STEP, Work};
use crate::repo::yaml::Diagnostic;

/// What can stand before the dot in a function's name, as in `math.ceil`.
pub const NAMESPACES: [&str; 9] = [
    "base64",
    "format",
    "ip",
    "jsonpatch",
    "lists",
    "math",
    "optional",
    "sets",
    "strings",
];

/// Functions whose argument is checked, and that would ignore a target.
const GLOBAL: [&str; 2] = ["quantity", "isQuantity"];

/// The library compiles a regular expression anew on each call.
const REGEX_COST: usize = 16 << 10;

static LIBRARY: LazyLock<Context<'static>> = LazyLock::new(|| Context::default().with_all());

/// A method's target is the first operand.
pub fn call(name: &str, is_method: bool, operands: &[Value], work: &mut Work) -> Outcome {
    match (name, operands) {
        // The library counts bytes, where CEL counts characters.
        ("size", [text @ Value::String(string)]) => {
            work.weigh(text)?;
            return Ok(Value::Int(string.chars().count() as i64));
        }
        // The library's sum overflows unchecked.
        ("sum", [list @ Value::List(items), ..]) => {
            work.weigh(list)?;
            let mut items = items.iter().cloned();
            let first = items.next().unwrap_or(Value::Int(0));
            return items.try_fold(first, |sum, item| operators::binary(op::ADD, sum, item));
        }
        // The library would take its argument from the wrong place.
        _ if is_method && (name.contains('.') || GLOBAL.contains(&name)) => {
            let message = format!("`{name}` is not a method: write `{name}(…)`");
            return Err(Diagnostic::new(message).into());
        }
        ("string", [Value::Bool(value)]) => return Ok(value.to_string().into()),
        _ => {}
    }
    let sizes = operands.iter().map(|operand| work.weigh(operand));
    let sizes = sizes.collect::<Result<Vec<_>, _>>()?;
    work.spend(extra_cost(name, operands, &sizes))?;
    check(name, operands).map_err(|error| Diagnostic {
        message: format!("`{name}` failed: {}", error.message),
        ..error
    })?;
    // The checks cover the panics that we know of. One that we do not must not stop the hub.
    let called = catch_unwind(AssertUnwindSafe(|| call_library(name, is_method, operands)));
    let called =
        called.map_err(|_| Diagnostic::new(format!("`{name}` crashed on these arguments")))?;
    called.map_err(|error| Failure {
        diagnostic: explain(name, operands, error),
        cause: matches!((name, operands), ("int", [Value::String(_)]))
            .then_some(Cause::NotAnInteger),
    })
}

fn call_library(name: &str, is_method: bool, operands: &[Value]) -> Result<Value, ExecutionError> {
    let mut scope = LIBRARY.new_inner_scope();
    let mut args = Vec::new();
    for (index, operand) in operands.iter().enumerate() {
        let variable = format!("@{index}");
        scope.add_variable_from_value(&variable, operand.clone());
        args.push(IdedExpr {
            id: 0,
            expr: Expr::Ident(variable),
        });
    }
    let target = is_method.then(|| Box::new(args.remove(0)));
    let expr = Expr::Call(CallExpr {
        func_name: name.into(),
        target,
        args,
    });
    scope.resolve(&IdedExpr { id: 0, expr })
}

/// What a call may cost beyond reading its operands. It is paid before the call is made.
fn extra_cost(name: &str, operands: &[Value], sizes: &[usize]) -> usize {
    let size = |index: usize| sizes.get(index).copied().unwrap_or(0);
    let pairs = |a: usize, b: usize| size(a).saturating_mul(size(b)) / (STEP * STEP);
    match (name, operands) {
        ("lists.range", [Value::Int(count), ..]) => {
            usize::try_from(*count).unwrap_or(0).saturating_mul(STEP)
        }
        (
            "replace",
            [
                Value::String(text),
                Value::String(old),
                Value::String(new),
                ..,
            ],
        ) => text.matches(old.as_str()).count().saturating_mul(new.len()),
        ("join", [Value::List(items), Value::String(separator), ..]) => {
            items.len().saturating_mul(separator.len())
        }
        ("split", [Value::String(text), Value::String(separator), ..]) => text
            .matches(separator.as_str())
            .count()
            .saturating_mul(STEP),
        ("matches" | "find" | "findAll", _) => {
            REGEX_COST.saturating_add(size(0).saturating_mul(size(1)))
        }
        ("distinct", _) => pairs(0, 0),
        (
            "indexOf" | "lastIndexOf" | "contains" | "sets.contains" | "sets.equivalent"
            | "sets.intersects",
            _,
        ) => pairs(0, 1),
        _ => 0,
    }
}

/// Refuses what the library would panic on, or answer with Rust's debug output or in random order.
fn check(name: &str, operands: &[Value]) -> Result<(), Diagnostic> {
    match (name, operands) {
        ("join", [Value::List(items), ..]) => {
            match items.iter().find(|item| !matches!(item, Value::String(_))) {
                Some(item) => {
                    Err(expected("only strings", item).with_help("use `.map(x, string(x))` first"))
                }
                None => Ok(()),
            }
        }
        ("format", [Value::String(format), Value::List(items), ..]) => {
            let digits = |rest: &str| rest.bytes().take_while(u8::is_ascii_digit).count();
            if format.split("%.").skip(1).any(|rest| digits(rest) > 2) {
                return Err(Diagnostic::new("the precision is above the limit of 99"));
            }
            items.iter().try_for_each(|item| to_text(item).map(drop))
        }
        ("sort", [Value::List(items), ..]) => {
            let ordered = |item: &Value| {
                discriminant(item) == discriminant(&items[0]) && item.partial_cmp(item).is_some()
            };
            require(
                items.iter().all(ordered),
                "the items must be of one type that has an order",
            )
        }
        ("contains", [Value::Bytes(_), ..]) => Err(expected("a string", &operands[0])),
        ("quantity" | "isQuantity", [Value::String(text), ..]) => require(
            is_modest_quantity(text),
            "a quantity is limited to 13 digits, 3 decimals and a suffix from `m` to `Pi`",
        ),
        _ => Ok(()),
    }
}

/// The library lines two quantities up in 128 bits, unchecked. Other text is left to it to refuse.
fn is_modest_quantity(text: &str) -> bool {
    let text = text.trim().trim_start_matches(['+', '-']);
    let (number, suffix) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len()),
    );
    let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
    number.is_empty()
        || (whole.len() <= 13 && decimals.len() <= 3 && !suffix.starts_with(['n', 'u', 'e', 'E']))
}

fn require(holds: bool, rule: &str) -> Result<(), Diagnostic> {
    if holds {
        Ok(())
    } else {
        Err(Diagnostic::new(rule))
    }
}

fn explain(name: &str, operands: &[Value], error: ExecutionError) -> Diagnostic {
    Diagnostic::new(match error {
        ExecutionError::UndeclaredReference(_) => format!("unknown function `{name}`"),
        ExecutionError::FunctionError { message, .. } => {
            let message: String = message.chars().take(200).collect();
            format!("`{name}` failed: {message}")
        }
        _ if operands.is_empty() => format!("`{name}` needs arguments"),
        _ => {
            let types: Vec<_> = operands.iter().map(describe).collect();
            format!("`{name}` cannot be applied to {}", types.join(" and "))
        }
    })
}
