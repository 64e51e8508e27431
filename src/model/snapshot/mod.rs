//! A repository's files at one revision, wherever they are read from.

mod files;
mod memory;
pub mod path;
mod revision;
pub mod tree;

pub use files::{Answers, Snapshot};
pub use path::{FileError, RepoPath};
pub use revision::Revision;
