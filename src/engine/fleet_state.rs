//! What the hub knows, for the web server to read. Each worker keeps its own entry, so that no
//! reader and no other cluster can delay it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::{Mutex, mpsc, oneshot, watch};

use super::agents::Agents;
use super::command_request::{CommandError, Request};
use super::inbox::Inbox;
use super::meters::EngineMetrics;
use super::pod_sampler::PodSampler;
use super::usage_recorder::UsageRecorder;
use super::{AncestryCache, ClusterView, EmergencyRun, EmergencyTarget, FetchTrigger, RolloutView};
use crate::decide::capacity::Series;
use crate::decide::rollout::{Command, RolloutEvent};
use crate::engine::discovery::DiscoveryError;
use crate::io::check::Checks;
use crate::io::git::{Origin, SourceError};
use crate::io::kube::KubeconfigError;
use crate::io::notify::alert::Counters;
use crate::io::notify::commit_status::CommitStatus;
use crate::io::store::Store;
use crate::model::audit::Act;
use crate::model::karpenter::DateTime;
use crate::model::snapshot::Revision;
use crate::repo::fleet::{Cluster, Discovered, Fleet, Shards, Via};
use crate::repo::render::Desired;
use crate::repo::yaml::Diagnostic;
use crate::report::{AgentStatus, ClusterIntervention};

/// The hub's present state.
#[derive(Debug)]
pub struct FleetState {
    pub store: Store,
    pub agents: Arc<Agents>,
    pub usage: UsageRecorder,
    pub pods: PodSampler,
    /// How the recent commits stand. It may have no receiver, so `send` would fail: replace it.
    pub commit_statuses: watch::Sender<Vec<CommitStatus>>,
    commit_status_error: Option<watch::Receiver<Option<String>>>,
    pub meters: EngineMetrics,
    receivers: Vec<watch::Receiver<Counters>>,
    source: watch::Sender<SourceView>,
    rollout: watch::Sender<Option<Arc<RolloutView>>>,
    /// The last that were rendered.
    pub(super) rollback_fields: Arc<Mutex<Option<RollbackFields>>>,
    requests: mpsc::Sender<Request>,
    pub(super) inbox: Arc<Inbox>,
    pub(super) checks: Arc<Checks>,
    pub(super) repository: Repository,
    /// Anything that a page shows has changed.
    pub(super) changes: watch::Sender<()>,
    pub(super) series: watch::Sender<Arc<Series>>,
    /// The newest that could be read.
    pub(super) fleet: watch::Sender<Option<Arc<Fleet>>>,
    pub shards: Option<Shards>,
    /// The clusters that are not this shard's. `None` until they are known.
    elsewhere: watch::Sender<Option<Vec<Arc<ClusterView>>>>,
    /// `None` until there is a revision to work from.
    clusters: watch::Sender<Option<Vec<watch::Receiver<Arc<ClusterView>>>>>,
}

/// The digest of a rollback, and the fields that it writes.
type RollbackFields = (String, BTreeSet<String>);

/// What workers and commands need of Git.
#[derive(Debug)]
pub(super) struct Repository {
    /// Only a hub has one.
    pub origin: Option<Origin>,
    pub ancestry: Arc<AncestryCache>,
    /// Only a hub that follows a branch has one.
    pub branch: Option<FetchTrigger>,
}

/// How following the repository goes.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SourceView {
    pub origin: String,
    pub fleet: Option<String>,
    #[serde(serialize_with = "revision_id")]
    #[schemars(with = "Option<String>")]
    pub revision: Option<Revision>,
    /// The last fetch that worked.
    #[schemars(with = "Option<DateTime>")]
    pub fetched_at: Option<Timestamp>,
    /// Why the last fetch failed. Newer commits may exist.
    pub fetch_error: Option<String>,
    /// How many in a row have failed.
    #[serde(skip)]
    pub failed_fetches: u32,
    /// Why the newest revision's `fleet.yaml` cannot be used.
    pub error: Option<String>,
    /// Why the kubeconfigs cannot be read. What they last said is still used.
    pub kubeconfig_error: Option<String>,
    /// Why the last search for clusters failed. Those found before it stay.
    pub discovery_error: Option<String>,
    /// The clusters that discovery has stopped finding in the last day, and when.
    #[schemars(with = "BTreeMap<String, DateTime>")]
    pub vanished: BTreeMap<String, Timestamp>,
}

fn revision_id<S: serde::Serializer>(
    revision: &Option<Revision>,
    to: S,
) -> Result<S::Ok, S::Error> {
    revision.as_ref().map(|revision| &revision.id).serialize(to)
}

