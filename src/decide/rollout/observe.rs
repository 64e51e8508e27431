//! Boils a cluster down to what a rollout needs to know of it.

use std::collections::{BTreeMap, BTreeSet};

use super::look::{Delivery, Detail, Error, Mark, Node, Preview, Touch};
use super::{Act, Held, Key, Look, Order};
use crate::decide::health::Finding;
use crate::decide::plan::{Action, Change, Fate, Forecast, Next, Plan, Provenance, Standing};
use crate::model::cluster::Observed;
use crate::model::code::{Code, Severity};
use crate::model::humanize::{digest, name_of};
use crate::model::intervention::{Interventions, is_frozen, is_retiring};
use crate::model::karpenter::{
    Claim, ConditionStatus, Effect, GroupKind, LiveObject, ObjectId, PoolSpec, Role, Stage,
};
use crate::repo::render::Desired;

/// One cluster at one moment.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub order: &'a Order,
    /// Its newest render, whose exemptions count.
    pub newest: &'a Desired,
    pub observed: &'a Observed,
    /// For the revision that it is to deliver, if there is one.
    pub plan: Option<&'a Plan>,
    pub previews: &'a BTreeMap<&'a Key, &'a Plan>,
    pub findings: &'a [Finding],
    pub karpenter_version: Option<&'a str>,
}

