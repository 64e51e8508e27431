//! How much of a cluster could be seen, which decides whether a finding's absence means anything.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Finding;
use crate::model::cluster::{Knowledge, Observed};

/// What a list of findings was made from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Coverage {
    Nothing,
    /// All but the parts with these names.
    AllBut(BTreeSet<String>),
}

impl Coverage {
    pub const ALL: Self = Self::AllBut(BTreeSet::new());

    /// `None` where there is no verdict at all, not even that the cluster is out of reach.
    pub fn of(observed: &Knowledge<Observed>, findings: &[Finding]) -> Option<Self> {
        let Ok(observed) = observed else {
            return (!findings.is_empty()).then_some(Self::Nothing);
        };
        let kinds = observed.kinds.iter();
        let kinds = kinds.map(|(kind, view)| (kind.kind.as_str(), view.objects.is_ok()));
        let others = [
            ("claims", observed.claims.is_ok()),
            ("nodes", observed.nodes.is_ok()),
            ("warnings", observed.health_signals.warnings.is_ok()),
            ("blocks", observed.health_signals.blocks.is_ok()),
            (
                "pods",
                observed.health_signals.pending_pods.is_ok()
                    && observed.health_signals.pods.iter().all(Result::is_ok),
            ),
            ("leases", observed.health_signals.leases.is_ok()),
            ("controllers", observed.health_signals.controllers.is_ok()),
        ];
        let unseen = kinds.chain(others).filter(|(_, seen)| !seen);
        Some(Self::AllBut(unseen.map(|(part, _)| part.into()).collect()))
    }

    /// Whether this takes in all that `earlier` did. If so, a finding that showed then and does not
    /// now is over. A permission that was always missing does not keep it open.
    pub fn covers(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (_, Self::Nothing) => true,
            (Self::Nothing, Self::AllBut(_)) => false,
            (Self::AllBut(unseen), Self::AllBut(unseen_then)) => unseen.is_subset(unseen_then),
        }
    }
}
