//! Paths inside the repository, and why one could not be read.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The largest file that can be read.
pub const MAX_FILE_BYTES: u64 = 8 << 20;
/// The most that one snapshot holds in memory, over all its files.
pub const MAX_SNAPSHOT_BYTES: u64 = 64 << 20;
/// The most files and folders that one listing visits.
pub const MAX_ENTRIES: usize = 50_000;
/// The most levels that one listing descends.
pub const MAX_DEPTH: usize = 64;

const MAX_LFS_POINTER_BYTES: usize = 1024;
/// How a pointer starts. Git LFS still reads those of its two earlier names.
const LFS_VERSIONS: [&str; 3] = [
    "version https://git-lfs",
    "version https://hawser.github.com/",
    "version http://git-media.io/",
];

/// A path inside the repository: relative to its root, with `/` and no `.` or `..`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RepoPath(String);

impl RepoPath {
    /// Follows `relative` from this folder. Refuses a path that is absolute or leaves the root.
    pub fn join(&self, relative: &str) -> Result<Self, FileError> {
        let outside = || FileError::Outside(relative.into());
        if relative.starts_with('/') {
            return Err(outside());
        }
        let mut parts: Vec<&str> = self.names().collect();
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

    /// The names on the way down from the root.
    pub fn names(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split('/').filter(|name| !name.is_empty())
    }

    /// The folder that holds this path and its name there, or nothing for the root.
    pub fn split(&self) -> Option<(Self, &str)> {
        let (folder, name) = self.0.rsplit_once('/').unwrap_or(("", &self.0));
        (!name.is_empty()).then(|| (Self(folder.into()), name))
    }
}

impl fmt::Display for RepoPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_empty() { "." } else { &self.0 })
    }
}

/// Why a file or folder could not be read. Only `NotFound` says that it is absent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum FileError {
    #[error("`{0}` does not exist")]
    NotFound(RepoPath),
    #[error("`{0}` is outside the repository")]
    Outside(String),
    #[error("`{0}` is a folder, not a file")]
    IsFolder(RepoPath),
    #[error("`{link}` is a symlink to `{target}`, which is outside the repository")]
    LinkLeaves { link: RepoPath, target: String },
    #[error("`{link}` is a symlink to `{target}`, which does not exist")]
    LinkBroken { link: RepoPath, target: String },
    #[error("the symlinks at `{0}` form a loop")]
    LinkLoop(RepoPath),
    #[error("`{0}` is a Git submodule, and submodules are not read")]
    Submodule(RepoPath),
    #[error("`{0}` is a Git LFS pointer, not the file's content: commit the file without LFS")]
    LfsPointer(RepoPath),
    #[error("`{0}` is a pipe, a socket or a device, not a file")]
    Special(RepoPath),
    #[error("`{0}` leads into `.git`, which is never read")]
    GitFolder(RepoPath),
    #[error("`{path}` holds the name `{name}`, which is not a valid UTF-8 file name")]
    BadName { path: RepoPath, name: String },
    #[error("`{0}` is larger than {limit} MiB, the limit for a file", limit = MAX_FILE_BYTES >> 20)]
    TooLarge(RepoPath),
    #[error(
        "`{0}` takes the files read past {limit} MiB, the limit for a revision",
        limit = MAX_SNAPSHOT_BYTES >> 20
    )]
    TooMuch(RepoPath),
    #[error("`{0}` holds more than {MAX_ENTRIES} files and folders, the limit for a folder")]
    TooMany(RepoPath),
    #[error("`{0}` nests folders more than {MAX_DEPTH} deep, the limit for a folder")]
    TooDeep(RepoPath),
    #[error("`{0}` was not read before this revision of the folder was saved")]
    NotSaved(RepoPath),
    #[error("cannot read `{path}`: {cause}")]
    Unreadable { path: RepoPath, cause: String },
}

impl FileError {
    /// Fails if this is the stub that Git holds in place of a file that is stored with LFS.
    pub fn refuse_lfs_pointer(path: &RepoPath, content: &[u8]) -> Result<(), Self> {
        let is_pointer = content.len() < MAX_LFS_POINTER_BYTES
            && LFS_VERSIONS
                .iter()
                .any(|it| content.starts_with(it.as_bytes()));
        match is_pointer {
            true => Err(Self::LfsPointer(path.clone())),
            false => Ok(()),
        }
    }

    pub fn unreadable(path: &RepoPath, cause: impl fmt::Display) -> Self {
        Self::Unreadable {
            path: path.clone(),
            cause: cause.to_string(),
        }
    }
}

/// A name or a symlink's target, found at `path`, as text.
pub fn utf8<'a>(path: &RepoPath, name: &'a [u8]) -> Result<&'a str, FileError> {
    str::from_utf8(name).map_err(|_| FileError::BadName {
        path: path.clone(),
        name: name.escape_ascii().to_string(),
    })
}
