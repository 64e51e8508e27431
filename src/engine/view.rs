//! The reports on one cluster, made afresh by its worker on each pass.

use std::collections::BTreeMap;
use std::sync::Arc;

use internment::ArcIntern;
use jiff::Timestamp;
use litemap::LiteMap;

use super::assign::Assignment;
use super::cluster_objects::ClusterObjects;
use crate::decide::capacity::Totals;
use crate::decide::drift::{ClusterDrift, UserData};
use crate::decide::health::{self, Coverage, DeadClaims, Finding, Severity};
use crate::decide::plan::{Plan, Scene, State, Survey};
use crate::decide::rollout::{Observer, Order, Reachability, ReleaseKey, WorkerState};
use crate::io::kube::Connection;
use crate::model::cluster::{Knowledge, Observed, Unknown, UnknownKind};
use crate::model::intervention::InForce;
use crate::model::karpenter::{Catalog, ObjectId, StringMap};
use crate::model::snapshot::Revision;
use crate::repo::fleet::{Cluster, Mode, Via};
use crate::repo::render::Desired;
use crate::repo::validate;
use crate::report::{ClusterPlan, ClusterStatus, HandEdits, Run};

#[derive(Clone, Debug)]
pub struct ClusterView {
    pub labels: ArcIntern<StringMap>,
    pub mode: Mode,
    pub via: Via,
    /// The revision that it follows.
    pub revision: Option<Revision>,
    /// Against its newest render, as the commands would say.
    pub drift: ClusterDrift,
    pub plan: ClusterPlan,
    pub status: ClusterStatus,
    /// `None` where its claims cannot be read.
    pub totals: Option<Totals>,
    pub prices: Option<Catalog>,
    /// What its findings were made from.
    pub sight: Option<Coverage>,
    pub reachability: Reachability,
    /// The plans that the rollout has asked for.
    pub previews: LiteMap<ReleaseKey, ClusterPlan>,
    /// The plan of the revision that it follows, if some of that is held.
    pub held: Option<Box<ClusterPlan>>,
    pub cluster_objects: ClusterObjects,
    /// An error while it does not answer, so that a command need not wait for it.
    pub(super) connection: Knowledge<Connection>,
    /// Why the newest revision does not render.
    pub fault: Option<String>,
    pub in_force: Vec<InForce>,
    /// For another shard's cluster, why a change does not reach it.
    pub stopped_elsewhere: Option<(Severity, String)>,
    /// The earliest time at which the clock alone could change this view. `None` unless the cluster
    /// is idle, or only waits for a change that affects no node.
    pub(super) unchanged_until: Option<Timestamp>,
}

#[derive(Clone)]
pub struct Planned {
    pub plan: Plan,
    pub findings: Arc<[validate::Finding]>,
}

/// There are plans whenever the cluster is known and has had a good render.
pub struct Plans {
    pub own: Planned,
    /// Where the rollout has yet to bring it the newest render.
    pub newest: Option<Planned>,
    pub previews: BTreeMap<ReleaseKey, Planned>,
    /// About the last write of each object.
    pub server_warnings: Vec<(ObjectId, String)>,
    pub worker: WorkerState,
}

impl Plans {
    pub const WAITS: &str = "the rollout has not brought it here yet";

    pub fn all(&self) -> impl Iterator<Item = &Planned> {
        let others = self.newest.iter().chain(self.previews.values());
        others.chain([&self.own])
    }
}

fn unanswered() -> Unknown {
    Unknown::new(UnknownKind::OutOfScope, "waiting for its first answer")
}

impl ClusterView {
    /// Those in the cluster, then those in Git. Most come twice.
    pub fn pool_names(&self) -> impl Iterator<Item = &str> {
        let live = self.status.pools.iter().map(|pool| pool.name.as_str());
        let in_git =
            (self.cluster_objects.desired.iter()).flat_map(|it| it.rendered.objects.keys());
        live.chain(in_git.filter(|id| id.is_pool()).map(|id| id.name.as_str()))
    }

    /// That of the newest revision, or why there is none.
    pub(super) fn render(&self) -> Result<Arc<Desired>, String> {
        self.fault.clone().map_or(Ok(()), Err)?;
        self.cluster_objects
            .desired
            .clone()
            .ok_or("it has not been rendered".into())
    }

    /// Whether a reader would see no difference.
    pub(super) fn reads_as(&self, other: &Self) -> bool {
        (&self.status, &self.drift, &self.plan) == (&other.status, &other.drift, &other.plan)
            && self.stopped_elsewhere == other.stopped_elsewhere
            && (self.totals, &self.revision, &self.labels, &self.in_force)
                == (
                    other.totals,
                    &other.revision,
                    &other.labels,
                    &other.in_force,
                )
    }

    /// This view with the cluster's present drift, if an object has drifted and that is not shown yet.
    pub(super) fn with_new_drift(
        &self,
        assignment: &Assignment,
        observed: &Observed,
    ) -> Option<Self> {
        let (newest, shown) = (
            assignment.newest.as_ref()?,
            self.cluster_objects.desired.as_ref()?,
        );
        // A view must not mix two revisions, or show drift for a cluster that it says is lost.
        let is_current = Arc::ptr_eq(newest, shown) && self.fault == assignment.fault;
        if !is_current || !matches!(self.reachability, Reachability::Seen(_)) {
            return None;
        }
        let survey = Survey::take(newest, observed);
        if survey.objects.values().all(|it| it.state != State::Drifted) {
            return None;
        }
        let mut view = self.clone();
        view.set_drift(newest, observed, &survey);
        (view.drift != self.drift).then_some(view)
    }