/// Its fleet is the newest that rendered.
pub fn latest_render<'a>(
    views: impl IntoIterator<Item = &'a Arc<ClusterView>>,
) -> Option<&'a Arc<Desired>> {
    let renders = views.into_iter().flat_map(|it| &it.cluster_objects.desired);
    renders.max_by_key(|it| it.revision.time)
}

impl FleetState {
    pub(super) fn new(
        repository: Repository,
        store: Store,
        receivers: Vec<watch::Receiver<Counters>>,
        commit_status_error: Option<watch::Receiver<Option<String>>>,
        requests: mpsc::Sender<Request>,
        checks: Arc<Checks>,
        shards: Option<Shards>,
    ) -> Self {
        let changes = watch::Sender::default();
        Self {
            agents: Arc::new(Agents::new(store.clone(), changes.clone())),
            usage: UsageRecorder::new(store.clone()),
            pods: PodSampler::default(),
            store,
            meters: EngineMetrics::default(),
            commit_statuses: watch::Sender::default(),
            commit_status_error,
            receivers,
            requests,
            checks,
            rollout: watch::Sender::new(None),
            rollback_fields: Arc::default(),
            inbox: Arc::default(),
            changes,
            series: watch::Sender::default(),
            source: watch::Sender::new(SourceView {
                origin: repository.origin.iter().map(ToString::to_string).collect(),
                ..SourceView::default()
            }),
            fleet: watch::Sender::new(None),
            elsewhere: watch::Sender::new(shards.is_none().then(Vec::new)),
            shards,
            clusters: watch::Sender::new(None),
            repository,
        }
    }

    pub fn source(&self) -> SourceView {
        self.source.borrow().clone()
    }

