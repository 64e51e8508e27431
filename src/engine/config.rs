//! How a hub is set up, and why it may not start.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::CommandError;
use super::discovery::DiscoveryError;
use crate::io::fence::Fence;
use crate::io::git::{GitOptions, Origin, Source, SourceError};
use crate::io::kube::{Connector, KubeconfigError};
use crate::io::store::{Location, StoreError};
use crate::repo::fleet::{Selection, SelectionError};
use crate::repo::yaml::Diagnostic;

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
    pub(super) fn source(&self) -> Result<Source, SourceError> {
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
