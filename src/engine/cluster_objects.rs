//! The objects behind one cluster's reports, for the pages that are made only when asked for.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::assign::Assignment;
use crate::io::kube::Packed;
use crate::model::cluster::Observed;
use crate::model::karpenter::{Claim, LiveObject, ObjectId};
use crate::repo::render::Desired;
use crate::report::HandEdits;

#[derive(Clone, Debug, Default)]
pub struct ClusterObjects {
    /// Pools, classes and overlays, ours or not.
    pub(super) packed: Vec<Arc<Packed>>,
    /// `None` where they cannot be read.
    pub claims: Option<Vec<Arc<Claim>>>,
    /// The Nodes that are not Ready. `None` where Nodes cannot be read.
    pub unready_nodes: Option<BTreeSet<String>>,
    /// The render that it is compared with.
    pub desired: Option<Arc<Desired>>,
    /// The one that the rollout has given it.
    pub(super) followed: Option<Arc<Desired>>,
    pub edits: HandEdits,
}

impl ClusterObjects {
    pub(super) fn new(observed: Option<&Observed>, assignment: &Assignment) -> Self {
        let claims = observed.and_then(|known| known.claims.as_ref().ok());
        Self {
            packed: Vec::new(),
            claims: claims.map(|all| all.values().cloned().collect()),
            unready_nodes: observed.and_then(|it| it.nodes.as_ref().ok()).map(|all| {
                all.iter()
                    .filter(|(_, it)| !it.is_ready())
                    .map(|(name, _)| name.clone())
                    .collect()
            }),
            desired: assignment.newest.clone(),
            followed: assignment.desired.clone(),
            edits: HandEdits::default(),
        }
    }

    /// A watch replaces an object that changes, so addresses are enough.
    pub(super) fn are_same_as(&self, packed: &[Arc<Packed>]) -> bool {
        (self.packed.iter().map(Arc::as_ptr)).eq(packed.iter().map(Arc::as_ptr))
    }

    pub fn object(&self, id: &ObjectId) -> Option<LiveObject> {
        self.packed.iter().find(|it| it.id() == id)?.unpack().ok()
    }

    pub fn objects(&self) -> impl Iterator<Item = LiveObject> {
        self.packed.iter().filter_map(|packed| packed.unpack().ok())
    }
}
