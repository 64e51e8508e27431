//! What a node breaks, and how to say so.

use std::collections::BTreeSet;

use super::foreign::Origin;
use super::machine::{Machine, Replacement};
use crate::decide::health::{Code, Finding, Severity};
use crate::model::humanize::{count, list};
use crate::model::karpenter::{Claim, Constraint, GroupKind, label};
use crate::repo::fleet::Guardrail;

/// Whose rule is broken.
pub enum Fault<'a> {
    /// Its pool's, by its claim.
    Own,
    /// Its pool's, by the Node alone.
    Relabelled,
    /// Its pool's, which was written with another provider's key.
    Misplaced,
    Guardrail(&'a Guardrail),
    /// That of the pool whose label it carries.
    Foreign {
        owner: &'a str,
        label: String,
        origin: Origin,
        handicap: Option<&'static str>,
    },
}

pub struct Breach<'a> {
    requirement: String,
    key: String,
    found: Option<&'a str>,
}

pub struct Violation<'a> {
    pub pool: &'a str,
    pub machine: Machine<'a>,
    pub outlook: Replacement,
    pub fault: Fault<'a>,
    pub breaches: Vec<Breach<'a>>,
}

impl<'a> Breach<'a> {
    pub fn new(machine: Machine<'a>, key: &str, requirement: String) -> Self {
        Self {
            requirement,
            key: key.into(),
            found: machine.label(key),
        }
    }

    pub fn all<'r>(
        machine: Machine<'a>,
        rules: impl Iterator<Item = (&'r str, &'r Constraint)>,
    ) -> Vec<Self> {
        let broken = rules.filter(|(key, rule)| machine.breaks(key, |found| rule.allows(found)));
        broken
            .map(|(key, rule)| Self::new(machine, key, rule.to_string()))
            .collect()
    }
}

impl<'a> Fault<'a> {
    /// The cause, and the pool where the cause does not name it. Offences that share both are one finding.
    pub fn key(&self, pool: &'a str) -> (String, &'a str) {
        match self {
            Self::Own => (pool.into(), pool),
            Self::Relabelled => (format!("{pool}:relabelled"), pool),
            Self::Misplaced => (format!("{pool}:misplaced-key"), pool),
            Self::Guardrail(guardrail) => (format!("guardrail:{}", *guardrail.name), pool),
            Self::Foreign { owner, .. } => (format!("{}+{}", pool.min(owner), pool.max(owner)), ""),
        }
    }
}

impl<'a> Violation<'a> {
    fn severity(&self) -> Severity {
        let of_rule = match &self.fault {
            Fault::Guardrail(guardrail) => guardrail.severity.unwrap_or(Severity::Error),
            Fault::Foreign {
                origin: Origin::Shared,
                ..
            } => Severity::Warning,
            _ => Severity::Error,
        };
        of_rule.max(match self.outlook {
            Replacement::Stays | Replacement::Held(_) => Severity::Error,
            Replacement::Unknown => Severity::Warning,
            Replacement::Replaced => Severity::Info,
        })
    }

