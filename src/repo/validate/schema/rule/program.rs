//! Runs a rule, and tells the object's faults from the evaluator's limits.

use kube_cel::cel::IdedExpr;
use kube_cel::cel::common::ast::Expr;
use kube_cel::cel::common::ast::operators::{LOGICAL_AND, OPT_INDEX, OPT_SELECT};
use serde_json::Value;

use super::dialect::SERVER;
use super::reads::Reads;
use super::values::to_cel;
use super::{Subject, Verdict};
use crate::model::karpenter::{Step, ValidationRule};
use crate::repo::expression::{self, Cause, Expression, Value as Cel, Work};

const SELF: &str = "self";
const OLD_SELF: &str = "oldSelf";

pub struct Program {
    expression: Expression,
    pub reads: Reads,
    /// `None` unless this is a transition rule.
    pub reads_stored: Option<Reads>,
}

impl Program {
    /// `None` also for a rule with optional values, which we do not follow as the server does.
    pub fn compile(source: &ValidationRule) -> Option<Self> {
        let expression = Expression::compile_bare(&source.rule).ok()?;
        let tree = expression.tree();
        if source.optional_old_self || has_optionals(tree) {
            return None;
        }
        Some(Self {
            reads: Reads::of(tree, SELF).unwrap_or_default(),
            reads_stored: Reads::of(tree, OLD_SELF),
            expression,
        })
    }

    pub fn is_transition(&self) -> bool {
        self.reads_stored.is_some()
    }

    pub fn judge(&self, subject: Subject) -> Verdict {
        let convert = |value| to_cel(value, Some(subject.node), self.is_transition());
        let mut variables = vec![(SELF, convert(subject.value))];
        let stored = subject.stored.filter(|_| self.is_transition());
        variables.extend(stored.map(|stored| (OLD_SELF, convert(stored))));
        let result = SERVER.evaluate(self.expression.tree(), &variables, &mut Work::default());
        let cause = match result.map_err(|failure| failure.cause) {
            Ok(Cel::Bool(true)) => return Verdict::Holds,
            Ok(Cel::Bool(false)) => None,
            Err(Some(cause)) => Some(explain(&cause)),
            _ => return Verdict::NotChecked,
        };
        let culprits = self.culprits(subject, &variables);
        Verdict::Broken { cause, culprits }
    }

    /// None, unless the whole rule is `self.all(…)`.
    fn culprits(&self, subject: Subject, variables: &[(&str, Cel)]) -> Vec<Step> {
        let Expr::Comprehension(each) = &self.expression.tree().expr else {
            return Vec::new();
        };
        let over_self = matches!(&each.iter_range.expr, Expr::Ident(name) if name == SELF);
        let is_all = matches!(&each.loop_step.expr, Expr::Call(it) if it.func_name == LOGICAL_AND);
        let fails = |item: Cel| {
            let own = [(&*each.accu_var, true.into()), (&*each.iter_var, item)];
            let variables = [variables, &own].concat();
            SERVER.evaluate(&each.loop_step, &variables, &mut Work::default()) != Ok(true.into())
        };
        match subject.value {
            _ if !over_self || !is_all || self.is_transition() => Vec::new(),
            Value::Object(fields) => (fields.keys())
                .filter(|key| fails(key.as_str().into()))
                .map(|key| Step::Key(key.clone()))
                .collect(),
            Value::Array(items) => (items.iter().enumerate())
                .filter(|(_, item)| fails(to_cel(item, subject.node.items.as_deref(), false)))
                .map(|(index, _)| Step::Index(index))
                .collect(),
            _ => Vec::new(),
        }
    }
}

fn has_optionals(tree: &IdedExpr) -> bool {
    matches!(&tree.expr, Expr::Call(call) if [OPT_INDEX, OPT_SELECT].contains(&&*call.func_name))
        || expression::parts(tree).into_iter().any(has_optionals)
}

/// The evaluator's own words can quote values.
fn explain(cause: &Cause) -> String {
    match cause {
        Cause::MissingKey(key) => format!("the rule needs `{key}`, which is missing"),
        Cause::MissingItem => "the rule needs a part that is missing".into(),
        Cause::DivisionByZero => "the rule divides by a value that is zero".into(),
        Cause::NotAnInteger => "the rule needs a whole number".into(),
    }
}
