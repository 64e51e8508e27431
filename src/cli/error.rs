//! What stops a command as a whole. A fault of one cluster is part of the report instead.

use std::io;
use std::path::PathBuf;

use super::client::ClientError;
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
