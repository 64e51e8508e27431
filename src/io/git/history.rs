//! Which of two commits came first, as far as the objects at hand can tell.

use std::cmp::Ordering;

use git2::{Commit, ErrorCode, Oid, Repository};
use jiff::Timestamp;

use super::commit::revision_of;
use super::error::GitError;
use super::rev::{RevError, Wanted, is_full_id, is_id};
use super::uncommitted::DIRTY;
use crate::model::snapshot::Revision;

/// How another revision stands to ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Age {
    Newer,
    NotNewer,
    /// Only more history could tell.
    Unsettled,
}

/// `None` only for a commit that is absent: one that cannot be read is an error.
fn lookup(repo: &Repository, id: Oid) -> Result<Option<Commit<'_>>, git2::Error> {
    match repo.find_commit(id) {
        Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
        found => found.map(Some),
    }
}

/// The commit with this id, or with an id that starts so.
pub(super) fn find(repo: &Repository, id: &str) -> Result<Option<Oid>, GitError> {
    if !is_id(id) {
        return Ok(None);
    }
    match Wanted::Id(id).commit(repo) {
        Err(GitError::Rev(RevError::NoCommit(_) | RevError::NotCommit(_))) => Ok(None),
        found => found.map(Some),
    }
}

/// The commit beneath a revision's id, with or without `-dirty`.
pub(super) fn commit_of(revision: &str) -> Option<Oid> {
    let id = revision.strip_suffix(DIRTY).unwrap_or(revision);
    is_full_id(id).then(|| id.parse().ok())?
}

/// Reads the header, since a shallow clone hides the parents of its oldest commits.
fn has_parent(commit: &Commit<'_>, parent: Oid) -> bool {
    let wanted = format!("parent {parent}");
    let mut lines = commit.raw_header_bytes().split(|byte| *byte == b'\n');
    lines.any(|line| line == wanted.as_bytes())
}

/// `None` if the commits at hand cannot tell.
pub(super) fn is_ancestor(
    repo: &Repository,
    older: &str,
    newer: &str,
) -> Result<Option<bool>, git2::Error> {
    let (Some(older), Some(newer)) = (commit_of(older), commit_of(newer)) else {
        return Ok(None);
    };
    if older == newer {
        return Ok(Some(true));
    }
    match lookup(repo, newer)? {
        None => return Ok(None),
        Some(commit) if has_parent(&commit, older) => return Ok(Some(true)),
        Some(_) => {}
    }
    if lookup(repo, older)?.is_some() {
        if repo.graph_descendant_of(newer, older)? {
            return Ok(Some(true));
        }
        if repo.graph_descendant_of(older, newer)? {
            return Ok(Some(false));
        }
    }
    // Where history was cut off, the link may lie beyond the cut.
    Ok((!repo.is_shallow()).then_some(false))
}

/// Ancestry decides where it is known, and else the committer times. `marked` stands in for the
/// time of a commit that we lack.
pub(super) fn age(
    repo: &Repository,
    theirs: &str,
    marked: Option<Timestamp>,
    ours: &Revision,
) -> Result<Age, git2::Error> {
    let (Some(commit), Some(our_time)) = (commit_of(theirs), ours.time) else {
        return Ok(Age::NotNewer);
    };
    if is_ancestor(repo, theirs, &ours.id)? == Some(true) {
        return Ok(Age::NotNewer);
    }
    if is_ancestor(repo, &ours.id, theirs)? == Some(true) {
        return Ok(Age::Newer);
    }
    let known = lookup(repo, commit)?;
    let time = known.as_ref().map_or(marked, |it| revision_of(it).time);
    Ok(match time.map(|time| time.cmp(&our_time)) {
        Some(Ordering::Greater) => Age::Newer,
        Some(Ordering::Less) => Age::NotNewer,
        _ if repo.is_shallow() => Age::Unsettled,
        _ if known.is_some() => Age::NotNewer,
        // A full history has all that came before ours, so this came after.
        Some(Ordering::Equal) => Age::Newer,
        None => Age::NotNewer,
    })
}
