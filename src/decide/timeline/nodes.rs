//! Each node's launch and removal, told from its claim.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::blame::Blame;
use super::event::{Launch, Reason, Removal};
use super::{Entry, Event, Look};
use crate::model::karpenter::{Claim, ObjectId, label};

/// The claims that have a machine, by name. `None` until the cluster's claims have first been seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Nodes(Option<BTreeMap<String, Tracked>>);

/// What we keep of a claim, so that its removal can be told even if we miss it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Tracked {
    pool: Option<String>,
    node: Option<String>,
    /// Whether its launch needs no more entry.
    told: bool,
    #[serde(flatten)]
    blame: Blame,
}

/// The claims whose removal the last look told. A deletion and the list of claims are read one after
/// the other, so either can be a look ahead.
#[derive(Clone, Debug, Default)]
pub struct JustGone(BTreeSet<String>);

impl Nodes {
    pub fn look(
        &mut self,
        look: Look<'_>,
        not_from_git: &BTreeSet<ObjectId>,
        just_gone: &mut JustGone,
    ) -> Vec<Entry> {
        let listed = look.observed.and_then(|all| all.claims.as_ref().ok());
        if self.0.is_none() && listed.is_none() {
            return Vec::new();
        }
        // The nodes that were there before the hub are no news.
        let is_first = self.0.is_none();
        let tracked = self.0.get_or_insert_default();
        let told_already = std::mem::take(&mut just_gone.0);
        let mut entries = Vec::new();

        for claim in look.deleted.iter().filter(|claim| claim.is_launched()) {
            let name = claim.name();
            if told_already.contains(name) {
                continue;
            }
            let mut known = tracked.remove(name).unwrap_or_default();
            known.update(claim, look, not_from_git);
            known.blame.note_deletion(claim, look, not_from_git);
            if !known.told {
                entries.push(launch(claim, look.now));
            }
            let born = claim.metadata.creation_timestamp.get();
            let lived = born.map(|born| look.now.duration_since(born).as_secs());
            entries.push(known.removal(name, lived, look.now));
            just_gone.0.insert(name.into());
        }
        let Some(listed) = listed else { return entries };

        for (name, claim) in listed {
            if !claim.is_launched() || just_gone.0.contains(name) {
                continue;
            }
            let known = tracked.entry(name.clone()).or_default();
            known.update(claim, look, not_from_git);
            if !known.told && claim.status.conditions.is_true("Initialized") {
                known.told = true;
                entries.extend((!is_first).then(|| launch(claim, look.now)));
            }
        }
        for (name, known) in tracked.extract_if(.., |name, _| !listed.contains_key(name)) {
            entries.push(known.removal(&name, None, look.now));
            just_gone.0.insert(name);
        }
        entries
    }
}

impl Tracked {
    fn update(&mut self, claim: &Claim, look: Look<'_>, not_from_git: &BTreeSet<ObjectId>) {
        self.pool = claim.pool().map(Into::into);
        self.node = claim.status.node_name.as_deref().map(Into::into);
        self.blame.note_drift(claim, look, not_from_git);
        if claim.is_deleting() {
            self.blame.note_deletion(claim, look, not_from_git);
        }
    }

    fn removal(self, claim: &str, lived_seconds: Option<i64>, now: Timestamp) -> Entry {
        let reason = self.blame.reason.unwrap_or(Reason::Unseen);
        let removal = Removal {
            claim: claim.into(),
            node: self.node,
            reason,
            drift: (self.blame.drift)
                .filter(|_| matches!(reason, Reason::Drifted | Reason::Unseen)),
            revision: self.blame.revision,
            lived_seconds,
        };
        (Event::NodeRemoved(removal).at(now)).in_pool(self.pool.as_deref())
    }
}

fn ready_at(claim: &Claim) -> Option<Timestamp> {
    let conditions = &claim.status.conditions;
    let initialized = conditions.get("Initialized")?;
    (initialized.last_transition_time.get()).filter(|_| conditions.is_true("Initialized"))
}

/// Dated when the node became ready or, if it never did, when it was asked for.
fn launch(claim: &Claim, now: Timestamp) -> Entry {
    let (born, ready) = (claim.metadata.creation_timestamp.get(), ready_at(claim));
    let label = |key| label::value(&claim.metadata.labels, key).map(Into::into);
    let requests = claim.requests.iter();
    let launch = Launch {
        claim: claim.name().into(),
        node: claim.status.node_name.as_deref().map(Into::into),
        requested: requests
            .map(|(name, amount)| (name.into(), amount.into()))
            .collect(),
        types_allowed: claim.spec.types_allowed,
        instance_type: label(label::INSTANCE_TYPE),
        capacity_type: label(label::CAPACITY_TYPE),
        zone: label(label::ZONE),
        image: claim.status.image_id.as_deref().map(Into::into),
        seconds_to_ready: (born.zip(ready))
            .map(|(born, ready)| ready.duration_since(born).as_secs()),
    };
    let time = ready.or(born).map_or(now, |time| time.min(now));
    Event::NodeLaunched(launch).at(time).in_pool(claim.pool())
}
