//! Which commit a revision's name means.

use std::collections::BTreeMap;

use git2::{ErrorCode, ObjectType, Oid, Repository};

use super::error::GitError;
use crate::model::humanize::list;
use crate::model::suggest::did_you_mean;

/// Fewer digits would let a deleted branch such as `2024` pass for some commit.
const MIN_DIGITS: usize = 7;
const FULL_DIGITS: usize = 40;
const NAMES_SHOWN: usize = 8;

/// Why a revision names no one commit.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RevError {
    #[error("it has no commits yet")]
    Empty,
    #[error("its default branch does not exist; choose one with --rev{hint}")]
    NoDefault { hint: String },
    #[error("it has no branch or tag `{name}`{hint}")]
    NoRef { name: String, hint: String },
    #[error("it has no branch, tag or commit `{0}`")]
    NoCommit(String),
    #[error("`{0}` is both a branch and a tag; write refs/heads/{0} or refs/tags/{0}")]
    BranchAndTag(String),
    #[error("more than one object's id starts with `{0}`; give more digits")]
    AmbiguousId(String),
    #[error("`{0}` does not point at a commit")]
    NotCommit(String),
}

/// A repository's refs by full name, `HEAD` among them.
#[derive(Debug)]
pub(super) struct Refs(pub BTreeMap<String, Oid>);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Wanted<'a> {
    /// The object is a commit, or an annotated tag.
    Ref { name: &'a str, object: Oid },
    /// A commit id or the start of one, which only the objects can confirm.
    Id(&'a str),
}

impl Refs {
    pub fn of(repo: &Repository) -> Result<Self, git2::Error> {
        let mut refs = BTreeMap::new();
        for reference in repo.references()? {
            let reference = reference?;
            // A symbolic ref may dangle, and a name that is not text cannot be asked for.
            let target = reference.resolve().ok().and_then(|direct| direct.target());
            refs.extend(reference.name().ok().map(String::from).zip(target));
        }
        refs.extend(repo.refname_to_id("HEAD").map(|id| ("HEAD".into(), id)));
        Ok(Self(refs))
    }

    pub fn select<'a>(&'a self, rev: Option<&'a str>) -> Result<Wanted<'a>, RevError> {
        let rev = rev.unwrap_or("HEAD");
        // Whoever can push a branch named like a commit must not be able to stand in for it.
        if is_full_id(rev) {
            return Ok(Wanted::Id(rev));
        }
        if self.0.is_empty() {
            return Err(RevError::Empty);
        }
        let under = |prefix| self.get(&format!("{prefix}{rev}"));
        match (self.get(rev), under("refs/heads/"), under("refs/tags/")) {
            (None, Some(_), Some(_)) => Err(RevError::BranchAndTag(rev.into())),
            (Some(found), ..) | (_, Some(found), _) | (.., Some(found)) => Ok(found),
            _ if is_id(rev) => Ok(Wanted::Id(rev)),
            _ if rev == "HEAD" => Err(RevError::NoDefault {
                hint: self.branches(),
            }),
            _ => Err(RevError::NoRef {
                name: rev.into(),
                hint: self.nearest(rev).unwrap_or_else(|| self.branches()),
            }),
        }
    }

    fn get(&self, name: &str) -> Option<Wanted<'_>> {
        let (name, &object) = self.0.get_key_value(name)?;
        Some(Wanted::Ref { name, object })
    }

    fn under(&self, prefix: &str) -> impl Iterator<Item = &str> {
        self.0.keys().filter_map(move |n| n.strip_prefix(prefix))
    }

    fn nearest(&self, rev: &str) -> Option<String> {
        let prefixes = ["refs/heads/", "refs/tags/", "origin/"];
        let bare = prefixes.iter().find_map(|prefix| rev.strip_prefix(prefix));
        let names = self.under("refs/heads/").chain(self.under("refs/tags/"));
        did_you_mean(bare.unwrap_or(rev), names).map(|question| format!("; {question}"))
    }

    fn branches(&self) -> String {
        let names: Vec<_> = self.under("refs/heads/").collect();
        if names.is_empty() {
            return "; it has no branches".into();
        }
        format!("; its branches are {}", list(names, NAMES_SHOWN))
    }
}

pub(super) fn is_id(rev: &str) -> bool {
    (MIN_DIGITS..=FULL_DIGITS).contains(&rev.len()) && rev.bytes().all(|b| b.is_ascii_hexdigit())
}

pub(super) fn is_full_id(rev: &str) -> bool {
    rev.len() == FULL_DIGITS && is_id(rev)
}

impl Wanted<'_> {
    /// The commit, among the objects that `repo` has.
    pub fn commit(&self, repo: &Repository) -> Result<Oid, GitError> {
        let (name, mut object) = match *self {
            Self::Ref { name, object } => (name, repo.find_object(object, None)?),
            Self::Id(id) => (id, find_by_id(repo, id)?),
        };
        while let Some(tag) = object.as_tag() {
            object = repo.find_object(tag.target_id(), None)?;
        }
        match object.kind() {
            Some(ObjectType::Commit) => Ok(object.id()),
            _ => Err(RevError::NotCommit(name.into()).into()),
        }
    }
}

fn find_by_id<'r>(repo: &'r Repository, id: &str) -> Result<git2::Object<'r>, GitError> {
    let object = repo.find_object_by_prefix(id, None);
    object.map_err(|error| match error.code() {
        ErrorCode::NotFound => RevError::NoCommit(id.into()).into(),
        ErrorCode::Ambiguous => RevError::AmbiguousId(id.into()).into(),
        _ => error.into(),
    })
}
