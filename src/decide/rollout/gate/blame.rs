//! Which of a cluster's errors are the fault of its release.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::{Evidence, Gate};
use crate::decide::rollout::observation::{Detail, Error, ErrorKey, Node};
use crate::decide::rollout::{Phase, Wait};
use crate::model::code::Code;
use crate::model::humanize::list;

/// Karpenter gives up on a bad machine after 15 minutes, and its finding can last as long again.
const LINGER: SignedDuration = SignedDuration::from_mins(35);

/// A node that reboots is Ready again within this.
const REBOOT: SignedDuration = SignedDuration::from_mins(5);

/// Dead nodes bring these about: their pods need room, and they keep their share of the limits.
const FOLLOW_AN_OUTAGE: [Code; 3] = [Code::PodsPending, Code::AtLimit, Code::StaticPoolShort];

impl Gate {
    /// Notes the errors that have another cause than this release.
    pub(super) fn note_errors(&mut self, evidence: Evidence<'_>) {
        let detail = evidence.detail;
        let errors = detail.error_keys();
        self.lingering.retain(|key| errors.contains(key));
        // An outage excuses nothing once it and all that came of it have cleared.
        let is_part = |code: Code| code == Code::NodesNotReady || FOLLOW_AN_OUTAGE.contains(&code);
        if !errors.iter().any(|it| is_part(it.code)) {
            self.baseline
                .errors
                .retain(|it| it.code != Code::NodesNotReady);
        }
        // What the last release did can come to light after its successor has been started.
        let written = self.proofs.iter().filter_map(|proof| proof.written).max();
        let is_unwritten = !self.changes.is_empty()
            && (self.changes.iter()).all(|it| detail.unwritten.contains(&it.object));
        for error in &detail.errors {
            let is_older = self.restarts > 0
                && error.key.is_about_nodes()
                && error.since.is_some()
                && error.since < written;
            if error.key.code == Code::NodesNotReady && self.is_of_old_nodes(error, evidence) {
                self.baseline.errors.insert(error.key.clone());
            } else if !self.baseline.errors.contains(&error.key)
                && (is_unwritten || is_older || self.is_of_old_machines(&error.key, detail))
            {
                self.lingering.insert(error.key.clone());
            }
        }
    }

    /// Those that fail the gate.
    pub(super) fn new_errors(&self, evidence: Evidence<'_>) -> Vec<Error> {
        let forgives = evidence.now.duration_since(evidence.started) < LINGER;
        let is_excused = |error: &Error| {
            // One outage must not excuse the next, so dead nodes are judged afresh each time.
            let was_there =
                error.key.code != Code::NodesNotReady && self.baseline.errors.contains(&error.key);
            was_there
                || (forgives && self.lingering.contains(&error.key))
                || self.is_of_old_nodes(error, evidence)
                || self.follows_outage(&error.key)
                || self.may_be_a_reboot(error, evidence)
        };
        let errors = evidence.detail.errors.iter();
        errors.filter(|it| !is_excused(it)).cloned().collect()
    }

    /// The errors that fail nothing, and prove nothing good either.
    pub(super) fn wait_for_errors(&self, evidence: Evidence<'_>) -> Option<Wait> {
        let open = evidence.detail.errors.iter().filter(|it| {
            self.lingering.contains(&it.key)
                || self.follows_outage(&it.key)
                || self.may_be_a_reboot(it, evidence)
        });
        let open = BTreeSet::from_iter(open.map(|it| &it.key));
        let reason = format!("waits for {} to clear", list(&open, 2));
        (!open.is_empty()).then_some((Phase::Blocked, reason))
    }

    fn may_be_a_reboot(&self, error: &Error, evidence: Evidence<'_>) -> bool {
        error.key.code == Code::NodesNotReady
            && error
                .since
                .is_some_and(|since| evidence.now.duration_since(since) < REBOOT)
            && !self.is_of_old_nodes(error, evidence)
    }

    fn follows_outage(&self, key: &ErrorKey) -> bool {
        let before = &self.baseline.errors;
        FOLLOW_AN_OUTAGE.contains(&key.code)
            && !before.contains(key)
            && before.iter().any(|it| it.code == Code::NodesNotReady)
    }

    /// Whether an error is about nodes that died of something else, or that are to be replaced.
    fn is_of_old_nodes(&self, error: &Error, evidence: Evidence<'_>) -> bool {
        let claims = &evidence.detail.claims;
        let nodes = || (error.claims.iter()).filter_map(|name| claims.get_key_value(name));
        match error.key.code {
            // A zone takes new nodes with the old ones.
            Code::NodesNotReady => {
                let new = nodes().filter(|(name, node)| self.is_new(name, node));
                new.count() * 2 <= error.claims.len()
            }
            Code::NonconformingNode => {
                let going = nodes().filter(|(name, node)| {
                    node.drifted || self.old_claims.get(*name) == Some(&true)
                });
                !error.claims.is_empty() && going.count() == error.claims.len()
            }
            _ => false,
        }
    }

    /// Whether it was launched from what the release wrote.
    fn is_new(&self, name: &str, node: &Node) -> bool {
        let mut proofs = self.proofs.iter();
        proofs.any(|proof| {
            proof.pools.contains(node.pool.as_str()) && self.came_after(proof, name, node)
        })
    }

    /// Whether an error is about machines that did not come up, all of them of an earlier spec.
    fn is_of_old_machines(&self, key: &ErrorKey, detail: &Detail) -> bool {
        let claims = detail.claims.iter();
        let mut stuck = claims
            .filter(|(_, it)| it.pool == key.object.name.as_str() && !it.initialized)
            .peekable();
        matches!(
            key.code,
            Code::RegistrationFailing | Code::NodeNotInitialized
        ) && stuck.peek().is_some()
            && stuck.all(|(name, node)| node.drifted || self.old_claims.contains_key(name))
    }
}
