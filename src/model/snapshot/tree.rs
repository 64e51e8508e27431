//! The rules for following paths and symlinks, the same in a commit and on disk.

use std::any::Any;
use std::sync::Arc;

use super::path::{MAX_DEPTH, MAX_ENTRIES, utf8};
use super::{FileError, RepoPath};

/// Linux gives up after as many.
const MAX_LINKS: usize = 40;

/// What a name stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    File,
    Folder,
    Link(String),
    Submodule,
    Special,
}

/// Files and folders as they are stored. Every path that it is given is free of symlinks up to its
/// last name.
pub trait Tree: Any + Send + Sync {
    /// What is at `path`, without following a symlink.
    fn entry(&self, path: &RepoPath) -> Result<Option<Entry>, FileError>;

    /// The names in a folder, in any order.
    fn names(&self, folder: &RepoPath) -> Result<Vec<Vec<u8>>, FileError>;

    /// A file's content, unless it is over the size limit.
    fn content(&self, file: &RepoPath) -> Result<Arc<[u8]>, FileError>;

    /// Whether every tree of the same revision gives the same answers.
    fn is_immutable(&self) -> bool {
        false
    }
}

/// The content of the file that `path` leads to.
pub fn read(tree: &dyn Tree, path: &RepoPath) -> Result<Arc<[u8]>, FileError> {
    match Resolver::new(tree, path).follow(RepoPath::default(), path.as_str(), None)? {
        Target::File(file) => tree.content(&file),
        Target::Folder(_) => Err(FileError::IsFolder(path.clone())),
    }
}

/// `path` if it leads to a file, else every file below it, named as reached through `path`.
pub fn files_under(tree: &dyn Tree, path: &RepoPath) -> Result<Vec<RepoPath>, FileError> {
    let mut listing = Listing {
        tree,
        top: path,
        open: Vec::new(),
        visited: 0,
        files: Vec::new(),
    };
    listing.visit(path.clone(), RepoPath::default(), path.as_str())?;
    listing.files.sort();
    Ok(listing.files)
}

/// Where a path ends, once its symlinks are resolved.
enum Target {
    File(RepoPath),
    Folder(RepoPath),
}

/// Resolves one path a name at a time, so that no symlink is ever followed unchecked.
struct Resolver<'a> {
    tree: &'a dyn Tree,
    asked: &'a RepoPath,
    links: usize,
}

impl<'a> Resolver<'a> {
    fn new(tree: &'a dyn Tree, asked: &'a RepoPath) -> Self {
        Self {
            tree,
            asked,
            links: 0,
        }
    }

    /// Follows `route` from `folder`. If `link` is given, the route is that symlink's target.
    fn follow(
        &mut self,
        folder: RepoPath,
        route: &str,
        link: Option<&RepoPath>,
    ) -> Result<Target, FileError> {
        let asked = self.asked;
        let missing = || match link.cloned() {
            Some(link) => FileError::LinkBroken {
                link,
                target: route.into(),
            },
            None => FileError::NotFound(asked.clone()),
        };
        let leaves = || FileError::LinkLeaves {
            link: link.unwrap_or(asked).clone(),
            target: route.into(),
        };
        if route.starts_with('/') {
            return Err(leaves());
        }
        let mut at = Target::Folder(folder);
        for name in route.split('/').filter(|name| !matches!(*name, "" | ".")) {
            let Target::Folder(folder) = at else {
                return Err(missing());
            };
            at = match name {
                ".." => Target::Folder(folder.split().ok_or_else(leaves)?.0),
                name => self.step(folder, name)?.ok_or_else(missing)?,
            };
        }
        Ok(at)
    }

    fn step(&mut self, folder: RepoPath, name: &str) -> Result<Option<Target>, FileError> {
        // Some file systems ignore case.
        if name.eq_ignore_ascii_case(".git") {
            return Err(FileError::GitFolder(self.asked.clone()));
        }
        let path = folder.join(name)?;
        match self.tree.entry(&path)? {
            None => Ok(None),
            Some(Entry::File) => Ok(Some(Target::File(path))),
            Some(Entry::Folder) => Ok(Some(Target::Folder(path))),
            Some(Entry::Submodule) => Err(FileError::Submodule(path)),
            Some(Entry::Special) => Err(FileError::Special(path)),
            Some(Entry::Link(target)) => {
                self.links += 1;
                if self.links > MAX_LINKS {
                    return Err(FileError::LinkLoop(self.asked.clone()));
                }
                self.follow(folder, &target, Some(&path)).map(Some)
            }
        }
    }
}

struct Listing<'a> {
    tree: &'a dyn Tree,
    top: &'a RepoPath,
    /// The folders being listed, outermost first. To meet one again is a loop.
    open: Vec<RepoPath>,
    /// Counts folders too: symlinks can make millions of them out of a few, with no file in any.
    visited: usize,
    files: Vec<RepoPath>,
}

impl Listing<'_> {
    /// Lists what `route` leads to from `folder`, under the name `shown`.
    fn visit(&mut self, shown: RepoPath, folder: RepoPath, route: &str) -> Result<(), FileError> {
        let target = Resolver::new(self.tree, &shown).follow(folder, route, None);
        match target {
            Ok(Target::File(_)) => self.files.push(shown),
            Ok(Target::Folder(folder)) => self.descend(&shown, folder)?,
            // A caller may take `NotFound` to mean that an optional folder is absent.
            Err(FileError::NotFound(_)) if !self.open.is_empty() => {
                return Err(FileError::unreadable(&shown, "it vanished during the read"));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn descend(&mut self, shown: &RepoPath, folder: RepoPath) -> Result<(), FileError> {
        if self.open.contains(&folder) {
            return Err(FileError::LinkLoop(shown.clone()));
        }
        if self.open.len() > MAX_DEPTH {
            return Err(FileError::TooDeep(self.top.clone()));
        }
        let mut names = self.tree.names(&folder)?;
        names.retain(|name| !name.starts_with(b"."));
        names.sort();
        self.visited += names.len();
        if self.visited > MAX_ENTRIES {
            return Err(FileError::TooMany(self.top.clone()));
        }
        self.open.push(folder.clone());
        for name in &names {
            let name = utf8(shown, name)?;
            self.visit(shown.join(name)?, folder.clone(), name)?;
        }
        self.open.pop();
        Ok(())
    }
}
