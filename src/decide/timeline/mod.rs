//! What has happened, worked out from how things were and how they are.
//!
//! Each cluster has a [`Checkpoint`] of what the timeline already says. A look at the cluster is compared
//! with that, never with the look before, so a restart or a spell of not knowing changes nothing.

mod blame;
mod drift;
mod event;
mod findings;
mod nodes;
mod objects;
mod record;
mod sentence;
mod software;
mod unlaunched;

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::decide::drift::{ClusterDrift, FieldReport, UserData};
use crate::decide::health::{Coverage, Finding};
use crate::decide::plan::{Change, Field, InterventionWrite, Next, Phase};
use crate::decide::rollout::{EventKind, RolloutEvent};
use crate::model::audit::Bypass;
use crate::model::cluster::Observed;
use crate::model::karpenter::{self, Claim, ObjectId};
use crate::model::snapshot::Revision;
use event::FieldChange;
pub use event::{Entry, Event};
pub use record::Record;

/// One look at a cluster.
#[derive(Clone, Copy, Debug)]
pub struct Look<'a> {
    pub observed: Option<&'a Observed>,
    /// The claims that have gone since the last look.
    pub deleted: &'a [Arc<Claim>],
    pub findings: &'a [Finding],
    pub sight: Option<&'a Coverage>,
    pub drift: &'a ClusterDrift,
    pub karpenter_version: Option<&'a str>,
    /// The revision that the cluster follows.
    pub revision: Option<&'a Revision>,
    pub now: Timestamp,
}

impl<'a> Look<'a> {
    /// Karpenter's Events about a claim.
    fn events_on(self, claim: &'a Claim) -> impl Iterator<Item = &'a karpenter::Event> {
        let events = self
            .observed
            .into_iter()
            .flat_map(|all| all.health_signals.events());
        events.filter(|event| event.about.kind == "NodeClaim" && event.about.name == claim.name())
    }
}

/// What the timeline says of one cluster so far. It outlives a restart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    findings: findings::Open,
    drift: drift::Open,
    software: software::Software,
    nodes: nodes::Nodes,
    objects: objects::Objects,
    /// The objects that we last wrote only to undo config drift, or to intervene.
    not_from_git: BTreeSet<ObjectId>,
}

/// What matters only within one run.
#[derive(Clone, Debug)]
pub struct Memory {
    inherited: findings::Inherited,
    just_gone: nodes::JustGone,
    unlaunched: unlaunched::Tally,
}

impl Memory {
    pub fn resume(checkpoint: &Checkpoint) -> Self {
        Self {
            inherited: checkpoint.findings.inherit(),
            just_gone: nodes::JustGone::default(),
            unlaunched: unlaunched::Tally::default(),
        }
    }

    /// What is news in this look.
    pub fn look(&mut self, known: &mut Checkpoint, look: Look<'_>) -> Vec<Entry> {
        [
            known.software.look(look),
            known.objects.look(look, &mut known.not_from_git),
            known.drift.look(look),
            known
                .nodes
                .look(look, &known.not_from_git, &mut self.just_gone),
            self.unlaunched.look(look),
            known.findings.look(look, &mut self.inherited),
        ]
        .concat()
    }

    /// Whether a later look at the very same cluster could have news.
    pub fn awaits_time(&self) -> bool {
        !self.inherited.is_empty() || !self.unlaunched.is_empty()
    }
}

impl Checkpoint {
    /// A revert keeps the object's old revision mark, and that commit is not to blame for it.
    pub fn wrote(&mut self, changes: &[Change]) {
        for change in changes {
            self.objects.wrote(change);
            if is_revert(change) {
                self.not_from_git.insert(change.id.clone());
            } else {
                self.not_from_git.remove(&change.id);
            }
        }
    }

    /// Whether our last write to each object came from Git. [`Self::wrote`] then changes nothing for
    /// a write that [`is_apply_from_git`].
    pub fn is_all_from_git(&self) -> bool {
        self.not_from_git.is_empty()
    }

    pub fn intervened(&mut self, side: &InterventionWrite) {
        self.not_from_git.insert(side.id.clone());
    }
}

pub fn intervention(side: &InterventionWrite, now: Timestamp) -> Entry {
    let (object, what) = (side.id.to_string(), side.what.clone());
    let event = Event::Intervention { object, what };
    event.at(now).in_pool(pool_of(&side.id))
}

/// The entry for one of our own writes.
pub fn write(change: &Change, revision: &Revision, now: Timestamp) -> Entry {
    let fields = FieldReport::all(&change.fields, UserData::Digest);
    let event = Event::Write {
        object: change.id.to_string(),
        action: change.action,
        revision: revision.id.clone(),
        reverts_drift: is_revert(change),
        stage: matches!(&change.next, Next::Write(write) if write.phase == Phase::Stages),
        fields: FieldChange::of(&fields, |[live, git]| (live, git)),
        nodes: change.forecast.as_ref().ok().map(|nodes| nodes.disrupted()),
        by_sync: false,
        reason: None,
    };
    event.at(now).in_pool(pool_of(&change.id))
}

pub fn rollout(happened: &RolloutEvent, time: Timestamp) -> Vec<Entry> {
    let revision = happened.revision.clone();
    let decision = event::Decision {
        what: happened.kind,
        subject: revision
            .as_ref()
            .and_then(|revision| revision.subject.clone()),
        revision: revision.map(|revision| revision.id),
        wave: happened.wave.clone(),
        reason: happened.reason.clone(),
        message: happened.message.clone(),
    };
    let skipped = happened
        .cluster
        .clone()
        .filter(|_| happened.kind == EventKind::Skipped);
    let bypass = skipped.map(|skipped| Event::Bypass {
        what: Bypass::Skip { skipped },
        revision: decision.revision.clone(),
        reason: decision.reason.clone(),
    });
    let event = match happened.kind {
        EventKind::Found | EventKind::Assigned | EventKind::RolledBack => Event::Assigned(decision),
        _ => Event::Rollout(decision),
    };
    let entry = |event: Event| Entry {
        cluster: happened.cluster.clone(),
        ..event.at(time).by(happened.actor.clone())
    };
    [event].into_iter().chain(bypass).map(entry).collect()
}

/// Whether it neither deletes an object nor only reverts config drift.
pub fn is_apply_from_git(change: &Change) -> bool {
    !is_delete(change) && !is_revert(change)
}

fn is_delete(change: &Change) -> bool {
    matches!(&change.next, Next::Write(it) if it.phase >= Phase::DeletePools)
}

fn is_revert(change: &Change) -> bool {
    let undoes = |field: &Field| field.drifted && !field.changed_in_git;
    !change.fields.is_empty() && change.fields.iter().all(undoes)
}

/// A finding about a whole cluster names every pool, as `*`.
fn pool_of(object: &ObjectId) -> Option<&str> {
    (object.is_pool() && object.name != "*").then_some(&object.name)
}
