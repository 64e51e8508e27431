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
    let entries = Vec::from_iter(due.flat_map(|(_, time, event)| timeline::rollout(event, *time)));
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::io::store::{Location, Store};

    const GOOD: &str = "74ffb3da4168363e19a7ab795a9d0aec86d3ca05";
    const BAD: &str = "bcb6f39aef104c0d1cbf40ed9490ed329d4ab38b";
    const TIME: &str = "2026-12-31T01:46:41Z";
    const REASON: &str = "registration-failing on NodePool/web: no node has joined";

    fn revision(id: &str) -> Value {
        json!({"id": id, "subject": "Change the fleet", "time": TIME})
    }

    /// As 0.1.0 wrote it once the canary `dev` had failed on the second revision.
    fn halted() -> Value {
        let known = |id| {
            let novelty =
                json!({"whole": null, "objects": {}, "isUnknown": false, "doubtsTheCanary": false});
            json!({"key": id, "revision": revision(id), "novelty": novelty})
        };
        let member = |assigned, trial| {
            json!({
                "footing": "known", "assigned": assigned, "epoch": 3, "good": 1, "found": null,
                "unproved": [], "cleared": [1], "trial": trial, "returning": null, "rejected": null,
                "approval": null, "consents": [], "freeze": null,
            })
        };
        let touch =
            json!({"object": "EC2NodeClass/general", "path": "spec.userData", "launches": true});
        let trial = json!({
            "steps": [{"seq": 2, "touches": [touch], "proved": null, "overwritten": false}],
            "since": TIME, "lastStart": TIME, "quietSince": null, "isCanary": true, "duties": [],
            "isProof": true, "hasStarted": true, "failed": true,
            "before": {"errors": [], "unready": [], "drifted": [], "versions": {}},
            "lingering": [], "changed": ["EC2NodeClass/general"], "awaited": {"web-io9i0": true},
            "replaced": 0, "possible": 0, "toProve": {}, "tried": {}, "doubts": [],
            "bareSince": null, "lastGone": null, "witnesses": [], "upgrade": null,
        });
        let halt = json!({
            "since": TIME, "seq": 2, "revision": revision(BAD), "cluster": "dev",
            "print": {"render": "11c056c05a2a7560"},
            "launches": {"EC2NodeClass/general": "089e767d3a7731b7"}, "isFound": false,
            "reason": REASON, "evidence": ["web-tnvs5 never registered"],
            "errors": ["registration-failing on NodePool/web"],
            "floor": 1, "rollsBack": false, "nodesAgain": 0,
        });
        json!({
            "revisions": {"1": known(GOOD), "2": known(BAD)},
            "waves": {
                "canary": {"target": 2, "passed": 1, "begun": true},
                "prod": {"target": 1, "passed": 1, "begun": true},
            },
            "clusters": {"dev": member(2, trial), "prod": member(1, Value::Null)},
            "previous": null, "paused": null, "halts": [halt],
        })
    }

    /// The rollback is ordered, and `dev` has yet to start on it.
    fn returning() -> Value {
        let mut state = halted();
        state["halts"][0]["rollsBack"] = json!(true);
        state["waves"]["canary"] = json!({"target": 1, "passed": 1, "begun": false});
        state["clusters"]["dev"]["returning"] = json!(1);
        state
    }

    /// What `dev` inherits. `prod` never had the change, and must stay where it is.
    async fn inherited(state: Value) -> Value {
        let opened = Store::open(
            Location::in_memory(),
            Default::default(),
            Default::default(),
        );
        let (store, _writer) = opened.await.unwrap();
        let document = json!({"state": state, "serial": 9, "outbox": []});
        store.save("rollout", &document).await.unwrap();
        let saved = super::super::load(&store).await.unwrap();
        assert_eq!(saved.newest.unwrap(), BAD);
        let members = &mut json!(saved.rollout)["members"];
        assert_eq!(members["prod"]["inherited"], at_rest());
        members["dev"]["inherited"].take()
    }

    fn at_rest() -> Value {
        json!({
            "assigned": GOOD, "good": null, "isAtGate": false, "hasPassed": true,
            "returning": null, "failure": null, "approval": null,
        })
    }

    fn failed() -> Value {
        json!({
            "assigned": BAD, "good": GOOD, "isAtGate": true, "hasPassed": false, "returning": null,
            "failure": [REASON, ["web-tnvs5 never registered"]], "approval": null,
        })
    }

    #[tokio::test]
    async fn a_halt_carries_over_with_its_reason_and_the_way_back() {
        assert_eq!(inherited(halted()).await, failed());
    }

    #[tokio::test]
    async fn a_rollback_after_a_failure_carries_over_with_the_failure() {
        let mut expected = failed();
        expected["returning"] = json!(GOOD);
        assert_eq!(inherited(returning()).await, expected);
    }

    #[tokio::test]
    async fn an_operators_rollback_carries_over_and_is_no_failure() {
        let mut state = returning();
        state["clusters"]["dev"]["trial"]["failed"] = json!(false);
        state["halts"][0] = json!({
            "since": TIME, "seq": 2, "revision": revision(BAD), "cluster": null, "print": null,
            "launches": null, "isFound": false, "reason": "on-call asked for it", "evidence": [],
            "errors": [], "floor": 1, "rollsBack": true, "nodesAgain": 0,
        });
        let mut expected = failed();
        (expected["returning"], expected["failure"]) = (json!(GOOD), Value::Null);
        assert_eq!(inherited(state).await, expected);
    }

    /// Its marks then bar the bad commit.
    #[tokio::test]
    async fn a_cluster_that_was_rolled_back_stays_on_the_good_revision() {
        let mut state = returning();
        let done = json!({"assigned": 1, "epoch": 4, "rejected": BAD});
        let dev = &mut state["clusters"]["dev"];
        json_patch::merge(dev, &done);
        (dev["trial"], dev["returning"]) = (Value::Null, Value::Null);
        assert_eq!(inherited(state).await, at_rest());
    }
}
