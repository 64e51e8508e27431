//! Keeps a replica that stands by fit to lead.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::{JoinHandle, spawn_blocking};

use super::{Config, HubError};
use crate::io::git::{Source, SourceError};

/// Its presence says that these settings have worked before.
const FETCHED: &str = "understudy";

pub struct Standby {
    source: Arc<Source>,
    poll: Duration,
    fetch: Option<JoinHandle<Result<(), SourceError>>>,
}

impl Standby {
    /// Fails where leading would, so that a mistaken upgrade stops at its first replica.
    pub async fn prepare(config: &Config) -> Result<Self, HubError> {
        let checked = config.store.check().await;
        checked.map_err(|error| HubError::Store(config.store.clone().into(), error))?;
        let mut standby = Self {
            source: Arc::new(config.source()?),
            poll: config.poll,
            fetch: None,
        };
        match standby.fetch().await {
            Err(error) if !matches!(standby.source.pinned(FETCHED), Ok(Some(_))) => {
                Err(error.into())
            }
            _ => Ok(standby),
        }
    }

    /// So that it has the leader's commits, should Git be down when its turn comes.
    pub async fn keep_fetching(&mut self) -> ! {
        loop {
            tokio::time::sleep(self.poll).await;
            if let Err(error) = self.fetch().await {
                tracing::warn!("{error}");
            }
        }
    }

    /// Leaves the clone to the hub. A fetch cannot be cancelled, so it is waited for.
    pub async fn retire(self) {
        if let Some(fetch) = self.fetch {
            fetch.await.ok();
        }
    }

    async fn fetch(&mut self) -> Result<(), SourceError> {
        let source = Arc::clone(&self.source);
        let fetch = spawn_blocking(move || source.pin(FETCHED, &source.snapshot()?));
        let fetched = self.fetch.insert(fetch).await;
        self.fetch = None;
        fetched.unwrap_or(Ok(()))
    }
}
