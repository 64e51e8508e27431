//! A source: an origin, and the clone that keeps what was read from it.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use super::cache::Cache;
use super::credentials::GitOptions;
use super::error::{CacheError, GitError, SourceError};
use super::fetch::{Fetcher, Request};
use super::origin::{Address, Origin, redact};
use super::pins::{self, Pins};
use super::upstream::{self, Local, Upstream};
use super::watch::{self, Scope};
use super::{Watcher, folder, lock, settings, signature};
use crate::model::snapshot::{RepoPath, Snapshot};

/// The fleet repository, from which snapshots are taken.
pub struct Source(Mutex<State>);

pub(super) struct State {
    /// The origin without credentials, revision or path: what errors and the cache call it.
    pub name: String,
    pub kind: Kind,
    /// Absent until it is needed, if the caller gave it no folder.
    pub cache: Option<Cache>,
    pins: Pins,
    trusted_keys: Vec<PathBuf>,
}

pub(super) enum Kind {
    Folder(PathBuf),
    Git { upstream: Upstream, base: RepoPath },
}

impl Source {
    /// Checks what can be checked without the network, so a hub can start while Git is down.
    ///
    /// `cache` is the folder for a bare clone of our own, which keeps history and pins. Without
    /// one, a remote is fetched to a temporary folder and a local repository is read in place.
    pub fn open(
        origin: Origin,
        options: GitOptions,
        cache: Option<&Path>,
    ) -> Result<Self, SourceError> {
        let trusted_keys = options.trusted_keys.clone();
        let (name, kind, base) = match origin {
            Origin::Folder(_) if !trusted_keys.is_empty() => {
                return Err(SourceError::UnsignedFolder);
            }
            Origin::Folder(folder) => (absolute(&folder), Kind::Folder(folder), None),
            Origin::Git { url, rev, path } => {
                let base = RepoPath::default().join(&path.unwrap_or_default())?;
                let (name, upstream) = upstream(&url, rev, options, cache.is_none())
                    .map_err(|cause| git_error(&redact(&url), cause))?;
                let pins = Some(base.clone());
                (name, Kind::Git { upstream, base }, pins)
            }
        };
        // One path can be read both as a folder and as a repository, and their pins differ.
        let made_for = match &kind {
            Kind::Folder(_) => format!("the folder {name}"),
            Kind::Git { .. } => name.clone(),
        };
        let open = |path| Cache::open(path, &made_for).map_err(|cause| cache_error(path, cause));
        Ok(Self(Mutex::new(State {
            name,
            kind,
            cache: cache.map(open).transpose()?,
            pins: Pins::new(base),
            trusted_keys,
        })))
    }

    /// The origin as it is now. For a remote, this fetches.
    pub fn snapshot(&self) -> Result<Snapshot, SourceError> {
        let mut state = self.state();
        state
            .snapshot()
            .and_then(|snapshot| state.trusted(snapshot))
    }

    /// Keeps a snapshot of this source under a name, which can be any text. Of a folder, it keeps
    /// what has been read so far: pin after rendering.
    pub fn pin(&self, name: &str, snapshot: &Snapshot) -> Result<(), SourceError> {
        let mut state = self.state();
        state.with_pins(|pins, cache| pins.set(cache, name, snapshot))
    }

    /// The snapshot kept under a name. Needs no network.
    pub fn pinned(&self, name: &str) -> Result<Option<Snapshot>, SourceError> {
        let mut state = self.state();
        let pinned = state.with_pins(|pins, cache| pins.get(cache.objects(), name))?;
        pinned.map(|snapshot| state.trusted(snapshot)).transpose()
    }

    /// The names that have a pin, in order.
    pub fn pins(&self) -> Result<Vec<String>, SourceError> {
        let mut state = self.state();
        let refs = state.with_pins(|_, cache| pins::all(&cache.objects().repo()))?;
        let mut names: Vec<_> = refs.keys().filter_map(|pin| pins::name(pin)).collect();
        names.sort();
        Ok(names)
    }

    /// Removes a pin, if there is one.
    pub fn unpin(&self, name: &str) -> Result<(), SourceError> {
        self.state().with_pins(|pins, cache| {
            cache.forget(&pins::reference(name));
            pins.remove(cache.objects(), name)
        })
    }

    /// Calls `on_change`, from another thread and often several times, when the next snapshot may
    /// differ. A remote cannot be watched.
    pub fn watch(
        &self,
        on_change: impl Fn() + Send + 'static,
    ) -> Result<Option<Watcher>, SourceError> {
        let watcher = self.state().scope()?.map(|scope| scope.watch(on_change));
        watcher.transpose().map_err(SourceError::Watch)
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }

    #[cfg(test)]
    pub(super) fn set_deadline(&self, deadline: std::time::Duration) {
        if let Kind::Git { upstream, .. } = &mut self.state().kind
            && let Upstream::Remote(fetcher) = upstream
        {
            fetcher.request.deadline = deadline;
        }
    }
}

