//! How to reach each cluster, as the kubeconfigs say now.

use std::sync::Arc;
use std::time::Duration;

use super::Board;
use crate::cluster::{Connection, Connector, FileStamps, Knowledge, KubeconfigError, Kubeconfigs};

/// A file that is being written is empty for a moment, which would cut off every cluster.
const SETTLE: Duration = Duration::from_millis(200);

pub struct Directory {
    connector: Connector,
    stamps: FileStamps,
    pub contexts: Arc<Kubeconfigs>,
}

impl Directory {
    pub fn open(connector: Connector) -> Result<Self, KubeconfigError> {
        Ok(Self {
            stamps: connector.stamps(),
            contexts: Arc::new(connector.load()?),
            connector,
        })
    }

    pub fn connect(&self, context: &str) -> Knowledge<Connection> {
        Ok(self.contexts.connect(context, self.connector.timeout)?)
    }

    /// While the files cannot be read, what they last said stands.
    pub async fn refresh(&mut self, board: &Board) {
        if self.connector.stamps() == self.stamps {
            return;
        }
        tokio::time::sleep(SETTLE).await;
        let connector = self.connector.clone();
        let load = tokio::task::spawn_blocking(move || (connector.stamps(), connector.load()));
        let Ok((stamps, loaded)) = load.await else {
            return;
        };
        self.stamps = stamps;
        board.kubeconfigs_read(loaded.as_ref().err());
        if let Ok(contexts) = loaded {
            self.contexts = Arc::new(contexts);
        }
    }
}