impl Scene<'_> {
    pub fn look(self) -> Look {
        let freeze = |pool: &LiveObject| Interventions::on(pool).freeze;
        let frozen = self.observed.pools().find_map(freeze);
        let thawed = self.observed.pools().filter(|pool| !is_frozen(pool));
        let thawed = thawed.filter(|_| frozen.is_some() || self.order.freeze.is_some());
        let held = self
            .plan
            .iter()
            .flat_map(|plan| &plan.held)
            .map(|change| Held {
                object: change.id.to_string(),
                holds: change.next.holds().iter().map(|hold| hold.kind).collect(),
                digest: change.digest(),
            });
        Look {
            epoch: self.order.epoch,
            delivery: self.plan.map(delivery).unwrap_or_default(),
            held: held.collect(),
            thawed: thawed.map(|pool| pool.metadata.name.clone()).collect(),
            frozen: frozen.map(|freeze| Act {
                by: freeze.by,
                at: freeze.since,
            }),
            detail: self.order.is_watched.then(|| self.detail()),
        }
    }

    fn detail(self) -> Result<Detail, String> {
        let Self {
            observed, newest, ..
        } = self;
        let kinds = observed
            .kinds
            .values()
            .map(|view| view.objects.as_ref().err());
        let mut unknown = kinds.chain([observed.claims.as_ref().err()]).flatten();
        if let Some(unknown) = unknown.next() {
            return Err(unknown.to_string());
        }
        let rollout = newest.fleet.rollout.as_ref();
        let is_exempt =
            |id: &_| rollout.is_some_and(|rollout| rollout.exempts(&newest.cluster, id));
        let pools = observed.pools().filter(|pool| !is_exempt(&pool.id()));
        let pools: BTreeMap<_, _> = pools
            .map(|pool| (pool.metadata.name.as_str(), pool))
            .collect();
        let node = |claim: &Claim| {
            Some((
                claim.metadata.name.clone(),
                self.node(claim, pools.get(claim.pool()?)?),
            ))
        };
        let claims = observed.claims.iter().flat_map(BTreeMap::values);
        let claims: BTreeMap<_, _> = claims.filter_map(|claim| node(claim)).collect();

        let errors = self.findings.iter().filter(|finding| {
            // An exempt pool keeps its old nodes on purpose.
            let is_expected = finding.code == Code::NonconformingNode
                && finding.object.is_pool()
                && is_exempt(&finding.object);
            finding.severity == Severity::Error && !is_expected
        });
        let errors = errors.enumerate().map(|(rank, finding)| {
            let (message, evidence) = (finding.message.clone(), finding.evidence.clone());
            let key = format!("{} on {}", name_of(finding.code), finding.object);
            (
                key,
                Error {
                    rank,
                    message,
                    evidence,
                    since: finding.since,
                },
            )
        });
        let stalls = self
            .findings
            .iter()
            .filter(|finding| finding.code == Code::ReplacementStalled);
        let previews = self.previews.iter();
        let preview = |plan| preview(plan, &pools, &claims);
        Ok(Detail {
            unready: self.unready(),
            errors: errors.collect(),
            stalls: stalls
                .map(|stall| (stall.object.name.clone(), stall.message.clone()))
                .collect(),
            versions: self.versions(),
            marks: observed
                .objects()
                .filter_map(|live| self.mark(live))
                .collect(),
            previews: previews
                .map(|(key, plan)| (Key::clone(key), preview(plan)))
                .collect(),
            unwritten: self.plan.map(preview).unwrap_or_default(),
            pools: pools.into_keys().map(String::from).collect(),
            claims,
        })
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
        let registered = claim.status.conditions.is_true("Registered");
        let patience = self.newest.fleet.health.registration_failing_after;
        let launched = claim.reached(Stage::Launched).filter(|_| !registered);
        Node {
            pool: pool.metadata.name.clone(),
            created: claim.metadata.creation_timestamp,
            drifted: claim.is_drifted() || is_outdated,
            leaving: claim.is_deleting(),
            registered,
            join_deadline: launched.and_then(|time| time.checked_add(patience).ok()),
        }
    }

    fn unready(self) -> BTreeMap<String, bool> {
        let ours = |live: &&LiveObject| Provenance::of(live, self.newest).is_some();
        let objects = self.observed.objects().filter(ours);
        let objects =
            objects.filter(|live| live.id().role() != Some(Role::Overlay) && !live.is_deleting());
        let unready =
            objects.filter_map(
                |live| match live.condition("Ready").map(|ready| ready.status) {
                    Some(ConditionStatus::True) => None,
                    status => Some((
                        live.id().to_string(),
                        status == Some(ConditionStatus::False),
                    )),
                },
            );
        unready.collect()
    }

    fn versions(self) -> BTreeMap<String, String> {
        let hashes = self.observed.objects().filter_map(|live| {
            Some((
                format!("the hash version of {}", live.kind),
                live.hash_stamp()?.version,
            ))
        });
        // A range is only worked out from those, and narrows as objects get their first hash.
        let exact = self
            .karpenter_version
            .filter(|version| !version.contains(' ') && version.matches('.').count() > 1);
        let all = hashes.chain(exact.map(|version| ("Karpenter".into(), version)));
        all.map(|(what, version)| (what, version.into())).collect()
    }

    fn mark(self, live: &LiveObject) -> Option<(String, Mark)> {
        let provenance = Provenance::of(live, self.newest)?;
        let mark = Mark {
            revision: provenance.revision,
            committed: provenance.committed,
            rejected: provenance.rejected,
            written: live.spec_written(),
            is_class: live.id().role() == Some(Role::Class),
            is_retiring: is_retiring(live),
            pools: match live.metadata.generation {
                ..=1 => BTreeSet::new(),
                _ => self.pools_of(live),
            },
        };
        Some((live.id().to_string(), mark))
    }

    fn pools_of(self, live: &LiveObject) -> BTreeSet<String> {
        let users = self.observed.pools_using(&live.id()).unwrap_or_default();
        let pools = users.into_iter().chain(live.id().is_pool().then_some(live));
        let pools = pools.filter(|pool| !is_retiring(pool));
        pools.map(|pool| pool.metadata.name.clone()).collect()
    }
}

