//! The organisation's own rules.

use super::{Code, Problem, Subject};
use crate::model::karpenter::{FieldPath, PoolSpec, Requirement, Step, proves};
use crate::repo::expression::{self, Scope, Value};
use crate::repo::fleet::{Guardrail, Rule};
use crate::repo::render::Desired;

/// The guardrails of one cluster.
pub struct Guardrails<'a> {
    desired: &'a Desired,
    /// Made when a rule first needs it.
    scope: Option<Scope>,
}

impl<'a> Guardrails<'a> {
    pub fn of(desired: &'a Desired) -> Self {
        Self {
            desired,
            scope: None,
        }
    }

    pub fn check(&mut self, manifest: &Subject<'_>) -> Vec<Problem> {
        let desired = self.desired;
        let mut problems = Vec::new();
        let guardrails = desired.fleet.guardrails.iter();
        for guardrail in
            guardrails.filter(|guardrail| guardrail.covers(&desired.cluster, &manifest.id))
        {
            let requires = guardrail.requires.iter().filter(|_| manifest.id.is_pool());
            let mut breaches: Vec<_> = requires
                .filter_map(|required| self.unproved(manifest, required))
                .collect();
            breaches.extend(
                guardrail
                    .rule
                    .as_ref()
                    .and_then(|rule| self.broken(manifest, rule)),
            );
            problems.extend(
                breaches
                    .into_iter()
                    .map(|breach| problem(guardrail, breach)),
            );
        }
        problems
    }

    fn unproved(&self, pool: &Subject<'_>, required: &Requirement) -> Option<(FieldPath, String)> {
        let catalog = self.desired.catalogs().instance_types();
        let why = proves(PoolSpec(pool.spec()), required, catalog).err()?;
        let requirements = FieldPath::of(&["spec", "template", "spec", "requirements"]);
        let path = requirements.then(Step::Entry(required.key.clone()));
        Some((path, format!("it requires {required}, but {why}")))
    }

    /// A rule that gives no verdict has not passed.
    fn broken(&mut self, manifest: &Subject<'_>, rule: &Rule) -> Option<(FieldPath, String)> {
        let scope = self.scope.get_or_insert_with(|| self.desired.scope());
        scope.set("object", Some(expression::from_node(&manifest.tree())));
        let verdict = match rule.expression.evaluate(scope) {
            Ok(Value::Bool(true)) => return None,
            Ok(Value::Bool(false)) => "is false".into(),
            Ok(_) => "gives neither true nor false".into(),
            // The cause can quote a value that the rule read.
            Err(_) if rule.source.contains("userData") => "cannot be evaluated".into(),
            Err(error) => format!("cannot be evaluated: {error}"),
        };
        Some((
            FieldPath::of(&["metadata", "name"]),
            format!("`{}` {verdict}", rule.source),
        ))
    }
}

fn problem(guardrail: &Guardrail, (path, breach): (FieldPath, String)) -> Problem {
    let name = &*guardrail.name;
    let message = match &guardrail.message {
        Some(message) => format!("breaks guardrail `{name}`, {message}: {breach}"),
        None => format!("breaks guardrail `{name}`: {breach}"),
    };
    let severity = guardrail.severity.unwrap_or(Code::Guardrail.severity());
    let help = format!("the guardrail is at {}", guardrail.name.location());
    Code::Guardrail
        .at(path, message)
        .with_severity(severity)
        .with_help(help)
}
