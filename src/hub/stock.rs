//! The objects behind one cluster's reports, for the pages that are made only when asked for.

use std::sync::Arc;

use crate::cluster::Observed;
use crate::karpenter::{Claim, LiveObject};
use crate::render::Desired;
use crate::report::HandEdits;

#[derive(Clone, Debug, Default)]
pub struct Stock {
    /// Pools, classes and overlays, ours or not.
    pub objects: Vec<Arc<LiveObject>>,
    /// `None` where they cannot be read.
    pub claims: Option<Vec<Arc<Claim>>>,
    /// The render that it is compared with.
    pub desired: Option<Arc<Desired>>,
    pub edits: HandEdits,
}

impl Stock {
    pub(super) fn new(observed: Option<&Observed>, desired: Option<Arc<Desired>>) -> Self {
        let kinds = observed.into_iter().flat_map(|known| known.kinds.values());
        let objects = kinds.flat_map(|kind| &kind.objects);
        let claims = observed.and_then(|known| known.claims.as_ref().ok());
        Self {
            objects: objects.flat_map(|all| all.values().cloned()).collect(),
            claims: claims.map(|all| all.values().cloned().collect()),
            desired,
            edits: HandEdits::default(),
        }
    }
}