impl State {
    /// Every snapshot passes through here: a rollback or a mark on an object must not bring in a
    /// commit that a push could not.
    pub fn trusted(&self, snapshot: Snapshot) -> Result<Snapshot, SourceError> {
        signature::check(&snapshot, &self.trusted_keys)
            .map_err(|cause| git_error(&self.name, cause))?;
        Ok(snapshot)
    }

    fn snapshot(&mut self) -> Result<Snapshot, SourceError> {
        let failed = |cause| git_error(&self.name, cause);
        let (upstream, base) = match &mut self.kind {
            Kind::Folder(path) => {
                return folder::snapshot(path, self.cache.as_ref().map(Cache::folder));
            }
            Kind::Git { upstream, base } => (upstream, &*base),
        };
        if let (Upstream::Local(local), None) = (&upstream, &self.cache) {
            return local.in_place(base).map_err(failed);
        }
        let cache = ready(&mut self.cache, &mut self.pins, &self.name)?;
        let first = upstream.snapshot(cache, base);
        match first.as_ref().err().and_then(|e| upstream.blame(cache, e)) {
            None => first.map_err(failed),
            Some(damage) => {
                rebuild(cache, &mut self.pins, &damage)?;
                upstream.snapshot(cache, base).map_err(failed)
            }
        }
    }

    /// Runs `action`, and once more on a new clone if this one turns out to be damaged.
    fn with_pins<T>(
        &mut self,
        action: impl Fn(&mut Pins, &mut Cache) -> Result<T, git2::Error>,
    ) -> Result<T, SourceError> {
        let cache = ready(&mut self.cache, &mut self.pins, &self.name)?;
        let mut result = action(&mut self.pins, cache);
        if let Some(damage) = result.is_err().then(|| cache.damage()).flatten() {
            rebuild(cache, &mut self.pins, &damage)?;
            result = action(&mut self.pins, cache);
        }
        result.map_err(|error| cache_error(cache.folder(), error.into()))
    }

    fn scope(&self) -> Result<Option<Scope>, SourceError> {
        let (folder, repo) = match &self.kind {
            Kind::Folder(path) => {
                let folder = folder::locate(path)?;
                let repo = folder::repository(&folder)?;
                (Some(folder), repo)
            }
            Kind::Git { upstream, .. } => {
                let Upstream::Local(local) = upstream else {
                    return Ok(None);
                };
                let repo =
                    upstream::open(&local.path).map_err(|cause| git_error(&self.name, cause))?;
                (None, Some(repo))
            }
        };
        Ok(Some(Scope {
            folder,
            git_folders: repo.iter().flat_map(watch::git_folders).collect(),
            cache: self.cache.as_ref().map(|cache| cache.folder().into()),
        }))
    }
}

/// The repository's name, and how to reach it.
fn upstream(
    url: &str,
    rev: Option<String>,
    options: GitOptions,
    shallow: bool,
) -> Result<(String, Upstream), GitError> {
    let remote = match Address::parse(url)? {
        Address::Local(path) => return Ok((absolute(&path), Upstream::Local(Local { path, rev }))),
        Address::Remote(remote) => remote,
    };
    options.check(&remote)?;
    let fetcher = Fetcher::new(Request {
        remote,
        options,
        rev,
        shallow,
        deadline: settings::deadline(),
    });
    Ok((redact(url), Upstream::Remote(Box::new(fetcher))))
}

/// The clone: a temporary one if none was given, and a new one if a read has met damage.
fn ready<'a>(
    cache: &'a mut Option<Cache>,
    pins: &mut Pins,
    name: &str,
) -> Result<&'a mut Cache, SourceError> {
    let temporary = || Cache::temporary(name).map_err(|e| cache_error(&std::env::temp_dir(), e));
    let clone = cache.take().map_or_else(temporary, Ok)?;
    let cache = cache.insert(clone);
    if let Some(damage) = cache.known_damage() {
        rebuild(cache, pins, &damage)?;
    }
    Ok(cache)
}

fn rebuild(cache: &mut Cache, pins: &mut Pins, damage: &str) -> Result<(), SourceError> {
    pins.reset();
    let rebuilt = cache.rebuild(damage);
    rebuilt.map_err(|cause| cache_error(cache.folder(), cause))
}

/// Symlinks are left as they are: a mount may swap one at each update.
fn absolute(path: &Path) -> String {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    path.components().collect::<PathBuf>().display().to_string()
}

pub(super) fn git_error(url: &str, cause: GitError) -> SourceError {
    let url = url.into();
    SourceError::Git { url, cause }
}

fn cache_error(cache: &Path, cause: CacheError) -> SourceError {
    let cache = cache.into();
    SourceError::Cache { cache, cause }
}
