//! The operator's settings for reaching clusters.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use super::{KubeconfigError, Kubeconfigs};

/// Where the kubeconfigs are, and how long to wait for an answer.
#[derive(Clone, Debug)]
pub struct Connector {
    /// Empty for kubectl's defaults.
    pub kubeconfigs: Vec<PathBuf>,
    pub timeout: Duration,
}

/// Differs whenever a kubeconfig has been written, replaced, made or removed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileStamps(Vec<Option<(u64, u64, i64, i64)>>);

impl Connector {
    pub fn load(&self) -> Result<Kubeconfigs, KubeconfigError> {
        Kubeconfigs::load(&self.kubeconfigs)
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
