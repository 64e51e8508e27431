//! What a plan does to workloads: each is placed before the changes and after them.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use schemars::JsonSchema;
use serde::Serialize;

use super::eviction::Protected;
use super::{Action, Change, Context, Fate, Survey};
use crate::decide::placement::{Fit, Obstacle, Placement, Scheduler, Setting, Specs, Verdict};
use crate::model::intervention::{Interventions, is_retiring};
use crate::model::karpenter::{Claim, GroupKind, ObjectId, PoolSpec, Role};
use crate::model::workload::{Workload, WorkloadId, Workloads};

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WorkloadEffect {
    /// No pool can give it a node any more; or, for a DaemonSet, it is kept off a pool's nodes.
    Stranded,
    /// Its pods keep a node from being replaced.
    Blocks,
    /// It goes to another pool, or may get another architecture or capacity type.
    Moves,
}

/// What a change does to one workload.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct AffectedWorkload {
    pub effect: WorkloadEffect,
    #[serde(flatten)]
    pub id: WorkloadId,
    pub pods: usize,
    /// Its pool before the change, and after it.
    pub from: Option<String>,
    pub to: Option<String>,
    pub reason: String,
}

impl AffectedWorkload {
    pub fn is_stranded(&self) -> bool {
        self.effect == WorkloadEffect::Stranded
    }
}

/// An effect, and the pools whose changes bring it about.
pub struct Outcome {
    pub affected: AffectedWorkload,
    pub pools: BTreeSet<String>,
}

/// Places each workload as it is now, and once the changes that `lands` picks have been made.
pub fn outcomes(
    context: Context<'_>,
    workloads: &Workloads,
    survey: &Survey,
    changes: &[Change],
    lands: impl Fn(&Change) -> bool,
) -> Vec<Outcome> {
    let [before, after] = specs(survey, changes.iter().filter(|it| lands(it)));
    let [before, after] = [&before, &after].map(|specs| {
        Scheduler::new(Setting {
            specs,
            observed: context.observed,
            catalog: context.catalog(),
            workloads: &workloads.all,
            // A pool that is full today still has to fit its workloads tomorrow.
            weighs_status: false,
        })
    });
    let claims = context.observed.claims_by_node();
    let ours = workloads
        .all
        .iter()
        .filter(|it| !before.runs_elsewhere(it) || it.id.is_daemon_set());
    ours.flat_map(|workload| {
        let pools = pools_of(workload, &claims);
        let compared = Vec::from_iter(workload.variants.iter().map(|variant| Compared {
            workload,
            pools: &pools,
            before: before.place_variant(workload, variant),
            after: after.place_variant(workload, variant),
        }));
        let first =
            |outcome: fn(&Compared<'_>) -> Option<Outcome>| compared.iter().find_map(outcome);
        match workload.id.is_bound_to_nodes() {
            true => compared
                .iter()
                .take(1)
                .flat_map(Compared::daemon_outcomes)
                .collect(),
            false => {
                Vec::from_iter(first(|it| it.stranding()).or_else(|| first(|it| it.movement())))
            }
        }
    })
    .collect()
}

/// A pool that is retiring counts as it was before that began, and as gone afterwards.
fn specs<'a, 'c>(survey: &'a Survey, landing: impl Iterator<Item = &'c Change>) -> [Specs<'a>; 2] {
    let (mut before, mut after) = (Specs::new(), Specs::new());
    let live = survey.objects.values().filter_map(|it| it.live.as_deref());
    for live in live.filter(|live| !live.is_deleting()) {
        let interventions = Interventions::on(live);
        let spec = interventions.amend(interventions.beneath(live));
        before.insert(live.id(), Cow::Owned(spec.into()));
        after.extend((!is_retiring(live)).then(|| (live.id(), Cow::Borrowed(&live.spec))));
    }
    for change in landing {
        match survey
            .objects
            .get(&change.id)
            .and_then(|it| it.spec_after())
        {
            Some(spec) => drop(after.insert(change.id.clone(), Cow::Borrowed(spec))),
            // A class stays for as long as a pool uses it.
            None if change.action == Action::Delete && change.id.role() != Some(Role::Class) => {
                drop(after.remove(&change.id))
            }
            None => {}
        }
    }
    [before, after]
}

/// The pools in which it has pods, the one with most first.
fn pools_of<'a>(workload: &Workload, claims: &HashMap<&str, &'a Claim>) -> Vec<&'a str> {
    let mut pods = BTreeMap::<_, usize>::new();
    for pool in (workload.nodes.iter()).filter_map(|node| claims.get(node.as_str())?.pool()) {
        *pods.entry(pool).or_default() += 1;
    }
    let mut pools = Vec::from_iter(pods);
    pools.sort_by_key(|(_, pods)| Reverse(*pods));
    pools.into_iter().map(|(pool, _)| pool).collect()
}

