//! Walks an expression's tree.

use std::collections::HashMap;
use std::sync::Arc;

use kube_cel::cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr, ListExpr, MapExpr, SelectExpr, operators as op,
};
use kube_cel::cel::objects::Key;
use kube_cel::cel::{IdedExpr, Value};

use super::value::{as_optional, describe, map_of, sorted_entries};
use super::work::{STEP, Work};
use super::{functions, operators};
use crate::model::suggest;
use crate::repo::yaml::Diagnostic;

pub type Outcome<T = Value> = Result<T, Failure>;

/// The variable in which the parser's macros, such as `map` and `all`, gather their result.
const ACCUMULATOR: &str = "@result";

/// Why an expression has no value.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub diagnostic: Diagnostic,
    pub cause: Option<Cause>,
}

/// A fault of the data, on which any implementation of CEL fails.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    MissingKey(Arc<String>),
    MissingItem,
    DivisionByZero,
    NotAnInteger,
}

impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Self {
        let cause = None;
        Self { diagnostic, cause }
    }
}

/// What differs between the places where CEL is written.
pub struct Dialect {
    /// The key that a name after a dot stands for.
    pub key_of: fn(&str) -> String,
    /// Answers a call in place of the library. A method's target is the first operand.
    pub call: fn(&str, &[Value]) -> Option<Value>,
}

impl Dialect {
    pub(super) const PLAIN: Self = Self {
        key_of: str::to_owned,
        call: |_, _| None,
    };

    pub fn evaluate<'a>(
        &self,
        expr: &'a IdedExpr,
        variables: &[(&'a str, Value)],
        work: &mut Work,
    ) -> Outcome {
        let variables = variables
            .iter()
            .map(|(name, value)| (*name, Ok(value.clone())));
        let mut evaluator = Evaluator {
            dialect: self,
            variables: variables.collect(),
            work,
        };
        evaluator.eval(expr)
    }
}

struct Evaluator<'a, 'w> {
    dialect: &'w Dialect,
    /// Innermost last. An accumulator may hold an error that a later item makes irrelevant.
    variables: Vec<(&'a str, Outcome)>,
    work: &'w mut Work,
}

impl<'a> Evaluator<'a, '_> {
    fn eval(&mut self, expr: &'a IdedExpr) -> Outcome {
        self.work.spend(STEP)?;
        match &expr.expr {
            Expr::Literal(literal) => {
                let value = Value::try_from(literal.to_val().as_ref());
                self.paid(value.map_err(|error| Diagnostic::new(error.to_string()))?)
            }
            Expr::Ident(name) => self.variable(name),
            Expr::Select(select) => self.select(select),
            Expr::Call(call) => self.call(call),
            Expr::List(list) => self.list(list),
            Expr::Map(map) => self.map(map),
            Expr::Comprehension(comprehension) => self.comprehension(comprehension),
            Expr::Struct(_) | Expr::Unspecified => Err(unsupported().into()),
        }
    }

    fn paid(&mut self, value: Value) -> Outcome {
        self.work.weigh(&value)?;
        Ok(value)
    }

    fn variable(&mut self, name: &str) -> Outcome {
        match self.variables.iter_mut().rfind(|(known, _)| *known == name) {
            // A macro reads its list once for each item. Moving it out lets `+` append in place.
            Some((ACCUMULATOR, list @ Ok(Value::List(_)))) => {
                std::mem::replace(list, Ok(Value::Null))
            }
            Some((_, value)) => value.clone(),
            None => Err(self.unknown_variable(name).into()),
        }
    }

    fn unknown_variable(&self, name: &str) -> Diagnostic {
        let names = self.variables.iter().map(|(name, _)| *name);
        let names: Vec<_> = names.filter(|name| *name != ACCUMULATOR).collect();
        let help = match name {
            "item" => "`item` exists only in a policy that has `forEach`".into(),
            _ => suggest::one_of(name, &names),
        };
        Diagnostic::new(format!("unknown variable `{name}`")).with_help(help)
    }

