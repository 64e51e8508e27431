//! Judges one gate on one observation.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Gate, Proof};
use crate::decide::rollout::observation::{Delivery, Detail, Error, Node};
use crate::decide::rollout::{Observation, Phase, Wait};
use crate::model::dead_nodes::delete_command;
use crate::model::humanize::{count, list};

/// Karpenter looks for drift at least every five minutes, so by now it has made up its mind.
const PATIENCE: SignedDuration = SignedDuration::from_mins(10);
/// A node that is leaving may wait this long for its pods, and not be taken for stuck.
const DRAIN: SignedDuration = SignedDuration::from_mins(30);

/// All that a gate is judged on.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub seen: &'a Observation,
    pub detail: &'a Detail,
    /// When the cluster was given its release.
    pub started: Timestamp,
    /// Since when no node has gone.
    pub idle_since: Timestamp,
    pub soak: SignedDuration,
    /// The names of its wave's checks.
    pub checks: &'a [String],
    pub consolidation_wait: SignedDuration,
    /// The share of nodes to wait for, in percent.
    pub threshold: usize,
    /// As they were last counted.
    pub counts: GateProgress,
    pub now: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GateProgress {
    pub replaced: usize,
    pub remaining: usize,
    /// With those that may be marked yet.
    pub load: usize,
    /// The first that is not met.
    pub waits_for: Option<Condition>,
}

/// What a gate needs, in the order in which it waits for them.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "GateCondition")]
pub enum Condition {
    ObjectsReady,
    OldNodesReplaced,
    NewNodeInitialized,
    PodsReady,
    NoNewErrors,
    /// With the wave's checks.
    Soaked,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Wait(Wait),
    /// The new errors, causes first.
    Fail(Vec<Error>),
    Pass,
}

impl Gate {
    /// Notes in the gate what it must remember of this observation.
    pub fn judge(&mut self, evidence: Evidence<'_>) -> (Verdict, GateProgress) {
        self.note_writes(evidence);
        self.note_errors(evidence);
        let mut counts = self.count_nodes(evidence);
        let errors = [self.new_errors(evidence), evidence.failed_checks()].concat();
        if !errors.is_empty() {
            return (Verdict::Fail(errors), counts);
        }
        let of = |condition: Condition| move |wait| (condition, wait);
        let (condition, wait) = (self
            .wait_for_objects(evidence)
            .map(of(Condition::ObjectsReady)))
        .or_else(|| {
            self.wait_for_old_nodes(evidence, counts)
                .map(of(Condition::OldNodesReplaced))
        })
        .or_else(|| {
            self.wait_for_new_nodes(evidence)
                .map(of(Condition::NewNodeInitialized))
        })
        .or_else(|| {
            self.wait_for_consolidation(evidence)
                .map(of(Condition::NewNodeInitialized))
        })
        .or_else(|| self.wait_for_pods(evidence).map(of(Condition::PodsReady)))
        .or_else(|| {
            self.wait_for_errors(evidence)
                .map(of(Condition::NoNewErrors))
        })
        .or_else(|| self.soak(evidence).map(of(Condition::Soaked)))
        .unzip();
        // A pool with no node is asked about last, but has proved nothing.
        let unproved = self
            .unprovable(evidence.detail)
            .map(|_| Condition::NewNodeInitialized);
        counts.waits_for = condition.map(|it| unproved.map_or(it, |earlier| earlier.min(it)));
        let verdict = wait.map_or(Verdict::Pass, |(phase, mut reason)| {
            if self.restarts > 1 {
                reason += &format!(
                    "; newer commits have restarted this gate {} times",
                    self.restarts
                );
            }
            Verdict::Wait((phase, reason))
        });
        (verdict, counts)
    }

    fn note_writes(&mut self, Evidence { detail, now, .. }: Evidence<'_>) {
        for proof in self
            .proofs
            .iter_mut()
            .filter(|it| !detail.unwritten.contains(&it.object))
        {
            let object = detail.objects.get(&proof.object);
            proof.written = (proof.written)
                .or(object.and_then(|it| it.written))
                .or(Some(now));
        }
        for (what, version) in detail.versions.iter() {
            self.baseline
                .versions
                .entry(what.clone())
                .or_insert_with(|| version.clone());
        }
    }

