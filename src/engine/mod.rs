//! The reconcile loop, which both a hub and `sync` run.
//!
//! ```text
//! Git ─▶ git_poller ─releases─▶ controller ─assignments─▶ supervisor ─▶ workers ─▶ fleet_state ─▶ web, alerts
//!                                   ▲                                    │   └─▶ recorder ─▶ store
//!                                   └────────────observations────────────┘
//! ```

mod agents;
mod alerts;
mod ancestry;
mod assign;
mod branch_poller;
mod capacity_sampler;
mod check_runner;
mod cluster_objects;
mod commands;
mod commit_tracer;
mod conflicts;
mod controller;
pub mod delivery;
pub mod discovery;
mod election;
mod emergency;
mod fleet_state;
mod git_poller;
mod grant;
mod inbox;
mod intervention_writer;
mod meters;
mod pins;
mod pod_sampler;
mod pod_watcher;
mod positions;
mod record_writer;
mod recorder;
mod registry;
mod release_cache;
pub mod reports;
mod requeue;
mod retry;
mod rollback_preview;
mod rollout_store;
mod rollout_view;
mod shard_summaries;
mod standby;
mod statuses;
mod supervisor;
mod sync;
mod usage_recorder;
mod validation_cache;
mod view;
mod worker;
mod write_backoff;

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::engine::discovery::DiscoveryError;
use crate::io::config::OperatorConfig;
use crate::io::fence::Fence;
use crate::io::git::{GitOptions, Origin, Source, SourceError};
use crate::io::kube::{Connector, KubeconfigError};
use crate::io::notify::alert::AlertSender;
use crate::io::notify::commit_status::Reporter;
use crate::io::store::{Location, Store, StoreError, Writer};
use crate::repo::fleet::{Selection, SelectionError};
use crate::repo::yaml::Diagnostic;
pub use ancestry::{Ages, AncestryCache};
use assign::Assigner;
pub use branch_poller::Branch;
pub use commands::CommandError;
use commands::Request;
use controller::{Releases, RolloutController};
pub use election::Election;
pub use emergency::{EmergencyCommand, EmergencyRun, EmergencyTarget};
use fleet_state::Repository;
pub use fleet_state::{FleetState, SourceView, latest_render};
pub use git_poller::FetchTrigger;
use git_poller::{GitPoller, Triggers};
pub use grant::Grant;
pub use meters::Labels;
use registry::ConnectionRegistry;
use release_cache::Start;
pub use rollout_view::RolloutView;
pub use standby::Standby;
pub use sync::{SyncConfig, SyncEngine};
pub use usage_recorder::{DayTotals, today};
pub use view::ClusterView;

/// Operators' commands that can wait for the rollout controller.
const MAX_COMMANDS: usize = 64;

/// How a hub is set up.
#[derive(Debug)]
pub struct Config {
    pub origin: Origin,
    pub git: GitOptions,
    pub data_dir: PathBuf,
    pub poll: Duration,
    /// If not, every cluster is only observed, whatever `fleet.yaml` says.
    pub writes: bool,
    pub selection: Selection,
    pub connector: Connector,
    pub store: Location,
    pub fence: Fence,
}

impl Config {
    fn source(&self) -> Result<Source, SourceError> {
        Source::open(
            self.origin.clone(),
            self.git.clone(),
            Some(&self.data_dir.join("git")),
        )
    }
}

