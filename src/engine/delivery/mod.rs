//! Carries out a plan on one cluster. The commands and the hub share this driver, which decides
//! nothing: after every answer from the server it plans again.

mod dry_runs;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use crate::decide::drift::UserData;
use crate::decide::plan::{
    self, Change, Consent, Context, HoldKind, Next, Phase, Plan, Reply, Scene, Write,
};
use crate::io::kube::{Connection, Scope, Watch};
use crate::model::cluster::{Observed, Unknown, WriteError};
use crate::model::humanize::list;
use crate::model::karpenter::{LiveObject, ObjectId};
use crate::repo::render::Desired;
use crate::repo::validate::Finding;
use crate::report::{ClusterPlan, Run};
pub use dry_runs::{DryRuns, Purpose};
pub use workloads::WorkloadCache;

/// Karpenter's status updates conflict with our writes now and then; more than this is a fight.
const MAX_CONFLICTS: u32 = 5;
/// An intervention can record itself, set a cap and take a step before it must wait.
const MAX_STAGES: usize = 3;

/// How long a watch may take to show our own writes.
const ECHO: Duration = Duration::from_secs(2);

/// One run against one cluster.
#[derive(Clone, Copy, Debug)]
pub struct Delivery<'a> {
    pub connection: &'a Connection,
    pub desired: &'a Desired,
    pub findings: &'a [Finding],
    pub allowed: &'a BTreeSet<HoldKind>,
    pub consents: &'a [Consent],
    /// The revisions that are known to be newer than the desired one.
    pub newer: &'a BTreeSet<String>,
    /// The revisions that were weighed to find those. If given, any other counts as newer when its
    /// mark has a later time, as happens when another run overtakes this one.
    pub judged: Option<&'a BTreeSet<String>>,
    pub dry_runs: &'a DryRuns,
    pub workloads: &'a WorkloadCache,
    /// Have the server check each request, and store nothing.
    pub dry_run: bool,
}

/// Why a write did not take.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Refused(String),
    #[error(
        "the server accepted the write but stored something else at {0}; look for a mutating admission policy or webhook"
    )]
    DidNotStick(String),
    #[error("it changed {MAX_CONFLICTS} times between our read and our write")]
    Contended,
    #[error("{0}")]
    NoAnswer(String),
    #[error("{0}")]
    Undone(String),
}

/// What came of a run.
#[derive(Debug, Default)]
pub struct Outcome {
    /// What is left to do, or after a dry run what would be.
    pub plan: Plan,
    /// The changes that were written, in order.
    pub written: Vec<Change>,
    /// The `resourceVersion` that each write replaced: `None` for a create.
    pub superseded: BTreeMap<ObjectId, Option<String>>,
    /// The writes of this run that did not take.
    pub failures: BTreeMap<ObjectId, Failure>,
    /// The server's warnings about this run's requests.
    pub warnings: Vec<(ObjectId, String)>,
    /// The cluster stopped answering partway.
    pub lost: Option<Unknown>,
}

/// Planning on a view from before our own write would send that write again.
pub async fn await_echo(
    superseded: &BTreeMap<ObjectId, Option<String>>,
    watch: &Watch,
    stop: &CancellationToken,
) {
    let lags = |versions: BTreeMap<_, _>| {
        (superseded.iter()).any(|(id, before)| versions.get(id) == before.as_ref())
    };
    let echo = async {
        while watch.versions().is_some_and(lags) {
            watch.changed().await;
        }
    };
    stop.run_until_cancelled(tokio::time::timeout(ECHO, echo))
        .await;
}

impl Outcome {
    /// Of a run that has written nothing.
    pub fn of(plan: &Plan) -> Self {
        Self {
            plan: plan.clone(),
            ..Self::default()
        }
    }

    /// Takes in a later run on the same cluster.
    pub fn extend(&mut self, later: Self) {
        let mut written = std::mem::take(&mut self.written);
        written.retain(|earlier| later.written.iter().all(|change| change.id != earlier.id));
        let warnings = std::mem::take(&mut self.warnings);
        *self = later;
        self.warnings.extend(warnings);
        self.written.splice(..0, written);
    }
}

/// Who plans again once the whole plan has been written.
#[derive(Clone, Copy, PartialEq)]
pub enum FinalCheck {
    Here,
    /// A worker does so as soon as its watch shows the writes.
    ByCaller,
}

/// A run in progress.
struct Progress {
    observed: Observed,
    /// Whether `observed` was read from the server since our last write.
    fresh: bool,
    sent: Vec<(ObjectId, Phase)>,
    conflicts: BTreeMap<ObjectId, u32>,
    outcome: Outcome,
}

