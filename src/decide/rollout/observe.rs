//! Reduces a cluster to what the rollout needs to know of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use internment::ArcIntern;

use super::observation::{Delivery, Detail, Error, ErrorKey, FieldChange, Node, Object, Preview};
use super::{Act, CheckResult, Held, Observation, Order, Record, ReleaseKey};
use crate::decide::health::{Finding, PodBaseline};
use crate::decide::plan::{
    Action, Change, Fate, Forecast, Next, Plan, Provenance, Standing, record,
};
use crate::model::audit::LoggedWrite;
use crate::model::cluster::Observed;
use crate::model::code::{Code, Severity};
use crate::model::humanize::{digest, name_of};
use crate::model::intervention::{Interventions, is_frozen, is_retiring};
use crate::model::karpenter::{
    Claim, ConditionStatus, Effect, LiveObject, ObjectId, PoolSpec, Role, Stage,
};
use crate::model::workload::WorkloadId;
use crate::repo::render::{Ancestry, Desired};

/// One cluster at one moment.
#[derive(Clone, Copy)]
pub struct Observer<'a> {
    pub order: &'a Order,
    /// Its newest render, whose exemptions count.
    pub newest: &'a Desired,
    pub observed: &'a Observed,
    /// For the release that it is to deliver, if there is one.
    pub plan: Option<&'a Plan>,
    pub previews: &'a BTreeMap<&'a ReleaseKey, &'a Plan>,
    pub findings: &'a [Finding],
    pub karpenter_version: Option<&'a str>,
    pub worker: &'a WorkerState,
}

/// What only a cluster's worker knows.
#[derive(Clone, Debug, Default)]
pub struct WorkerState {
    /// Why nothing is being written, whatever the plan says.
    pub stopped: Option<String>,
    pub lacks_holder: bool,
    pub is_freezing: bool,
    /// As in [`Detail`].
    pub unready_workloads: Option<BTreeSet<WorkloadId>>,
    pub checks: BTreeMap<String, CheckResult>,
}

/// A cluster's record. One that was left under another name counts if it has a halt or an open
/// gate, with no serial, so that renaming a cluster clears neither.
pub fn record_on(observed: &Observed, desired: &Desired) -> Option<Record> {
    let latest = |is_ours: bool| {
        let texts = observed
            .objects()
            .filter_map(|live| record::text_on(live, desired));
        let texts = texts.filter(|(_, has_our_name)| *has_our_name == is_ours);
        let records = texts.filter_map(|(text, _)| serde_json::from_str::<Record>(text).ok());
        records
            .max_by_key(|record| record.serial)
            .map(Record::repaired)
    };
    let renamed = || latest(false).filter(|record| record.halt.is_some() || record.is_pending());
    latest(true).or_else(|| {
        Some(Record {
            serial: 0,
            ..renamed()?
        })
    })
}

/// That of the cluster's open or failed gate, for a reader that has no render to know its record by.
pub fn pod_baseline_on(observed: &Observed) -> Option<PodBaseline> {
    let texts = observed.objects().filter_map(record::any_text_on);
    let records = texts.filter_map(|text| serde_json::from_str::<Record>(text).ok());
    records
        .max_by_key(|it| it.serial)?
        .state
        .gate()?
        .pods
        .clone()
}

impl<'a> Observer<'a> {
    pub fn observe(self) -> Observation {
        let freeze = |pool: &LiveObject| Interventions::on(pool).freeze;
        let frozen = self.observed.pools().find_map(freeze);
        let thawed = self.observed.pools().filter(|pool| !is_frozen(pool));
        let thawed = thawed.filter(|_| frozen.is_some() || self.order.freeze.is_some());
        let held = self.plan.iter().flat_map(|plan| &plan.held);
        let held = held.map(|change| Held {
            object: change.id.to_string(),
            holds: change.next.holds().iter().map(|hold| hold.kind).collect(),
            digest: change.digest(),
        });
        let previews = self.previews.iter();
        let previews =
            previews.map(|(key, plan)| (ReleaseKey::clone(key), Arc::new(self.preview(plan))));
        let delivery = match (
            self.plan
                .map(|plan| delivery(plan, self.order.is_at_gate))
                .unwrap_or_default(),
            &self.worker.stopped,
        ) {
            (Delivery::Writing(_), Some(reason)) => Delivery::Stopped(reason.into()),
            (delivery, _) => delivery,
        };
        Observation {
            epoch: self.order.epoch,
            planned: self.plan.and(self.order.deliver.clone()),
            delivery,
            record: record_on(self.observed, self.newest).map(|seen| {
                // Shares the order's copy where the two are equal.
                let ordered = self.order.record.clone();
                ordered
                    .filter(|it| **it == seen)
                    .unwrap_or_else(|| seen.into())
            }),
            lacks_holder: self.worker.lacks_holder,
            halted_pools: self.order.halted_pools.clone(),
            is_freezing: self.worker.is_freezing,
            last_commits: self.last_commits(),
            was_rolled_back: self.ours().any(|(_, marks)| marks.rejected.is_some()),
            held: held.collect(),
            thawed: thawed.map(|pool| pool.metadata.name.clone()).collect(),
            frozen: frozen.map(Act::from),
            synced: self.synced(),
            previews: previews.collect(),
            detail: self.order.wants_detail.then(|| self.detail()),
        }
    }

