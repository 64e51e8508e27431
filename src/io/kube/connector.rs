//! The operator's settings for reaching clusters.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::{Connection, DiscoveredClusters, KubeconfigError, Kubeconfigs, Search};
use crate::model::cluster::ClusterError;
use crate::repo::fleet::{Cluster, Via};

/// Where the kubeconfigs are, and how long to wait for an answer.
#[derive(Clone, Debug)]
pub struct Connector {
    /// Empty for kubectl's defaults.
    pub kubeconfigs: Vec<PathBuf>,
    pub timeout: Duration,
    /// The context of the cluster that has the Secrets to discover, and the hub's Lease.
    pub management: String,
    pub search: Search,
    /// What the search last found.
    pub roster: Arc<DiscoveredClusters>,
}

/// Differs whenever a kubeconfig has been written, replaced, made or removed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileStamps(Vec<Option<(u64, u64, i64, i64)>>);

impl Connector {
    pub fn load(&self) -> Result<Kubeconfigs, KubeconfigError> {
        Ok(Kubeconfigs::load(&self.kubeconfigs)?.with(Arc::clone(&self.roster)))
    }

    /// It is no error to have none, if none of these clusters needs one.
    pub fn load_for<'a>(
        &self,
        clusters: impl IntoIterator<Item = &'a Cluster>,
    ) -> Result<Kubeconfigs, KubeconfigError> {
        match self.load() {
            Err(KubeconfigError::NotFound(_))
                if clusters.into_iter().all(|it| it.via == Via::Agent) =>
            {
                Ok(Kubeconfigs::default())
            }
            loaded => loaded,
        }
    }

    /// Never through a discovered Secret, which could then point the search elsewhere.
    pub fn connect_to_management(
        &self,
        contexts: &Kubeconfigs,
    ) -> Result<Connection, ClusterError> {
        contexts
            .without_roster()
            .connect(&self.management, self.timeout)
    }

    pub fn stamps(&self) -> FileStamps {
        let stamp = |path: PathBuf| {
            let file = path.metadata().ok()?;
            Some((file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
        };
        FileStamps(
            Kubeconfigs::paths(&self.kubeconfigs)
                .into_iter()
                .map(stamp)
                .collect(),
        )
    }
}
