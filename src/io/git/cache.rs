//! Our own bare clone: making it, and making it again when it is damaged or of another origin.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use git2::{Config, Oid, Repository, RepositoryInitOptions};
use tempfile::TempDir;
use tracing::warn;

use super::commit::Objects;
use super::error::CacheError;
use super::pins;

/// Names the origin, and shows that the folder is ours to replace.
const MARKER: &str = "fleetwright-origin";
/// The last commit fetched. It tells a server what need not be sent again.
const TIP: &str = "refs/fleetwright/tip";

pub(super) struct Cache {
    folder: PathBuf,
    origin: String,
    objects: Arc<Objects>,
    scratch: Option<Arc<TempDir>>,
    /// Pins whose commits went with the old clone. A fetch may bring them back.
    lost: BTreeMap<String, Oid>,
}

impl Cache {
    pub fn temporary(origin: &str) -> Result<Self, CacheError> {
        let scratch = Arc::new(tempfile::Builder::new().prefix("fleetwright-").tempdir()?);
        let folder = scratch.path().join("clone");
        let repo = create(&folder, origin)?;
        Ok(Self::new(folder, origin, repo, Some(scratch)))
    }

    /// Opens the clone of `origin` in `folder`, making it if need be.
    pub fn open(folder: &Path, origin: &str) -> Result<Self, CacheError> {
        fs::create_dir_all(folder)?;
        let folder = folder.canonicalize()?;
        let Some(marked) = marker(&folder)? else {
            let repo = create(&folder, origin)?;
            return Ok(Self::new(folder, origin, repo, None));
        };
        remove_locks(&folder.join("refs"));
        let why = match check(&folder) {
            _ if marked != origin => format!("it was made for {marked}"),
            Ok(repo) => return Ok(Self::new(folder, origin, repo, None)),
            Err(error) => format!("it is damaged: {}", error.message()),
        };
        let (repo, lost) = replace(&folder, origin, &why)?;
        let cache = Self::new(folder, origin, repo, None);
        Ok(Self { lost, ..cache })
    }

    fn new(folder: PathBuf, origin: &str, repo: Repository, scratch: Option<Arc<TempDir>>) -> Self {
        Self {
            folder,
            origin: origin.into(),
            objects: Objects::new(repo, scratch.clone()),
            scratch,
            lost: BTreeMap::new(),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn objects(&self) -> &Arc<Objects> {
        &self.objects
    }

    /// What is plainly wrong with the clone. Cheap enough to ask before each use.
    pub fn known_damage(&self) -> Option<String> {
        if self.objects.is_damaged() {
            return Some("an object cannot be read".into());
        }
        // Files that we have open can still be read once deleted, but not after a restart.
        let missing = |name: &&str| !self.folder.join(name).exists();
        let name = [MARKER, "HEAD", "objects/pack"].into_iter().find(missing)?;
        Some(format!("`{name}` is missing"))
    }

    /// What is wrong with the clone, after a look at every ref.
    pub fn damage(&self) -> Option<String> {
        let found = || Some(check(&self.folder).err()?.message().into());
        self.known_damage().or_else(found)
    }

    /// Starts again from an empty clone, with the pins that can be saved.
    pub fn rebuild(&mut self, damage: &str) -> Result<(), CacheError> {
        let why = format!("it is damaged: {damage}");
        // It has been ours since it was opened, whatever became of the marker.
        mark(&self.folder, &self.origin)?;
        let (repo, lost) = replace(&self.folder, &self.origin, &why)?;
        self.objects = Objects::new(repo, self.scratch.clone());
        self.lost.extend(lost);
        Ok(())
    }

    /// Copies a commit and its history from a local repository.
    pub fn copy(&self, from: &Repository, commit: Oid) -> Result<(), git2::Error> {
        let repo = self.objects.repo();
        let tip = repo.refname_to_id(TIP).ok();
        copy(from, &repo, commit, tip)
    }

    /// Records that the clone now has `commit` and its history.
    pub fn fetched(&mut self, commit: Oid) -> Result<(), git2::Error> {
        let repo = self.objects.repo();
        set_tip(&repo, commit)?;
        for (pin, id) in std::mem::take(&mut self.lost) {
            if repo.reference(&pin, id, false, "").is_err() && repo.refname_to_id(&pin).is_err() {
                let name = pins::name(&pin).unwrap_or(pin);
                warn!(name, revision = %id, "a last good revision was lost with the Git cache");
            }
        }
        Ok(())
    }

    /// Keeps a pin that was removed from coming back with the next fetch.
    pub fn forget(&mut self, pin: &str) {
        self.lost.remove(pin);
    }
}

/// Opens a clone of ours, deaf to the user's Git configuration: that could rewrite the URL.
pub(super) fn open_clone(folder: &Path) -> Result<Repository, git2::Error> {
    let repo = Repository::open_bare(folder)?;
    repo.set_config(&Config::open(&folder.join("config"))?)?;
    Ok(repo)
}

pub(super) fn set_tip(repo: &Repository, commit: Oid) -> Result<(), git2::Error> {
    if repo.refname_to_id(TIP) != Ok(commit) {
        repo.reference(TIP, commit, true, "")?;
    }
    Ok(())
}

/// The origin that `folder` was made for, or nothing if it is empty or absent.
fn marker(folder: &Path) -> Result<Option<String>, CacheError> {
    match fs::read(folder.join(MARKER)) {
        Ok(origin) => Ok(Some(String::from_utf8_lossy(&origin).into())),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
        Err(_) if fs::read_dir(folder).is_ok_and(|mut files| files.next().is_some()) => {
            Err(CacheError::NotOurs)
        }
        Err(_) => Ok(None),
    }
}

fn mark(folder: &Path, origin: &str) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    fs::write(folder.join(MARKER), origin)
}

fn create(folder: &Path, origin: &str) -> Result<Repository, CacheError> {
    // The marker goes first, so that a clone left half made is known to be ours.
    mark(folder, origin)?;
    let mut options = RepositoryInitOptions::new();
    Repository::init_opts(folder, options.bare(true).external_template(false))?;
    Ok(open_clone(folder)?)
}

/// A process killed while it wrote a ref leaves a lock that would block that ref for ever.
fn remove_locks(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            remove_locks(&path);
        } else if path.extension().is_some_and(|ending| ending == "lock") {
            // If this fails, so will the write of that ref, with the lock's name.
            fs::remove_file(path).ok();
        }
    }
}