    fn ours(self) -> impl Iterator<Item = (&'a LiveObject, Provenance)> {
        let objects = self.observed.objects();
        objects.filter_map(move |live| Some((live, Provenance::of(live, self.newest)?)))
    }

    fn synced(self) -> Option<(String, Act)> {
        let Ancestry { ahead, outside, .. } = &self.newest.ancestry;
        let marks = self
            .ours()
            .take_while(|_| !(ahead.is_empty() && outside.is_empty()));
        let marks =
            marks.filter(|(_, it)| ahead.contains(&it.revision) || outside.contains(&it.revision));
        let writes = marks.filter_map(|(live, it)| {
            Some((LoggedWrite::sync_of(live, &it.revision)?.act, it.revision))
        });
        writes
            .max_by_key(|(act, _)| act.at)
            .map(|(act, revision)| (revision, act))
    }

    /// By the commits' dates, which can be wrong, and by the time of the write, which a revert of
    /// a hand edit moves.
    fn last_commits(self) -> BTreeSet<ReleaseKey> {
        let marks = Vec::from_iter(
            self.ours()
                .map(|(live, it)| (it.committed, live.spec_written(), it.revision)),
        );
        let committed = marks.iter().map(|it| it.0).max();
        let written = marks.iter().map(|it| it.1).max();
        let last = marks
            .into_iter()
            .filter(|it| Some(it.0) == committed || Some(it.1) == written);
        last.map(|(.., commit)| ReleaseKey(commit)).collect()
    }

    fn is_exempt(self, pool: &ObjectId) -> bool {
        let rollout = self.newest.fleet.rollout.as_ref();
        rollout.is_some_and(|rollout| rollout.exempts(&self.newest.cluster, pool))
    }

