//! The stable names of findings, which `fleet.yaml`, the checks and the reports all speak in.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    Render,
    OldApi,
    Schema,
    InvalidPool,
    Unsatisfiable,
    Guardrail,
    MissingClass,
    UnknownLabel,
    WrongZone,
    UncappedBudget,
    BlockedBudget,
    OverlappingPools,
    NarrowStaticPool,
    FloatingImage,
    UserData,
    UnusedDisk,
    AmbiguousValue,
    InvisibleCharacter,
    InstanceTypes,
    // In a cluster.
    Unreachable,
    KarpenterMissing,
    ControllerDown,
    ClassNotReady,
    ClaimChurn,
    LaunchFailing,
    InsufficientCapacity,
    NoInstanceTypes,
    RegistrationFailing,
    NodeNotInitialized,
    DriftedAtBirth,
    NonconformingNode,
    AtLimit,
    TerminationStuck,
    PoolNotReady,
    OverlayRejected,
    StaticPoolShort,
    PodsPending,
    ReplacementStalled,
    NoPools,
    WriteConflict,
    InterventionFailed,
    NearLimit,
}

impl Code {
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
            | Self::KarpenterMissing
            | Self::ControllerDown
            | Self::ClassNotReady
            | Self::ClaimChurn
            | Self::LaunchFailing
            | Self::InsufficientCapacity
            | Self::NoInstanceTypes
            | Self::RegistrationFailing
            | Self::NodeNotInitialized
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
            | Self::TerminationStuck
            | Self::ReplacementStalled
            | Self::NearLimit => Severity::Warning,
            Self::FloatingImage | Self::InstanceTypes => Severity::Info,
        }
    }
}
