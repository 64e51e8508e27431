//! What happens to a release that fails: it goes no further.

use std::collections::BTreeSet;

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::observation::{Error, ErrorKey, FieldChange};
use super::record::{State, Transition, Version};
use super::release::RenderDigest;
use super::{EventKind, Phase, Position, Record, Release, ReleaseKey, Step, Wait};
use crate::model::humanize::digest;
use crate::model::karpenter::{FieldPath, ObjectId, PoolSpec};
use crate::repo::fleet::OnFailure;
use crate::repo::render::Desired;

const WHOLE_SPEC: &[&str] = &["spec"];
const POOL_TEMPLATE: &[&str] = &["spec", "template"];

/// A change that must go no further. Each cluster that has the change gets one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Halt {
    pub since: Timestamp,
    pub release: ReleaseKey,
    pub cause: Cause,
    pub(super) change: Fingerprint,
    /// The pools to freeze, unless it is rolled back.
    pub(super) pools: BTreeSet<String>,
    /// Where a rollback would take this cluster.
    pub target: Option<Version>,
    pub rolls_back: bool,
    /// An operator ordered the rollback, and so gets the old limits too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_ordered: bool,
    /// The most nodes that the rollback replaces here.
    pub nodes_again: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Cause {
    /// The release failed in this cluster.
    Failure {
        reason: String,
        evidence: Vec<String>,
        errors: BTreeSet<ErrorKey>,
    },
    FailureIn {
        cluster: String,
    },
    Operator {
        by: String,
    },
    /// The cluster had no record, and its marks say that it was rolled back.
    Marks,
}

/// Recognises a change in later renders of one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// With none, the whole render counts.
    fields: Vec<FieldChange>,
    digest: String,
}

impl Fingerprint {
    pub fn of(fields: Vec<FieldChange>, desired: &Desired) -> Self {
        Self {
            digest: Self::digest(&fields, desired),
            fields,
        }
    }

    /// The same fields, in another cluster's render.
    pub fn taken_of(&self, desired: &Desired) -> Self {
        Self::of(self.fields.clone(), desired)
    }

    /// The same, without the whole templates and classes that [`fields_to_fix`] adds.
    pub fn only_changed_fields(&self, desired: &Desired) -> Self {
        let whole = [WHOLE_SPEC, POOL_TEMPLATE].map(|path| Some(FieldPath::of(path)));
        let changed = self.fields.iter().filter(|it| !whole.contains(&it.path));
        Self::of(changed.cloned().collect(), desired)
    }

    pub fn is_in(&self, desired: &Desired) -> bool {
        Self::digest(&self.fields, desired) == self.digest
    }

    fn digest(fields: &[FieldChange], desired: &Desired) -> String {
        match fields {
            [] => RenderDigest::of(desired).0,
            _ => digest(&Vec::from_iter(
                fields.iter().map(|field| field.value_in(desired)),
            )),
        }
    }
}

impl Halt {
    pub(super) fn new(
        release: &ReleaseKey,
        cause: Cause,
        change: Fingerprint,
        now: Timestamp,
    ) -> Self {
        Self {
            since: now,
            release: release.clone(),
            cause,
            change,
            pools: BTreeSet::new(),
            target: None,
            rolls_back: false,
            is_ordered: false,
            nodes_again: 0,
        }
    }

    pub fn errors(&self) -> BTreeSet<ErrorKey> {
        match &self.cause {
            Cause::Failure { errors, .. } => errors.clone(),
            _ => BTreeSet::new(),
        }
    }

    pub fn is_failure(&self) -> bool {
        matches!(self.cause, Cause::Failure { .. })
    }

    pub fn reason(&self) -> String {
        match &self.cause {
            Cause::Failure { reason, .. } => reason.clone(),
            Cause::FailureIn { cluster } => {
                format!("halted, since {cluster} failed on {}", self.release)
            }
            Cause::Operator { by } => format!("{by} asked for it"),
            Cause::Marks => format!(
                "it was rolled back from {}, and Git still has that change",
                self.release
            ),
        }
    }

    pub(super) fn status(&self) -> Wait {
        (
            if self.is_failure() {
                Phase::Failed
            } else {
                Phase::Halted
            },
            self.reason(),
        )
    }
}