    pub fn commit_url(&self, id: &str) -> Option<url::Url> {
        self.repository.origin.as_ref()?.commit_url(id)
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub(super) fn changed(&self) {
        self.changes.send_replace(());
    }

    pub fn series(&self) -> Arc<Series> {
        self.series.borrow().clone()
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
        let (read, all) = (self.reader(), self.clusters.borrow());
        Some(all.as_ref()?.iter().map(read).collect())
    }

    /// One of [`Self::clusters`].
    pub fn cluster(&self, name: &str) -> Option<Arc<ClusterView>> {
        let (read, all) = (self.reader(), self.clusters.borrow());
        let all = all.as_ref()?;
        let found = all.binary_search_by(|it| it.borrow().status.name.as_str().cmp(name));
        all.get(found.ok()?).map(read)
    }

    fn reader(&self) -> impl Fn(&watch::Receiver<Arc<ClusterView>>) -> Arc<ClusterView> {
        let cut_off = self.source.borrow().fetch_error.is_some();
        move |view| {
            let mut view = Arc::clone(&view.borrow());
            if cut_off {
                let doubt = "the repository cannot be read, so Git may have moved on";
                Arc::make_mut(&mut view).drift = view.drift.clone().doubted(Some(doubt.into()));
            }
            view
        }
    }

    /// With those of the other shards, of which only a summary is known.
    pub fn whole_fleet(&self) -> Option<Vec<Arc<ClusterView>>> {
        let mut views = [self.clusters()?, self.elsewhere()?].concat();
        // For a moment, one that changes shards is in both.
        views.sort_by(|a, b| a.status.name.cmp(&b.status.name));
        views.dedup_by(|a, b| a.status.name == b.status.name);
        Some(views)
    }

    pub fn elsewhere(&self) -> Option<Vec<Arc<ClusterView>>> {
        self.elsewhere.borrow().clone()
    }

    pub(super) fn show_elsewhere(&self, views: Vec<Arc<ClusterView>>) {
        let before = self
            .elsewhere
            .send_replace(Some(views.clone()))
            .unwrap_or_default();
        if before.len() != views.len() || before.iter().zip(&views).any(|(a, b)| !a.reads_as(b)) {
            self.changed();
        }
    }

    /// Counts the present nodes for the time since the last call.
    pub(super) async fn accrue_usage(&self) {
        let views = self.clusters().unwrap_or_default();
        self.usage.accrue(&views, &self.pods).await;
    }

    pub fn agent_of(&self, view: &ClusterView) -> Option<AgentStatus> {
        (view.via == Via::Agent).then(|| self.agents.status(&view.status.name))
    }

    /// `None` until the hub has made its first decision.
    pub fn rollout(&self) -> Option<Arc<RolloutView>> {
        let mut view = self.rollout.borrow().clone()?;
        if let Some(error) = &self.source.borrow().fetch_error {
            Arc::make_mut(&mut view).report.fetch_failed(error);
        }
        Some(view)
    }

    /// Returns once what it did has been recorded on the clusters that answer.
    pub async fn command(
        &self,
        command: Command,
        act: Act,
    ) -> Result<Vec<RolloutEvent>, CommandError> {
        let (reply, answer) = oneshot::channel();
        let request = Request {
            command,
            act,
            reply,
        };
        let unavailable = |why: &str| CommandError::Unavailable(why.into());
        (self.requests.try_send(request)).map_err(|_| unavailable("the hub is too busy"))?;
        answer
            .await
            .map_err(|_| unavailable("the hub is stopping"))?
    }

    /// The history hears of it as of any other run's write, from the marks that it leaves.
    pub async fn intervene(
        &self,
        run: &EmergencyRun,
        names: &[String],
    ) -> Result<Vec<ClusterIntervention>, String> {
        let views = self.clusters().unwrap_or_default();
        let views = BTreeMap::from_iter(views.iter().map(|it| (&it.status.name, it)));
        // A cluster that has never rendered is in an emergency like any other.
        let latest = latest_render(views.values().copied()).ok_or(
            "the hub has rendered no cluster yet, so only a command with `--direct` can do this",
        )?;
        let mut targets = Vec::new();
        for name in BTreeSet::from_iter(names) {
            let unknown = || format!("there is no cluster `{name}`");
            let view = views.get(name).ok_or_else(unknown)?;
            let fleet = &view
                .cluster_objects
                .desired
                .as_ref()
                .unwrap_or(latest)
                .fleet;
            let cluster = fleet.clusters.iter().find(|it| it.name == *name);
            targets.push(EmergencyTarget {
                fleet: Arc::clone(fleet),
                cluster: Cluster {
                    mode: view.mode,
                    ..cluster.ok_or_else(unknown)?.clone()
                },
                connection: view.connection.clone().map_err(|it| it.to_string()),
            });
        }
        let newest = (self.source().revision).unwrap_or_else(|| latest.revision.clone());
        run.run(
            Arc::clone(&self.repository.ancestry.source),
            newest,
            targets,
        )
        .await
    }

    pub(super) fn show_rollout(&self, view: RolloutView) {
        let view = Arc::new(view);
        let before = self.rollout.send_replace(Some(Arc::clone(&view)));
        if before.is_none_or(|before| before.report != view.report) {
            self.changed();
        }
    }

    pub(super) fn show(&self, views: Vec<watch::Receiver<Arc<ClusterView>>>) {
        self.clusters.send_replace(Some(views));
        self.changed();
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
            source.failed_fetches = 0;
        });
        self.changed();
    }

    pub(super) fn fetch_failed(&self, error: &SourceError) {
        self.source.send_modify(|source| {
            source.failed_fetches = source.failed_fetches.saturating_add(1);
            if source.fetch_error.replace(error.to_string()) != source.fetch_error {
                tracing::error!("{error}");
            }
        });
        self.changed();
    }

    pub(super) fn kubeconfigs_read(&self, error: Option<&KubeconfigError>) {
        match error {
            Some(error) => tracing::error!("{error}"),
            None => tracing::info!("the kubeconfig has changed"),
        }
        (self.source)
            .send_modify(|source| source.kubeconfig_error = error.map(ToString::to_string));
        self.changed();
    }

    pub(super) fn search_failed(&self, error: &DiscoveryError) {
        self.source.send_modify(|source| {
            if source.discovery_error.replace(error.to_string()) != source.discovery_error {
                tracing::error!("{error}");
            }
        });
        self.changed();
    }

    pub(super) fn searched(&self, before: Option<&Discovered>, found: &Discovered) {
        let now = Timestamp::now();
        let is_missing = |name: &String| !found.0.contains_key(name);
        self.source.send_modify(|source| {
            source.discovery_error = None;
            (source.vanished)
                .retain(|name, time| is_missing(name) && now.duration_since(*time).as_hours() < 24);
            for name in before
                .iter()
                .flat_map(|it| it.0.keys())
                .filter(|name| is_missing(name))
            {
                tracing::warn!("{name} is no longer discovered; nothing in it is deleted");
                source.vanished.insert(name.clone(), now);
            }
        });
        self.changed();
    }

    pub(super) fn loaded(&self, fleet: Result<&Arc<Fleet>, &Diagnostic>) {
        self.source.send_modify(|source| {
            source.error = fleet.err().map(ToString::to_string);
            if let Ok(fleet) = fleet {
                source.fleet = Some(fleet.name.clone());
                self.fleet.send_replace(Some(Arc::clone(fleet)));
            }
        });
        self.changed();
    }
}
