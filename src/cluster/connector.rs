//! The operator's settings for reaching clusters.

use std::path::PathBuf;
use std::time::Duration;

use super::{Connection, Knowledge, Kubeconfigs, Unknown, UnknownKind};

/// Where the kubeconfigs are, and how long to wait for an answer.
#[derive(Clone, Debug)]
pub struct Connector {
    /// Empty for kubectl's defaults.
    pub kubeconfigs: Vec<PathBuf>,
    pub timeout: Duration,
}

impl Connector {
    /// Connects by the kubeconfigs as they are on disk now.
    pub async fn connect(&self, context: &str) -> Knowledge<Connection> {
        let unusable = |cause: String| Unknown::new(UnknownKind::Configuration, cause);
        let paths = self.kubeconfigs.clone();
        let loaded = tokio::task::spawn_blocking(move || Kubeconfigs::load(&paths)).await;
        let kubeconfigs = loaded
            .map_err(|error| unusable(error.to_string()))?
            .map_err(|error| unusable(error.to_string()))?;
        Ok(kubeconfigs.connect(context, self.timeout)?)
    }
}
