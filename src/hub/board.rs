//! What the hub knows, for the web server to read. Each worker keeps its own entry, so that no
//! reader and no other cluster can delay it.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use tokio::sync::watch;

use super::Config;
use super::assign::Assignment;
use crate::alert::Counters;
use crate::capacity::Totals;
use crate::cluster::{Knowledge, Observed, Unknown, UnknownKind};
use crate::commit_status::CommitStatus;
use crate::fleet::{Fleet, Mode};
use crate::health::{self, DeadClaims, Finding, Policy, Sight};
use crate::karpenter::StringMap;
use crate::metrics::Meters;
use crate::report::{ClusterDrift, ClusterPlan, ClusterStatus, Run, UserData};
use crate::source::{Revision, SourceError};
use crate::store::Store;
use crate::yaml::Diagnostic;

/// The hub's present state.
#[derive(Debug)]
pub struct Board {
    pub store: Store,
    /// How the recent commits stand. It may have no receiver, so `send` would fail: replace it.
    pub commit_statuses: watch::Sender<Vec<CommitStatus>>,
    commit_status_error: Option<watch::Receiver<Option<String>>>,
    pub meters: Meters,
    receivers: Vec<watch::Receiver<Counters>>,
    source: watch::Sender<SourceView>,
    /// `None` until there is a revision to work from.
    clusters: watch::Sender<Option<Vec<watch::Receiver<Arc<ClusterView>>>>>,
}

/// How following the repository goes.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceView {
    pub origin: String,
    pub fleet: Option<String>,
    #[serde(serialize_with = "revision_id")]
    pub revision: Option<Revision>,
    /// The last fetch that worked.
    pub fetched_at: Option<Timestamp>,
    /// Why the last fetch failed. Newer commits may exist.
    pub fetch_error: Option<String>,
    /// Why the newest revision's `fleet.yaml` cannot be used.
    pub error: Option<String>,
}

fn revision_id<S: serde::Serializer>(
    revision: &Option<Revision>,
    to: S,
) -> Result<S::Ok, S::Error> {
    revision.as_ref().map(|revision| &revision.id).serialize(to)
}

/// The reports on one cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterView {
    pub labels: StringMap,
    pub mode: Mode,
    /// The revision that it follows.
    pub revision: Option<Revision>,
    pub drift: ClusterDrift,
    pub plan: ClusterPlan,
    pub status: ClusterStatus,
    /// `None` where its claims cannot be read.
    pub totals: Option<Totals>,
    /// What its findings were made from.
    pub sight: Option<Sight>,
}

impl Board {
    pub(super) fn new(
        config: &Config,
        store: Store,
        receivers: Vec<watch::Receiver<Counters>>,
        commit_status_error: Option<watch::Receiver<Option<String>>>,
    ) -> Self {
        Self {
            store,
            meters: Meters::default(),
            commit_statuses: watch::Sender::default(),
            commit_status_error,
            receivers,
            source: watch::Sender::new(SourceView {
                origin: config.origin.to_string(),
                ..SourceView::default()
            }),
            clusters: watch::Sender::new(None),
        }
    }

    pub fn source(&self) -> SourceView {
        self.source.borrow().clone()
    }

    /// How the alerts to each receiver go.
    pub fn receivers(&self) -> Vec<Counters> {
        let receivers = self.receivers.iter();
        receivers
            .map(|counters| counters.borrow().clone())
            .collect()
    }

    /// Why commit statuses are not arriving.
    pub fn commit_status_error(&self) -> Option<String> {
        self.commit_status_error.as_ref()?.borrow().clone()
    }

    /// By name. `None` until the hub knows which clusters there are.
    pub fn clusters(&self) -> Option<Vec<Arc<ClusterView>>> {
        let cut_off = self.source.borrow().fetch_error.is_some();
        let read = |view: &watch::Receiver<Arc<ClusterView>>| {
            let mut view = Arc::clone(&view.borrow());
            if cut_off {
                let doubt = "the repository cannot be read, so Git may have moved on";
                Arc::make_mut(&mut view).drift = view.drift.clone().doubted(Some(doubt.into()));
            }
            view
        };
        Some(self.clusters.borrow().as_ref()?.iter().map(read).collect())
    }

    pub(super) fn show(&self, views: Vec<watch::Receiver<Arc<ClusterView>>>) {
        self.clusters.send_replace(Some(views));
    }

    pub(super) fn fetched(&self, revision: &Revision) {
        self.source.send_modify(|source| {
            if source.fetch_error.take().is_some() {
                tracing::info!("the repository can be read again");
            }
            if source.revision.replace(revision.clone()).as_ref() != Some(revision) {
                tracing::info!(revision = %revision.short(), subject = revision.subject, "new revision");
            }
            source.fetched_at = Some(Timestamp::now());
        });
    }

    pub(super) fn fetch_failed(&self, error: &SourceError) {
        self.source.send_modify(|source| {
            if source.fetch_error.replace(error.to_string()) != source.fetch_error {
                tracing::error!("{error}");
            }
        });
    }

    pub(super) fn loaded(&self, fleet: Result<&Arc<Fleet>, &Diagnostic>) {
        self.source.send_modify(|source| {
            source.error = fleet.err().map(ToString::to_string);
            if let Ok(fleet) = fleet {
                source.fleet = Some(fleet.name.clone());
            }
        });
    }
}

impl ClusterView {
    pub(super) fn connecting(assignment: &Assignment) -> Self {
        let unknown = Unknown::new(UnknownKind::OutOfScope, "waiting for its first answer");
        Self::new(
            assignment,
            &Err(unknown),
            None,
            &DeadClaims::default(),
            Vec::new(),
            Timestamp::now(),
        )
    }

    /// There is a plan whenever the cluster is known and has had a good render.
    pub(super) fn new(
        assignment: &Assignment,
        observed: &Knowledge<Observed>,
        plan: Option<Run<'_>>,
        dead: &DeadClaims,
        raised: Vec<Finding>,
        now: Timestamp,
    ) -> Self {
        let name = &assignment.cluster.name;
        let revision = assignment.desired.as_ref().map(|desired| &desired.revision);
        let policy = (assignment.desired.as_ref()).map_or_else(Policy::default, |desired| {
            Policy::of(&desired.fleet, &desired.cluster)
        });
        let status = ClusterStatus::new(name, health::assess(observed, policy, dead, raised, now));
        let (drift, plan) = match plan.zip(revision) {
            Some((plan, revision)) => {
                let drift = ClusterDrift::new(name, revision, &plan.left.survey, UserData::Digest);
                let plan = ClusterPlan::new(name, plan, UserData::Digest);
                (drift.doubted(assignment.fault.clone()), plan)
            }
            None => {
                let unread = status.error.iter().filter(|_| observed.is_err());
                let causes: Vec<_> = unread.chain(&assignment.fault).cloned().collect();
                let cause = causes.join("; ");
                (
                    ClusterDrift::failed(name, &cause),
                    ClusterPlan::failed(name, &cause),
                )
            }
        };
        let catalog =
            (assignment.desired.as_ref()).and_then(|desired| desired.fleet.catalog.as_deref());
        let claims = observed
            .as_ref()
            .ok()
            .and_then(|known| known.claims.as_ref().ok());
        Self {
            totals: claims.map(|claims| {
                claims
                    .values()
                    .map(|claim| Totals::of(claim, catalog))
                    .sum()
            }),
            labels: assignment.cluster.labels.clone(),
            mode: assignment.cluster.mode,
            revision: revision.cloned(),
            drift,
            plan,
            sight: Sight::of(observed, &status.findings),
            status,
        }
    }
}
