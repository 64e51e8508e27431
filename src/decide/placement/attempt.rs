//! The readings of a pod's affinity that are tried in turn.

use crate::model::karpenter::Requirements;
use crate::model::workload::{Needs, Term};

#[derive(Clone)]
pub struct Attempt {
    pub requirements: Requirements,
    /// Whether `PreferNoSchedule` taints are passed over.
    pub ignores_soft_taints: bool,
}

impl Attempt {
    /// Karpenter takes the heaviest preference as a requirement. It gives up each required term but
    /// the last, then each preference, and then soft taints. So only the last term is ever tried alone.
    pub fn of_karpenter(needs: &Needs) -> Vec<Self> {
        let (heaviest, last) = (needs.preferred.first(), needs.required.last());
        let earlier = needs
            .required
            .iter()
            .take(needs.required.len().saturating_sub(1));
        let preferences = needs.preferred.iter().map(Some).chain([None]);
        let strict = (earlier.map(|term| [Some(term), heaviest]))
            .chain(preferences.map(|preference| [last, preference]))
            .map(|terms| Self::new(needs, terms, false));
        strict
            .chain([Self::new(needs, [last, None], true)])
            .collect()
    }

    /// To bind a pod to a node that exists, any one term is enough.
    pub fn of_scheduler(needs: &Needs) -> Vec<Self> {
        let terms = needs.required.iter().map(Some);
        let terms = terms.chain(needs.required.is_empty().then_some(None));
        terms
            .map(|term| Self::new(needs, [term, None], true))
            .collect()
    }

    fn new(needs: &Needs, terms: [Option<&Term>; 2], ignores_soft_taints: bool) -> Self {
        let entries = needs
            .selector
            .iter()
            .chain(terms.into_iter().flatten().flatten());
        Self {
            requirements: entries.cloned().collect(),
            ignores_soft_taints,
        }
    }
}