    fn set_drift(&mut self, newest: &Desired, observed: &Observed, survey: &Survey) {
        let drift = ClusterDrift::new(
            &self.status.name,
            &newest.revision,
            survey,
            UserData::Digest,
        );
        self.drift = drift.doubted(self.fault.clone());
        self.cluster_objects.edits = HandEdits::of(newest, observed, survey, UserData::Digest);
    }

    /// For a `sync`, which serves no pages.
    pub(super) fn drop_page_data(&mut self) {
        (self.status.pools, self.status.classes) = Default::default();
        self.drift.objects = self.drift.faults().cloned().collect();
        self.cluster_objects = ClusterObjects::default();
    }

    /// Of a cluster that has no worker here.
    pub(super) fn unread(cluster: &Cluster, cause: &str) -> Self {
        let mut view = Self::connecting(&Assignment {
            cluster: cluster.clone(),
            order: Order::default(),
            desired: None,
            newest: None,
            fault: None,
            previews: BTreeMap::new(),
            grant: None,
        });
        (view.status.error, view.drift.error) = (Some(cause.into()), Some(cause.into()));
        view
    }

    pub(super) fn connecting(assignment: &Assignment) -> Self {
        let (dead, now) = (DeadClaims::default(), Timestamp::now());
        Self {
            reachability: Reachability::Connecting,
            ..Self::new(assignment, &Err(unanswered()), None, &dead, Vec::new(), now)
        }
    }

    pub(super) fn new(
        assignment: &Assignment,
        observed: &Knowledge<Observed>,
        plans: Option<&Plans>,
        dead: &DeadClaims,
        raised: Vec<Finding>,
        now: Timestamp,
    ) -> Self {
        let name = &assignment.cluster.name;
        let assessment = health::assess(observed, assignment.policy(), dead, raised, now);
        let holds_until = assessment.holds_until;
        let status = ClusterStatus::new(name, assessment);
        let catalogs = assignment.policy().catalogs();
        let prices = observed
            .as_ref()
            .ok()
            .and_then(|it| it.catalogs(catalogs).prices());
        let claims = observed
            .as_ref()
            .ok()
            .and_then(|known| known.claims.as_ref().ok());
        let unread = status.error.iter().filter(|_| observed.is_err());
        let cause = unread
            .chain(&assignment.fault)
            .cloned()
            .collect::<Vec<_>>()
            .join("; ");
        let mut view = Self {
            labels: assignment.cluster.labels.clone(),
            mode: assignment.cluster.mode,
            via: assignment.cluster.via,
            revision: assignment
                .desired
                .as_ref()
                .map(|desired| desired.revision.clone()),
            drift: ClusterDrift::failed(name, &cause),
            plan: ClusterPlan::failed(name, &cause),
            totals: claims
                .map(|claims| claims.values().map(|claim| Totals::of(claim, prices)).sum()),
            prices: prices.cloned(),
            sight: Coverage::of(observed, &status.findings),
            reachability: Reachability::Lost(cause),
            previews: LiteMap::new(),
            held: None,
            fault: assignment.fault.clone(),
            unchanged_until: None,
            stopped_elsewhere: None,
            connection: Err(observed.as_ref().err().cloned().unwrap_or_else(unanswered)),
            in_force: observed.as_ref().map(InForce::all_on).unwrap_or_default(),
            cluster_objects: ClusterObjects::new(observed.as_ref().ok(), assignment),
            status,
        };
        let (Some(plans), Ok(observed), Some(newest)) = (plans, observed, &assignment.newest)
        else {
            return view;
        };

        let report = |Planned { plan, findings }: &Planned| {
            let scene = Scene {
                plan,
                observed,
                catalogs,
                now,
            };
            ClusterPlan::new(name, Run::pending(scene, findings), UserData::Digest)
        };
        let shown = plans.newest.as_ref().unwrap_or(&plans.own);
        view.set_drift(newest, observed, &shown.plan.survey);
        view.plan = report(shown);
        view.plan.add_server_warnings(&plans.server_warnings);
        let own = assignment.desired.as_ref().map(|_| &plans.own);
        view.held = own
            .filter(|own| !own.plan.held.is_empty())
            .map(|own| report(own).into());
        view.previews = LiteMap::with_capacity(plans.previews.len());
        for (key, planned) in &plans.previews {
            view.previews.insert(key.clone(), report(planned));
        }
        let previews = plans
            .previews
            .iter()
            .map(|(key, planned)| (key, &planned.plan));
        let observer = Observer {
            order: &assignment.order,
            newest,
            observed,
            plan: own.map(|own| &own.plan),
            previews: &previews.collect(),
            findings: &view.status.findings,
            karpenter_version: view.status.karpenter_version.as_deref(),
            worker: &plans.worker,
        };
        view.reachability = Reachability::Seen(Arc::new(observer.observe()));
        let mut pools = view.status.pools.iter();
        let is_idle = view
            .status
            .findings
            .iter()
            .all(|it| it.code == health::Code::OldImage)
            && pools.all(|pool| pool.interventions.is_empty())
            && plans.own.plan.changes.is_empty()
            && plans.all().all(|it| it.plan.is_time_independent());
        view.unchanged_until = is_idle.then_some(holds_until);
        view
    }
}
