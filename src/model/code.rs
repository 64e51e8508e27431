//! The stable names of findings, which `fleet.yaml`, the checks and the reports all speak in.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::humanize::name_of;

/// How much a finding matters.
// Sorts worst first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Error,
    Warning,
    Info,
}

/// A kind of finding.
// `docs/reference/findings.md` and `docs/reference/health.md` give each one's cause and fix. Causes sort before their consequences.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    // In the repository.
    /// A file cannot be read or rendered.
    Render,
    /// A manifest or a cluster uses a Karpenter API older than v1.
    OldApi,
    /// The object does not match its CRD.
    Schema,
    /// Karpenter would reject the pool's labels, taints, requirements or budget schedule.
    InvalidPool,
    /// No node can meet the pool's requirements and limits.
    Unsatisfiable,
    /// The object breaks one of the fleet's guardrails.
    Guardrail,
    /// The pool's NodeClass is not in Git for this cluster.
    MissingClass,
    /// A label key is misspelt, or belongs to another provider.
    UnknownLabel,
    /// A zone is malformed, or pools in one cluster require different regions.
    WrongZone,
    /// At times, no budget limits how many nodes Karpenter disrupts.
    UncappedBudget,
    /// A budget or limit stops Karpenter from ever replacing drifted nodes.
    BlockedBudget,
    /// Pods that select one pool can get another pool's nodes.
    OverlappingPools,
    /// A static pool allows too few instance types or zones.
    NarrowStaticPool,
    /// An unpinned image can replace nodes without a commit.
    FloatingImage,
    /// The user data is malformed, too large or unfinished.
    UserData,
    /// Pods cannot use the Bottlerocket class's largest disk.
    UnusedDisk,
    /// YAML reads an unquoted value differently from how it is written.
    AmbiguousValue,
    /// A key or value contains an invisible character.
    InvisibleCharacter,
    /// How many instance types meet the pool's requirements.
    InstanceTypes,
    // In a cluster.
    /// The cluster cannot be reached.
    Unreachable,
    /// No shard selects the cluster.
    NoShard,
    /// More than one shard selects the cluster.
    SeveralShards,
    /// The cluster's shard has stopped reporting.
    ShardSilent,
    /// The cluster does not serve the NodePool API.
    KarpenterMissing,
    /// The Karpenter controller is not running.
    ControllerDown,
    /// Nodes that worked are no longer Ready.
    NodesNotReady,
    /// This Kubernetes version has no image of the class's family.
    UnsupportedImageFamily,
    /// A NodeClass is not Ready, or is being deleted.
    ClassNotReady,
    /// A static pool keeps creating and deleting NodeClaims that never launch.
    ClaimChurn,
    /// The cloud provider refuses to launch the pool's NodeClaims.
    LaunchFailing,
    /// The cloud provider has no capacity for the pool's NodeClaims.
    InsufficientCapacity,
    /// Karpenter finds no instance type that meets the pool's requirements.
    NoInstanceTypes,
    /// Machines launch but do not join the cluster.
    RegistrationFailing,
    /// A node has joined the cluster but does not finish initializing.
    NodeNotInitialized,
    /// Pods that ran on older nodes fail on new ones.
    PodsFailingOnNewNodes,
    /// New nodes are drifted at launch, so replacement never ends.
    DriftedAtBirth,
    /// A running node breaks a pool's requirements or a guardrail.
    NonconformingNode,
    /// A pool has reached one of its limits.
    AtLimit,
    /// Karpenter repairs no node of a pool, because too many are unhealthy.
    NodeRepairBlocked,
    /// A deleted NodeClaim does not finish terminating.
    TerminationStuck,
    /// A NodePool is not Ready, or is being deleted.
    PoolNotReady,
    /// Karpenter rejects a NodeOverlay and ignores all of it.
    OverlayRejected,
    /// A static pool has fewer nodes than its replicas.
    StaticPoolShort,
    /// Pods have been unschedulable for too long.
    PodsPending,
    /// Something blocks Karpenter from replacing drifted nodes.
    ReplacementStalled,
    /// The cluster has no NodePool.
    NoPools,
    /// Another writer keeps changing an object back.
    WriteConflict,
    /// A freeze or other intervention could not be written.
    InterventionFailed,
    /// One of the wave's checks failed.
    CheckFailed,
    /// A pool is close to one of its limits.
    NearLimit,
    /// Karpenter is too old for the cluster's Kubernetes version.
    KarpenterTooOld,
    /// Nodes run an old image.
    OldImage,
}

impl Code {
    /// Its doc comment, with no full stop.
    pub fn headline(self) -> &'static str {
        static ALL: LazyLock<BTreeMap<String, String>> =
            LazyLock::new(|| Code::descriptions().into_iter().collect());
        ALL.get(&name_of(self))
            .map_or("", |it| it.trim_end_matches('.'))
    }

    /// Each code's name, with its doc comment.
    pub fn descriptions() -> Vec<(String, String)> {
        let schema = schemars::schema_for!(Self).to_value();
        let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
        let variants = schema["oneOf"].as_array().into_iter().flatten();
        variants
            .map(|it| (text(&it["const"]), text(&it["description"])))
            .collect()
    }

    /// Its usual severity, where `checks:` says nothing.
    pub fn severity(self) -> Severity {
        match self {
            Self::Render
            | Self::OldApi
            | Self::Schema
            | Self::InvalidPool
            | Self::Unsatisfiable
            | Self::Guardrail
            | Self::InvisibleCharacter
            | Self::Unreachable
            | Self::NoShard
            | Self::SeveralShards
            | Self::ShardSilent
            | Self::KarpenterMissing
            | Self::ControllerDown
            | Self::NodesNotReady
            | Self::UnsupportedImageFamily
            | Self::ClassNotReady
            | Self::ClaimChurn
            | Self::LaunchFailing
            | Self::InsufficientCapacity
            | Self::NoInstanceTypes
            | Self::RegistrationFailing
            | Self::NodeNotInitialized
            | Self::PodsFailingOnNewNodes
            | Self::CheckFailed
            | Self::DriftedAtBirth
            | Self::NonconformingNode
            | Self::StaticPoolShort
            | Self::PodsPending
            | Self::OverlayRejected
            | Self::PoolNotReady => Severity::Error,
            Self::MissingClass
            | Self::UnknownLabel
            | Self::WrongZone
            | Self::UncappedBudget
            | Self::BlockedBudget
            | Self::OverlappingPools
            | Self::NarrowStaticPool
            | Self::UserData
            | Self::UnusedDisk
            | Self::AmbiguousValue
            | Self::NoPools
            | Self::WriteConflict
            | Self::InterventionFailed
            | Self::AtLimit
            | Self::NodeRepairBlocked
            | Self::TerminationStuck
            | Self::ReplacementStalled
            | Self::KarpenterTooOld
            | Self::NearLimit => Severity::Warning,
            Self::FloatingImage | Self::InstanceTypes | Self::OldImage => Severity::Info,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_has_a_short_headline_in_plain_text() {
        for (name, _) in Code::descriptions() {
            let headline = serde_json::from_value::<Code>(name.into())
                .unwrap()
                .headline();
            assert!(
                (4..=12).contains(&headline.split(' ').count()) && !headline.contains('`'),
                "{headline}"
            );
        }
    }
}