/// Opens the clone afresh, and reads the commit and top folder that each ref names.
fn check(folder: &Path) -> Result<Repository, git2::Error> {
    let repo = open_clone(folder)?;
    let mut commits = BTreeSet::new();
    for name in repo.references()?.names() {
        commits.insert(repo.refname_to_id(name?)?);
    }
    // A listing leaves out a ref that is garbled, and this one must be writable.
    match repo.refname_to_id(TIP) {
        Err(error) if error.code() != git2::ErrorCode::NotFound => return Err(error),
        _ => {}
    }
    for commit in commits {
        repo.find_commit(commit)?.tree()?;
    }
    Ok(repo)
}

/// Moves the clone aside and makes a new one. Returns it, and the pins that it could not take over.
fn replace(
    folder: &Path,
    origin: &str,
    why: &str,
) -> Result<(Repository, BTreeMap<String, Oid>), CacheError> {
    let aside = folder.with_added_extension("old");
    let same_origin = marker(folder)?.is_some_and(|marked| marked == origin);
    if marker(&aside)?.is_some() {
        fs::remove_dir_all(&aside)?;
    }
    fs::rename(folder, &aside)?;
    warn!(cache = %folder.display(), moved_to = %aside.display(), "starting a new Git cache, as {why}");
    let repo = create(folder, origin)?;

    let Some(old) = reopen(&aside, folder) else {
        warn!("the last good revisions were lost with the Git cache");
        return Ok((repo, BTreeMap::new()));
    };
    let mut lost = pins::all(&old).unwrap_or_default();
    // Another origin's commits are not ours to deliver, unless a fetch brings the very same.
    if same_origin {
        salvage(&old, &repo, &mut lost);
    }
    Ok((repo, lost))
}

/// Opens a damaged clone, with the parts that every clone has alike taken from a `sound` one.
fn reopen(damaged: &Path, sound: &Path) -> Option<Repository> {
    for file in ["HEAD", "config"] {
        fs::copy(sound.join(file), damaged.join(file)).ok()?;
    }
    fs::create_dir_all(damaged.join("objects")).ok()?;
    open_clone(damaged).ok()
}

/// Moves each of `pins` whose commit can still be read, and leaves the rest in the map.
fn salvage(from: &Repository, to: &Repository, pins: &mut BTreeMap<String, Oid>) {
    let mut saved = Vec::new();
    for commit in BTreeSet::from_iter(pins.values().copied()) {
        if copy(from, to, commit, saved.last().copied()).is_ok() {
            saved.push(commit);
        }
    }
    pins.retain(|pin, id| !saved.contains(id) || to.reference(pin, *id, true, "").is_err());
}

/// Copies `commit` and its history, but for that of `known`, which `to` has already.
fn copy(
    from: &Repository,
    to: &Repository,
    commit: Oid,
    known: Option<Oid>,
) -> Result<(), git2::Error> {
    if to.odb()?.exists(commit) {
        return Ok(());
    }
    let mut history = from.revwalk()?;
    history.push(commit)?;
    // After a force-push, `from` may no longer have it.
    if let Some(known) = known.filter(|known| from.find_commit(*known).is_ok()) {
        history.hide(known)?;
    }
    let mut pack = from.packbuilder()?;
    pack.insert_walk(&mut history)?;
    pack.write(&to.path().join("objects/pack"), 0)?;
    to.odb()?.refresh()
}
