//! Shows on each commit, in GitHub, GitLab or Gitea, how its rollout goes.
//!
//! ```text
//! statuses ──▶ posted ──what is due──▶ Git host        the reporter runs this
//!              (pure)                  (HTTP)
//! ```

mod git_host;
mod posted;
mod reporter;

#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use git_host::{GitHost, GitHostKind, Settings};
pub use reporter::Reporter;

/// How one commit stands now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommitStatus {
    /// A full id. Any other revision, such as a folder's, is passed over.
    pub commit: String,
    pub state: CommitState,
    /// Of any length: it is cut to fit.
    pub description: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CommitState {
    Pending,
    Running,
    Success,
    Failure,
    /// A later commit took its place before it was through.
    Superseded,
}

impl CommitState {
    fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::Running)
    }
}
