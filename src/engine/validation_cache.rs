//! Validates a cluster's assignment again whenever something that it was judged on has changed.

use std::sync::Arc;

use crate::model::cluster::Observed;
use crate::model::karpenter::{Crd, LiveObject, Minor, Role};
use crate::repo::render::Desired;
use crate::repo::validate::{self, Against, Finding};

/// The assigned revision, the newest, and those between that a rollout asks about.
const MAX_KEPT: usize = 4;

/// The last validations, newest last. Most events are about nodes, and change nothing here.
#[derive(Debug, Default)]
pub struct ValidationCache(Vec<(Basis, Arc<[Finding]>)>);

#[derive(Debug)]
struct Basis {
    desired: Arc<Desired>,
    crds: Vec<Option<Arc<Crd>>>,
    /// Each object's uid and generation.
    specs: Vec<(String, i64)>,
    /// Their subnets and images change with no new generation.
    classes: Vec<Arc<LiveObject>>,
    kubernetes: Option<Minor>,
}

impl ValidationCache {
    pub fn on(&mut self, desired: &Arc<Desired>, observed: &Observed) -> Arc<[Finding]> {
        let readable = observed.kinds.values().filter(|view| view.objects.is_ok());
        let specs = observed
            .objects()
            .map(|live| (live.metadata.uid.clone(), live.metadata.generation));
        let classes = (observed.kinds.iter()).filter(|(kind, _)| kind.role() == Some(Role::Class));
        let basis = Basis {
            desired: Arc::clone(desired),
            crds: readable.map(|view| view.crd.clone().ok()).collect(),
            specs: specs.collect(),
            kubernetes: observed.kubernetes(),
            classes: classes
                .flat_map(|(_, view)| &view.objects)
                .flat_map(|objects| objects.values().cloned())
                .collect(),
        };
        if let Some((_, findings)) = self.0.iter().find(|(known, _)| known.is(&basis)) {
            return Arc::clone(findings);
        }
        let findings: Arc<[Finding]> = validate::check(desired, Against::Live(observed)).into();
        // A render that only this still holds will never be asked about again.
        let is_live = |known: &Basis| {
            Arc::strong_count(&known.desired) > 1 && !Arc::ptr_eq(&known.desired, desired)
        };
        self.0.retain(|(known, _)| is_live(known));
        self.0.drain(..(self.0.len() + 1).saturating_sub(MAX_KEPT));
        self.0.push((basis, Arc::clone(&findings)));
        findings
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
            && (&self.specs, self.kubernetes) == (&other.specs, other.kubernetes)
            && (self.classes.iter().zip(&other.classes)).all(|(a, b)| a.status == b.status)
            && addresses(self) == addresses(other)
    }
}
