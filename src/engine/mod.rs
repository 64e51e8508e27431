//! The continuous driver.
//!
//! ```text
//! poll, webhook, notify ─▶ follower ─shelf─▶ conductor ─assignments─▶ supervisor ─▶ workers ─▶ board
//!                          (Git's thread)     │     ▲                               │    │     (web, alerts)
//!                                           store   └─────────────looks─────────────┘  journal ─▶ store
//! ```

mod alerts;
mod assign;
mod board;
mod conductor;
mod conflicts;
pub mod delivery;
mod directory;
pub mod discovery;
mod election;
mod follower;
mod journal;
mod ledger;
mod meters;
mod pins;
mod rest;
mod retry;
mod rollout_view;
mod setbacks;
mod shelf;
mod sidework;
mod statuses;
mod stock;
mod supervisor;
mod trend;
mod understudy;
mod verdicts;
mod view;
mod worker;

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::engine::discovery::DiscoveryError;
use crate::io::config::OperatorConfig;
use crate::io::fence::Fence;
use crate::io::git::{GitOptions, Origin, Source, SourceError};
use crate::io::kube::{Connector, KubeconfigError};
use crate::io::notify::alert::Courier;
use crate::io::notify::commit_status::Reporter;
use crate::io::store::{Location, Store, StoreError, Writer};
use crate::repo::fleet::{Selection, SelectionError};
use crate::repo::yaml::Diagnostic;
pub use board::{Board, SourceView};
pub use conductor::CommandError;
use conductor::{Conductor, Request};
use directory::Directory;
pub use election::Election;
pub use follower::Cue;
use follower::Follower;
use ledger::Ledger;
pub use meters::Labels;
pub use rollout_view::RolloutView;
use shelf::Start;
pub use understudy::Understudy;
pub use view::ClusterView;

/// Operators' commands that can wait for the conductor.
const MOST_COMMANDS: usize = 64;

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
    Store(Location, StoreError),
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
    #[error("this hub has stopped, since {0}")]
    Deposed(String),
    #[error("the thread that follows Git could not run")]
    Follower,
}

/// A hub that is ready to run.
pub struct Hub {
    follower: Follower,
    board: Arc<Board>,
    directory: Directory,
    writer: Writer,
    couriers: Vec<Courier>,
    reporter: Option<Reporter>,
    requests: mpsc::Receiver<Request>,
    poll: Duration,
    is_replica: bool,
}

impl Hub {
    /// Checks all that can be checked without the network. The caller holds the [`lock`].
    pub async fn open(config: Config, operator: OperatorConfig) -> Result<Self, HubError> {
        let directory = Directory::open(config.connector.clone(), config.fence.clone())?;
        let location = config.store.clone();
        let store = Store::open(location.clone(), operator.retention, config.fence.clone()).await;
        let (store, writer) = store.map_err(|error| HubError::Store(location, error))?;
        let couriers = Courier::for_each(operator.alerts, &store);
        let source = config.source()?;
        let receivers = couriers.iter().map(Courier::counters).collect();
        let (commands, requests) = mpsc::channel(MOST_COMMANDS);
        let reporter = (operator.commit_status).map(|forge| Reporter::new(forge, store.clone()));
        let error = reporter.as_ref().map(Reporter::error);
        let board = Arc::new(Board::new(&config, store, receivers, error, commands));
        if !config.writes {
            tracing::warn!("a folder is only observed: add --write to deliver each saved file");
        }
        Ok(Self {
            follower: Follower::new(
                source,
                &config,
                Arc::clone(&board),
                directory.discovered.subscribe(),
            ),
            board,
            directory,
            writer,
            couriers,
            reporter,
            requests,
            poll: config.poll,
            is_replica: config.store.is_shared(),
        })
    }

    pub fn board(&self) -> Arc<Board> {
        Arc::clone(&self.board)
    }

    pub fn cue(&self) -> Cue {
        self.follower.cue()
    }

    /// Runs until stopped. Fails only if there is no revision, or no list of clusters, to start from.
    pub async fn run(self, stop: CancellationToken) -> Result<(), HubError> {
        if let Err(error) = self.directory.search(&self.board).await {
            // To start with no clusters would forget where each stands in the rollout.
            self.directory
                .discovered
                .send_replace(Some(self.follower.remembered().ok_or(error)?));
        }
        let start = match self.is_replica {
            true => Start::Handover(Ledger::newest_commit(&self.board.store).await),
            false => Start::Pinned,
        };
        let cue = self.cue();
        let (assign, assignments) = watch::channel(Arc::default());
        let (fail, failure) = oneshot::channel();
        let ((shelve, shelves), (want, wants)) =
            (watch::channel(None), watch::channel(Default::default()));
        let conductor = Conductor::new(self.board(), self.cue(), want, assign);
        let follower = self.follower;
        // Git's calls block and cannot be cancelled, so this thread is never waited for.
        let thread = std::thread::Builder::new().name("git".into());
        let follow = move || {
            follower
                .run(start, &shelve, wants)
                .map_err(|error| fail.send(error))
                .ok()
        };
        thread.spawn(follow).map_err(|_| HubError::Follower)?;
        if let Some(reporter) = self.reporter {
            let report = reporter.run(self.board.commit_statuses.subscribe());
            tokio::spawn(stop.clone().run_until_cancelled_owned(report));
        }
        // The store stops last, so that it gets the final writes.
        let workers_stopped = CancellationToken::new();
        let writer = tokio::spawn(self.writer.run(workers_stopped.clone()));
        let work = futures::future::join5(
            conductor.run(shelves, self.requests, &stop),
            supervisor::run(assignments, &self.board, &self.directory, &stop),
            stop.run_until_cancelled(self.directory.keep_searching(self.poll, &self.board, cue)),
            alerts::run(self.couriers, &self.board, &stop),
            trend::run(&self.board, &stop),
        );
        let result = tokio::select! {
            _ = work => Ok(()),
            error = failure => Err(error.unwrap_or(HubError::Follower)),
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
