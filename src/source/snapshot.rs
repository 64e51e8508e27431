//! The repository's files at one revision.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

/// A path inside the repository: relative to its root, with `/` and no `.` or `..`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RepoPath(String);

impl RepoPath {
    /// Follows `relative` from this folder. Refuses a path that is absolute or leaves the root.
    pub fn join(&self, relative: &str) -> Result<Self, FileError> {
        let outside = || FileError::Outside(relative.into());
        if relative.starts_with('/') {
            return Err(outside());
        }
        let mut parts: Vec<&str> = self.0.split('/').filter(|p| !p.is_empty()).collect();
        for part in relative.split('/') {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop().ok_or_else(outside)?),
                name => parts.push(name),
            }
        }
        Ok(Self(parts.join("/")))
    }

    /// Empty for the root.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RepoPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_empty() { "." } else { &self.0 })
    }
}

/// What a snapshot was taken of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revision {
    /// A full commit id; `<id>-dirty` for a checkout with changes; `folder` outside Git.
    pub id: String,
    /// The commit's subject line.
    pub subject: Option<String>,
}

/// Why a file or folder could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FileError {
    #[error("`{0}` does not exist")]
    NotFound(RepoPath),
    #[error("`{0}` is outside the repository")]
    Outside(String),
}

/// The files of one revision. Cheap to clone, and a file never changes once it has been read.
#[derive(Clone, Debug)]
pub struct Snapshot {
    revision: Revision,
    base: RepoPath,
    files: Arc<BTreeMap<RepoPath, Arc<[u8]>>>,
}

impl Snapshot {
    /// A snapshot of files given as path and content.
    #[cfg(test)]
    pub fn of<'a, C: AsRef<[u8]>>(files: impl IntoIterator<Item = (&'a str, C)>) -> Self {
        let files = files.into_iter();
        let files = files.map(|(path, content)| (RepoPath(path.into()), content.as_ref().into()));
        Self {
            revision: Revision {
                id: "folder".into(),
                subject: None,
            },
            base: RepoPath::default(),
            files: Arc::new(files.collect()),
        }
    }

    pub fn revision(&self) -> &Revision {
        &self.revision
    }

    /// The folder that holds `fleet.yaml`, from which its paths start.
    pub fn base(&self) -> &RepoPath {
        &self.base
    }

    /// A file's content.
    pub fn read(&self, path: &RepoPath) -> Result<Arc<[u8]>, FileError> {
        let file = self.files.get(path).cloned();
        file.ok_or_else(|| FileError::NotFound(path.clone()))
    }

    /// The file itself, or every file below a folder, in order. Names that start with a dot are
    /// left out below the folder.
    pub fn files_under(&self, path: &RepoPath) -> Result<Vec<RepoPath>, FileError> {
        let prefix = format!("{}/", path.0);
        let below =
            |file: &&RepoPath| path.0.is_empty() || *file == path || file.0.starts_with(&prefix);
        let files: Vec<_> = self.files.keys().filter(below).cloned().collect();
        if files.is_empty() {
            return Err(FileError::NotFound(path.clone()));
        }
        Ok(files)
    }
}