    /// The pool whose promise is broken.
    fn wronged(&self) -> &'a str {
        match self.fault {
            Fault::Foreign { owner, .. } => owner,
            _ => self.pool,
        }
    }

    fn evidence(&self) -> String {
        let found = self
            .breaches
            .iter()
            .map(|Breach { key, found, .. }| match found {
                Some(value) => format!("{key}={value}"),
                None => format!("no {key}"),
            });
        let kind = self
            .machine
            .label(label::INSTANCE_TYPE)
            .map(|kind| format!(" ({kind})"));
        format!(
            "{}{} has {}",
            self.machine.name(),
            kind.unwrap_or_default(),
            list(found, 5)
        )
    }

    /// The likely cause, and what to do.
    fn explain(&self) -> (String, String) {
        let pool = self.pool;
        let (why, advice) = match (&self.fault, self.outlook) {
            (_, Replacement::Replaced) => ("Karpenter is replacing such nodes on schedule", "Nothing, unless it must go faster than the disruption budget allows."),
            (_, Replacement::Held(blocker)) => {
                return (format!("replacement is due, but {}", blocker.describe()), blocker.advice().into());
            }
            (Fault::Own, Replacement::Unknown) => ("whether Karpenter is replacing them is unknown", "Allow the reading of NodeClaims."),
            (Fault::Own, _) if self.machine.claim.is_none() => ("no NodeClaim owns the node, so Karpenter will never replace it", "Drain and remove the node, or take the pool's label off it."),
            (Fault::Own, _) => ("Karpenter has not marked the claim as drifted", "Check that Karpenter runs and that the pool is ready, or delete the NodeClaim."),
            (Fault::Relabelled, _) => ("the label was set on the Node, by hand or by `userData`, and Karpenter looks only at its claim", "Remove what sets the label, and then delete the node."),
            (Fault::Misplaced, _) => ("that key is not this provider's, so Karpenter only copies it to the node", "Write the requirement with the key that the nodes show."),
            (Fault::Guardrail(guardrail), _) => (
                "the pool's requirements do not rule that out, perhaps because a patch replaced the list or a misplaced field was dropped",
                guardrail.message.as_deref().unwrap_or("Add the guardrail's requirements to the pool, and Karpenter will replace the nodes."),
            ),
            (Fault::Foreign { owner, label, origin, handicap }, _) => {
                let when = handicap.map_or_else(
                    || format!("`{pool}` takes the pod when it ranks higher, or when `{owner}` cannot launch"),
                    |handicap| format!("`{owner}` {handicap}"),
                );
                return match origin {
                    Origin::Shared => (
                        format!("both pools set that label, and {when}"),
                        format!("If pods rely on what `{owner}` requires, give it a label of its own, or require the same in `{pool}`."),
                    ),
                    Origin::Open(requirement) => (
                        format!("`{pool}` has `{requirement}`, so it gives a node that value for any pod that selects it, and {when}"),
                        format!("Exclude `{label}` in the requirements of `{pool}`, and Karpenter will replace the nodes. See first that `{owner}` has room."),
                    ),
                    Origin::Elsewhere => (
                        format!("`{pool}` does not set that label, so it came by hand or from `userData`"),
                        format!("Remove what sets `{label}`, and move the pods that select it."),
                    ),
                };
            }
        };
        (why.into(), advice.into())
    }
}

/// The worst offence speaks for those like it.
pub fn describe(cause: &str, mut offences: Vec<Violation<'_>>) -> Option<Finding> {
    let rank = |offence: &Violation<'_>| {
        (
            offence.severity(),
            offence.wronged().to_owned(),
            offence.outlook,
        )
    };
    let worst = offences.iter().map(rank).min()?;
    offences.retain(|offence| rank(offence) == worst);
    let lead = offences.first()?;
    let breaches = offences.iter().flat_map(|offence| &offence.breaches);
    let broken: BTreeSet<_> = breaches.map(|breach| &breach.requirement).collect();
    let broken = list(
        broken.iter().map(|requirement| format!("`{requirement}`")),
        4,
    );
    let nodes = count(offences.len(), "node");
    let verb = if offences.len() == 1 {
        "breaks"
    } else {
        "break"
    };
    let what = match &lead.fault {
        Fault::Guardrail(guardrail) => format!(
            "{nodes} {verb} {broken} of the guardrail `{}`",
            *guardrail.name
        ),
        Fault::Foreign { label, .. } => format!(
            "{nodes} from the pool `{}`, with this pool's label `{label}`, {verb} {broken}",
            lead.pool
        ),
        _ => format!("{nodes} {verb} {broken}"),
    };
    let (why, advice) = lead.explain();
    let start = |offence: &Violation<'_>| {
        offence
            .machine
            .claim
            .and_then(Claim::drifted_since)
            .or(offence.machine.created())
    };
    let id = GroupKind::pool().named(lead.wronged());
    let offender = |offence: &Violation<'_>| {
        let keys = offence.breaches.iter().map(|breach| breach.key.to_string());
        Some((offence.machine.claim?.name().into(), keys.collect()))
    };
    let finding = Finding {
        offenders: offences.iter().filter_map(offender).collect(),
        ..Code::NonconformingNode.on(&id, lead.severity(), format!("{what}: {why}"))
    };
    Some(
        finding
            .because(cause)
            .since(offences.iter().filter_map(start).min())
            .quoting(offences.iter().map(Violation::evidence))
            .advising(advice),
    )
}
