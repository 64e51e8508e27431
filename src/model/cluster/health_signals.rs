//! What is read only to judge a cluster's health.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Knowledge, Unknown, UnknownKind};
use crate::model::karpenter::{Controller, Event, Lease};
use crate::model::workload::Pod;

/// By `namespace/name`.
pub type Namespaced<T> = Knowledge<BTreeMap<String, Arc<T>>>;

/// Each part is known or unknown by itself.
#[derive(Clone, Debug, PartialEq)]
pub struct HealthSignals {
    /// Karpenter's Events of type `Warning`.
    pub warnings: Namespaced<Event>,
    /// Its Events that say why a pool or claim is not disrupted.
    pub blocks: Namespaced<Event>,
    pub pending_pods: Namespaced<Pod>,
    /// Every pod. They are read only around a roll.
    pub pods: Option<Namespaced<Pod>>,
    pub leases: Namespaced<Lease>,
    pub controllers: Namespaced<Controller>,
}

impl HealthSignals {
    pub fn unread() -> Self {
        let unknown = Unknown::new(UnknownKind::OutOfScope, "health was not read");
        Self {
            warnings: Err(unknown.clone()),
            blocks: Err(unknown.clone()),
            pending_pods: Err(unknown.clone()),
            pods: None,
            leases: Err(unknown.clone()),
            controllers: Err(unknown),
        }
    }

    /// The Events that could be read.
    pub fn events(&self) -> impl Iterator<Item = &Event> {
        let known = self.warnings.iter().chain(&self.blocks);
        known.flat_map(|events| events.values().map(Arc::as_ref))
    }
}
