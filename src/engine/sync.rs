//! The engine as `sync` runs it: for one release, on a store in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::assign::Assigner;
use super::branch_poller::{Branch, BranchPoller};
use super::controller::{Releases, RolloutController};
use super::fleet_state::Repository;
use super::registry::ConnectionRegistry;
use super::{AncestryCache, FleetState, Grant, HubError, supervisor};
use crate::decide::rollout::{Command, Job, Outcome, Release, RolloutEvent};
use crate::io::check::Checks;
use crate::io::fence::Fence;
use crate::io::git::Source;
use crate::io::kube::Connector;
use crate::io::store::{Location, Retention, Store};
use crate::model::audit::Act;
use crate::repo::fleet::Selection;
use crate::report::RolloutReport;

pub struct SyncConfig {
    pub source: Arc<Source>,
    pub branch: Option<Branch>,
    pub newest: Arc<Release>,
    pub selection: Selection,
    pub connector: Connector,
    pub job: Job,
    pub checks: Arc<Checks>,
    /// By cluster; or why it could not be read. Nobody has seen such a one's plan, so it stays out.
    pub grants: BTreeMap<String, Result<Arc<Grant>, String>>,
}

pub struct SyncEngine {
    controller: RolloutController,
    fleet_state: Arc<FleetState>,
    workers: JoinHandle<()>,
    stop: DropGuard,
}

impl SyncEngine {
    pub async fn start(config: SyncConfig) -> Result<Self, HubError> {
        let registry = ConnectionRegistry::open(config.connector, Fence::default())?;
        let store = Store::open(
            Location::in_memory(),
            Retention::default(),
            Fence::default(),
        )
        .await;
        let (store, writer) =
            store.map_err(|error| HubError::Store(Location::in_memory().into(), error))?;
        let fleet_state = Arc::new(FleetState::new(
            Repository {
                origin: None,
                ancestry: Arc::new(AncestryCache::new(Arc::clone(&config.source))),
                branch: None,
            },
            store,
            Vec::new(),
            None,
            mpsc::channel(1).0,
            config.checks,
            None,
        ));
        let ((publish, caches), (wants, wanted)) =
            (watch::channel(None), watch::channel(Default::default()));
        let poller = BranchPoller::new(
            config.source,
            config.branch,
            config.newest,
            config.selection.clone(),
        );
        let trigger = poller.trigger();
        let thread = std::thread::Builder::new().name("git".into());
        thread
            .spawn(move || poller.run(&publish, wanted))
            .map_err(|_| HubError::GitPoller)?;

        let granted = config
            .grants
            .iter()
            .filter_map(|(name, it)| Some((name.clone(), it.clone().ok()?)));
        let (assigner, assignments) = Assigner::new(Some(granted.collect()));
        let releases = Releases {
            caches,
            wants,
            trigger,
        };
        let mut controller = RolloutController::new(
            Arc::clone(&fleet_state),
            releases,
            assigner,
            config.selection,
            Some(config.job),
        );
        for (name, cause) in config
            .grants
            .into_iter()
            .filter_map(|(name, it)| Some((name, it.err()?)))
        {
            controller.leave_out(&name, cause);
        }
        let stop = CancellationToken::new();
        tokio::spawn(writer.run(stop.clone()));
        let (state, stopped) = (Arc::clone(&fleet_state), stop.clone());
        let workers =
            tokio::spawn(
                async move { supervisor::run(assignments, &state, &registry, &stopped).await },
            );
        Ok(Self {
            controller,
            fleet_state,
            workers,
            stop: stop.drop_guard(),
        })
    }

    /// Waits for the next step, five seconds at most. Gives what happened.
    pub async fn advance(&mut self) -> Result<Vec<RolloutEvent>, HubError> {
        self.controller.wait().await;
        Ok(self.controller.advance().await?)
    }

    pub fn outcome(&self) -> &Outcome {
        self.controller.outcome()
    }

    /// Gives what happened. Nothing does if the command does not apply.
    pub async fn apply(&mut self, command: &Command) -> Vec<RolloutEvent> {
        self.controller
            .apply(command, &Act::new("sync", Timestamp::now()))
            .await
            .unwrap_or_default()
            .concat()
    }

    /// Lets the writes in flight finish.
    pub async fn stop(self) -> Result<RolloutReport, HubError> {
        drop(self.stop);
        self.workers.await.ok();
        let view = self.fleet_state.rollout().ok_or(HubError::GitPoller)?;
        Ok(view.report.clone())
    }
}
