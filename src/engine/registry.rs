//! How to reach each cluster, as the kubeconfigs and the management cluster say now.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::{FetchTrigger, FleetState};
use crate::engine::discovery::{self, DiscoveryError};
use crate::io::fence::Fence;
use crate::io::kube::{
    AgentLinks, Connection, Connector, FileStamps, KubeconfigError, Kubeconfigs,
};
use crate::model::cluster::Knowledge;
use crate::repo::fleet::{Cluster, Discovered, Via};

/// A file that is being written is empty for a moment, which would cut off every cluster.
const SETTLE: Duration = Duration::from_millis(200);

/// Whatever cannot be read, what it last said stands.
pub struct ConnectionRegistry {
    connector: Connector,
    fence: Fence,
    /// Only a hub has any.
    pub agents: Option<Arc<AgentLinks>>,
    stamps: tokio::sync::Mutex<FileStamps>,
    pub contexts: watch::Sender<Arc<Kubeconfigs>>,
    /// `None` until a search has worked.
    pub discovered: watch::Sender<Option<Arc<Discovered>>>,
}

impl ConnectionRegistry {
    pub fn open(connector: Connector, fence: Fence) -> Result<Self, KubeconfigError> {
        let nothing = connector.search.registries.is_empty().then(Arc::default);
        Ok(Self {
            stamps: connector.stamps().into(),
            contexts: watch::Sender::new(Arc::new(connector.load_for([])?)),
            agents: None,
            discovered: watch::Sender::new(nothing),
            connector,
            fence,
        })
    }

    pub fn connect(&self, cluster: &Cluster) -> Knowledge<Connection> {
        let (contexts, timeout) = (Arc::clone(&self.contexts.borrow()), self.connector.timeout);
        let connection = match (cluster.via, &self.agents) {
            (Via::Agent, Some(agents)) => Connection::through(agents, &cluster.name, timeout),
            _ => contexts.reach(cluster, timeout),
        };
        Ok(connection?.behind(self.fence.clone()))
    }

    pub async fn reread_files(&self, fleet_state: &FleetState) {
        let mut known = self.stamps.lock().await;
        if self.connector.stamps() == *known {
            return;
        }
        tokio::time::sleep(SETTLE).await;
        let connector = self.connector.clone();
        let load = tokio::task::spawn_blocking(move || (connector.stamps(), connector.load()));
        let Ok((stamps, loaded)) = load.await else {
            return;
        };
        *known = stamps;
        fleet_state.kubeconfigs_read(loaded.as_ref().err());
        if let Ok(files) = loaded {
            self.contexts
                .send_modify(|all| *all = Arc::new(files.with(all.roster())));
        }
    }

    /// Says whether the clusters or their labels have changed.
    pub async fn search(&self, fleet_state: &FleetState) -> Result<bool, DiscoveryError> {
        if self.connector.search.registries.is_empty() {
            return Ok(false);
        }
        let contexts = Arc::clone(&self.contexts.borrow());
        let roster = discovery::search(&self.connector, &contexts).await;
        let roster = Arc::new(roster.inspect_err(|error| fleet_state.search_failed(error))?);
        let found = Arc::new(discovery::inventory(&roster));
        if roster.notes != contexts.roster().notes {
            roster
                .notes
                .iter()
                .for_each(|note| tracing::info!("{note}"));
        }
        // The credentials first, so that no new cluster starts without its own.
        if roster != contexts.roster() {
            self.contexts
                .send_modify(|all| *all = Arc::new(Kubeconfigs::clone(all).with(roster)));
        }
        let before = self.discovered.send_replace(Some(Arc::clone(&found)));
        fleet_state.searched(before.as_deref(), &found);
        Ok(before != Some(found))
    }

    pub async fn keep_searching(
        &self,
        every: Duration,
        fleet_state: &FleetState,
        trigger: FetchTrigger,
    ) {
        loop {
            tokio::time::sleep(every).await;
            if matches!(self.search(fleet_state).await, Ok(true)) {
                trigger.give();
            }
        }
    }
}
