//! `guardrails:`, the organisation's own rules.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::pattern::KindName;
use super::{Cluster, Selector};
use crate::model::code::Severity;
use crate::model::karpenter::{GroupKind, ObjectId, Operator, Requirement};
use crate::repo::expression::Expression;
use crate::repo::yaml::{Diagnostic, Located};

/// A rule that every rendered object must meet.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Guardrail {
    /// Shown in its findings.
    pub name: Located<String>,
    /// The clusters that it is for. By default, all.
    #[serde(default)]
    clusters: Selector,
    /// The kind that `rule` is for. By default, every kind.
    kind: Option<KindName>,
    /// No node that a pool can launch may break these.
    #[serde(default)]
    pub requires: Vec<Located<Requirement>>,
    /// CEL over `object`, `cluster` and `values`, which must give true.
    pub rule: Option<Located<Rule>>,
    /// What to tell whoever breaks it.
    pub message: Option<String>,
    /// By default, `error`.
    pub severity: Option<Severity>,
}

/// A compiled CEL rule.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, with = "String")]
pub struct Rule {
    pub source: String,
    pub expression: Arc<Expression>,
}

impl TryFrom<String> for Rule {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        let expression = Expression::compile_bare(&source).map_err(|error| error.to_string())?;
        Ok(Self {
            source: source.split_whitespace().collect::<Vec<_>>().join(" "),
            expression: Arc::new(expression),
        })
    }
}

impl Guardrail {
    pub fn covers(&self, cluster: &Cluster, id: &ObjectId) -> bool {
        self.clusters.matches(cluster) && self.kind.iter().all(|kind| kind.matches(id))
    }

    /// A slip in its selector would turn it off unseen.
    pub fn idle(&self, clusters: &[Cluster]) -> Option<Diagnostic> {
        let idle = !clusters
            .iter()
            .any(|cluster| self.clusters.matches(cluster));
        idle.then(|| {
            let note = self
                .name
                .error(format!("guardrail `{}` is for no cluster", *self.name));
            note.with_help("compare its `clusters` with their labels")
        })
    }

    /// Refuses a guardrail that could never fail, or never pass.
    pub(super) fn check(&self) -> Result<(), Diagnostic> {
        if self.requires.is_empty() && self.rule.is_none() {
            return Err(self.name.error("a guardrail needs `requires` or `rule`"));
        }
        let any_pool = GroupKind::pool().named("");
        if !self.requires.is_empty() && self.kind.iter().any(|kind| !kind.matches(&any_pool)) {
            return Err(self
                .name
                .error("`requires` is about pools, so `kind` can only be NodePool"));
        }
        self.requires.iter().try_for_each(|required| {
            let needs = match required.operator {
                _ if required.min_values.is_some() => {
                    Some("no `minValues`, which says nothing of any one node")
                }
                Operator::In | Operator::NotIn => {
                    required.values.is_empty().then_some("at least one value")
                }
                Operator::Exists | Operator::DoesNotExist => {
                    (!required.values.is_empty()).then_some("no values")
                }
                _ => (required.range().is_none() || required.values.len() > 1)
                    .then_some("one whole number, in quotes"),
            };
            needs.map_or(Ok(()), |needs| {
                Err(required.error(format!("this requirement takes {needs}")))
            })
        })
    }
}
