//! The parts of a value that a rule can see. Values that agree on those get the same verdict.

use std::collections::BTreeMap;

use kube_cel::cel::common::ast::operators::IN;
use kube_cel::cel::common::ast::{Expr, IdedExpr};
use serde_json::Value;

use super::dialect::unescape;
use crate::repo::expression::parts;

/// By default, only that the value is there.
#[derive(Debug, Default)]
pub struct Reads {
    whole: bool,
    /// A map's keys, a list's length or a string.
    outline: bool,
    fields: BTreeMap<String, Reads>,
    items: Option<Box<Reads>>,
}

/// From the variable: a field's name at each step, or `None` for every item.
type Route<'a> = Vec<Option<&'a str>>;

struct Analysis<'a> {
    reads: Option<Reads>,
    /// The names in scope, innermost last, each with the part that it stands for, if it does.
    scope: Vec<(&'a str, Option<Route<'a>>)>,
}

impl Reads {
    /// `None` if the expression never mentions the variable.
    pub fn of(expression: &IdedExpr, variable: &str) -> Option<Self> {
        let mut analysis = Analysis {
            reads: None,
            scope: vec![(variable, Some(Route::new()))],
        };
        analysis.value(expression);
        analysis.reads
    }

    /// Appends those parts of `value`, so that equal bytes mean equal parts.
    pub fn write_key(&self, value: &Value, key: &mut Vec<u8>) {
        match value {
            _ if self.whole => write_value(value, key),
            Value::Object(fields) => {
                write_tag(b'{', if self.outline { fields.len() } else { 0 }, key);
                if self.outline {
                    fields.keys().for_each(|name| write_text(name, key));
                }
                for (name, reads) in &self.fields {
                    match fields.get(name) {
                        Some(field) => reads.write_key(field, key),
                        None => key.push(b'-'),
                    }
                }
            }
            Value::Array(items) if self.outline => {
                write_tag(b'[', items.len(), key);
                if let Some(reads) = &self.items {
                    items.iter().for_each(|item| reads.write_key(item, key));
                }
            }
            _ if self.outline || value.is_null() => write_value(value, key),
            _ => key.push(b'+'),
        }
    }
}

fn write_value(value: &Value, key: &mut Vec<u8>) {
    match value {
        Value::Object(fields) => {
            write_tag(b'{', fields.len(), key);
            for (name, field) in fields {
                write_text(name, key);
                write_value(field, key);
            }
        }
        Value::Array(items) => {
            write_tag(b'[', items.len(), key);
            items.iter().for_each(|item| write_value(item, key));
        }
        Value::String(text) => write_text(text, key),
        other => {
            key.push(b'=');
            write_text(&other.to_string(), key);
        }
    }
}

fn write_text(text: &str, key: &mut Vec<u8>) {
    write_tag(b'"', text.len(), key);
    key.extend_from_slice(text.as_bytes());
}

fn write_tag(tag: u8, length: usize, key: &mut Vec<u8>) {
    key.push(tag);
    key.extend_from_slice(&length.to_le_bytes());
}

impl<'a> Analysis<'a> {
    /// Notes that all of an expression's value is used.
    fn value(&mut self, expression: &'a IdedExpr) {
        if let Some(route) = self.route(expression) {
            self.at(&route).whole = true;
        }
    }