    fn select(&mut self, select: &'a SelectExpr) -> Outcome {
        let container = self.eval(&select.operand)?;
        let key = Value::from((self.dialect.key_of)(&select.field));
        let found = operators::look_up(&select.operand, &container, &key, select.test, self.work)?;
        if select.test {
            return Ok(Value::Bool(as_optional(&found).flatten().is_some()));
        }
        Ok(found)
    }

    fn call(&mut self, call: &'a CallExpr) -> Outcome {
        match (
            call.func_name.as_str(),
            call.target.as_deref(),
            &call.args[..],
        ) {
            (op::CONDITIONAL, None, [condition, yes, no]) => {
                let branch = if self.boolean(condition)? { yes } else { no };
                self.eval(branch)
            }
            (op::LOGICAL_OR, None, [left, right]) => self.logic(true, left, right),
            (op::LOGICAL_AND, None, [left, right]) => self.logic(false, left, right),
            (op::LOGICAL_NOT, None, [operand]) => Ok(Value::Bool(!self.boolean(operand)?)),
            (op::NOT_STRICTLY_FALSE, None, [operand]) => {
                Ok(Value::Bool(self.boolean(operand) != Ok(false)))
            }
            (op::NEGATE, None, [operand]) => operators::negate(&self.eval(operand)?),
            (name @ (op::INDEX | op::OPT_INDEX | op::OPT_SELECT), None, [operand, key]) => {
                let (container, key) = (self.eval(operand)?, self.eval(key)?);
                operators::look_up(operand, &container, &key, name != op::INDEX, self.work)
            }
            (name, None, [left, right]) if operators::is_binary(name) => {
                self.binary(name, left, right)
            }
            (name @ ("or" | "orValue"), Some(target), [fallback]) => {
                self.or_else(name, target, fallback)
            }
            _ => self.function(call),
        }
    }

    fn boolean(&mut self, expr: &'a IdedExpr) -> Outcome<bool> {
        match self.eval(expr)? {
            Value::Bool(value) => Ok(value),
            other => Err(expected("a boolean", &other).into()),
        }
    }

    /// In CEL either side can decide, even if the other fails.
    fn logic(&mut self, decisive: bool, left: &'a IdedExpr, right: &'a IdedExpr) -> Outcome {
        let left = self.boolean(left);
        if left == Ok(decisive) {
            return Ok(Value::Bool(decisive));
        }
        let right = self.boolean(right);
        if right == Ok(decisive) {
            return Ok(Value::Bool(decisive));
        }
        match (left, right) {
            // Another implementation might get a result from the right side, and it might decide.
            (Err(left), Err(Failure { cause: None, .. })) => Err(left.diagnostic.into()),
            (left, right) => left.and(right).map(Value::Bool),
        }
    }

    fn binary(&mut self, name: &str, left: &'a IdedExpr, right: &'a IdedExpr) -> Outcome {
        let gathering = matches!(&left.expr, Expr::Ident(name) if name == ACCUMULATOR);
        let (left, right) = (self.eval(left)?, self.eval(right)?);
        if !gathering {
            self.work.weigh(&left)?;
        }
        if !matches!((name, &right), (op::IN, Value::Map(_))) {
            self.work.weigh(&right)?;
        }
        operators::binary(name, left, right)
    }

    /// The fallback is evaluated only if it is needed.
    fn or_else(&mut self, name: &str, target: &'a IdedExpr, fallback: &'a IdedExpr) -> Outcome {
        let target = self.eval(target)?;
        match as_optional(&target) {
            Some(Some(value)) if name == "orValue" => Ok(value.clone()),
            Some(Some(_)) => Ok(target),
            Some(None) => self.eval(fallback),
            None => {
                let help = "write `values.?name.orValue(…)`";
                Err(expected("an optional", &target).with_help(help).into())
            }
        }
    }

