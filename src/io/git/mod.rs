//! The edge that reads the fleet repository: Git or a folder, to a snapshot of its files.
//!
//! ```text
//! server ──fetch──▶ cache ──▶ commit ─┐
//! local repository ──┴──────────┘     ├─▶ Snapshot ──▶ pins (refs in the cache)
//! folder ─────────────────────────────┘
//! ```
//!
//! Every call blocks.

mod cache;
mod commit;
mod commits;
mod credentials;
mod error;
mod fetch;
mod folder;

mod github_app;
mod history;
mod https;
mod known_hosts;
mod merge_base;
mod openpgp;
mod origin;
mod past;
mod pins;
mod reader;
mod rev;
mod saved;
mod settings;
mod signature;
#[cfg(test)]
mod tests;
mod uncommitted;
mod upstream;
mod watch;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use credentials::GitOptions;
pub use error::SourceError;
pub use github_app::{GitHubApp, github_api};
pub use origin::Origin;
pub use past::Relation;
pub use reader::Source;
pub use settings::prepare_git;
pub use watch::Watcher;

/// Every lock here guards state that is whole between statements, so a panic elsewhere spoils none.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
