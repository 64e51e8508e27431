//! Snapshots kept by name, as refs in the hub's clone.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use git2::{ErrorCode, Oid, Repository};
use percent_encoding::percent_decode_str;

use super::cache::Cache;
use super::commit::Commit;
use super::commit::Objects;
use super::saved;
use crate::model::snapshot::{RepoPath, Snapshot};

const PREFIX: &str = "refs/fleetwright/pins/";
/// Each part of a ref is a file's name, which can be 255 bytes long.
const PART: usize = 200;

/// The ref for any name. Capitals are escaped too, as some file systems ignore case.
pub(super) fn reference(name: &str) -> String {
    let mut reference = String::from(PREFIX);
    let mut part = reference.len();
    for byte in name.bytes() {
        if reference.len() - part >= PART {
            // The `+` keeps a folder's name apart from every file's.
            reference.push_str("+/");
            part = reference.len();
        }
        match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' => reference.push(byte.into()),
            _ => reference.push_str(&format!("%{byte:02X}")),
        }
    }
    if name.is_empty() {
        reference.push('=');
    }
    reference
}

/// The name that a ref stands for.
pub(super) fn name(reference: &str) -> Option<String> {
    let escaped = reference.strip_prefix(PREFIX)?.replace(['+', '/', '='], "");
    Some(percent_decode_str(&escaped).decode_utf8().ok()?.into())
}

/// Every pin's ref and commit.
pub(super) fn all(repo: &Repository) -> Result<BTreeMap<String, Oid>, git2::Error> {
    let mut pins = BTreeMap::new();
    for pin in repo.references_glob(&format!("{PREFIX}*"))? {
        let pin = pin?;
        pins.extend(pin.name().ok().map(String::from).zip(pin.target()));
    }
    Ok(pins)
}

/// Reads and writes pins, sharing the work between the many names that hold one snapshot.
pub(super) struct Pins {
    /// The fleet's folder, if the pins are the origin's own commits and not saved folders.
    base: Option<RepoPath>,
    loaded: HashMap<Oid, Snapshot>,
    last_saved: Option<Saved>,
}

struct Saved {
    snapshot: Snapshot,
    /// How many answers it had given. They only grow.
    answers: usize,
    commit: Oid,
}

impl Pins {
    pub fn new(base: Option<RepoPath>) -> Self {
        Self {
            base,
            loaded: HashMap::new(),
            last_saved: None,
        }
    }

    /// Drops what was remembered of a clone that has been replaced.
    pub fn reset(&mut self) {
        *self = Self::new(self.base.take());
    }

    pub fn set(
        &mut self,
        cache: &Cache,
        name: &str,
        snapshot: &Snapshot,
    ) -> Result<(), git2::Error> {
        let objects = cache.objects();
        let commit = match (snapshot.source::<Commit>(), &self.base) {
            (Some(commit), Some(_)) => {
                // It was read in place, or from a clone that has since been replaced.
                if !Arc::ptr_eq(commit.objects(), objects) {
                    cache.copy(&commit.objects().repo(), commit.id())?;
                }
                commit.id()
            }
            (_, None) => self.save(objects, snapshot)?,
            (None, Some(_)) => {
                return Err(git2::Error::from_str("the snapshot is of another source"));
            }
        };
        let (repo, reference) = (objects.repo(), reference(name));
        if repo.refname_to_id(&reference) != Ok(commit) {
            repo.reference(&reference, commit, true, "")?;
            self.loaded.clear();
        }
        Ok(())
    }

    fn save(&mut self, objects: &Objects, snapshot: &Snapshot) -> Result<Oid, git2::Error> {
        let answers = snapshot.answers();
        let count = answers.files.len() + answers.listings.len();
        let unchanged = |last: &&Saved| last.snapshot.is(snapshot) && last.answers == count;
        if let Some(last) = self.last_saved.as_ref().filter(unchanged) {
            return Ok(last.commit);
        }
        let commit = saved::write(&objects.repo(), snapshot, &answers)?;
        self.last_saved = Some(Saved {
            snapshot: snapshot.clone(),
            answers: count,
            commit,
        });
        Ok(commit)
    }

    pub fn get(
        &mut self,
        objects: &Arc<Objects>,
        name: &str,
    ) -> Result<Option<Snapshot>, git2::Error> {
        let commit = match objects.repo().refname_to_id(&reference(name)) {
            Err(error) if error.code() == ErrorCode::NotFound => return Ok(None),
            commit => commit?,
        };
        let snapshot = match (self.loaded.get(&commit), &self.base) {
            (Some(snapshot), _) => snapshot.clone(),
            (None, Some(base)) => objects.snapshot(commit, base)?,
            (None, None) => objects.read(|repo| saved::read(repo, commit))?,
        };
        self.loaded.insert(commit, snapshot.clone());
        Ok(Some(snapshot))
    }

    pub fn remove(&mut self, objects: &Objects, name: &str) -> Result<(), git2::Error> {
        self.loaded.clear();
        match objects.repo().find_reference(&reference(name)) {
            Err(error) if error.code() == ErrorCode::NotFound => Ok(()),
            pin => pin?.delete(),
        }
    }
}
