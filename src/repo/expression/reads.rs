//! Which variables an expression mentions, and which of their fields.

use kube_cel::cel::IdedExpr;
use kube_cel::cel::common::ast::{EntryExpr, Expr, LiteralValue, operators as op};

use super::Expression;

impl Expression {
    /// Each chain such as `values.limits.cpu`, as far as its keys are written out.
    pub fn reads(&self) -> Vec<Vec<String>> {
        reads(&self.0)
    }
}

fn reads(expression: &IdedExpr) -> Vec<Vec<String>> {
    if let Some(chain) = chain(expression) {
        return vec![chain];
    }
    if let Expr::Comprehension(each) = &expression.expr {
        let mut inner = reads(&each.loop_step);
        inner.retain(|chain| chain.first() != Some(&each.iter_var));
        return [reads(&each.iter_range), inner].concat();
    }
    parts(expression).into_iter().flat_map(reads).collect()
}

/// The expressions that are written directly within one.
pub fn parts(expression: &IdedExpr) -> Vec<&IdedExpr> {
    match &expression.expr {
        Expr::Select(select) => vec![&select.operand],
        Expr::Call(call) => call
            .target
            .as_deref()
            .into_iter()
            .chain(&call.args)
            .collect(),
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(map) => (map.entries.iter())
            .flat_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                EntryExpr::StructField(field) => vec![&field.value],
            })
            .collect(),
        Expr::Comprehension(each) => vec![&each.iter_range, &each.loop_step],
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Vec::new(),
    }
}

fn chain(expression: &IdedExpr) -> Option<Vec<String>> {
    let (operand, key) = match &expression.expr {
        Expr::Ident(name) => return Some(vec![name.clone()]),
        Expr::Select(select) => (&*select.operand, select.field.clone()),
        Expr::Call(call) => match (call.func_name.as_str(), &call.args[..]) {
            (op::INDEX | op::OPT_INDEX | op::OPT_SELECT, [operand, key]) => match &key.expr {
                Expr::Literal(LiteralValue::String(key)) => (operand, key.to_string()),
                _ => return None,
            },
            _ => return None,
        },
        _ => return None,
    };
    Some([chain(operand)?, vec![key]].concat())
}
