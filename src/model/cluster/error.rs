//! What can go wrong between us and a cluster, each as one plain sentence.

use std::error::Error;
use std::time::Duration;

use http::StatusCode;

use super::{Unknown, UnknownKind};
use crate::model::humanize::one_line;

/// A failure to reach, read or write one cluster. No message holds a credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClusterError {
    #[error("no kubeconfig has a context named \"{name}\"{}", did_you_mean(.suggestion.as_deref()))]
    UnknownContext {
        name: String,
        suggestion: Option<String>,
    },
    /// The cluster's or the user's entry cannot be used.
    #[error("{0}")]
    Configuration(String),
    #[error("the credential plugin `{command}` {problem}")]
    Plugin { command: String, problem: String },
    /// `hint` is empty, or starts with a colon.
    #[error("the credential plugin `{command}` is not installed{hint}")]
    PluginMissing { command: String, hint: String },
    #[error("cannot make an EKS token: {0}")]
    Eks(String),
    #[error("its agent is not connected to the hub")]
    NoAgent,
    #[error("it has `via: agent`, so only a hub can reach it")]
    NeedsHub,
    #[error("this replica is no longer the one that writes")]
    Fenced,
    #[error("cannot connect to {peer}: {cause}")]
    Connect { peer: String, cause: String },
    #[error("the certificate of {peer} is not trusted: {cause}")]
    Certificate { peer: String, cause: String },
    #[error("lost the connection to {peer}: {cause}")]
    Disconnected { peer: String, cause: String },
    #[error("no answer from {peer} in {}s", .after.as_secs_f32())]
    Timeout { peer: String, after: Duration },
    #[error("the server refused the credential (401 Unauthorized)")]
    Unauthorized,
    /// Any other answer but success. `action` is a verb and a resource: "list nodes".
    #[error("{}", failed_action(.action, *.code, .message))]
    Status {
        action: String,
        code: StatusCode,
        message: String,
        retry_after: Option<Duration>,
    },
    #[error("cannot read {what}: {cause}")]
    Malformed { what: String, cause: String },
    #[error("the server keeps ending the watch of {0} as soon as it starts")]
    WatchClosed(String),
    #[error("the server does not serve {0}")]
    NotServed(String),
    #[error("Karpenter is not installed: the server does not serve nodepools.karpenter.sh")]
    KarpenterMissing,
}

impl ClusterError {
    /// The sort of failure, for code to act on.
    pub fn kind(&self) -> UnknownKind {
        match self {
            Self::UnknownContext { .. } | Self::Configuration(_) => UnknownKind::Configuration,
            Self::Plugin { .. }
            | Self::PluginMissing { .. }
            | Self::Eks(_)
            | Self::Unauthorized => UnknownKind::CredentialRefused,
            Self::Connect { .. }
            | Self::Certificate { .. }
            | Self::Disconnected { .. }
            | Self::Timeout { .. } => UnknownKind::Unreachable,
            Self::Status { code, .. } if *code == StatusCode::FORBIDDEN => UnknownKind::Forbidden,
            Self::NoAgent => UnknownKind::NoAgent,
            Self::NeedsHub => UnknownKind::NeedsHub,
            Self::KarpenterMissing => UnknownKind::KarpenterMissing,
            Self::Status { .. }
            | Self::Malformed { .. }
            | Self::WatchClosed(_)
            | Self::Fenced
            | Self::NotServed(_) => UnknownKind::Other,
        }
    }

    /// How long the server asked us to stay away.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Status { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    /// Adds why the program could not be run instead.
    pub fn and(self, plugin: &Self) -> Self {
        match self {
            Self::Eks(cause) => Self::Eks(format!("{cause}; and {plugin}")),
            other => other,
        }
    }

    pub fn code(&self) -> Option<StatusCode> {
        match self {
            Self::Status { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn malformed(what: impl Into<String>, cause: impl ToString) -> Self {
        Self::Malformed {
            what: what.into(),
            cause: cause.to_string(),
        }
    }
}

impl From<ClusterError> for Unknown {
    fn from(error: ClusterError) -> Self {
        Self::new(error.kind(), error.to_string())
    }
}

fn did_you_mean(suggestion: Option<&str>) -> String {
    suggestion.map_or_else(String::new, |name| format!("; did you mean \"{name}\"?"))
}

fn failed_action(action: &str, code: StatusCode, message: &str) -> String {
    let lead = match code {
        StatusCode::FORBIDDEN => format!("forbidden to {action}"),
        _ => format!("cannot {action} ({code})"),
    };
    match message {
        "" => lead,
        _ => format!("{lead}: {}", one_line(message)),
    }
}

/// The innermost cause: the layers above it say only which library passed it on.
pub fn root_cause(mut error: &(dyn Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    let text = error.to_string();
    if text.contains("close_notify") {
        return "the other side closed it".to_owned();
    }
    match text.split_once(" (os error") {
        Some((plain, _)) => plain.to_lowercase(),
        None => text,
    }
}
