//! What each cluster's worker is told to do.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::observation::Delivery;
use super::record::State;
use super::{Freeze, Position, Record, Release, ReleaseKey, Step};
use crate::decide::health::PodBaseline;
use crate::decide::plan::Consent;
use crate::repo::render::Manifest;

/// What one cluster's worker is to do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Order {
    pub epoch: u64,
    /// To be saved on the cluster before anything else is written.
    pub record: Option<Arc<Record>>,
    /// The serial of the record that the order was decided on.
    pub based_on: u64,
    /// With none, nothing from Git is written.
    pub deliver: Option<ReleaseKey>,
    /// Pools to deliver though that release lacks them.
    pub restored: Vec<Arc<Manifest>>,
    /// Why the release is only planned, to see whether it has landed.
    pub withheld: Option<String>,
    /// If not, the order may rest on an old copy of the record, and nothing is written yet.
    pub is_confirmed: bool,
    /// Nothing at all is written.
    pub is_read_only: bool,
    /// Whether the rollout awaits the cluster's report: a preview, or the state of a gate or a rollback.
    pub wants_detail: bool,
    pub is_at_gate: bool,
    /// Its gate's. With one, its pods are watched.
    pub pod_baseline: Option<PodBaseline>,
    pub checks: Option<WaveChecks>,
    pub previews: BTreeSet<ReleaseKey>,
    /// The commits that it must not write over.
    pub newer: Arc<BTreeSet<String>>,
    /// For a rollback, the commit that it takes back.
    pub rejected: Option<String>,
    pub keeps_limits: bool,
    /// The clusters of earlier waves, and those waves, that this run of `sync` has skipped.
    pub skipped: BTreeSet<String>,
    pub consents: Vec<Consent>,
    pub freeze: Option<Freeze>,
    /// The pools that a halt freezes. With `None`, each stays as it is.
    pub halted_pools: Option<BTreeSet<String>>,
}

/// The checks to run, once a gate has come to its soak.
#[derive(Clone, Debug, PartialEq)]
pub struct WaveChecks {
    pub wave: String,
    pub names: Vec<String>,
}

/// What a worker does about the record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SaveStep {
    Done,
    Save,
    /// Another driver has changed the record, so the order is out of date.
    Superseded,
}

impl Order {
    pub fn freezes_or_rolls_back(&self) -> bool {
        let halts = self.halted_pools.as_ref().is_some_and(|it| !it.is_empty());
        halts || self.freeze.is_some() || self.rejected.is_some()
    }

    /// Whether it equals `last`, except that its record may since have been seen on the cluster.
    pub fn is_equivalent_to(&self, last: &Self) -> bool {
        let is_seen = (self.record.as_ref()).is_some_and(|it| it.serial == self.based_on);
        let mut last = last.clone();
        if is_seen {
            last.based_on = self.based_on;
        }
        *self == last
    }

    /// `saved` is the record that the cluster has.
    pub fn save_step(&self, saved: Option<&Record>) -> SaveStep {
        let serial = saved.map_or(0, |record| record.serial);
        let is_own = saved
            .zip(self.record.as_deref())
            .is_some_and(|(saved, own)| saved.writer == own.writer);
        match &self.record {
            Some(own) if saved == Some(own) => SaveStep::Done,
            Some(own) if serial > own.serial => SaveStep::Superseded,
            _ if serial > self.based_on && !is_own => SaveStep::Superseded,
            Some(own) if serial < own.serial => SaveStep::Save,
            _ => SaveStep::Done,
        }
    }
}

impl<'a> Step<'a> {
    /// The commits that are known to be later than a release.
    pub(super) fn commits_after(&self, key: &ReleaseKey) -> BTreeSet<String> {
        let history = self.world.history;
        let own = history.position(key);
        let is_later = |(other, position): &(&ReleaseKey, &Position)| {
            Some(**position) > own
                && other.commit() != key.commit()
                && **position != Position::NotFetched
        };
        let later = history
            .positions
            .iter()
            .filter(|_| history.is_on_branch(key))
            .filter(is_later);
        later.map(|(other, _)| other.commit().to_owned()).collect()
    }

