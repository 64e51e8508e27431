//! Validates a cluster's assignment again whenever something that it was judged on has changed.

use std::sync::Arc;

use crate::cluster::Observed;
use crate::karpenter::Crd;
use crate::render::Desired;
use crate::validate::{self, Against, Finding};

/// The last validation. Most events are about nodes, and change nothing here.
#[derive(Debug, Default)]
pub struct Verdicts {
    basis: Option<Basis>,
    findings: Arc<[Finding]>,
}

#[derive(Debug)]
struct Basis {
    desired: Arc<Desired>,
    crds: Vec<Option<Arc<Crd>>>,
    /// Each object's uid and generation.
    specs: Vec<(String, i64)>,
}

impl Verdicts {
    pub fn on(&mut self, desired: &Arc<Desired>, observed: &Observed) -> Arc<[Finding]> {
        let readable = observed.kinds.values().filter(|view| view.objects.is_ok());
        let specs = observed
            .objects()
            .map(|live| (live.metadata.uid.clone(), live.metadata.generation));
        let basis = Basis {
            desired: Arc::clone(desired),
            crds: readable.map(|view| view.crd.clone().ok()).collect(),
            specs: specs.collect(),
        };
        if self.basis.as_ref().is_none_or(|last| !last.is(&basis)) {
            self.findings = validate::check(desired, Against::Live(observed)).into();
            self.basis = Some(basis);
        }
        Arc::clone(&self.findings)
    }
}

impl Basis {
    /// Equal CRDs share one allocation, so addresses are enough.
    fn is(&self, other: &Self) -> bool {
        let addresses = |basis: &Self| -> Vec<_> {
            basis
                .crds
                .iter()
                .map(|crd| crd.as_ref().map(Arc::as_ptr))
                .collect()
        };
        Arc::ptr_eq(&self.desired, &other.desired)
            && self.specs == other.specs
            && addresses(self) == addresses(other)
    }
}
