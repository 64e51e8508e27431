//! Returns clusters to an earlier release, after a failure or on an operator's command.

use std::collections::{BTreeMap, BTreeSet};

use super::halt::Fingerprint;
use super::record::{State, Transition, Version};
use super::release::RenderDigest;
use super::{Cause, EventKind, Halt, Phase, Record, Release, ReleaseKey, Step};
use crate::model::humanize::{count, digest};
use crate::model::karpenter::{ObjectId, differences};
use crate::repo::render::Desired;

/// What `rollout rollback` would do.
#[derive(Clone, Debug, PartialEq)]
pub struct RollbackPlan {
    pub from: ReleaseKey,
    pub clusters: BTreeMap<String, Version>,
}

impl RollbackPlan {
    pub fn id(&self) -> String {
        let targets = self.clusters.iter().map(|(name, to)| (name, &to.key));
        digest(&(&self.from, Vec::from_iter(targets)))
    }

    /// What differs between a cluster's render and its target, as in `NodePool/web spec.weight`.
    /// `None` unless `target` gives the cluster exactly the render that it is to return to, or
    /// if `now` is still that render because its worker lags.
    pub fn fields(&self, name: &str, now: &Desired, target: &Release) -> Option<Vec<String>> {
        let digest = &self.clusters.get(name)?.digest;
        let is_exact = target.digest(name) == Some(digest) && RenderDigest::of(now) != *digest;
        let target = target.desired_for(name).filter(|_| is_exact)?;
        let [now, target] = [now, target].map(|it| &it.rendered.objects);
        let of_object = |id: &ObjectId| match (now.get(id), target.get(id)) {
            (Some(now), Some(target)) if now == target => Vec::new(),
            (Some(now), Some(target)) => {
                let fields = differences(&now.to_json(), &target.to_json()).into_iter();
                fields.map(|it| format!("{id} {}", it.path)).collect()
            }
            (Some(_), None) => vec![format!("{id} (not in that revision)")],
            (None, _) => vec![format!("{id} (only in that revision)")],
        };
        let ids = BTreeSet::from_iter(now.keys().chain(target.keys()));
        Some(ids.into_iter().flat_map(of_object).collect())
    }
}

impl Step<'_> {
    /// No window, approval, pause or cap holds a rollback back.
    pub(super) fn roll_back(&mut self) {
        let due = self.halts().filter(|(name, halt)| {
            let is_due = self
                .record(name)
                .is_some_and(|it| !it.is_pending() && it.state != State::RolledBack);
            halt.rolls_back
                && is_due
                && self.is_managed(name)
                && !self.world.rules.read_only.contains(*name)
        });
        let due = Vec::from_iter(
            due.filter_map(|(name, halt)| Some((name.clone(), halt.target.clone()?))),
        );
        for (name, target) in due {
            let preview = match self.want_release_of(&name, &target) {
                Some(Some(release)) => self.preview(&name, release),
                Some(None) => Err((Phase::Blocked, "it cannot be rendered as it was".into())),
                None => Err((Phase::Planning, "reading it".into())),
            };
            match preview {
                Ok(preview) => self.start_rollback(&name, target, preview.at_risk),
                Err((phase, reason)) => {
                    let phase = if phase.is_moving() {
                        Phase::RollingBack
                    } else {
                        phase
                    };
                    self.set_status(
                        &name,
                        (phase, format!("is to return to {}: {reason}", target.key)),
                    );
                }
            }
        }
    }

    fn start_rollback(&mut self, name: &str, target: Version, nodes: usize) {
        let mut message = format!("rolled back to {}", target.key);
        if nodes > 0 {
            message += &format!(", which replaces up to {} again", count(nodes, "node"));
        }
        self.emit(
            EventKind::RolledBack,
            Some(&target.key),
            Some(name),
            message,
        );
        let since = self.world.now;
        self.edit(name, |record| {
            record.apply(Transition::RollBack(Version { since, ..target }));
            record
                .halt
                .iter_mut()
                .for_each(|halt| halt.nodes_again = nodes);
        });
        self.set_status(name, (Phase::RollingBack, "taking up its revision".into()));
    }

    /// Takes back the change that was halted, or else the one under way, or else the last one.
    pub(super) fn rollback_plan(&self) -> Option<RollbackPlan> {
        let rules = self.world.rules;
        let records = rules
            .clusters()
            .filter(|name| self.is_managed(name) && !rules.read_only.contains(*name));
        let records = Vec::from_iter(records.filter_map(|name| Some((name, self.record(name)?))));
        let each = |target: &dyn Fn(&str, &Record) -> Option<Version>| {
            let targets = records.iter().filter_map(|(name, record)| {
                let target =
                    target(name, record).filter(|it| Some(&it.digest) != record.digest())?;
                Some((String::clone(name), target))
            });
            Some(BTreeMap::from_iter(targets)).filter(|all| !all.is_empty())
        };
        if let Some((_, halt)) = self.halts().find(|(name, _)| self.is_managed(name)) {
            let clusters = each(&|_, record| {
                record
                    .halt
                    .as_deref()
                    .filter(|it| !it.rolls_back || record.is_pending())?
                    .target
                    .clone()
            })?;
            return Some(RollbackPlan {
                from: halt.release.clone(),
                clusters,
            });
        }
        let started = records
            .iter()
            .filter(|(_, record)| record.previous.is_some());
        let latest = started
            .filter_map(|(_, record)| record.release.as_ref())
            .max_by_key(|it| it.since)?;
        let settled = self.passed(rules.waves.len() - 1);
        let under_way = settled.and_then(|settled| {
            each(&|name, record| {
                let is_later = self.world.history.position(&record.release.as_ref()?.key)
                    > self.world.history.position(&settled.key);
                Version::of(settled, name, latest.since).filter(|_| is_later)
            })
        });
        let last = || {
            each(&|_, record| {
                record.previous.clone().filter(|_| {
                    record
                        .release
                        .as_ref()
                        .is_some_and(|it| it.key == latest.key)
                })
            })
        };
        Some(RollbackPlan {
            from: latest.key.clone(),
            clusters: under_way.or_else(last)?,
        })
    }

    pub(super) fn order_rollback(&mut self, plan: &RollbackPlan, by: &str) {
        let (newest, now) = (&self.world.history.newest, self.world.now);
        for (name, target) in &plan.clusters {
            let cause = Cause::Operator { by: by.into() };
            let rejected = newest
                .desired_for(name)
                .map(|it| Halt::new(&plan.from, cause, Fingerprint::of(Vec::new(), it), now));
            self.edit(name, |record| {
                // A fix that is at its gate goes too, so it must be what is barred.
                let standing = record
                    .halt
                    .as_deref()
                    .cloned()
                    .filter(|_| !record.is_pending());
                if let Some(halt) = standing.or(rejected) {
                    record.apply(Transition::Halt(Halt {
                        target: Some(target.clone()),
                        rolls_back: true,
                        is_ordered: true,
                        ..halt
                    }));
                }
            });
        }
    }
}
