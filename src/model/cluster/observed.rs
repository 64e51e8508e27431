//! What we know of one cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::HealthSignals;
use crate::model::karpenter::{
    Catalog, Claim, Crd, GroupKind, LiveObject, Node, Schema, Text, is_old_version,
};
use crate::model::workload::Workloads;

/// Something is either known or unknown with a cause. Unknown is never the same as empty.
pub type Knowledge<T> = Result<T, Unknown>;

/// Why something could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Unknown {
    pub kind: UnknownKind,
    /// For people: what failed, and what to check.
    pub cause: String,
    /// When it was last known, if it ever was.
    pub last_seen: Option<Timestamp>,
}

/// The sort of cause, for code to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnknownKind {
    /// The kubeconfig does not say how to reach the cluster.
    Configuration,
    /// No connection, no trusted one, or no answer.
    Unreachable,
    /// Its agent is not connected.
    NoAgent,
    /// It is reached through an agent, and this is no hub.
    NeedsHub,
    /// The server refused the credential, or none could be had.
    CredentialRefused,
    /// The user lacks a permission.
    Forbidden,
    /// The cluster serves no NodePools.
    KarpenterMissing,
    /// Nothing failed: nobody asked for it.
    OutOfScope,
    Other,
}

impl Unknown {
    /// Something that was never known.
    pub fn new(kind: UnknownKind, cause: impl Into<String>) -> Self {
        Self {
            kind,
            cause: cause.into(),
            last_seen: None,
        }
    }
}

/// Where a cluster serves a kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiKind {
    pub kind: GroupKind,
    /// The version that we read: the server's preferred one.
    pub version: String,
    pub plural: String,
}

/// One kind that we deliver, in one cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct KindView {
    pub api: ApiKind,
    pub crd: Knowledge<Arc<Crd>>,
    /// By name.
    pub objects: Knowledge<BTreeMap<String, Arc<LiveObject>>>,
}

impl KindView {
    /// That of the version that we read, if the CRD could be read.
    pub fn schema(&self) -> Option<&Schema> {
        self.crd.as_ref().ok()?.schema(&self.api.version)
    }
}

/// A cluster that answered and serves NodePools. One that did not is an [`Unknown`] as a whole.
#[derive(Clone, Debug, PartialEq)]
pub struct Observed {
    /// The pool, class and overlay kinds that its discovery offers.
    pub kinds: BTreeMap<GroupKind, KindView>,
    /// By name.
    pub claims: Knowledge<BTreeMap<String, Arc<Claim>>>,
    /// By name.
    pub nodes: Knowledge<BTreeMap<String, Arc<Node>>>,
    pub health_signals: HealthSignals,
    /// They are read only when a plan needs them.
    pub workloads: Option<Knowledge<Arc<Workloads>>>,
    /// The control plane's, as in `v1.34.3-eks-3025e55`.
    pub kubernetes_version: Option<Text>,
    /// What its Karpenter has published, if that has been read.
    pub catalog: Option<Catalog>,
}

impl ApiKind {
    /// Whether this is a version that we read and never write.
    pub fn is_old(&self) -> bool {
        is_old_version(&format!("{}/{}", self.kind.group, self.version))
    }
}

/// One sentence for all that could not be read.
pub fn describe_unknown<'a>(unknown: impl IntoIterator<Item = &'a Unknown>) -> Option<String> {
    let describe = |unknown: &Unknown| match unknown.last_seen {
        Some(time) => format!("{unknown} (last seen {time:.0})"),
        None => unknown.to_string(),
    };
    let causes: Vec<_> = unknown.into_iter().map(describe).collect();
    (!causes.is_empty()).then(|| causes.join("; "))
}