/// `pools` and `claims` are those that count.
fn preview(
    plan: &Plan,
    pools: &BTreeMap<&str, &LiveObject>,
    claims: &BTreeMap<String, Node>,
) -> Preview {
    let changes = Vec::from_iter(plan.changes.iter().filter(|change| brings_git(change)));
    let mut forecast = Forecast::combine(changes.iter().flat_map(|change| &change.forecast));
    forecast.claims.retain(|name, _| claims.contains_key(name));
    let edits = changes.iter().filter(|change| {
        matches!(change.action, Action::Adopt | Action::Update)
            && touches(change).iter().any(|touch| touch.launches)
    });
    let to_prove = edits.filter_map(|change| {
        let pools = pools.iter();
        let pools = pools.filter(|(_, pool)| will_launch_from(plan, pool, &change.id));
        let pools = BTreeSet::from_iter(pools.map(|(name, _)| name.to_string()));
        let has_nodes = claims.values().any(|node| pools.contains(&node.pool));
        let mut fates = change.forecast.iter().flat_map(|it| it.claims.values());
        let reaches_nodes = fates.any(|fate| *fate != Fate::Spared);
        (!pools.is_empty() && (reaches_nodes || !has_nodes)).then(|| (change.id.to_string(), pools))
    });
    Preview {
        digest: digest(&Vec::from_iter(plan.changes.iter().map(Change::digest))),
        touches: changes.iter().flat_map(|change| touches(change)).collect(),
        doomed: forecast.names(Fate::Replaced).map(String::from).collect(),
        nodes: forecast.disrupted(),
        to_prove: to_prove.collect(),
    }
}

/// The same plan can move a pool to another class, or retire it.
fn will_launch_from(plan: &Plan, pool: &LiveObject, object: &ObjectId) -> bool {
    let id = pool.id();
    let spec = plan.survey.objects.get(&id).and_then(Standing::spec_after);
    let is_deleted = |change: &Change| change.id == id && change.action == Action::Delete;
    let class = PoolSpec(spec.unwrap_or(&pool.spec)).class();
    (id == *object || class.as_ref() == Some(object)) && !plan.changes.iter().any(is_deleted)
}

/// A hand edit that is merely left in place is no part of any revision, nor is a class that has
/// left Git and stays for someone else's pool.
fn brings_git(change: &Change) -> bool {
    match change.action {
        Action::Create => true,
        Action::Delete => {
            change.id.kind == GroupKind::pool() || !matches!(change.next, Next::Waiting(_))
        }
        Action::Adopt | Action::Update => change.fields.iter().any(|field| field.changed_in_git),
    }
}

fn touches(change: &Change) -> Vec<Touch> {
    let touch = |path: String, launches| Touch {
        object: change.id.to_string(),
        path,
        launches,
    };
    match change.action {
        Action::Create => vec![touch(String::new(), false)],
        Action::Delete => vec![touch(String::new(), change.id.is_pool())],
        Action::Adopt | Action::Update => (change.fields.iter())
            .map(|field| touch(field.path.to_string(), field.effect != Effect::ReplacesNone))
            .collect(),
    }
}

fn delivery(plan: &Plan) -> Delivery {
    if let Some(hold) = &plan.hold {
        return Delivery::Stopped(format!("held ({}): {}", hold.kind, hold.reason));
    }
    // An adoption that changes only our marks can be held too.
    let counts = |change: &&Change| {
        brings_git(change) || change.action == Action::Adopt || change.next.goes_ahead()
    };
    let of_change = |change: &Change| {
        let id = &change.id;
        match &change.next {
            Next::Observed => Delivery::Landed,
            Next::Write(_) | Next::Later => Delivery::Writing(format!("writing {id}")),
            Next::Waiting(reason) => Delivery::Pending(format!("{id}: {reason}")),
            Next::Held(holds) => {
                let hold = holds
                    .first()
                    .map(|hold| format!("({}): {}", hold.kind, hold.reason));
                Delivery::Stopped(format!("{id} is held {}", hold.unwrap_or_default()))
            }
            Next::Blocked(by) => Delivery::Pending(format!("{id} waits for {by}")),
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