impl Delivery<'_> {
    /// Runs until nothing more can be written. `observed` may be out of date: the server refuses
    /// an update planned on it, and what rests on the claims is planned on a new read. The objects in
    /// `earlier` have failed before, and are not tried again. No phase starts once `still_wanted`
    /// turns the plan down.
    pub async fn run(
        self,
        mut observed: Observed,
        earlier: BTreeMap<ObjectId, Failure>,
        still_wanted: impl Fn(&Plan) -> bool,
    ) -> Outcome {
        let plan = self.forecast(&mut observed, &earlier).await;
        self.run_from(plan, observed, earlier, FinalCheck::Here, still_wanted)
            .await
    }

    /// The same, given the forecast of `observed` and `earlier`.
    pub async fn run_from(
        self,
        plan: Plan,
        observed: Observed,
        earlier: BTreeMap<ObjectId, Failure>,
        final_check: FinalCheck,
        still_wanted: impl Fn(&Plan) -> bool,
    ) -> Outcome {
        let mut progress = Progress {
            observed,
            fresh: false,
            sent: Vec::new(),
            conflicts: BTreeMap::new(),
            outcome: Outcome {
                plan,
                ..Outcome::default()
            },
        };
        loop {
            if progress.outcome.lost.is_some() || !still_wanted(&progress.outcome.plan) {
                return progress.outcome;
            }
            let batch = progress.next_batch();
            if batch.is_empty() {
                return progress.outcome;
            }
            let needs_claims = batch.iter().any(|(_, write)| write.rests_on_claims);
            let too_old = needs_claims && !progress.fresh && !self.dry_run;
            if too_old || self.send(batch, &mut progress).await == View::Stale {
                let scope = progress
                    .observed
                    .nodes
                    .as_ref()
                    .map_or(Scope::Config, |_| Scope::All);
                match self.connection.observe(scope).await {
                    Ok(observed) => (progress.observed, progress.fresh) = (observed, true),
                    Err(unknown) => progress.outcome.lost = Some(unknown),
                }
            }
            if final_check == FinalCheck::ByCaller && progress.has_written_all() {
                progress.outcome.plan.changes.clear();
                return progress.outcome;
            }
            let mut failures = earlier.clone();
            failures.extend(progress.outcome.failures.clone());
            progress.outcome.plan = match progress.outcome.lost {
                None => self.forecast(&mut progress.observed, &failures).await,
                Some(_) => self.plan(&progress.observed, &failures),
            };
        }
    }

    /// The plan, once the server has said what it would store for each create and update, and the
    /// workloads that it could affect have been read.
    pub async fn forecast(
        self,
        observed: &mut Observed,
        failures: &BTreeMap<ObjectId, Failure>,
    ) -> Plan {
        self.workloads.attach(observed);
        let mut plan = self.plan(observed, failures);
        let purpose = match self.dry_run {
            true => Purpose::DryRun,
            false => Purpose::Write,
        };
        if self
            .dry_runs
            .refresh(self.connection, &plan, observed, purpose)
            .await
        {
            plan = self.plan(observed, failures);
        }
        if self
            .workloads
            .refresh(self.connection, &plan, !self.dry_run, observed)
            .await
        {
            plan = self.plan(observed, failures);
        }
        plan
    }

    /// What there is to do, going by the dry runs that have been sent so far.
    pub fn plan(self, observed: &Observed, failures: &BTreeMap<ObjectId, Failure>) -> Plan {
        let failures = failures.iter();
        let failed = failures.map(|(id, failure)| (id.clone(), failure.to_string()));
        let later = (self.judged.into_iter())
            .flat_map(|judged| plan::later_revisions(self.desired, observed, judged));
        plan::decide(Context {
            desired: self.desired,
            observed,
            findings: self.findings,
            allowed: self.allowed,
            consents: self.consents,
            newer: &self.newer.iter().chain(later).cloned().collect(),
            failed: &failed.collect(),
            replies: &self.dry_runs.replies(),
            now: Timestamp::now(),
        })
    }

    /// `before` is the cluster as it was before the outcome's writes, except for the `earlier` ones.
    pub fn report(
        self,
        before: &Observed,
        earlier: &[Change],
        outcome: &Outcome,
        user_data: UserData,
    ) -> ClusterPlan {
        // The server's replies may have changed since the first plan.
        let first = (!outcome.written.is_empty()).then(|| {
            let mut plan = self.plan(before, &BTreeMap::new());
            (plan.changes).retain(|change| earlier.iter().all(|it| it.id != change.id));
            plan.changes.extend_from_slice(earlier);
            plan
        });
        let run = Run {
            scene: Scene {
                plan: first.as_ref().unwrap_or(&outcome.plan),
                observed: before,
                catalogs: self.desired.catalogs(),
                now: Timestamp::now(),
            },
            warnings: &outcome.warnings,
            findings: self.findings,
            written: &outcome.written,
            dry_run: self.dry_run,
            left: &outcome.plan,
            lost: outcome.lost.as_ref(),
        };
        ClusterPlan::new(&self.desired.cluster.name, run, user_data)
    }

    async fn send(self, batch: Vec<(Change, Write)>, progress: &mut Progress) -> View {
        let replies = (batch.iter()).map(|(change, write)| self.write(change, write));
        let replies = join_all(replies).await;
        progress.fresh = false;
        let mut view = View::Current;
        for ((change, write), reply) in batch.into_iter().zip(replies) {
            let id = change.id.clone();
            let warnings = reply.warnings.into_iter().map(|text| (id.clone(), text));
            progress.outcome.warnings.extend(warnings);
            let failure = match reply.stored {
                Ok(reply) => {
                    let failure = progress.check(&change, &write, reply.as_deref());
                    progress.sent.push((id.clone(), write.phase));
                    progress.record(change, reply);
                    failure
                }
                Err(WriteError::Stale) => {
                    view = View::Stale;
                    let conflicts = progress.conflicts.entry(id.clone()).or_default();
                    *conflicts += 1;
                    (*conflicts >= MAX_CONFLICTS).then_some(Failure::Contended)
                }
                Err(WriteError::Refused(reason)) => Some(Failure::Refused(reason)),
                Err(WriteError::Failed(error)) => Some(Failure::NoAnswer(error.to_string())),
            };
            progress
                .outcome
                .failures
                .extend(failure.map(|failure| (id, failure)));
        }
        view
    }

    /// A write whose dry run failed is not sent, since nobody knows what it would do to nodes.
    async fn write(self, change: &Change, write: &Write) -> Reply {
        let dry_run = change.admission.dry_run.as_ref();
        let key = dry_run.filter(|_| write.phase != Phase::Stages);
        let key = key.map(|dry_run| &dry_run.key);
        let earlier = key.and_then(|key| self.dry_runs.replies().get(key).cloned());
        // Only a mutation makes the request differ from its dry run, by our record of it.
        let is_answered = self.dry_run && change.admission.mutations.is_empty();
        if let Some(earlier) = earlier.filter(|reply| is_answered || reply.stored.is_err()) {
            return earlier;
        }
        let Write { api, request, .. } = write;
        let name = &change.id.name;
        let reply = dry_runs::write(self.connection, api, name, request, self.dry_run).await;
        // The report is then of what was really stored.
        if let Some(key) = key.filter(|_| reply.stored.is_ok()) {
            self.dry_runs.replies().insert(key.clone(), reply.clone());
        }
        reply
    }
}

