//! What is read only to judge a cluster's health. The server filters each of these, so that a large
//! cluster sends little.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;

use super::collection::Collection;
use super::{Connection, Knowledge, Unknown, UnknownKind};
use crate::karpenter::{Controller, Event, Lease, PendingPod};

/// By `namespace/name`.
type Namespaced<T> = Knowledge<BTreeMap<String, Arc<T>>>;

/// Each part is known or unknown by itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Symptoms {
    /// Karpenter's Events of type `Warning`.
    pub warnings: Namespaced<Event>,
    /// Its Events that say why a pool or claim is not disrupted.
    pub blocks: Namespaced<Event>,
    pub pending_pods: Namespaced<PendingPod>,
    pub leases: Namespaced<Lease>,
    pub controllers: Namespaced<Controller>,
}

impl Symptoms {
    pub fn unread() -> Self {
        let unknown = Unknown::new(UnknownKind::OutOfScope, "health was not read");
        Self {
            warnings: Err(unknown.clone()),
            blocks: Err(unknown.clone()),
            pending_pods: Err(unknown.clone()),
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

/// Known only if each part is.
pub(super) fn merged<T>(parts: impl IntoIterator<Item = Namespaced<T>>) -> Namespaced<T> {
    parts
        .into_iter()
        .try_fold(BTreeMap::new(), |mut all, part| {
            all.append(&mut part?);
            Ok(all)
        })
}

impl Collection {
    /// One for each source, since a field selector cannot say "or".
    pub(super) fn warnings() -> [Self; 2] {
        Event::SOURCES.map(|source| Self::events(&format!("source={source},type=Warning")))
    }

    /// Only Karpenter gives this reason, under any name. A Node's only repeat its claim's.
    pub(super) fn blocks() -> Self {
        let reason = Event::BLOCKED;
        Self::events(&format!("reason={reason},involvedObject.kind!=Node"))
    }

    fn events(fields: &str) -> Self {
        Self::built_in("/api/v1", "events").with_fields(fields)
    }

    pub(super) fn pending_pods() -> Self {
        Self::built_in("/api/v1", "pods").with_fields("status.phase=Pending,spec.nodeName=")
    }

    /// In whichever namespace. RBAC can grant this much by `resourceNames`.
    pub(super) fn leases() -> Self {
        Self::built_in("/apis/coordination.k8s.io/v1", "leases")
            .with_fields(&format!("metadata.name={}", Lease::NAME))
    }

    pub(super) fn controllers() -> Self {
        Self::built_in("/apis/apps/v1", "deployments").with_labels(Controller::SELECTOR)
    }
}

impl Connection {
    pub(super) async fn read_symptoms(&self) -> Symptoms {
        let (warnings, blocks, pending_pods, leases, controllers) = tokio::join!(
            join_all(Collection::warnings().map(|source| self.read_all(source))),
            self.read_all(Collection::blocks()),
            self.read_all(Collection::pending_pods()),
            self.read_all(Collection::leases()),
            self.read_all(Collection::controllers()),
        );
        Symptoms {
            warnings: merged(warnings),
            blocks,
            pending_pods,
            leases,
            controllers,
        }
    }
}
