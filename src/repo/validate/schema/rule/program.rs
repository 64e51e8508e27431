//! A rule's syntax tree, adjusted so that the interpreter gives the server's results.

use std::panic::catch_unwind;

use kube_cel::cel::common::ast::operators::{
    LOGICAL_AND, LOGICAL_NOT, LOGICAL_OR, NOT_STRICTLY_FALSE,
};
use kube_cel::cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, IdedExpr};

use super::reads::Reads;
use crate::model::karpenter::ValidationRule;

pub const SELF: &str = "self";
pub const OLD_SELF: &str = "oldSelf";

/// How a rule spells what cannot be part of a name in CEL.
const ESCAPES: [(&str, &str); 4] = [
    ("__dash__", "-"),
    ("__dot__", "."),
    ("__slash__", "/"),
    ("__underscores__", "__"),
];

/// As functions these hide an error in their first argument, and as methods they pass it on.
const ALSO_METHODS: [&str; 6] = ["double", "int", "matches", "size", "string", "uint"];

pub struct Program {
    pub expression: IdedExpr,
    pub reads: Reads,
    /// `None` unless this is a transition rule.
    pub reads_stored: Option<Reads>,
}

impl Program {
    /// `None` for a rule that uses optional values or builds a message: the interpreter gets the
    /// first wrong, and panics on the second.
    pub fn compile(source: &ValidationRule) -> Option<Self> {
        // The parser is generated code, which can panic on what it does not expect.
        let parsed = catch_unwind(|| {
            let program = kube_cel::cel::Program::compile(&source.rule).ok()?;
            Some(program.expression().clone())
        });
        let mut expression = parsed.ok()??;
        let mut supported = !source.optional_old_self;
        rewrite(&mut expression, &mut |expr| match expr {
            Expr::Select(select) => select.field = unescape(&select.field),
            Expr::Call(call)
                if call.target.is_none() && ALSO_METHODS.contains(&&*call.func_name) =>
            {
                call.target = (!call.args.is_empty()).then(|| call.args.remove(0).into());
            }
            Expr::Struct(_) | Expr::Unspecified => supported = false,
            _ => {}
        });
        supported.then(|| Self {
            reads: Reads::of(&expression, SELF).unwrap_or_default(),
            reads_stored: Reads::of(&expression, OLD_SELF),
            expression,
        })
    }

    pub fn is_transition(&self) -> bool {
        self.reads_stored.is_some()
    }

    /// The loop, if the whole rule is `self.all(…)`.
    pub fn for_all(&self) -> Option<&ComprehensionExpr> {
        let Expr::Comprehension(each) = &self.expression.expr else {
            return None;
        };
        let over_self = matches!(&each.iter_range.expr, Expr::Ident(name) if name == SELF);
        (over_self && joined_by(each) == Some(LOGICAL_AND)).then_some(each)
    }

    /// In CEL one item can decide `all` or `exists` though another has an error, but the
    /// interpreter stops at the error. This runs each such loop once more, passing over errors.
    pub fn past_errors(&self) -> IdedExpr {
        let mut expression = self.expression.clone();
        rewrite(&mut expression, &mut |expr| {
            let Expr::Comprehension(strict) = expr else {
                return;
            };
            let not = |operand| call(LOGICAL_NOT, [operand]);
            let or_true = |operand| call(NOT_STRICTLY_FALSE, [operand]);
            let step = strict.loop_step.expr.clone();
            let (operator, step) = match joined_by(strict) {
                Some(LOGICAL_AND) => (LOGICAL_AND, or_true(step)),
                Some(LOGICAL_OR) => (LOGICAL_OR, not(or_true(not(step)))),
                _ => return,
            };
            let mut lenient = strict.clone();
            lenient.loop_step.expr = step;
            *expr = call(operator, [Expr::Comprehension(lenient), expr.clone()]);
        });
        expression
    }
}

/// The operator that adds an item's result to the loop's.
fn joined_by(each: &ComprehensionExpr) -> Option<&str> {
    match &each.loop_step.expr {
        Expr::Call(step) => Some(&step.func_name),
        _ => None,
    }
}

fn call<const N: usize>(function: &str, args: [Expr; N]) -> Expr {
    Expr::Call(CallExpr {
        func_name: function.into(),
        target: None,
        args: args.map(|expr| IdedExpr { id: 0, expr }).into(),
    })
}

fn unescape(field: &str) -> String {
    let keyword = field
        .strip_prefix("__")
        .and_then(|rest| rest.strip_suffix("__"));
    let replace = |text: String, (from, to): (&str, &str)| text.replace(from, to);
    match keyword {
        Some(word) if !word.contains('_') => word.into(),
        _ => ESCAPES.into_iter().fold(field.into(), replace),
    }
}

/// Applies `change` to every part of an expression, the innermost first.
fn rewrite(expression: &mut IdedExpr, change: &mut impl FnMut(&mut Expr)) {
    let parts: Vec<&mut IdedExpr> = match &mut expression.expr {
        Expr::Call(call) => (call.target.as_deref_mut().into_iter())
            .chain(&mut call.args)
            .collect(),
        Expr::Comprehension(each) => vec![&mut each.iter_range, &mut each.loop_step],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => (map.entries.iter_mut())
            .flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            })
            .collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Vec::new(),
    };
    for part in parts {
        rewrite(part, change);
    }
    change(&mut expression.expr);
}
