//! Why a source gave no snapshot. Each message is whole: none has a cause to be printed after it.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::known_hosts::HostKeyError;
use super::rev::RevError;
use crate::io::outbound::PlainHttp;
use crate::model::snapshot::FileError;

const UNSHALLOW: &str = "run `git fetch --unshallow`, or check out with `fetch-depth: 0` \
    (GitHub Actions) or `GIT_DEPTH: 0` (GitLab CI)";

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error("cannot read the folder {}: {cause}", folder.display())]
    Folder { folder: PathBuf, cause: io::Error },
    #[error(
        "the Git checkout {0} belongs to another user\n\
         If you trust it, run: git config --file ~/.gitconfig --add safe.directory '{0}'"
    )]
    ForeignCheckout(PathBuf),
    #[error(
        "cannot read the Git checkout {}: {cause}\n\
         Read its last commit with --repo, or clone it again",
        root.display()
    )]
    Checkout { root: PathBuf, cause: GitError },
    #[error("the checkout is shallow, and lacks the history to tell: {UNSHALLOW}")]
    Shallow,
    #[error("--base needs a Git commit to compare, and the folder is not in one")]
    NoHistory,
    #[error("`{0}` and this revision have no commit in common, so there is no merge base")]
    Unrelated(String),
    #[error("cannot find the merge base with `{0}`, as the checkout is shallow: {UNSHALLOW}")]
    ShallowBase(String),
    #[error("the commit {0:.12} is not on the followed branch, which is at {1}: merge it first")]
    NotOnBranch(String, String),
    #[error(
        "the parent of {0} is not at hand, so what it changes is unknown: if the checkout is shallow, {UNSHALLOW}"
    )]
    NoParent(String),
    /// `url` is free of credentials.
    #[error("cannot read the repository {url}: {cause}")]
    Git { url: String, cause: GitError },
    #[error("a folder has no signature for --trusted-keys to check: use --repo")]
    UnsignedFolder,
    #[error("the fleet's path is not usable: {0}")]
    Path(FileError),
    #[error("cannot use the Git cache {}: {cause}", cache.display())]
    Cache { cache: PathBuf, cause: CacheError },
    #[error("cannot watch for changes: {0}")]
    Watch(notify::Error),
}

impl From<FileError> for SourceError {
    fn from(error: FileError) -> Self {
        Self::Path(error)
    }
}

/// Why a repository could not be reached or read.
#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("the URL is not usable: {0}")]
    BadUrl(String),
    #[error("there is no such path")]
    NoPath,
    #[error("it is not the top of a Git repository; --path names a folder inside one")]
    NotRepository,
    #[error(transparent)]
    PlainHttp(#[from] PlainHttp),
    #[error(
        "--git-bearer-auth needs a token of one line, in --git-token-file or FLEETWRIGHT_GIT_TOKEN"
    )]
    BearerToken,
    #[error(
        "the server refused the token\n\
         Check that it has not expired. A GitLab deploy token also needs its own --git-username, \
         and a Bitbucket Data Center project or repository token needs --git-bearer-auth"
    )]
    TokenRefused,
    #[error("the server redirects to another host, which is not followed: use the new URL")]
    Redirected,
    #[error("the server asks for a token: give --git-token-file or FLEETWRIGHT_GIT_TOKEN")]
    TokenNeeded,
    #[error("the server refused {0}")]
    Refused(String),
    #[error("cannot use the {what} {}: {cause}", file.display())]
    CredentialFile {
        what: &'static str,
        file: PathBuf,
        cause: String,
    },
    #[error("no SSH key is given and no agent is running: give --ssh-key or set SSH_AUTH_SOCK")]
    KeyNeeded,
    #[error("the server does not accept {0}")]
    AuthMethod(&'static str),
    #[error("the server's certificate is not trusted ({0}); --git-ca-file can name its CA")]
    Certificate(String),
    #[error("cannot get a token for the GitHub App: {0}")]
    App(String),
    #[error("its commit {0} {1}, so it is not used")]
    Untrusted(String, &'static str),
    #[error(transparent)]
    HostKey(#[from] HostKeyError),
    #[error("the server has no such repository, or hides it from these credentials (HTTP 404)")]
    NoRepository,
    #[error("timed out: the server was silent for {0:?}")]
    Silent(Duration),
    #[error("timed out: the fetch did not finish in {0:?}")]
    Deadline(Duration),
    #[error("an earlier fetch that timed out has yet to end")]
    Busy,
    #[error("cannot run the fetch: {0}")]
    Thread(String),
    #[error(transparent)]
    Rev(#[from] RevError),
    #[error("{}", .0.message().trim())]
    Libgit2(git2::Error),
}

impl From<git2::Error> for GitError {
    fn from(error: git2::Error) -> Self {
        Self::Libgit2(error)
    }
}

/// Why the hub's own clone could not be used.
#[derive(Debug, thiserror::Error)]
pub enum CacheError {
    #[error("it holds files that Fleetwright did not put there; move them, or use another folder")]
    NotOurs,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{}", .0.message())]
    Libgit2(git2::Error),
}

impl From<git2::Error> for CacheError {
    fn from(error: git2::Error) -> Self {
        Self::Libgit2(error)
    }
}