    /// The release that a cluster's worker plans against.
    fn followed(&mut self, name: &str, record: Option<&Record>) -> Option<&'a Release> {
        let history = self.world.history;
        if !self.is_managed(name) {
            return Some(&history.newest);
        }
        let record = record?;
        if let Some(previous) = record
            .previous
            .as_ref()
            .filter(|_| record.state.gate().is_some())
        {
            self.want_release_of(name, previous);
        }
        let awaits_rollback = record.halt.as_deref().is_some_and(|it| it.rolls_back)
            && !record.is_pending()
            && record.state != State::RolledBack;
        let release = self
            .want_release_of(name, record.release.as_ref()?)?
            .filter(|_| !awaits_rollback)?;
        if release.digest(name) == history.newest.digest(name) || !self.world.rules.gated {
            return Some(release);
        }
        // Someone may have synced it ahead of its wave, and that must not be undone.
        let marked = self
            .member(name)
            .seen()
            .map(|it| it.last_commits.clone())
            .unwrap_or_default();
        let is_known = marked
            .iter()
            .all(|key| history.position(key).is_some() || key.commit() == release.key.commit());
        self.outcome.wanted.positions.extend(marked);
        (is_known || record.state != State::Passed).then_some(release)
    }

    pub(super) fn order(
        &mut self,
        name: &str,
        newer: &mut BTreeMap<ReleaseKey, Arc<BTreeSet<String>>>,
    ) -> Order {
        let (rules, record) = (self.world.rules, self.member(name).record.clone());
        let release = self.followed(name, record.as_deref());
        let previews = self.previews.remove(name);
        let (member, is_managed) = (self.member(name), self.is_managed(name));
        let state = record
            .as_ref()
            .filter(|_| is_managed)
            .map(|record| &record.state);
        let halt = record.as_ref().and_then(|record| record.halt.as_deref());
        let is_rollback = state == Some(&State::RolledBack);
        let is_at_gate = is_rollback || state.is_some_and(|state| state.gate().is_some());
        let is_read_only = rules.read_only.contains(name);
        let is_newest =
            release.is_some_and(|it| it.digest(name) == self.world.history.newest.digest(name));
        let has_landed = member
            .current()
            .is_ok_and(|it| it.planned.is_some() && it.delivery == Delivery::Landed);
        let halted_pools = match (state, halt) {
            (Some(State::Failed(_)), Some(halt)) if !halt.rolls_back => Some(halt.pools.clone()),
            (Some(_), Some(halt)) if !has_landed => member.still_frozen(halt),
            (Some(_), _) => Some(BTreeSet::new()),
            (None, _) => None,
        };
        let newer = release.filter(|_| halt.is_none()).map(|it| {
            newer
                .entry(it.key.clone())
                .or_insert_with(|| Arc::new(self.commits_after(&it.key)))
        });
        let is_saved = |it: &Arc<Record>| {
            is_managed && !is_read_only && (member.saved > 0 || it.is_worth_saving(rules.gated))
        };
        let gate = state.and_then(State::gate).filter(|_| rules.gated);
        let is_checking = matches!(state, Some(State::Pending(gate)) if gate.is_checking);
        let wave = rules
            .position_of(name)
            .filter(|_| is_checking && !self.is_judged_elsewhere(name))
            .map(|at| &rules.waves[at]);
        let order = Order {
            epoch: member.epoch,
            based_on: member.saved,
            deliver: release.map(|release| release.key.clone()),
            restored: record
                .as_ref()
                .map(|it| self.restored_pools(name, it))
                .unwrap_or_default(),
            withheld: match release {
                Some(it) if is_read_only => {
                    Some(format!("it lacks part of {}, and was not chosen", it.key))
                }
                Some(it) if rules.job.is_some() && !is_newest && !is_rollback => Some(format!(
                    "it lacks part of {}, which this run does not deliver",
                    it.key
                )),
                _ => None,
            },
            is_confirmed: member.seen().is_ok(),
            is_read_only,
            wants_detail: previews.is_some() || is_rollback || (is_at_gate && rules.gated),
            is_at_gate: is_at_gate && rules.gated,
            pod_baseline: gate.and_then(|gate| gate.pods.clone()),
            checks: wave.map(|wave| WaveChecks {
                wave: wave.name.clone(),
                names: wave.checks.clone(),
            }),
            previews: previews.unwrap_or_default(),
            newer: newer.cloned().unwrap_or_default(),
            rejected: halt
                .filter(|_| is_rollback)
                .map(|halt| halt.release.commit().to_owned()),
            keeps_limits: is_rollback && halt.is_some_and(|halt| !halt.is_ordered),
            skipped: (self.rollout.skipped_by_job.iter())
                .filter(|it| rules.position_of(it) < rules.position_of(name))
                .cloned()
                .collect(),
            consents: member.consents.clone(),
            freeze: member.freeze.clone(),
            halted_pools,
            record: record.clone().filter(is_saved),
        };
        self.rollout
            .at_gate
            .extend(is_at_gate.then(|| name.to_owned()));
        order
    }
}
