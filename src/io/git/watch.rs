//! Hears at once when a local repository or folder changes.

use std::path::{Path, PathBuf};

use git2::Repository;
use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};

/// Watches until it is dropped.
#[derive(Debug)]
pub struct Watcher {
    _notify: RecommendedWatcher,
}

/// The paths whose changes can alter the next snapshot. All are free of symlinks.
#[derive(Clone, Debug, Default)]
pub(super) struct Scope {
    pub folder: Option<PathBuf>,
    /// A linked work tree has its HEAD in one, and its branches in another.
    pub git_folders: Vec<PathBuf>,
    pub cache: Option<PathBuf>,
}

pub(super) fn git_folders(repo: &Repository) -> Vec<PathBuf> {
    let folders = [repo.path(), repo.commondir()].into_iter();
    let mut folders: Vec<_> = folders.flat_map(Path::canonicalize).collect();
    folders.dedup();
    folders
}

impl Scope {
    pub fn watch(self, on_change: impl Fn() + Send + 'static) -> notify::Result<Watcher> {
        let roots = self.roots();
        // Our own reads raise access events, which would have each snapshot ask for the next.
        let config = Config::default()
            .with_event_kinds(EventKindMask::CORE)
            .with_follow_symlinks(false);
        let handler = move |event: notify::Result<Event>| {
            // After an error or an overflow, anything may have changed.
            if event.map_or(true, |event| self.is_change(&event)) {
                on_change();
            }
        };
        let mut notify = RecommendedWatcher::new(handler, config)?;
        for (path, mode) in roots {
            notify.watch(&path, mode)?;
        }
        Ok(Watcher { _notify: notify })
    }

    fn roots(&self) -> Vec<(PathBuf, RecursiveMode)> {
        // Git replaces HEAD and packed-refs by renaming, which a watch on the file would not outlive.
        let git = self.git_folders.iter().flat_map(|git| {
            let top = (git.clone(), RecursiveMode::NonRecursive);
            [top, (git.join("refs"), RecursiveMode::Recursive)]
        });
        let git = git.filter(|(path, _)| path.is_dir() && self.below_folder(path).is_none());
        let folder = self.folder.clone().map(|f| (f, RecursiveMode::Recursive));
        git.chain(folder).collect()
    }

    fn is_change(&self, event: &Event) -> bool {
        event.need_rescan() || event.paths.iter().any(|path| self.covers(path))
    }

    fn covers(&self, path: &Path) -> bool {
        if self.cache.iter().any(|cache| path.starts_with(cache)) {
            return false;
        }
        let in_git = self.git_folders.iter().flat_map(|g| path.strip_prefix(g));
        let is_file = |path: &Path| !path.iter().any(|name| name == ".git");
        in_git.into_iter().any(is_ref) || self.below_folder(path).is_some_and(is_file)
    }

    fn below_folder<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.strip_prefix(self.folder.as_ref()?).ok()
    }
}

fn is_ref(path: &Path) -> bool {
    let is_lock = path.extension().is_some_and(|ending| ending == "lock");
    let names = ["HEAD", "packed-refs", "refs"];
    !is_lock && names.iter().any(|name| path.starts_with(name))
}