    /// Those whose nodes count.
    fn pools(self) -> impl Iterator<Item = &'a LiveObject> {
        self.observed
            .pools()
            .filter(move |pool| !self.is_exempt(&pool.id()))
    }

    fn claims(self) -> impl Iterator<Item = (&'a Claim, &'a LiveObject)> {
        let pools =
            BTreeMap::from_iter(self.pools().map(|pool| (pool.metadata.name.as_str(), pool)));
        let claims = self.observed.claims.iter().flat_map(BTreeMap::values);
        claims.filter_map(move |claim| Some((&**claim, *pools.get(claim.pool()?)?)))
    }

    fn detail(self) -> Result<Detail, String> {
        let pods = self
            .observed
            .health_signals
            .pods
            .as_ref()
            .filter(|_| self.order.pod_baseline.is_some());
        if let Some(unknown) = self
            .observed
            .unread()
            .or(self.observed.claims.as_ref().err())
            .or(pods.and_then(|pods| pods.as_ref().err()))
        {
            return Err(unknown.to_string());
        }
        let errors = self.findings.iter().filter(|finding| {
            // An exempt pool keeps its old nodes on purpose.
            let is_expected = finding.code == Code::NonconformingNode
                && finding.object.is_pool()
                && self.is_exempt(&finding.object);
            finding.severity == Severity::Error && !is_expected
        });
        let errors = errors.map(|finding| Error {
            key: ErrorKey {
                code: finding.code,
                object: finding.object.clone(),
            },
            message: finding.message.clone(),
            evidence: finding.evidence.clone(),
            since: finding.since,
            claims: finding.offenders.keys().cloned().collect(),
        });
        let stalls = self
            .findings
            .iter()
            .filter(|it| it.code == Code::ReplacementStalled);
        let unwritten = self.plan.iter().flat_map(|plan| &plan.changes);
        Ok(Detail {
            objects: self
                .ours()
                .map(|(live, marks)| (live.id(), self.object(live, marks)))
                .collect(),
            pools: names(self.pools()),
            claims: self
                .claims()
                .map(|(claim, pool)| (claim.name().into(), self.node(claim, pool)))
                .collect(),
            errors: errors.collect(),
            stalls: stalls
                .map(|it| (it.object.name.clone(), it.message.clone()))
                .collect(),
            versions: self.versions().into(),
            unready_workloads: self.worker.unready_workloads.clone(),
            checks: self.worker.checks.clone(),
            unwritten: unwritten
                .filter(|it| brings_git(it))
                .map(|it| it.id.clone())
                .collect(),
        })
    }

    fn object(self, live: &LiveObject, marks: Provenance) -> Object {
        let id = live.id();
        let launches_from_it = |pool: &&LiveObject| {
            pool.id() == id || PoolSpec(&pool.spec).class().as_ref() == Some(&id)
        };
        let pools = self
            .pools()
            .filter(launches_from_it)
            .filter(|pool| !is_retiring(pool));
        let is_ready = match live.condition("Ready").map(|ready| ready.status) {
            _ if id.role() == Some(Role::Overlay) || live.is_deleting() => Some(true),
            Some(ConditionStatus::True) => Some(true),
            Some(ConditionStatus::False) => Some(false),
            _ => None,
        };
        Object {
            commit: marks.revision,
            written: live.spec_written(),
            rejected: marks.rejected,
            is_ready,
            pools: names(pools),
        }
    }

    fn node(self, claim: &Claim, pool: &LiveObject) -> Node {
        // Karpenter marks a claim some time after its spec has changed, and never before it launches.
        let class = PoolSpec(&pool.spec)
            .class()
            .and_then(|id| self.observed.get(&id));
        let of_class =
            class.and_then(|class| class.hash_stamp().zip(claim.class_hash(&class.id().kind)));
        let mut stamps = pool
            .hash_stamp()
            .zip(claim.pool_hash())
            .into_iter()
            .chain(of_class);
        let is_outdated =
            stamps.any(|(now, then)| now.version == then.version && now.hash != then.hash);
        let patience = self.newest.fleet.health.registration_failing_after;
        let launched = claim
            .reached(Stage::Launched)
            .filter(|_| !claim.has_reached(Stage::Registered));
        Node {
            pool: pool.metadata.name.as_str().into(),
            created: claim.metadata.creation_timestamp,
            drifted: claim.is_drifted() || is_outdated,
            drifted_since: claim.drifted_since().into(),
            leaving: claim.is_deleting(),
            is_chosen: claim.status.conditions.is_true("DisruptionReason"),
            initialized: claim.has_reached(Stage::Initialized),
            is_dead: self.observed.is_dead(claim),
            join_deadline: launched
                .and_then(|time| time.checked_add(patience).ok())
                .into(),
        }
    }

    fn versions(self) -> BTreeMap<String, String> {
        let hashes = self.observed.objects().filter_map(|live| {
            Some((
                format!("the hash version of {}", live.kind),
                live.hash_stamp()?.version,
            ))
        });
        // A range is only worked out from those, and narrows as objects get their first hash.
        let exact = (self.karpenter_version)
            .filter(|version| !version.contains(' ') && version.matches('.').count() > 1);
        let all = hashes.chain(exact.map(|version| ("Karpenter".into(), version)));
        all.map(|(what, version)| (what, version.into())).collect()
    }

    fn preview(self, plan: &Plan) -> Preview {
        let claims = BTreeMap::from_iter(
            self.claims()
                .map(|(claim, pool)| (claim.name(), &pool.metadata.name)),
        );
        let changes = Vec::from_iter(plan.changes.iter().filter(|change| brings_git(change)));
        let mut forecast = Forecast::combine(changes.iter().flat_map(|change| &change.forecast));
        forecast
            .claims
            .retain(|name, _| claims.contains_key(name.as_str()));
        let dead = self
            .claims()
            .filter(|(claim, _)| self.observed.is_dead(claim));
        let dead = BTreeSet::from_iter(dead.map(|(claim, _)| claim.name()));
        let edits = changes.iter().filter(|change| {
            matches!(change.action, Action::Adopt | Action::Update)
                && fields(change).iter().any(|field| field.launches)
        });
        let to_prove = edits.filter_map(|change| {
            let pools = self
                .pools()
                .filter(|pool| will_launch_from(plan, pool, &change.id));
            let pools = BTreeSet::from_iter(pools.map(|pool| pool.metadata.name.clone()));
            let has_nodes = claims.values().any(|pool| pools.contains(*pool));
            // The pods of dead nodes have moved already, so taking their zone out may launch nothing.
            let only_selects = (change.fields.iter()).all(|it| {
                it.effect == Effect::ReplacesNone
                    || it.path.is_within("spec.template.spec.requirements")
            });
            let mut fates = change.forecast.iter().flat_map(|it| &it.claims);
            let reaches_nodes = fates.any(|(name, fate)| {
                !(matches!(fate, Fate::Spared | Fate::MaybeConsolidated)
                    || (only_selects && dead.contains(name.as_str())))
            });
            (!pools.is_empty() && (reaches_nodes || !has_nodes)).then(|| (change.id.clone(), pools))
        });
        let consolidating = changes.iter().filter_map(|change| {
            let from = change.forecast.as_ref().ok()?.consolidation.keys();
            let to = change.workloads.iter().flat_map(|it| &it.to);
            let counts = from
                .clone()
                .any(|pool| claims.values().any(|it| *it == pool));
            counts.then(|| (change.id.clone(), from.chain(to).cloned().collect()))
        });
        let shrinking = forecast.surplus.keys();
        let surplus = claims
            .iter()
            .filter(|(_, pool)| shrinking.clone().any(|it| it == **pool));
        let going = forecast
            .claims
            .iter()
            .filter(|(_, fate)| **fate != Fate::Spared);
        let going = (going.map(|(name, _)| name.as_str())).chain(surplus.map(|(name, _)| *name));
        Preview {
            pods: PodBaseline::of(self.observed, &going.collect()),
            to_prove_if_launched: consolidating.collect(),
            digest: digest(&Vec::from_iter(plan.changes.iter().map(Change::digest))),
            changes: changes.iter().flat_map(|change| fields(change)).collect(),
            replaced: forecast.names(Fate::Replaced).map(String::from).collect(),
            at_risk: forecast.disrupted(),
            to_prove: to_prove.collect(),
        }
    }
}