struct Compared<'a> {
    workload: &'a Workload,
    pools: &'a [&'a str],
    before: Placement<'a>,
    after: Placement<'a>,
}

impl Compared<'_> {
    fn outcome(
        &self,
        effect: WorkloadEffect,
        [from, to]: [Option<&str>; 2],
        reason: String,
    ) -> Outcome {
        Outcome {
            pools: from.into_iter().chain(to).map(String::from).collect(),
            affected: AffectedWorkload {
                effect,
                id: self.workload.id.clone(),
                pods: self.workload.pods,
                from: from.map(String::from),
                to: to.map(String::from),
                reason,
            },
        }
    }

    /// Those that fitted, and where it runs first.
    fn old_pools(&self) -> impl Iterator<Item = &str> {
        let running = self
            .pools
            .iter()
            .copied()
            .filter(|pool| matches!(self.before.in_pool(pool), Some(Ok(_))));
        (running.chain(self.before.pool)).chain(self.before.fitting().map(|(pool, _)| pool))
    }

    fn why_not_in(&self, pool: &str) -> Option<String> {
        match self.after.in_pool(pool) {
            Some(Ok(_)) => None,
            Some(Err(it)) if it.obstacle == Obstacle::EveryPool => Some(it.reason.clone()),
            Some(Err(it)) => Some(format!("pool `{pool}`: {}", it.reason)),
            None => Some(format!("pool `{pool}` is retired")),
        }
    }

    /// A static pool never grows, so it is no home for a workload that has relied on one that does.
    fn stranding(&self) -> Option<Outcome> {
        let from = self.old_pools().next()?;
        let was_static = matches!(self.before.in_pool(from), Some(Ok(fit)) if fit.is_static);
        if self
            .after
            .fitting()
            .any(|(_, fit)| was_static || !fit.is_static)
        {
            return None;
        }
        let mut reason = self.why_not_in(from)?;
        if let Some((fixed, _)) = self.after.fitting().next() {
            reason = format!(
                "{reason}; only `{fixed}` fits, which is static and launches no node for a pod"
            );
        } else if self.after.in_pool(from).is_none() {
            reason = format!("{reason}, and no other fits: {}", self.after.why_not());
        }
        Some(Outcome {
            pools: self.old_pools().map(String::from).collect(),
            ..self.outcome(WorkloadEffect::Stranded, [Some(from), None], reason)
        })
    }

    fn movement(&self) -> Option<Outcome> {
        let moves = |from, to, reason| {
            Some(self.outcome(WorkloadEffect::Moves, [Some(from), Some(to)], reason))
        };
        let (to, fit) = self
            .after
            .fitting()
            .find(|(pool, _)| self.after.pool.is_none_or(|it| it == *pool))?;
        let home = self.old_pools().next()?;
        let used = self
            .old_pools()
            .filter(|pool| *pool == home || self.pools.contains(pool));
        let lost = used
            .filter_map(|pool| Some((pool, self.why_not_in(pool)?)))
            .next();
        let is_outranked =
            self.after.verdict == Verdict::Placed && self.before.pool != Some(to) && home != to;
        let (from, cause) = match lost {
            Some((pool, cause)) => (pool, Some(cause)),
            None => (
                home,
                is_outranked.then(|| format!("Karpenter now prefers pool `{to}`")),
            ),
        };
        let (to, fit) = match cause {
            Some(_) => (to, fit),
            None => (home, self.after.in_pool(home)?.as_ref().ok()?),
        };
        let was = self.before.in_pool(from)?.as_ref().ok()?;
        let doubt = fit
            .doubt
            .clone()
            .filter(|_| was.doubt.is_none() || cause.is_some());
        let doubt = doubt.map(|doubt| format!("it may not fit: {doubt}"));
        let parts = Vec::from_iter(cause.into_iter().chain(differences(was, fit)).chain(doubt));
        moves(from, to, parts.join("; ")).filter(|_| !parts.is_empty())
    }

    /// A label that a pool drops may be meant to keep a DaemonSet off, so that counts only if no pool is left.
    fn daemon_outcomes(&self) -> Vec<Outcome> {
        let (workload, has_no_pool) = (self.workload, self.after.fitting().next().is_none());
        let pools = self.before.fitting().map(|(pool, _)| pool);
        let pools = pools.filter(|pool| {
            workload.id.is_daemon_set() && (workload.has_template || self.pools.contains(pool))
        });
        let kept_off = pools.filter_map(|pool| {
            let rejection = self.after.in_pool(pool)?.as_ref().err()?;
            let reason = format!(
                "it is kept off the nodes of pool `{pool}`: {}",
                rejection.reason
            );
            (rejection.obstacle == Obstacle::Taint || (has_no_pool && self.pools.contains(&pool)))
                .then(|| self.outcome(WorkloadEffect::Stranded, [Some(pool), None], reason))
        });
        kept_off.collect()
    }
}

