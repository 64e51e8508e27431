//! What stops a command as a whole. A fault of one cluster is part of the report instead.

use std::io;
use std::path::PathBuf;

use crate::engine::HubError;
use crate::io::config::ConfigError;
use crate::io::git::SourceError;
use crate::io::kube::KubeconfigError;
use crate::repo::fleet::SelectionError;
use crate::repo::yaml::Diagnostic;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error(transparent)]
    Repository(#[from] Diagnostic),
    #[error(transparent)]
    Selection(#[from] SelectionError),
    #[error(transparent)]
    Kubeconfig(#[from] KubeconfigError),
    #[error(transparent)]
    Discovery(#[from] crate::engine::discovery::DiscoveryError),
    #[error(transparent)]
    Hub(#[from] HubError),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error(transparent)]
    Import(#[from] crate::repo::import::ImportError),
    #[error("`{}` already exists, so nothing was written", .0.display())]
    Exists(PathBuf),
    #[error("interrupted")]
    Interrupted,
    #[error("cannot {action}: {source}")]
    Io { action: String, source: io::Error },
}

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("cannot use --hub: {0}")]
    Address(String),
    #[error(
        "cannot reach a hub at {hub}: {cause}. Start one with `fleetwright hub`, or give --hub URL"
    )]
    Unreachable { hub: String, cause: String },
    /// In the hub's own words.
    #[error("{0}")]
    Refused(String),
    #[error("{hub} does not answer as a hub of this release does: {cause}")]
    Strange { hub: String, cause: String },
}

impl Error {
    /// For `map_err`: what we were trying to do.
    pub fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::Io {
            action: action.into(),
            source,
        }
    }

    /// In full: a fault in the repository comes with its source text.
    pub fn report(&self) -> String {
        match self {
            Self::Repository(fault) | Self::Hub(HubError::Repository(fault)) => fault.report(),
            other => other.to_string(),
        }
    }
}