/// The fields of which a fix must change one. Where nodes failed, no limit or budget is among them.
pub(super) fn fields_to_fix(
    changes: &BTreeSet<FieldChange>,
    errors: &BTreeSet<ErrorKey>,
    desired: &Desired,
) -> Vec<FieldChange> {
    let failed = Vec::from_iter(errors.iter().filter(|key| key.is_about_nodes()));
    let blames_launches = !failed.is_empty() && changes.iter().any(|change| change.launches);
    let changes = changes
        .iter()
        .filter(|change| change.launches || !blames_launches);
    let part = |object: &ObjectId, path: &[&str]| FieldChange {
        object: object.clone(),
        path: Some(FieldPath::of(path)),
        launches: true,
    };
    let launch_settings =
        failed
            .iter()
            .flat_map(|key| match desired.rendered.objects.get(&key.object) {
                Some(pool) if key.object.is_pool() => {
                    let class = PoolSpec(&pool.spec())
                        .class()
                        .map(|class| part(&class, WHOLE_SPEC));
                    [Some(part(&key.object, POOL_TEMPLATE)), class]
                }
                _ => [Some(part(&key.object, WHOLE_SPEC)), None],
            });
    changes.cloned().chain(launch_settings.flatten()).collect()
}

impl<'a> Step<'a> {
    /// In the order of their clusters' names.
    pub(super) fn halts(&self) -> impl Iterator<Item = (&String, &Halt)> {
        (self.rollout.members.iter())
            .filter_map(|(name, member)| Some((name, member.record.as_ref()?.halt.as_deref()?)))
            .sorted_unstable_by_key(|(name, _)| *name)
    }

    /// Whether the failed cluster's own record is at hand, and so speaks for the others.
    pub(super) fn defers_to_origin(&self, halt: &Halt) -> bool {
        let has_record = |name| self.record(name).is_some_and(|it| it.state != State::Found);
        matches!(&halt.cause, Cause::FailureIn { cluster } if has_record(cluster))
    }

    /// Why a release still has a change that was rejected.
    pub(super) fn rejection(&self, release: &Release) -> Option<String> {
        let has_it = |(name, halt): &(&String, &Halt)| {
            release
                .desired_for(name)
                .is_none_or(|it| halt.change.is_in(it))
        };
        let halts = self
            .halts()
            .filter(|(_, halt)| !self.defers_to_origin(halt));
        let (by_operator, others): (Vec<_>, Vec<_>) =
            halts.partition(|(_, it)| matches!(it.cause, Cause::Operator { .. }));
        // An operator's rollback stands only until Git has something else.
        let by_operator = by_operator
            .first()
            .filter(|_| by_operator.iter().all(has_it));
        let (name, halt) = others.iter().find(|it| has_it(it)).or(by_operator)?;
        let (key, bad) = (&release.key, &halt.release);
        Some(match &halt.cause {
            Cause::Failure { .. } if key != bad => {
                format!("{key} does not fix {name}, which failed on {bad}")
            }
            Cause::Failure { .. } => format!("halted, since {name} failed on {bad}"),
            Cause::FailureIn { .. } => halt.reason(),
            Cause::Operator { by } => format!("{bad} was rolled back, since {by} asked for it"),
            Cause::Marks => format!("{key} still has the change that {name} was rolled back from"),
        })
    }

    /// Why no cluster may start on a release.
    pub(super) fn bar(&self, release: &Release) -> Option<String> {
        let (history, key) = (self.world.history, &release.key);
        if history.position(key) == Some(Position::Withdrawn) {
            return Some(format!("{key} has been force-pushed away"));
        }
        let failed = (self.rollout.members.iter())
            .filter(|(_, it)| it.inherited.as_ref().is_some_and(|it| it.failure.is_some()));
        if let Some(name) = failed.map(|(name, _)| name).min() {
            return Some(format!(
                "halted, since {name} failed before the upgrade, and has not answered since"
            ));
        }
        let is_later = |halt: &Halt| {
            history.is_on_branch(&halt.release)
                && history.position(&halt.release) > history.position(key)
        };
        let later = self.halts().find(|(_, halt)| is_later(halt));
        (self.rejection(release)).or(later.map(|(_, halt)| format!("halted at {}", halt.release)))
    }

    /// Halts a cluster whose gate has found new errors.
    pub(super) fn fail(&mut self, name: &str, errors: &[Error]) -> Wait {
        let record = self.record(name).cloned().unwrap_or_default();
        let version = record.release.as_ref();
        let release = version.and_then(|it| self.release_of(name, it).flatten());
        let desired = release.and_then(|it| it.desired_for(name));
        let (Some(((version, desired), gate)), [first, others @ ..]) =
            (version.zip(desired).zip(record.state.gate()), errors)
        else {
            return (Phase::Blocked, "what it runs is unknown".into());
        };
        let keys = BTreeSet::from_iter(errors.iter().map(|error| error.key.clone()));
        let others = others
            .iter()
            .take(3)
            .map(|error| format!("also {}", error.key));
        let change = Fingerprint::of(fields_to_fix(&gate.changes, &keys, desired), desired);
        let mut pools = gate.pools();
        pools.extend(
            keys.iter()
                .filter(|key| key.object.is_pool())
                .map(|key| key.object.name.clone()),
        );
        let cause = Cause::Failure {
            reason: format!("{}: {}", first.key, first.message),
            evidence: first.evidence.iter().cloned().chain(others).collect(),
            errors: keys,
        };
        let halt = Halt {
            pools,
            ..Halt::new(&version.key, cause, change, self.world.now)
        };
        let status = halt.status();
        self.emit(
            EventKind::Failed,
            Some(&version.key),
            Some(name),
            format!("failed on {}: {}", version.key, status.1),
        );
        self.edit(name, |record| record.apply(Transition::Halt(halt)));
        self.rollout.failures.insert(name.into());
        status
    }

