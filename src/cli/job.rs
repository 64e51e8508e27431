//! One cluster's part of a `plan` or `sync`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::args::WriteArgs;
use super::fanout::Reached;
use super::output;
use super::progress::Progress;
use crate::decide::drift::UserData;
use crate::decide::plan::{Action, Change, Forecast, HoldKind, Next, Plan};
use crate::decide::rollout::record_on;
use crate::engine::delivery::{Delivery, DryRuns, Outcome, WorkloadCache};
use crate::engine::{Ages, Grant};
use crate::io::kube::Scope;
use crate::model::backoff::Backoff;
use crate::model::cluster::Observed;
use crate::repo::fleet::Mode;
use crate::repo::render::Desired;
use crate::repo::validate::{self, Against, Finding};
use crate::report::ClusterPlan;

/// A stage takes minutes, so `--wait` looks soon at first, and then ever less often.
const POLL_INTERVAL: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(10));

/// A cluster's proposal, or the report of why it has none.
pub type Prepared<T = Job> = Result<Proposal<T>, Box<ClusterPlan>>;

/// What an operator is asked about, and the work that carries it out.
pub struct Proposal<T = Job> {
    pub preview: ClusterPlan,
    /// How many nodes it would replace or remove, or might. `None` if they cannot be counted.
    pub disrupted: Option<usize>,
    pub work: T,
}

impl Proposal {
    /// Keeps only what the engine needs.
    pub fn hand_over(self) -> Proposal<Arc<Grant>> {
        Proposal {
            preview: self.preview,
            disrupted: self.disrupted,
            work: Arc::new(self.work.into_grant()),
        }
    }
}

/// The preview, or the report that stands in for it.
pub fn preview_of<T>(prepared: &Prepared<T>) -> &ClusterPlan {
    prepared.as_ref().map_or_else(Box::as_ref, |it| &it.preview)
}

/// What the operator asked for.
pub struct Settings {
    allowed: BTreeSet<HoldKind>,
    user_data: UserData,
    dry_run: bool,
    waits: bool,
    /// The operator sees the whole plan first, or has set a bound on it, so it must not grow.
    pub is_guarded: bool,
}

impl Settings {
    pub fn real(args: &WriteArgs, waits: bool, asks: bool) -> Self {
        Self {
            allowed: args.allow.iter().copied().collect(),
            user_data: args.diff.user_data(),
            dry_run: false,
            waits,
            is_guarded: asks || args.max_replaced.is_some(),
        }
    }

    pub fn dry_run(args: &WriteArgs) -> Self {
        Self {
            dry_run: true,
            ..Self::real(args, false, false)
        }
    }
}

/// A cluster that has been read and planned, and not yet written to.
pub struct Job {
    cluster: Reached,
    settings: Arc<Settings>,
    progress: Arc<Progress>,
    findings: Vec<Finding>,
    workloads: Arc<WorkloadCache>,
    revisions: Ages,
    dry_runs: Arc<DryRuns>,
    /// The disruptions that may not grow, in a guarded run. A fleet's whole plans would take gigabytes.
    agreed: Option<Plan>,
}

impl Job {
    pub async fn prepare(
        cluster: Reached,
        settings: Arc<Settings>,
        progress: Arc<Progress>,
    ) -> Result<Proposal, String> {
        progress.began();
        let mut job = Self {
            findings: validate::check(&cluster.desired, Against::Live(&cluster.observed)),
            cluster,
            settings,
            progress,
            workloads: Arc::default(),
            revisions: Ages::default(),
            dry_runs: Arc::default(),
            agreed: None,
        };
        let mut plan = job.delivery().plan(&job.cluster.observed, &BTreeMap::new());
        if !plan.changes.is_empty() && !job.settings.allowed.contains(&HoldKind::Stale) {
            let Reached {
                lineage,
                desired,
                observed,
                ..
            } = &job.cluster;
            job.revisions = lineage.ages(desired, observed).await?;
        }
        if !plan.changes.is_empty() {
            let mut observed = job.cluster.observed.clone();
            plan = job
                .delivery()
                .forecast(&mut observed, &BTreeMap::new())
                .await;
            job.cluster.observed = observed;
        }
        let retires = |change: &Change| change.action == Action::Delete && change.id.is_pool();
        if plan
            .changes
            .iter()
            .any(|change| change.disrupts() || retires(change))
        {
            job.cluster.observed.nodes = job.cluster.connection.nodes().await;
            plan = job.delivery().plan(&job.cluster.observed, &BTreeMap::new());
        }
        let forecasts = plan.disruptions().map(|it| it.forecast.as_ref().ok());
        let forecasts = forecasts.collect::<Option<Vec<_>>>();
        job.agreed = job.settings.is_guarded.then(|| plan.only_disruptions());
        Ok(Proposal {
            disrupted: forecasts.map(|all| Forecast::combine(all).disrupted()),
            preview: job.report(&Outcome {
                plan,
                ..Outcome::default()
            }),
            work: job,
        })
    }

