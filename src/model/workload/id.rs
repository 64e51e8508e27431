//! How workloads and their releases are told apart.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::spec::Metadata;

/// The labels in which controllers stamp a hash of the pod template, and the kind that owns the
/// ReplicaSet whose name ends in it.
const TEMPLATE_HASHES: [(&str, &str); 3] = [
    ("pod-template-hash", "Deployment"),
    ("rollouts-pod-template-hash", "Rollout"),
    ("controller-revision-hash", ""),
];
/// A CronJob names each Job after the minute since 1970 for which it was scheduled.
const DIGITS_OF_A_MINUTE: usize = 8;

/// A pod's top controller, or the pod itself if it has none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
pub struct WorkloadId {
    pub namespace: String,
    pub name: String,
    pub kind: String,
}

/// Stands for the pods of one workload that have the same template.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PodRevision(u32);

impl WorkloadId {
    pub(super) fn new(kind: &str, name: &str, metadata: &Metadata) -> Self {
        Self {
            namespace: metadata.namespace().into(),
            name: name.into(),
            kind: kind.into(),
        }
    }

    /// Goes by the names that controllers give, so that no ReplicaSet or Job has to be read.
    pub(super) fn of_pod(metadata: &Metadata) -> Self {
        let owners = &metadata.owner_references;
        let Some(owner) = owners.iter().find(|it| it.controller).or(owners.first()) else {
            return Self::new("Pod", &metadata.name, metadata);
        };
        let (parent, suffix) = owner.name.rsplit_once('-').unwrap_or_default();
        let is_minute = suffix.len() == DIGITS_OF_A_MINUTE && suffix.parse::<u32>().is_ok();
        let mut hashes = TEMPLATE_HASHES.iter();
        let top = match owner.kind.as_str() {
            "ReplicaSet" => hashes
                .find(|(label, _)| metadata.labels.get(label) == Some(suffix))
                .map(|(_, kind)| *kind),
            "Job" => is_minute.then_some("CronJob"),
            _ => None,
        };
        match top {
            Some(kind) => Self::new(kind, parent, metadata),
            None => Self::new(&owner.kind, &owner.name, metadata),
        }
    }

    /// A DaemonSet's pod, or a static one, goes with its node and needs no new place.
    pub fn is_bound_to_nodes(&self) -> bool {
        matches!(self.kind.as_str(), "DaemonSet" | "Node")
    }

    pub fn is_daemon_set(&self) -> bool {
        self.kind == "DaemonSet"
    }

    pub fn is_batch(&self) -> bool {
        matches!(self.kind.as_str(), "Job" | "CronJob")
    }

    /// With no name where that lasts only for one run, as for a CI runner's pods.
    pub fn lasting(&self) -> [&str; 3] {
        let is_single_run = matches!(self.kind.as_str(), "Pod" | "Job");
        [
            &self.kind,
            &self.namespace,
            if is_single_run { "" } else { &self.name },
        ]
    }

    /// Whether a person could mean it by `web`, `shop/web` or `deployment/web`.
    pub fn is_called(&self, text: &str) -> bool {
        let (scope, name) = text.split_once('/').unwrap_or((&self.namespace, text));
        name == self.name && (scope == self.namespace || scope.eq_ignore_ascii_case(&self.kind))
    }
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

impl PodRevision {
    /// Images count only where there is no template hash, since a webhook may inject another sidecar
    /// into the next pod. Rollout records store the result, so it must not change between releases.
    pub(super) fn of<'a>(
        workload: &'a WorkloadId,
        metadata: &'a Metadata,
        images: impl Iterator<Item = &'a str>,
    ) -> Self {
        let hashes = (TEMPLATE_HASHES.iter()).filter_map(|(label, _)| metadata.labels.get(label));
        let names = [&workload.kind, &workload.namespace, &workload.name].map(String::as_str);
        let has_hash = hashes.clone().next().is_some();
        let mut digest = Sha256::new();
        for part in names
            .into_iter()
            .chain(hashes)
            .chain(images.filter(|_| !has_hash))
        {
            digest.update(part);
            digest.update([0]);
        }
        let bytes = digest.finalize();
        Self(u32::from_be_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]))
    }
}