/// Whether the server still agrees with what we planned on.
#[derive(PartialEq, Eq)]
enum View {
    Current,
    Stale,
}

impl Progress {
    /// Whether every change took one write, and the server stored that as foreseen.
    fn has_written_all(&self) -> bool {
        let is_written = |change: &Change| {
            matches!(&change.next, Next::Write(write) if write.phase <= Phase::Pools
                && self.sent.contains(&(change.id.clone(), write.phase)))
        };
        self.outcome.failures.is_empty() && self.outcome.plan.changes.iter().all(is_written)
    }

    /// The writes of the earliest phase that has any left. Each is sent only so often, so a run ends.
    fn next_batch(&self) -> Vec<(Change, Write)> {
        let may_send = |(change, write): &(&Change, &Write)| {
            let sent = self
                .sent
                .iter()
                .filter(|(id, phase)| *id == change.id && *phase == write.phase);
            sent.count()
                < if write.phase == Phase::Stages {
                    MAX_STAGES
                } else {
                    1
                }
        };
        let unsent = || self.outcome.plan.writes().filter(may_send);
        let earliest = unsent().map(|(_, write)| write.phase).min();
        unsent()
            .filter(|(_, write)| Some(write.phase) == earliest)
            .map(|(change, write)| (change.clone(), write.clone()))
            .collect()
    }

    /// Fails a write if the server stored something that its dry run did not show.
    fn check(&self, change: &Change, write: &Write, reply: Option<&LiveObject>) -> Option<Failure> {
        let crd = self
            .observed
            .kinds
            .get(&write.api.kind)?
            .crd
            .as_ref()
            .ok()?;
        let unsaved = plan::unsaved_fields(&write.request, reply?, crd.schema(&write.api.version)?);
        let foreseen = &change.admission.mutations;
        let mut paths = Vec::from_iter(unsaved.iter().map(|field| &field.path));
        // Our marks would crowd out the fields that matter.
        paths.sort_by_key(|path| !path.is_within("spec"));
        (unsaved.iter().any(|field| !foreseen.contains(field)))
            .then(|| Failure::DidNotStick(list(paths, 3)))
    }

    /// Takes the server's reply as the object's new state. So a dry run goes on to the same later
    /// requests as a real one.
    fn record(&mut self, change: Change, reply: Option<Arc<LiveObject>>) {
        let id = change.id.clone();
        if let Some(Ok(objects)) = self
            .observed
            .kinds
            .get_mut(&id.kind)
            .map(|view| &mut view.objects)
        {
            let before = match reply {
                Some(reply) => objects.insert(id.name.clone(), reply),
                None => objects.remove(&id.name),
            };
            let version = before.map(|before| before.metadata.resource_version.clone());
            self.outcome.superseded.insert(id.clone(), version);
        }
        self.outcome.written.retain(|earlier| earlier.id != id);
        self.outcome.written.push(change);
    }
}