fn differences(before: &Fit, after: &Fit) -> impl Iterator<Item = String> {
    let parts = [
        ("architecture", &before.architectures, &after.architectures),
        (
            "capacity type",
            &before.capacity_types,
            &after.capacity_types,
        ),
    ];
    let changed = parts
        .into_iter()
        .filter(|(_, before, after)| before != after);
    changed.map(|(what, before, after)| {
        format!("{what} {} → {}", before.join(" or "), after.join(" or "))
    })
}

/// Whether a change is to one of these pools, to the class of one, or to an overlay.
pub fn bears_on(survey: &Survey, change: &ObjectId, pools: &BTreeSet<String>) -> bool {
    let uses_it = |pool: &String| {
        let id = GroupKind::pool().named(pool);
        let standing = survey.objects.get(&id);
        let spec = standing.and_then(|it| {
            it.spec_after()
                .or(it.live.as_deref().map(|live| &live.spec))
        });
        id == *change || spec.and_then(|spec| PoolSpec(spec).class()).as_ref() == Some(change)
    };
    change.role() == Some(Role::Overlay) || pools.iter().any(uses_it)
}

/// The workloads whose pods keep a change's nodes from going.
pub fn blocking(context: Context<'_>, change: &Change) -> Vec<AffectedWorkload> {
    let (Ok(forecast), Ok(claims)) = (&change.forecast, &context.observed.claims) else {
        return Vec::new();
    };
    let going = forecast.drifting().chain(forecast.names(Fate::Retiring));
    let going = Vec::from_iter(going.filter_map(|name| claims.get(name).map(AsRef::as_ref)));
    let mut found = BTreeMap::new();
    for it in Protected::on(&going, context.observed, context.now)
        .iter()
        .filter(|it| it.stalls())
    {
        found
            .entry(it.workload.id.clone())
            .or_insert_with(|| AffectedWorkload {
                effect: WorkloadEffect::Blocks,
                id: it.workload.id.clone(),
                pods: it.workload.pods,
                from: it.claim.pool().map(String::from),
                to: None,
                reason: it.reason(),
            });
    }
    found.into_values().collect()
}