fn names<'a>(pools: impl Iterator<Item = &'a LiveObject>) -> ArcIntern<BTreeSet<String>> {
    BTreeSet::from_iter(pools.map(|pool| pool.metadata.name.clone())).into()
}

/// The same plan can move a pool to another class, or retire it.
fn will_launch_from(plan: &Plan, pool: &LiveObject, object: &ObjectId) -> bool {
    let id = pool.id();
    let spec = plan.survey.objects.get(&id).and_then(Standing::spec_after);
    let is_deleted = |change: &Change| change.id == id && change.action == Action::Delete;
    let class = PoolSpec(spec.unwrap_or(&pool.spec)).class();
    (id == *object || class.as_ref() == Some(object)) && !plan.changes.iter().any(is_deleted)
}

/// A hand edit that is merely left in place is no part of any release, nor is a class that has
/// left Git and stays for someone else's pool.
fn brings_git(change: &Change) -> bool {
    match change.action {
        Action::Create => true,
        Action::Delete => change.id.is_pool() || !matches!(change.next, Next::Waiting(_)),
        Action::Adopt | Action::Update => change.fields.iter().any(|field| field.changed_in_git),
    }
}

fn fields(change: &Change) -> Vec<FieldChange> {
    let field = |path, launches| FieldChange {
        object: change.id.clone(),
        path,
        launches,
    };
    match change.action {
        Action::Create => vec![field(None, false)],
        Action::Delete => vec![field(None, change.id.is_pool())],
        Action::Adopt | Action::Update => (change.fields.iter())
            .map(|it| field(Some(it.path.clone()), it.effect != Effect::ReplacesNone))
            .collect(),
    }
}

fn delivery(plan: &Plan, is_at_gate: bool) -> Delivery {
    if let Some(hold) = &plan.hold {
        return Delivery::Stopped(format!("held ({}): {}", hold.kind, hold.reason));
    }
    // An adoption that changes only our marks can be held too. A revert that fails at a gate may
    // mean that another writer has undone the change.
    let counts = |change: &&Change| {
        let has_failed = is_at_gate && matches!(change.next, Next::Failed(_));
        has_failed
            || brings_git(change)
            || change.action == Action::Adopt
            || change.next.goes_ahead()
    };
    let of_change = |change: &Change| {
        let id = &change.id;
        match &change.next {
            Next::Observed => Delivery::Landed,
            Next::Write(_) | Next::Later => Delivery::Writing(format!("writing {id}")),
            Next::Waiting(reason) => Delivery::Waiting(format!("{id}: {reason}")),
            Next::Held(holds) => {
                let hold = holds
                    .first()
                    .map(|hold| format!("({}): {}", hold.kind, hold.reason));
                Delivery::Stopped(format!("{id} is held {}", hold.unwrap_or_default()))
            }
            Next::Blocked(by) => Delivery::Waiting(format!("{id} waits for {by}")),
            Next::Invalid(code) => Delivery::Stopped(format!("{id} is invalid: {}", name_of(code))),
            Next::Failed(reason) => Delivery::Stopped(format!("{id}: {reason}")),
        }
    };
    let unknown = plan
        .survey
        .unknown
        .iter()
        .map(|unknown| Delivery::Stopped(unknown.to_string()));
    let all = plan
        .changes
        .iter()
        .filter(counts)
        .map(of_change)
        .chain(unknown);
    all.min().unwrap_or_default()
}
