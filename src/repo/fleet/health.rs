//! `health:`, which says how long is too long in a running cluster.

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::model::karpenter::parse_duration;
use crate::model::period::parse_lasting;

/// When a running cluster gets a finding. Times are written as `90s`, `5m` or `1h30m`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Health")]
pub struct HealthSettings {
    /// Lets the hub cap `limits.nodes` of a static pool whose NodeClaims churn. By default, false.
    pub churn_breaker: bool,
    /// How many of a static pool's claims must die unlaunched within `churnWindow` to be churn. By default, 10.
    #[serde(deserialize_with = "several")]
    #[schemars(range(min = 2, max = 1000))]
    pub churn_claims: usize,
    /// See `churnClaims`. By default, 5m.
    #[serde(deserialize_with = "time")]
    #[schemars(with = "String")]
    pub churn_window: SignedDuration,
    /// The share of a limit, in percent, from which a pool is near it. By default, 90.
    #[serde(deserialize_with = "percent")]
    #[schemars(range(min = 1, max = 100))]
    pub near_limit_percent: u8,
    /// How long a fault that often passes by itself may last, such as a failed launch. By default, 1m.
    #[serde(deserialize_with = "time")]
    #[schemars(with = "String")]
    pub grace: SignedDuration,
    /// How long an Event, or a claim that has gone, counts as evidence. By default, 15m.
    #[serde(deserialize_with = "time")]
    #[schemars(with = "String")]
    pub evidence_window: SignedDuration,
    /// How long Karpenter may take to judge a pool or class. By default, 2m.
    #[serde(deserialize_with = "time")]
    #[schemars(with = "String")]
    pub not_ready_after: SignedDuration,
    /// How long Karpenter's Lease may go unrenewed. By default, 2m.
    #[serde(deserialize_with = "time")]
    #[schemars(with = "String")]
    pub controller_down_after: SignedDuration,
    /// How long a pod may be unschedulable. By default, 5m.
    #[serde(deserialize_with = "time")]
    #[schemars(with = "String")]
    pub pods_pending_after: SignedDuration,
    /// How long a pod that has moved to a new node may take to be Ready. By default, 5m.
    #[serde(deserialize_with = "time")]
    #[schemars(with = "String")]
    pub pods_not_ready_after: SignedDuration,
    /// How long a machine may take to join the cluster. By default, 8m.
    #[serde(deserialize_with = "time")]
    #[schemars(with = "String")]
    pub registration_failing_after: SignedDuration,
    /// How long a static pool may be short of nodes with no claim coming or going. By default, 10m.
    #[serde(deserialize_with = "time")]
    #[schemars(with = "String")]
    pub static_pool_short_after: SignedDuration,
    /// How long a node that has joined may take to initialize. By default, 15m.
    #[serde(deserialize_with = "time")]
    #[schemars(with = "String")]
    pub not_initialized_after: SignedDuration,
    /// How long drifted nodes may wait with none of them replaced. By default, 15m.
    #[serde(deserialize_with = "time")]
    #[schemars(with = "String")]
    pub replacement_stalled_after: SignedDuration,
    /// How long a deleted node or class may take to go. By default, 15m.
    #[serde(deserialize_with = "time")]
    #[schemars(with = "String")]
    pub termination_stuck_after: SignedDuration,
    /// How long after its release a node image counts as old. By default, 90d.
    #[serde(deserialize_with = "age")]
    #[schemars(with = "String")]
    pub image_max_age: SignedDuration,
}

impl HealthSettings {
    pub const DEFAULT: Self = Self {
        churn_breaker: false,
        churn_claims: 10,
        churn_window: SignedDuration::from_mins(5),
        near_limit_percent: 90,
        grace: SignedDuration::from_mins(1),
        evidence_window: SignedDuration::from_mins(15),
        not_ready_after: SignedDuration::from_mins(2),
        controller_down_after: SignedDuration::from_mins(2),
        pods_pending_after: SignedDuration::from_mins(5),
        pods_not_ready_after: SignedDuration::from_mins(5),
        registration_failing_after: SignedDuration::from_mins(8),
        static_pool_short_after: SignedDuration::from_mins(10),
        not_initialized_after: SignedDuration::from_mins(15),
        replacement_stalled_after: SignedDuration::from_mins(15),
        termination_stuck_after: SignedDuration::from_mins(15),
        image_max_age: SignedDuration::from_hours(90 * 24),
    };
}

impl Default for HealthSettings {
    fn default() -> Self {
        Self::DEFAULT
    }
}

fn time<'de, D: Deserializer<'de>>(from: D) -> Result<SignedDuration, D::Error> {
    let time = parse_duration(&String::deserialize(from)?);
    time.and_then(|time| SignedDuration::try_from(time).ok())
        .filter(|time| time.is_positive() && time.as_hours() <= 30 * 24)
        .ok_or_else(|| {
            Error::custom("expected a time like 90s or 5m: above zero, and at most 720h")
        })
}

fn age<'de, D: Deserializer<'de>>(from: D) -> Result<SignedDuration, D::Error> {
    let age = parse_lasting(&String::deserialize(from)?).map_err(Error::custom)?;
    SignedDuration::try_from(age).map_err(Error::custom)
}

fn several<'de, D: Deserializer<'de>>(from: D) -> Result<usize, D::Error> {
    Some(usize::deserialize(from)?)
        .filter(|claims| (2..=1000).contains(claims))
        .ok_or_else(|| Error::custom("expected a number from 2 to 1000"))
}

fn percent<'de, D: Deserializer<'de>>(from: D) -> Result<u8, D::Error> {
    Some(u8::deserialize(from)?)
        .filter(|percent| (1..=100).contains(percent))
        .ok_or_else(|| Error::custom("expected a number from 1 to 100"))
}