    /// Only a failure that this driver saw reaches other clusters: no record can roll back another.
    pub(super) fn spread_halts(&mut self) {
        let mut members = self.rollout.members.values();
        if members.any(|it| {
            it.record.is_none()
                && (it.is_connecting() || (it.inherited.is_some() && it.seen().is_ok()))
        }) {
            return;
        }
        for name in std::mem::take(&mut self.rollout.failures) {
            if self.spread_halt(&name).is_none() {
                self.rollout.failures.insert(name);
            }
        }
    }

    /// `None` until the releases that it needs have been looked for.
    fn spread_halt(&mut self, origin: &str) -> Option<()> {
        let record = self.record(origin).cloned().unwrap_or_default();
        let (Some(halt), Some(gate)) = (&record.halt, record.state.gate()) else {
            return Some(());
        };
        let fields = Vec::from_iter(gate.changes.iter().cloned());
        let floor = match &record.previous {
            Some(previous) => self
                .load(&previous.key)?
                .filter(|it| self.world.history.is_on_branch(&it.key)),
            None => None,
        };
        let own = match &record.previous {
            Some(previous) => self
                .want_release_of(origin, previous)?
                .map(|_| previous.clone()),
            None => None,
        };
        let rolls_back = self.world.rules.on_failure == OnFailure::Rollback;
        let mut halts = vec![(
            origin,
            Halt {
                rolls_back: rolls_back && own.is_some(),
                target: own,
                ..Halt::clone(halt)
            },
        )];
        for name in self.world.rules.clusters().filter(|name| *name != origin) {
            let other = self
                .record(name)
                .filter(|it| it.halt.is_none() || it.is_pending());
            let Some(other) = other.filter(|_| self.is_managed(name)).cloned() else {
                continue;
            };
            if let Some((change, target)) =
                self.share_of(name, &other, (origin, &record), &fields, floor)?
            {
                let cause = Cause::FailureIn {
                    cluster: origin.into(),
                };
                halts.push((
                    name,
                    Halt {
                        pools: other
                            .state
                            .gate()
                            .map(|gate| gate.pools())
                            .unwrap_or_default(),
                        rolls_back: rolls_back && target.is_some(),
                        target,
                        ..Halt::new(&halt.release, cause, change, halt.since)
                    },
                ));
            }
        }
        for (name, halt) in halts {
            self.edit(name, |record| record.apply(Transition::Halt(halt)));
        }
        Some(())
    }

    /// If a cluster has the failed change: its fingerprint there, and where to roll it back to.
    /// That is the last release that it passed, if the failed cluster's render lacks the change
    /// in it, and else `floor`, the last that the failed cluster passed.
    fn share_of(
        &mut self,
        name: &str,
        record: &Record,
        (origin, failed): (&str, &Record),
        fields: &[FieldChange],
        floor: Option<&'a Release>,
    ) -> Option<Option<(Fingerprint, Option<Version>)>> {
        let Some((version, bad)) = record.release.as_ref().zip(failed.release.as_ref()) else {
            return Some(None);
        };
        let is_unchanged = floor.is_some_and(|it| it.digest(name) == Some(&version.digest));
        if is_unchanged || (floor.is_none() && version.key != bad.key) {
            return Some(None);
        }
        let history = self.world.history;
        let lacks_it =
            |it: &&Release| floor.is_none_or(|floor| it.digest(origin) == floor.digest(origin));
        let own = self.load(&version.key)?;
        let is_earlier = history.is_on_branch(&version.key)
            && floor.is_some_and(|it| history.position(&version.key) <= history.position(&it.key));
        if is_earlier || (floor.is_some() && own.as_ref().is_some_and(lacks_it)) {
            return Some(None);
        }
        let Some(desired) = self
            .want_release_of(name, version)?
            .and_then(|it| it.desired_for(name))
        else {
            return Some(None);
        };
        let previous = match &record.previous {
            Some(previous) => self.load(&previous.key)?,
            None => None,
        };
        let target = previous.filter(lacks_it).or(floor);
        let change = Fingerprint::of(fields.to_vec(), desired);
        let was_there = target
            .and_then(|it| it.desired_for(name))
            .is_some_and(|it| change.is_in(it));
        let target = target.and_then(|it| Version::of(it, name, self.world.now));
        Some((!was_there).then_some((change, target)))
    }
}