    pub async fn finish(self) -> ClusterPlan {
        let mut outcome = self.deliver(self.cluster.observed.clone()).await;
        if self.settings.waits {
            self.see_through(&mut outcome).await;
        }
        let grew = !self.is_within_agreement(&outcome.plan);
        let report = self
            .report(&outcome)
            .with_error(grew.then(|| format!("{}: run it again", Grant::EXCEEDED)));
        self.progress.finished(&report, self.settings.dry_run);
        report
    }

    fn report(&self, outcome: &Outcome) -> ClusterPlan {
        let (observed, user_data) = (&self.cluster.observed, self.settings.user_data);
        self.delivery().report(observed, &[], outcome, user_data)
    }

    /// Carries on until no pool has a stage left. An outage is waited out like any other stall.
    async fn see_through(&self, outcome: &mut Outcome) {
        let (mut polls, mut said) = (0, Vec::new());
        while (outcome.plan.has_stages_left() || outcome.lost.is_some())
            && outcome.failures.is_empty()
            && self.is_within_agreement(&outcome.plan)
        {
            let reasons = self.reasons_to_wait(outcome);
            if reasons != said {
                reasons.iter().for_each(|reason| output::note(reason));
                (polls, said) = (0, reasons);
            }
            polls += 1;
            tokio::time::sleep(POLL_INTERVAL.delay(polls)).await;
            match self.cluster.connection.observe(Scope::All).await {
                Ok(observed) => outcome.extend(self.deliver(observed).await),
                Err(unknown) => outcome.lost = Some(unknown),
            }
        }
    }

    fn reasons_to_wait(&self, outcome: &Outcome) -> Vec<String> {
        let pools = outcome
            .plan
            .changes
            .iter()
            .filter(|change| change.id.is_pool());
        let stalls = pools.filter_map(|change| match &change.next {
            Next::Waiting(reason) => Some(format!("{}: {reason}", change.id)),
            _ => None,
        });
        let reasons = stalls.chain(outcome.lost.iter().map(ToString::to_string));
        let name = &self.desired().cluster.name;
        reasons
            .map(|reason| format!("{name}: {}", reason.replace(char::is_control, " ")))
            .collect()
    }

    async fn deliver(&self, observed: Observed) -> Outcome {
        self.delivery()
            .run(observed, BTreeMap::new(), |plan| {
                self.is_within_agreement(plan)
            })
            .await
    }

    fn is_within_agreement(&self, plan: &Plan) -> bool {
        (self.agreed.as_ref()).is_none_or(|agreed| plan.disrupts_no_more_than(agreed))
    }

    pub fn desired(&self) -> &Desired {
        &self.cluster.desired
    }

    /// Whether its record has a pause or a halt, which only the engine can weigh.
    pub fn is_stopped(&self) -> bool {
        let Reached {
            observed, desired, ..
        } = &self.cluster;
        desired.cluster.mode == Mode::Manage
            && record_on(observed, desired).is_some_and(|it| it.is_stopped())
    }

    fn into_grant(self) -> Grant {
        // The engine starts only once every cluster has been read, and perhaps a person has agreed.
        self.cluster.connection.close();
        Grant {
            connection: self.cluster.connection,
            dry_runs: self.dry_runs,
            allowed: self.settings.allowed.clone(),
            sync_run: self.cluster.desired.sync_run,
            workloads: self.workloads,
            newer: self.revisions.newer,
            judged: self.revisions.judged,
            agreed: self.agreed,
            user_data: self.settings.user_data,
            delivered: None.into(),
        }
    }

    fn delivery(&self) -> Delivery<'_> {
        Delivery {
            connection: &self.cluster.connection,
            desired: &self.cluster.desired,
            workloads: &self.workloads,
            findings: &self.findings,
            allowed: &self.settings.allowed,
            consents: &[],
            newer: &self.revisions.newer,
            judged: Some(&self.revisions.judged),
            dry_runs: &self.dry_runs,
            dry_run: self.settings.dry_run,
        }
    }
}
