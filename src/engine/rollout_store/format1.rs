//! Reads the rollout that release 0.1.0 stored, when the clusters had no records.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Saved;
use crate::decide::plan::Consent;
use crate::decide::rollout::{
    Act, Approval, Freeze, Inherited, Pause, ReleaseKey, Rollout, RolloutEvent,
};
use crate::decide::timeline;
use crate::io::store::{Store, StoreError};

const KEY: &str = "rollout";

/// Numbers the releases in the order in which the hub saw them.
type Number = i64;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    state: State,
    serial: u64,
    /// The events that may not have reached the history, each with the serial of its save.
    outbox: Vec<(u64, Timestamp, RolloutEvent)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    revisions: BTreeMap<Number, Known>,
    clusters: BTreeMap<String, Member>,
    waves: BTreeMap<String, Wave>,
    /// What the whole fleet ran before its last change.
    previous: Option<Number>,
    paused: Option<Act>,
    halts: Vec<Halt>,
}

#[derive(Deserialize)]
struct Known {
    key: ReleaseKey,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Member {
    assigned: Option<Number>,
    good: Option<Number>,
    returning: Option<Number>,
    footing: String,
    unproved: Vec<String>,
    cleared: Vec<Number>,
    trial: Option<IgnoredAny>,
    rejected: Option<String>,
    approval: Option<Approved>,
    consents: Vec<Consent>,
    freeze: Option<Freeze>,
}

#[derive(Deserialize)]
struct Approved {
    act: Act,
    live: Option<String>,
}

#[derive(Deserialize)]
struct Wave {
    passed: Option<Number>,
}

#[derive(Deserialize)]
struct Halt {
    seq: Number,
    cluster: Option<String>,
    reason: String,
    evidence: Vec<String>,
}

pub async fn load(store: &Store) -> Result<Saved, StoreError> {
    let Document {
        state,
        serial,
        outbox,
    } = store.load(KEY).await?.unwrap_or_default();
    let recorded: u64 = store.checkpoint(KEY).unwrap_or_default();
    let due = outbox.iter().filter(|(serial, ..)| *serial > recorded);
    let entries = Vec::from_iter(due.map(|(_, time, event)| timeline::rollout(event, *time)));
    if !entries.is_empty() {
        store.record_up_to(entries, KEY, &serial);
    }
    Ok(state.into())
}

impl From<State> for Saved {
    fn from(
        State {
            revisions,
            clusters,
            waves,
            previous,
            paused,
            halts,
        }: State,
    ) -> Self {
        let key = |number: Option<Number>| Some(revisions.get(&number?)?.key.clone());
        let everywhere = waves.values().filter_map(|wave| wave.passed).min();
        let clusters = clusters.into_iter().map(|(name, member)| {
            let Member { assigned, good, .. } = member;
            // A halt stayed until its fix had passed, and the fix has not failed.
            let is_own =
                |halt: &&Halt| halt.cluster.as_ref() == Some(&name) && Some(halt.seq) == assigned;
            let halt = halts
                .iter()
                .find(is_own)
                .filter(|_| member.rejected.is_none());
            let is_skipped = assigned.is_some_and(|it| member.cleared.contains(&it));
            let is_at_gate = halt.is_some()
                || (member.trial.is_some() && !is_skipped && member.rejected.is_none());
            let earlier = [good, everywhere, previous]
                .into_iter()
                .find(|it| it.is_some() && *it < assigned);
            let inherited = Inherited {
                assigned: key(assigned),
                good: key(earlier.flatten()),
                is_at_gate,
                has_passed: is_skipped
                    || (good == assigned
                        && member.footing == "known"
                        && member.unproved.is_empty()),
                returning: key(member.returning),
                failure: halt.map(|halt| (halt.reason.clone(), halt.evidence.clone())),
                approval: member.approval.and_then(|it| {
                    Some(Approval {
                        act: it.act,
                        plan: it.live?,
                    })
                }),
            };
            (name, inherited, member.consents, member.freeze)
        });
        Self {
            rollout: Rollout::inherit(paused.map(|act| Pause { act, ended: false }), clusters),
            newest: revisions
                .values()
                .next_back()
                .map(|it| it.key.commit().into()),
        }
    }
}