/// Why a hub cannot start. Once it runs, it reports faults and carries on.
#[derive(Debug, thiserror::Error)]
pub enum HubError {
    #[error("cannot use the data directory `{}`: {source}", path.display())]
    DataDir { path: PathBuf, source: io::Error },
    #[error("another hub is using the data directory `{}`", .0.display())]
    DataDirInUse(PathBuf),
    #[error("cannot use {0}: {1}")]
    Store(Box<Location>, StoreError),
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error(transparent)]
    Repository(#[from] Diagnostic),
    #[error(transparent)]
    Selection(#[from] SelectionError),
    #[error(transparent)]
    Kubeconfig(#[from] KubeconfigError),
    #[error(transparent)]
    Discovery(#[from] DiscoveryError),
    #[error(transparent)]
    Rollout(#[from] CommandError),
    #[error("this hub has stopped, since {0}")]
    Deposed(String),
    #[error("the thread that follows Git could not run")]
    GitPoller,
}

/// A hub that is ready to run.
pub struct Hub {
    git_poller: GitPoller,
    fleet_state: Arc<FleetState>,
    registry: ConnectionRegistry,
    writer: Writer,
    senders: Vec<AlertSender>,
    reporter: Option<Reporter>,
    requests: mpsc::Receiver<Request>,
    selection: Selection,
    poll: Duration,
    is_replica: bool,
}

impl Hub {
    /// Checks all that can be checked without the network. The caller holds the [`lock`].
    pub async fn open(config: Config, operator: OperatorConfig) -> Result<Self, HubError> {
        let mut registry =
            ConnectionRegistry::open(config.connector.clone(), config.fence.clone())?;
        let location = config.store.clone();
        let store = Store::open(location.clone(), operator.retention, config.fence.clone()).await;
        let (store, writer) = store.map_err(|error| HubError::Store(location.into(), error))?;
        let senders = AlertSender::for_each(operator.alerts, &store);
        let (source, triggers) = (Arc::new(config.source()?), Triggers::new());
        let repository = Repository {
            origin: Some(config.origin.clone()),
            ancestry: Arc::new(AncestryCache::new(Arc::clone(&source))),
            branch: matches!(config.origin, Origin::Git { .. }).then(|| triggers.sender()),
        };
        let receivers = senders.iter().map(AlertSender::counters).collect();
        let (commands, requests) = mpsc::channel(MAX_COMMANDS);
        let reporter = (operator.commit_status).map(|forge| Reporter::new(forge, store.clone()));
        let error = reporter.as_ref().map(Reporter::error);
        let fleet_state = Arc::new(FleetState::new(
            repository,
            store,
            receivers,
            error,
            commands,
            Arc::new(operator.checks),
            config.selection.shards.clone(),
        ));
        registry.agents = Some(Arc::clone(&fleet_state.agents.links));
        if !config.writes {
            tracing::warn!("a folder is only observed: add --write to deliver each saved file");
        }
        Ok(Self {
            git_poller: GitPoller::new(
                (source, triggers),
                &config,
                Arc::clone(&fleet_state),
                registry.discovered.subscribe(),
            ),
            fleet_state,
            registry,
            writer,
            senders,
            reporter,
            requests,
            selection: config.selection,
            poll: config.poll,
            is_replica: config.store.is_shared(),
        })
    }

    pub fn fleet_state(&self) -> Arc<FleetState> {
        Arc::clone(&self.fleet_state)
    }

    pub fn trigger(&self) -> FetchTrigger {
        self.git_poller.trigger()
    }

    /// Runs until stopped. Fails only if there is no revision, or no list of clusters, to start from.
    pub async fn run(self, stop: CancellationToken) -> Result<(), HubError> {
        if let Err(error) = self.registry.search(&self.fleet_state).await {
            // To start with no clusters would forget where each stands in the rollout.
            self.registry
                .discovered
                .send_replace(Some(self.git_poller.remembered().ok_or(error)?));
        }
        let start = match self.is_replica {
            true => Start::Handover(
                rollout_store::load(&self.fleet_state.store)
                    .await
                    .ok()
                    .and_then(|it| it.newest),
            ),
            false => Start::Pinned,
        };
        let trigger = self.trigger();
        let (assigner, assignments) = Assigner::new(None);
        let (fail, failure) = oneshot::channel();
        let ((publish, caches), (want, wants)) =
            (watch::channel(None), watch::channel(Default::default()));
        let releases = Releases {
            caches,
            wants: want,
            trigger: self.trigger(),
        };
        let controller =
            RolloutController::new(self.fleet_state(), releases, assigner, self.selection, None);
        let git_poller = self.git_poller;
        // Git's calls block and cannot be cancelled, so this thread is never waited for.
        let thread = std::thread::Builder::new().name("git".into());
        let follow = move || {
            git_poller
                .run(start, &publish, wants)
                .map_err(|error| fail.send(error))
                .ok()
        };
        thread.spawn(follow).map_err(|_| HubError::GitPoller)?;
        if let Some(reporter) = self.reporter {
            let report = reporter.run(self.fleet_state.commit_statuses.subscribe());
            tokio::spawn(stop.clone().run_until_cancelled_owned(report));
        }
        // The store stops last, so that it gets the final writes.
        let workers_stopped = CancellationToken::new();
        let writer = tokio::spawn(self.writer.run(workers_stopped.clone()));
        let work = futures::future::join5(
            commands::serve(controller, self.requests, &stop),
            supervisor::run(assignments, &self.fleet_state, &self.registry, &stop),
            stop.run_until_cancelled(self.registry.keep_searching(
                self.poll,
                &self.fleet_state,
                trigger,
            )),
            alerts::run(self.senders, &self.fleet_state, &stop),
            futures::future::join3(
                stop.run_until_cancelled(OptionFuture::from(
                    self.fleet_state
                        .shards
                        .as_ref()
                        .map(|it| shard_summaries::run(&self.fleet_state, it)),
                )),
                capacity_sampler::run(&self.fleet_state, &stop),
                self.fleet_state.usage.run(&self.fleet_state, &stop),
            ),
        );
        let result = tokio::select! {
            _ = work => Ok(()),
            error = failure => Err(error.unwrap_or(HubError::GitPoller)),
        };
        workers_stopped.cancel();
        writer.await.ok();
        result
    }
}

/// Keeps other hubs out of the data directory, for as long as the file is open.
pub fn lock(data_dir: &Path) -> Result<File, HubError> {
    let unusable = |source| HubError::DataDir {
        path: data_dir.into(),
        source,
    };
    std::fs::create_dir_all(data_dir).map_err(unusable)?;
    let file = File::create(data_dir.join("lock")).map_err(unusable)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(HubError::DataDirInUse(data_dir.into())),
        Err(TryLockError::Error(error)) => Err(unusable(error)),
    }
}
