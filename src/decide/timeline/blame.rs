//! Why a node goes, and whether a commit is the cause.
//!
//! Each answer is taken when its sign first shows, since later writes change the objects' marks.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Look;
use super::event::Reason;
use crate::decide::plan::last_revision;
use crate::model::cluster::{FIELD_MANAGER, Observed};
use crate::model::intervention::is_retiring;
use crate::model::karpenter::{Claim, GroupKind, LiveObject, ObjectId, PoolSpec, parse_duration};

/// Karpenter looks at every claim each five minutes, so what a write causes shows within this.
const REACH_OF_A_WRITE: SignedDuration = SignedDuration::from_mins(10);
/// Between the API server's clock and Karpenter's.
const SKEW: SignedDuration = SignedDuration::from_secs(2);
/// Karpenter's own.
const REGISTRATION_TIMEOUT: SignedDuration = SignedDuration::from_mins(15);

/// The Events with which the AWS provider gives up a machine that the cloud takes back.
const INTERRUPTIONS: [&str; 6] = [
    "CapacityReservationInstanceInterrupted",
    "InstanceStopping",
    "InstanceTerminating",
    "InstanceUnhealthy",
    "SpotInterrupted",
    "TerminatingOnInterruption",
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Blame {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drift: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
}

impl Blame {
    pub fn note_drift(&mut self, claim: &Claim, look: Look<'_>, not_from_git: &BTreeSet<ObjectId>) {
        let drift = claim.drift_reason();
        if self.reason.is_some() || drift == self.drift.as_deref() {
            return;
        }
        self.drift = drift.map(Into::into);
        self.revision = drift.and_then(|drift| {
            let observed = look.observed?;
            let pool = pool_of(claim, observed)?;
            if is_retiring(pool) {
                return Some(look.revision?.id.clone());
            }
            let culprit = match drift {
                "NodePoolDrifted" | "RequirementsDrifted" => pool,
                "InstanceTypeNotFound" => return None,
                _ => observed.get(&PoolSpec(&pool.spec).class()?)?,
            };
            let since = claim
                .status
                .conditions
                .get("Drifted")?
                .last_transition_time
                .get();
            commit_behind(culprit, claim, since?, not_from_git)
        });
    }

    pub fn note_deletion(
        &mut self,
        claim: &Claim,
        look: Look<'_>,
        not_from_git: &BTreeSet<ObjectId>,
    ) {
        // The Event comes by another watch, and may come later.
        let is_open = matches!(self.reason, None | Some(Reason::Deleted));
        if is_open
            && look
                .events_on(claim)
                .any(|event| INTERRUPTIONS.contains(&event.reason.as_str()))
        {
            (self.reason, self.revision) = (Some(Reason::Interrupted), None);
        }
        if self.reason.is_some() {
            return;
        }
        let deleted = claim.metadata.deletion_timestamp.get().unwrap_or(look.now);
        let reason = reason(claim, look.observed, deleted);
        let pool = look.observed.and_then(|observed| pool_of(claim, observed));
        self.reason = Some(reason);
        self.revision = match reason {
            Reason::Drifted => self.revision.take(),
            Reason::PoolRetired => self
                .revision
                .take()
                .or(look.revision.map(|at| at.id.clone())),
            Reason::ScaledDown => {
                pool.and_then(|pool| commit_behind(pool, claim, deleted, not_from_git))
            }
            _ => None,
        };
    }
}

fn reason(claim: &Claim, observed: Option<&Observed>, deleted: Timestamp) -> Reason {
    let conditions = &claim.status.conditions;
    let pool = observed.and_then(|observed| pool_of(claim, observed));
    let age =
        (claim.metadata.creation_timestamp.get()).map(|born| deleted.duration_since(born) + SKEW);
    let is_older = |limit| age.is_some_and(|age| age >= limit);
    let lifetime = claim.spec.expire_after.as_deref().and_then(parse_duration);
    let lifetime = lifetime.and_then(|lifetime| SignedDuration::try_from(lifetime).ok());
    let chosen = conditions.get("DisruptionReason");
    match chosen.map(|chosen| chosen.reason.as_str()) {
        _ if pool.is_some_and(is_retiring) => Reason::PoolRetired,
        Some("Drifted") => Reason::Drifted,
        Some("Empty") => Reason::Empty,
        Some("Underutilized") => Reason::Underutilized,
        _ if observed.is_some_and(|observed| has_lost_its_pool(claim, observed)) => {
            Reason::PoolDeleted
        }
        _ if lifetime.is_some_and(is_older) => Reason::Expired,
        _ if !conditions.is_true("Registered") && is_older(REGISTRATION_TIMEOUT) => {
            Reason::NeverRegistered
        }
        // Before 1.2, Karpenter does not say why it chose a claim.
        _ if claim.is_drifted() => Reason::Drifted,
        _ if observed.is_some_and(|observed| is_surplus(claim, observed, deleted)) => {
            Reason::ScaledDown
        }
        _ => Reason::Deleted,
    }
}

/// The commit that we wrote to an object shortly before something befell one of its claims.
fn commit_behind(
    object: &LiveObject,
    claim: &Claim,
    time: Timestamp,
    not_from_git: &BTreeSet<ObjectId>,
) -> Option<String> {
    let written = object.spec_written()?;
    let writers = object.metadata.managed_fields.iter();
    let mut last = writers
        .filter(|entry| entry.time == Some(written) && entry.fields_v1.get("f:spec").is_some());
    let by_us =
        last.any(|entry| entry.manager == FIELD_MANAGER) && !not_from_git.contains(&object.id());
    let in_reach = (-SKEW..=REACH_OF_A_WRITE).contains(&time.duration_since(written));
    let was_there = claim.metadata.creation_timestamp.get()? <= written;
    let revision = last_revision(object).filter(|_| by_us && in_reach && was_there);
    revision.map(Into::into)
}

fn pool_of<'a>(claim: &Claim, observed: &'a Observed) -> Option<&'a LiveObject> {
    observed.get(&GroupKind::pool().named(claim.pool()?))
}

fn has_lost_its_pool(claim: &Claim, observed: &Observed) -> bool {
    let pools = observed.kinds.get(&GroupKind::pool());
    let would_show = claim.pool().is_some() && pools.is_some_and(|view| view.objects.is_ok());
    would_show && pool_of(claim, observed).is_none_or(LiveObject::is_deleting)
}

/// Whether a static pool has its replicas without this claim, and without one made to replace it.
fn is_surplus(claim: &Claim, observed: &Observed, deleted: Timestamp) -> bool {
    let replicas = pool_of(claim, observed).and_then(|pool| PoolSpec(&pool.spec).replicas());
    let others = claim
        .pool()
        .and_then(|pool| observed.running_claims_of(pool).ok());
    let stays = |other: &&Claim| {
        other.metadata.name != claim.metadata.name
            && other.metadata.creation_timestamp.get() < Some(deleted)
    };
    (replicas.zip(others))
        .is_some_and(|(replicas, others)| others.filter(stays).count() >= replicas)
}
