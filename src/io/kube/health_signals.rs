//! Reads a cluster's [`HealthSignals`]. The server filters each part, so that a large cluster sends little.

use std::collections::BTreeMap;

use futures::future::join_all;

use super::Connection;
use super::collection::Collection;
use crate::model::cluster::{HealthSignals, Namespaced};
use crate::model::karpenter::{Controller, Event, Lease};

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
    pub(super) async fn read_health_signals(&self) -> HealthSignals {
        let (warnings, blocks, pending_pods, leases, controllers) = tokio::join!(
            join_all(Collection::warnings().map(|source| self.read_all(source))),
            self.read_all(Collection::blocks()),
            self.read_all(Collection::pending_pods()),
            self.read_all(Collection::leases()),
            self.read_all(Collection::controllers()),
        );
        HealthSignals {
            warnings: merged(warnings),
            blocks,
            pending_pods,
            pods: None,
            leases,
            controllers,
        }
    }
}