    /// The claims that must go: those that were forecast, and any that Karpenter marks. One that
    /// was drifted before, in a pool that the change leaves alone, does not count.
    fn awaited<'a>(
        &'a self,
        evidence: Evidence<'a>,
    ) -> impl Iterator<Item = (&'a String, &'a Node)> {
        let drifting = self.proofs.iter().filter(|proof| !proof.is_optional);
        let pools =
            BTreeSet::from_iter(drifting.flat_map(|proof| &proof.pools).map(String::as_str));
        evidence.detail.claims.iter().filter(move |(name, node)| {
            let is_news = node
                .drifted_since
                .get()
                .is_some_and(|time| time.as_second() >= evidence.started.as_second());
            self.old_claims.get(*name) == Some(&true)
                || (node.drifted && (is_news || pools.contains(node.pool.as_str())))
        })
    }

    fn count_nodes(&self, evidence: Evidence<'_>) -> GateProgress {
        let remaining = self.awaited(evidence).count();
        let known = evidence.counts.replaced + evidence.counts.remaining;
        let total = self.replaces.max(known).max(remaining);
        let is_open = |proof: &Proof| !self.is_proved(proof, evidence.detail);
        let may_grow =
            evidence.seen.delivery != Delivery::Landed || self.proofs.iter().any(is_open);
        let possible = if may_grow {
            self.at_risk.saturating_sub(total)
        } else {
            0
        };
        GateProgress {
            replaced: total - remaining,
            remaining,
            load: remaining.saturating_add(possible),
            waits_for: None,
        }
    }

    fn wait_for_objects(&self, evidence: Evidence<'_>) -> Option<Wait> {
        let Evidence { seen, detail, .. } = evidence;
        let mut versions = self
            .baseline
            .versions
            .iter()
            .filter(|_| !self.proofs.is_empty());
        let upgrade = versions.find_map(|(what, before)| {
            let now = detail.versions.get(what).filter(|now| *now != before)?;
            Some(format!("{what} went from {before} to {now} in mid-roll, which can absorb a change and replace no node"))
        });
        if let Some(upgrade) = upgrade {
            return Some((Phase::NeedsOperator, upgrade));
        }
        let is_draining = self.awaited(evidence).any(|(_, node)| node.leaving);
        let has_stalled = evidence.now.duration_since(evidence.idle_since)
            >= if is_draining { DRAIN } else { PATIENCE };
        match &seen.delivery {
            Delivery::Stopped(reason) => return Some((Phase::Blocked, reason.clone())),
            Delivery::Waiting(reason) if has_stalled => {
                return Some((Phase::Blocked, reason.clone()));
            }
            Delivery::Writing(reason) | Delivery::Waiting(reason) => {
                return Some((Phase::Delivering, reason.clone()));
            }
            Delivery::Landed => {}
        }
        let unready = detail.objects.iter().filter(|(id, object)| {
            let is_changed = self.changes.iter().any(|change| change.object == **id);
            let is_excused =
                self.baseline.unready.contains(id) && (object.is_ready.is_some() || !is_changed);
            object.is_ready != Some(true) && !is_excused
        });
        let unready = Vec::from_iter(unready.map(|(id, _)| id));
        let phase = evidence.unless_overdue(Phase::Delivering, Phase::Blocked);
        (!unready.is_empty())
            .then(|| (phase, format!("waits for {} to be Ready", list(unready, 3))))
    }

    fn wait_for_old_nodes(&self, evidence: Evidence<'_>, counts: GateProgress) -> Option<Wait> {
        let total = counts.replaced + counts.remaining;
        if counts.replaced.saturating_mul(100) >= total.saturating_mul(evidence.threshold) {
            return None;
        }
        let mut progress = format!("{} of {} replaced", counts.replaced, count(total, "node"));
        progress.extend(evidence.advice_on_unjoined());
        let stall = self
            .awaited(evidence)
            .find_map(|(_, node)| evidence.detail.stalls.get(node.pool.as_str()));
        let is_marked = self
            .awaited(evidence)
            .any(|(_, node)| node.drifted || node.leaving);
        Some(match stall {
            _ if evidence.seen.frozen.is_some() => (Phase::Blocked, progress),
            Some(stall) => (Phase::Blocked, format!("{progress}; {stall}")),
            None if is_marked => self
                .blocked_by_old_error(evidence)
                .unwrap_or((Phase::Replacing, progress)),
            None => (
                evidence.unless_overdue(Phase::Replacing, Phase::NeedsOperator),
                format!("{progress}; Karpenter has not marked the others"),
            ),
        })
    }

    /// An error that was there before fails nothing, but it can keep every new node from joining.
    /// The wave must then be free to take a fix.
    fn blocked_by_old_error(&self, evidence: Evidence<'_>) -> Option<Wait> {
        let Evidence { detail, .. } = evidence;
        let error = (detail.errors.iter()).find(|it| self.baseline.errors.contains(&it.key))?;
        let is_failing = |proof: &Proof| {
            !self.is_proved(proof, detail) && self.new_claims(proof, detail).next().is_some()
        };
        let reason = format!(
            "no new node has initialized, and it had {} already",
            error.key
        );
        (evidence.is_overdue() && self.proofs.iter().any(is_failing))
            .then_some((Phase::Blocked, reason))
    }

    fn wait_for_new_nodes(&self, evidence: Evidence<'_>) -> Option<Wait> {
        let Evidence { detail, .. } = evidence;
        let is_open = |proof: &&Proof| {
            detail.claims_in(&proof.pools).next().is_some() && !self.is_proved(proof, detail)
        };
        let mut open = Vec::from_iter(self.proofs.iter().filter(is_open));
        if let Some((name, _)) = open
            .iter()
            .find_map(|proof| self.new_claims(proof, detail).next())
        {
            let waits = (Phase::Proving, format!("waits for {name} to initialize"));
            return self.blocked_by_old_error(evidence).or(Some(waits));
        }
        open.retain(|proof| !proof.is_optional);
        let objects = list(open.iter().map(|proof| &proof.object), 5);
        let phase = evidence.unless_overdue(Phase::Proving, Phase::NeedsOperator);
        // A skip would waive those too.
        let and = String::from_iter(self.unprovable(detail).map(|it| format!("; {it}")));
        (!open.is_empty()).then(|| {
            (
                phase,
                format!("no node has launched since {objects} changed{and}"),
            )
        })
    }

    /// Karpenter needs a moment to find a cheaper node, and moves the pods only once that is up.
    fn wait_for_consolidation(&self, evidence: Evidence<'_>) -> Option<Wait> {
        let Evidence { detail, now, .. } = evidence;
        self.proofs
            .iter()
            .filter(|it| it.is_optional)
            .find_map(|proof| {
                let written = proof.written?;
                let mut claims = detail.claims_in(&proof.pools);
                let going = claims.find(|(name, it)| {
                    (it.is_chosen || it.leaving) && self.old_claims.contains_key(*name)
                });
                let reason = match going.filter(|_| now.duration_since(written) < DRAIN) {
                    Some((name, _)) => format!("consolidation is replacing {name}"),
                    None if self.is_proved(proof, detail) => return None,
                    None => {
                        let until = written
                            .checked_add(evidence.consolidation_wait)
                            .ok()
                            .filter(|it| *it > now)?;
                        format!("waits until {until:.0} in case consolidation launches a node")
                    }
                };
                Some((Phase::Proving, reason))
            })
    }

    fn wait_for_pods(&self, evidence: Evidence<'_>) -> Option<Wait> {
        self.pods.as_ref()?;
        let reason = match &evidence.detail.unready_workloads {
            Some(unready) if unready.is_empty() => return None,
            Some(unready) => format!("waits for the pods of {} to be Ready", list(unready, 3)),
            None => "reading its pods".into(),
        };
        let has_stalled = evidence.now.duration_since(evidence.idle_since) >= PATIENCE;
        Some((
            if has_stalled {
                Phase::Blocked
            } else {
                Phase::Proving
            },
            reason,
        ))
    }

    fn unprovable(&self, detail: &Detail) -> Option<String> {
        let has_no_node = |pools: &BTreeSet<String>| {
            !pools.is_disjoint(&detail.pools) && detail.claims_in(pools).next().is_none()
        };
        let proofs = self
            .proofs
            .iter()
            .filter(|it| it.is_required && has_no_node(&it.pools));
        let objects = Vec::from_iter(proofs.map(|proof| &proof.object));
        (!objects.is_empty())
            .then(|| format!("it has no node to prove the change to {}", list(objects, 5)))
    }

    /// Pools with no node go to an operator last, so that a skip waives nothing else.
    fn soak(&mut self, evidence: Evidence<'_>) -> Option<Wait> {
        let Evidence {
            detail, soak, now, ..
        } = evidence;
        let unproved = self.unprovable(detail);
        if !self.changes.is_empty() {
            self.is_checking = !evidence.checks.is_empty();
            // Time in which a check has never passed is no soak.
            if let (None, Some(wait)) =
                (self.soaking_since, evidence.wait_for_checks(Timestamp::MIN))
            {
                return Some(wait);
            }
            if soak.is_positive() {
                let until = self
                    .soaking_since
                    .get_or_insert(now)
                    .checked_add(soak)
                    .unwrap_or(now);
                if until > now {
                    let but = String::from_iter(unproved.map(|reason| format!(", but {reason}")));
                    return Some((Phase::Soaking, format!("soaks until {until:.0}{but}")));
                }
                if let Some(wait) = evidence.wait_for_checks(until) {
                    return Some(wait);
                }
            }
        }
        unproved.map(|reason| (Phase::NeedsOperator, reason))
    }
}

impl Evidence<'_> {
    fn is_overdue(self) -> bool {
        self.now.duration_since(self.started) >= PATIENCE
    }

    pub(super) fn unless_overdue(self, early: Phase, late: Phase) -> Phase {
        if self.is_overdue() { late } else { early }
    }

    /// Karpenter holds a node's place in the budget for a replacement that never joins, even after
    /// the spec is fixed. That ends by itself, so the cluster is not blocked.
    fn advice_on_unjoined(self) -> Option<String> {
        let is_overdue = |time| time < self.now;
        let claims = self.detail.claims.iter();
        let claims = claims.filter(|(_, it)| {
            it.join_deadline.get().is_some_and(is_overdue) && it.drifted && !it.leaving
        });
        let names = Vec::from_iter(claims.map(|(name, _)| name));
        (!names.is_empty()).then(|| {
            format!(
                "; Karpenter waits up to 15 minutes for machines of an earlier spec that never \
                 joined. To go on now: `{}`",
                delete_command(names)
            )
        })
    }
}