    /// Notes that an expression's keys or length are used. Gives the route to its items.
    fn outline(&mut self, expression: &'a IdedExpr) -> Option<Route<'a>> {
        let mut route = self.route(expression)?;
        self.at(&route).outline = true;
        route.push(None);
        Some(route)
    }

    /// The part that an expression stands for. If it computes something instead, notes what from.
    fn route(&mut self, expression: &'a IdedExpr) -> Option<Route<'a>> {
        match &expression.expr {
            Expr::Ident(name) => {
                let (_, route) = self.scope.iter().rfind(|(known, _)| known == name)?;
                return route.clone();
            }
            Expr::Select(select) => {
                let mut route = self.route(&select.operand)?;
                route.push(Some(&select.field));
                self.at(&route);
                return (!select.test).then_some(route);
            }
            Expr::Call(call) => self.call(&call.func_name, &parts(expression)),
            Expr::Comprehension(each) => {
                let items = self.outline(&each.iter_range);
                self.scope.push((&each.iter_var, items));
                self.value(&each.loop_step);
                self.scope.pop();
            }
            _ => parts(expression).into_iter().for_each(|it| self.value(it)),
        }
        None
    }

    fn call(&mut self, function: &str, operands: &[&'a IdedExpr]) {
        match (function, operands) {
            ("size", [container]) => drop(self.outline(container)),
            (IN, [sought, container]) => {
                self.value(sought);
                if let Some(items) = self.outline(container) {
                    self.at(&items).whole = true;
                }
            }
            _ => operands.iter().for_each(|operand| self.value(operand)),
        }
    }

    fn at(&mut self, route: &Route) -> &mut Reads {
        let root = self.reads.get_or_insert_default();
        route.iter().fold(root, |reads, step| match step {
            Some(name) => reads.fields.entry(unescape(name)).or_default(),
            None => reads.items.get_or_insert_default(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn same_key(rule: &str, values: [Value; 2]) -> bool {
        let program = kube_cel::cel::Program::compile(rule).unwrap();
        let reads = Reads::of(program.expression(), "self").unwrap();
        let [first, second] = values.map(|value| {
            let mut key = Vec::new();
            reads.write_key(&value, &mut key);
            key
        });
        first == second
    }

    #[test]
    fn values_share_a_key_unless_they_differ_in_what_the_rule_reads() {
        let base = json!({"n": 1, "map": {"a": "x"}, "list": [{"k": "x", "v": 1}], "names": ["x"]});
        for (rule, unseen, seen) in [
            ("has(self.n)", json!({"n": 2, "m": 1}), json!({"n": null})),
            ("self.n > 0", json!({"map": null}), json!({"n": 2})),
            (
                "'a' in self.map",
                json!({"map": {"a": "y"}}),
                json!({"map": {"a": null, "b": "x"}}),
            ),
            (
                "'x' in self.names",
                json!({"n": 2}),
                json!({"names": ["y"]}),
            ),
            (
                "size(self.names) == 1",
                json!({"names": ["y"]}),
                json!({"names": []}),
            ),
            (
                "self.map.a.size() == 1",
                json!({"n": 2}),
                json!({"map": {"a": "xx"}}),
            ),
            (
                "self.map.all(k, k != '')",
                json!({"map": {"a": "y"}}),
                json!({"map": {"b": "x"}}),
            ),
            (
                "self.map.all(k, self.map[k] != '')",
                json!({"n": 2}),
                json!({"map": {"a": ""}}),
            ),
            (
                "self.list.all(i, i.k != '')",
                json!({"list": [{"k": "x"}]}),
                json!({"list": [{"k": "", "v": 1}]}),
            ),
            (
                "self.list.filter(i, has(i.k))[0].v == 1",
                json!({"n": 2}),
                json!({"list": [{"k": "x", "v": 2}]}),
            ),
            (
                "[1].all(self, self > 0) && has(self.n)",
                json!({"n": 2}),
                json!({"n": null}),
            ),
            (
                "(true ? self.map : {}).a == 'x'",
                json!({"n": 2}),
                json!({"map": {"a": "y"}}),
            ),
        ] {
            let pair = |patch| {
                let mut changed = base.clone();
                json_patch::merge(&mut changed, patch);
                [base.clone(), changed]
            };
            assert!(same_key(rule, pair(&unseen)), "{rule} sees {unseen}");
            assert!(!same_key(rule, pair(&seen)), "{rule} misses {seen}");
        }
    }
}
