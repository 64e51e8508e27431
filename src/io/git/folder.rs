//! A folder's files, as they are on disk.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use git2::{ErrorCode, Repository, StatusOptions};
use rustix::fs::{Mode, OFlags};

use super::commit::revision_of;
use super::error::SourceError;
use crate::model::snapshot::path::{MAX_FILE_BYTES, utf8};
use crate::model::snapshot::tree::{Entry, Tree};
use crate::model::snapshot::{FileError, RepoPath, Revision, Snapshot};

pub(super) struct Folder {
    root: PathBuf,
    /// From the index: on disk, one that is not checked out would pass for an empty folder.
    submodules: BTreeSet<Vec<u8>>,
}

/// A snapshot of `folder`. The hub's `cache` does not count as a change, should it lie inside.
pub(super) fn snapshot(folder: &Path, cache: Option<&Path>) -> Result<Snapshot, SourceError> {
    let folder = locate(folder)?;
    let root = work_tree(&folder).unwrap_or(&folder);
    let base = base(&folder)?;
    let cache = cache.and_then(|cache| cache.strip_prefix(root).ok());

    let (revision, submodules) = match repository(&folder)? {
        Some(repo) => (
            revision(&repo, &base, cache).map_err(checkout_error(root))?,
            submodules(&repo).map_err(checkout_error(root))?,
        ),
        None => (Revision::folder(), BTreeSet::new()),
    };
    let files = Box::new(Folder {
        root: root.into(),
        submodules,
    });
    Ok(Snapshot::new(revision, base, Some(files)))
}

/// The path of a located folder in its work tree. Outside Git, a folder is its own root.
pub(super) fn base(folder: &Path) -> Result<RepoPath, FileError> {
    let root = work_tree(folder).unwrap_or(folder);
    let base = folder.strip_prefix(root).unwrap_or(Path::new(""));
    let top = RepoPath::default();
    top.join(utf8(&top, base.as_os_str().as_bytes())?)
}

/// Where `folder` is now, with symlinks resolved.
pub(super) fn locate(folder: &Path) -> Result<PathBuf, SourceError> {
    let readable = |real: PathBuf| fs::read_dir(&real).map(|_| real);
    let located = folder.canonicalize().and_then(readable);
    located.map_err(|cause| SourceError::Folder {
        folder: folder.into(),
        cause,
    })
}

/// The repository whose work tree holds `folder`. One that cannot be opened is an error: read as a
/// plain folder, it would skip the checks for stale commits, uncommitted edits and submodules.
pub(super) fn repository(folder: &Path) -> Result<Option<Repository>, SourceError> {
    let open = |root| Repository::open(root).map_err(checkout_error(root));
    work_tree(folder).map(open).transpose()
}

fn checkout_error(root: &Path) -> impl FnOnce(git2::Error) -> SourceError {
    let root = root.to_owned();
    |cause| match cause.code() {
        ErrorCode::Owner => SourceError::ForeignCheckout(root),
        _ => SourceError::Checkout {
            root,
            cause: cause.into(),
        },
    }
}

/// Any `.git` counts, even a damaged or unreadable one, unless it is an empty folder.
fn work_tree(folder: &Path) -> Option<&Path> {
    let is_empty = |git: &Path| fs::read_dir(git).is_ok_and(|mut names| names.next().is_none());
    let is_git = |git: PathBuf| git.symlink_metadata().is_ok() && !is_empty(&git);
    folder.ancestors().find(|root| is_git(root.join(".git")))
}

fn revision(
    repo: &Repository,
    base: &RepoPath,
    cache: Option<&Path>,
) -> Result<Revision, git2::Error> {
    let head = match repo.head() {
        // After `git init`. With other refs, the branch has been lost or left.
        Err(error)
            if error.code() == ErrorCode::UnbornBranch && repo.references()?.next().is_none() =>
        {
            return Ok(Revision::folder());
        }
        head => head?.peel_to_commit()?,
    };
    let mut options = StatusOptions::new();
    options.include_untracked(true).recurse_untracked_dirs(true);
    options.exclude_submodules(true);
    let mut committed = true;
    if !base.as_str().is_empty() {
        // A literal path keeps the scan to the folder.
        options.pathspec(base.as_str()).disable_pathspec_match(true);
        // An ignored folder shows no changes, yet the commit holds none of it.
        committed = head.tree()?.get_path(Path::new(base.as_str())).is_ok();
    }
    let ours = |path: &[u8]| {
        cache.is_some_and(|cache| Path::new(std::ffi::OsStr::from_bytes(path)).starts_with(cache))
    };
    let changes = repo.statuses(Some(&mut options))?;
    let mut revision = revision_of(&head);
    if !committed || changes.iter().any(|change| !ours(change.path_bytes())) {
        revision.mark_dirty();
    }
    Ok(revision)
}

fn submodules(repo: &Repository) -> Result<BTreeSet<Vec<u8>>, git2::Error> {
    let (index, submodule) = (repo.index()?, u32::from(git2::FileMode::Commit));
    let entries = index.iter().filter(|entry| entry.mode == submodule);
    Ok(entries.map(|entry| entry.path).collect())
}

impl Folder {
    fn on_disk(&self, path: &RepoPath) -> PathBuf {
        self.root.join(path.as_str())
    }

    /// A symlink's target. An absolute one that stays inside the root is made relative.
    fn target(&self, link: &RepoPath) -> Result<String, FileError> {
        let target = fs::read_link(self.on_disk(link));
        let target = target.map_err(|error| FileError::unreadable(link, error))?;
        let (up, rest) = match target.strip_prefix(&self.root) {
            Ok(inside) => ("../".repeat(link.names().skip(1).count()), inside),
            Err(_) => (String::new(), &*target),
        };
        Ok(up + utf8(link, rest.as_os_str().as_bytes())?)
    }

    /// Up to one byte past the limit.
    fn bytes(&self, file: &RepoPath) -> io::Result<Vec<u8>> {
        // It may have become a symlink or a pipe since it was looked at.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(self.on_disk(file), flags, Mode::empty())?);
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is no longer a file"));
        }
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

impl Tree for Folder {
    fn entry(&self, path: &RepoPath) -> Result<Option<Entry>, FileError> {
        if self.submodules.contains(path.as_str().as_bytes()) {
            return Ok(Some(Entry::Submodule));
        }
        match fs::symlink_metadata(self.on_disk(path)) {
            Ok(found) if found.is_file() => Ok(Some(Entry::File)),
            Ok(found) if found.is_dir() => Ok(Some(Entry::Folder)),
            Ok(found) if found.is_symlink() => Ok(Some(Entry::Link(self.target(path)?))),
            Ok(_) => Ok(Some(Entry::Special)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(FileError::unreadable(path, error)),
        }
    }

    fn names(&self, folder: &RepoPath) -> Result<Vec<Vec<u8>>, FileError> {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().into_vec());
        let names = fs::read_dir(self.on_disk(folder)).and_then(|list| list.map(name).collect());
        names.map_err(|error| FileError::unreadable(folder, error))
    }

    fn content(&self, file: &RepoPath) -> Result<Arc<[u8]>, FileError> {
        match self.bytes(file) {
            Ok(bytes) if bytes.len() as u64 <= MAX_FILE_BYTES => Ok(bytes.into()),
            Ok(_) => Err(FileError::TooLarge(file.clone())),
            Err(error) => Err(FileError::unreadable(file, error)),
        }
    }
}
