//! Starts each part of a hub, and runs them until it stops.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::assign::Assigner;
use super::command_request::Request;
use super::controller::{Releases, RolloutController};
use super::fetch_trigger::{FetchTrigger, Triggers};
use super::fleet_state::{FleetState, Repository};
use super::git_poller::GitPoller;
use super::registry::ConnectionRegistry;
use super::release_cache::Start;
use super::{
    AncestryCache, Config, HubError, alerts, commands, rollout_store, sampling, shard_summaries,
    supervisor,
};
use crate::io::config::OperatorConfig;
use crate::io::git::Origin;
use crate::io::notify::alert::AlertSender;
use crate::io::notify::commit_status::Reporter;
use crate::io::store::{Store, Writer};
use crate::repo::fleet::Selection;

/// Operators' commands that can wait for the rollout controller.
const MAX_COMMANDS: usize = 64;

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
            futures::future::join(
                stop.run_until_cancelled(OptionFuture::from(
                    self.fleet_state
                        .shards
                        .as_ref()
                        .map(|it| shard_summaries::run(&self.fleet_state, it)),
                )),
                sampling::run(&self.fleet_state, &stop),
            ),
        );
        // The thread also ends once the controller has, while the rest may still be saving.
        let failure = async {
            let silent_end = || (!stop.is_cancelled()).then_some(HubError::GitPoller);
            failure.await.ok().or_else(silent_end)
        };
        let result = tokio::select! {
            _ = work => Ok(()),
            Some(error) = failure => Err(error),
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
