//! Which of two commits came first, as far as the objects at hand can tell.

use std::cmp::Ordering;

use git2::{Commit, Oid, Repository};
use jiff::Timestamp;

use super::error::GitError;
use super::rev::{RevError, Wanted, is_full_id, is_id};
use super::snapshot::Revision;

/// How another revision stands to ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Age {
    Newer,
    NotNewer,
    /// Only more history could tell. Without it, the revision is not taken to be newer.
    Unsettled,
}

/// Names the commit that a revision's branch was on at a time, for [`Source::at`](super::Source::at).
pub fn as_of(revision: &str, time: Timestamp) -> String {
    format!("{revision}@{}", time.as_second())
}

/// Likewise, the commit that it was on so many commits earlier.
pub fn ancestor(revision: &str, back: usize) -> String {
    format!("{revision}~{back}")
}

/// A revision and its first parents, which are all that its branch was ever on.
fn line<'r>(repo: &'r Repository, revision: &str) -> impl Iterator<Item = Commit<'r>> + use<'r> {
    let tip = commit_of(revision).and_then(|id| repo.find_commit(id).ok());
    std::iter::successors(tip, |commit| commit.parent(0).ok())
}

/// The commit with this id, or with an id that starts so, or that [`as_of`] or [`ancestor`] names.
pub(super) fn find(repo: &Repository, id: &str) -> Result<Option<Oid>, GitError> {
    if let Some((tip, Ok(time))) = id.split_once('@').map(|(a, b)| (a, b.parse::<i64>())) {
        let found = line(repo, tip).find(|commit| commit.time().seconds() <= time);
        return Ok(found.map(|commit| commit.id()));
    }
    if let Some((tip, Ok(back))) = id.split_once('~').map(|(a, b)| (a, b.parse())) {
        return Ok(line(repo, tip).nth(back).map(|commit| commit.id()));
    }
    if !is_id(id) {
        return Ok(None);
    }
    match Wanted::Id(id).commit(repo) {
        Err(GitError::Rev(RevError::NoCommit(_) | RevError::NotCommit(_))) => Ok(None),
        found => found.map(Some),
    }
}

/// The commit beneath a revision's id, with or without `-dirty`.
fn commit_of(revision: &str) -> Option<Oid> {
    let id = revision.strip_suffix("-dirty").unwrap_or(revision);
    is_full_id(id).then(|| id.parse().ok())?
}

pub(super) fn is_ancestor(repo: &Repository, older: &str, newer: &str) -> Option<bool> {
    let (older, newer) = (commit_of(older)?, commit_of(newer)?);
    if older == newer {
        return Some(true);
    }
    repo.find_commit(newer).ok()?;
    if repo.find_commit(older).is_ok() {
        if repo.graph_descendant_of(newer, older).ok()? {
            return Some(true);
        }
        if repo.graph_descendant_of(older, newer).ok()? {
            return Some(false);
        }
    }
    // Where history was cut off, the link may lie beyond the cut.
    (!repo.is_shallow()).then_some(false)
}

/// Ancestry decides where it is known, and else the committer times. `marked` stands in for the
/// time of a commit that we lack.
pub(super) fn age(
    repo: &Repository,
    theirs: &str,
    marked: Option<Timestamp>,
    ours: &Revision,
) -> Age {
    let (Some(commit), Some(our_time)) = (commit_of(theirs), ours.time) else {
        return Age::NotNewer;
    };
    if is_ancestor(repo, theirs, &ours.id) == Some(true) {
        return Age::NotNewer;
    }
    if is_ancestor(repo, &ours.id, theirs) == Some(true) {
        return Age::Newer;
    }
    let known = repo.find_commit(commit).ok();
    let time = known.as_ref().map_or(marked, |it| Revision::of(it).time);
    match time.map(|time| time.cmp(&our_time)) {
        Some(Ordering::Greater) => Age::Newer,
        Some(Ordering::Less) => Age::NotNewer,
        _ if known.is_some() => Age::NotNewer,
        _ if repo.is_shallow() => Age::Unsettled,
        // A full history has all that came before ours, so this came after.
        Some(Ordering::Equal) => Age::Newer,
        None => Age::NotNewer,
    }
}
