//! The edge that reads the fleet repository: Git or a folder, to a snapshot of its files.

mod snapshot;

pub use snapshot::{FileError, RepoPath, Revision, Snapshot};