    fn function(&mut self, call: &'a CallExpr) -> Outcome {
        let (name, target) = match call.target.as_deref() {
            Some(IdedExpr {
                expr: Expr::Ident(prefix),
                ..
            }) if self.is_namespace(prefix) => (format!("{prefix}.{}", call.func_name), None),
            target => (call.func_name.clone(), target),
        };
        let operands = target.into_iter().chain(&call.args);
        let operands = operands
            .map(|expr| self.eval(expr))
            .collect::<Result<Vec<_>, _>>()?;
        let result = match (self.dialect.call)(&name, &operands) {
            Some(result) => result,
            None => functions::call(&name, target.is_some(), &operands, self.work)?,
        };
        self.paid(result)
    }

    fn is_namespace(&self, name: &str) -> bool {
        functions::NAMESPACES.contains(&name)
            && self.variables.iter().all(|(known, _)| *known != name)
    }

    /// An element of a literal. `None` if it is marked with `?` and has no value.
    fn element(&mut self, expr: &'a IdedExpr, is_optional: bool) -> Outcome<Option<Value>> {
        let value = self.eval(expr)?;
        if !is_optional {
            return Ok(Some(value));
        }
        let inner = as_optional(&value).ok_or_else(|| expected("an optional after `?`", &value))?;
        Ok(inner.cloned())
    }

    fn list(&mut self, list: &'a ListExpr) -> Outcome {
        let mut items = Vec::new();
        for (index, element) in list.elements.iter().enumerate() {
            items.extend(self.element(element, list.optional_indices.contains(&index))?);
        }
        self.paid(Value::List(Arc::new(items)))
    }

    fn map(&mut self, map: &'a MapExpr) -> Outcome {
        let mut entries = HashMap::new();
        for entry in &map.entries {
            let EntryExpr::MapEntry(entry) = &entry.expr else {
                return Err(unsupported().into());
            };
            let key = self.eval(&entry.key)?.try_into();
            let key: Key = key.map_err(|value| expected("a key", &value))?;
            if let Some(value) = self.element(&entry.value, entry.optional)?
                && entries.insert(key.clone(), value).is_some()
            {
                return Err(Diagnostic::new(format!("duplicate key `{key}`")).into());
            }
        }
        self.paid(map_of(entries))
    }

    fn comprehension(&mut self, comprehension: &'a ComprehensionExpr) -> Outcome {
        let items = match self.eval(&comprehension.iter_range)? {
            Value::List(items) => items,
            Value::Map(map) => {
                self.work.spend(STEP * map.map.len())?;
                Arc::new(
                    sorted_entries(&map)
                        .into_iter()
                        .map(|(key, _)| key.into())
                        .collect(),
                )
            }
            other => return Err(expected("a list or a map", &other).into()),
        };
        let start = self.eval(&comprehension.accu_init);
        let outer = self.variables.len();
        self.variables.push((&comprehension.accu_var, start));
        let outcome = self.fold(comprehension, &items, outer);
        self.variables.truncate(outer);
        outcome
    }

    fn fold(
        &mut self,
        comprehension: &'a ComprehensionExpr,
        items: &[Value],
        accumulator: usize,
    ) -> Outcome {
        for item in items {
            if !self.boolean(&comprehension.loop_cond)? {
                break;
            }
            self.variables
                .push((&comprehension.iter_var, Ok(item.clone())));
            let gathered = self.eval(&comprehension.loop_step);
            self.variables.pop();
            self.variables[accumulator].1 = gathered;
        }
        self.eval(&comprehension.result)
    }
}

pub fn expected(wanted: &str, found: &Value) -> Diagnostic {
    Diagnostic::new(format!("expected {wanted}, found {}", describe(found)))
}

fn unsupported() -> Diagnostic {
    Diagnostic::new("message literals are not supported")
}
