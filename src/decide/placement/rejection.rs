//! Why a pool does not fit a pod, in the terms of the pod's manifest.

use crate::model::karpenter::{Constraint, Operator, Requirements};
use crate::model::suggest::closest;

/// One letter makes another name of anything shorter.
const MIN_MISSPELT: usize = 3;

/// In the order of the checks, so a later one means that the pool came nearer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    /// The reason is about the pod, whatever the pool.
    EveryPool,
    Label,
    Taint,
    Zone,
    InstanceType,
    Size,
    /// It has no class, is not Ready, or is static with no node.
    Unavailable,
    Limits,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rejection {
    pub obstacle: Obstacle,
    pub reason: String,
}

impl Obstacle {
    pub(super) fn because(self, reason: impl Into<String>) -> Rejection {
        Rejection {
            obstacle: self,
            reason: reason.into(),
        }
    }
}

/// `team=search` where that says it all, and else the requirement as Kubernetes writes it.
pub(super) fn describe(constraint: &Constraint) -> String {
    let mut entries = constraint.entries();
    match (entries.next(), entries.next()) {
        (Some(only), None) if only.operator == Operator::In && only.values.len() == 1 => {
            format!("`{}={}`", only.key, only.values.concat())
        }
        _ => format!("`{constraint}`"),
    }
}

pub(super) fn no_pool_has<'a>(
    key: &str,
    wanted: &Constraint,
    pools: impl Iterator<Item = &'a Requirements> + Clone,
) -> String {
    let values = |key| {
        let constraints = pools.clone().filter_map(move |pool| pool.get(key));
        constraints.flat_map(|it| it.listed().unwrap_or_default())
    };
    let suggestion = wanted.listed().into_iter().flatten().find_map(|value| {
        let of_value = closest(value, values(key)).filter(|_| value.len() >= MIN_MISSPELT);
        let of_key = || {
            let labels = pools.clone().flat_map(Requirements::iter);
            let others = labels.filter(|(other, it)| *other != key && it.allows(Some(value)));
            Some((closest(key, others.map(|(other, _)| other))?, value))
        };
        let (key, value) = of_value.map(|value| (key, value)).or_else(of_key)?;
        Some(format!("; did you mean `{key}={value}`?"))
    });
    let verb = if wanted.has(Operator::In) {
        "sets"
    } else {
        "allows"
    };
    format!(
        "needs {}; no pool {verb} it{}",
        describe(wanted),
        suggestion.unwrap_or_default()
    )
}
