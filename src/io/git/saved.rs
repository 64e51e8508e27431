//! A folder's snapshot as a commit, so that it can be pinned like any other.
//!
//! What is saved is each answer that the snapshot gave, errors included: rendering it again takes
//! the same turns, and a file that was never read is not mistaken for one that is absent.

use std::collections::BTreeMap;

use git2::{FileMode, Oid, Repository, Signature, Time};
use serde::{Deserialize, Serialize};

use crate::model::snapshot::{Answers, FileError, RepoPath, Revision, Snapshot};

const INDEX: &str = "index.json";

/// The commit's tree holds this, and each file's content under its own id.
#[derive(Serialize, Deserialize)]
struct Index {
    revision: Revision,
    base: RepoPath,
    files: BTreeMap<RepoPath, Result<String, FileError>>,
    listings: BTreeMap<RepoPath, Result<Vec<RepoPath>, FileError>>,
}

pub(super) fn write(
    repo: &Repository,
    snapshot: &Snapshot,
    answers: &Answers,
) -> Result<Oid, git2::Error> {
    let mut tree = repo.treebuilder(None)?;
    let mut files = BTreeMap::new();
    for (path, answer) in &answers.files {
        let answer = match answer {
            Ok(content) => {
                let blob = repo.blob(content)?;
                tree.insert(blob.to_string(), blob, FileMode::Blob.into())?;
                Ok(blob.to_string())
            }
            Err(error) => Err(error.clone()),
        };
        files.insert(path.clone(), answer);
    }
    let index = Index {
        revision: snapshot.revision().clone(),
        base: snapshot.base().clone(),
        files,
        listings: answers.listings.clone(),
    };
    let index = serde_json::to_vec(&index).map_err(bad_index)?;
    tree.insert(INDEX, repo.blob(&index)?, FileMode::Blob.into())?;
    let tree = repo.find_tree(tree.write()?)?;
    // With no date, the same answers make the same commit, and a poll adds nothing to the clone.
    let author = Signature::new("Fleetwright", "hub@fleetwright.invalid", &Time::new(0, 0))?;
    repo.commit(
        None,
        &author,
        &author,
        "Save the fleet folder\n",
        &tree,
        &[],
    )
}

pub(super) fn read(repo: &Repository, commit: Oid) -> Result<Snapshot, git2::Error> {
    let index = repo.find_commit(commit)?.tree()?.get_path(INDEX.as_ref())?;
    let index = repo.find_blob(index.id())?;
    let index: Index = serde_json::from_slice(index.content()).map_err(bad_index)?;
    let snapshot = Snapshot::new(index.revision, index.base, None);
    let mut answers = snapshot.answers();
    answers.listings = index.listings;
    for (path, answer) in index.files {
        let answer = match answer {
            Ok(blob) => Ok(repo.find_blob(blob.parse()?)?.content().into()),
            Err(error) => Err(error),
        };
        answers.files.insert(path, answer);
    }
    drop(answers);
    Ok(snapshot)
}

fn bad_index(error: serde_json::Error) -> git2::Error {
    git2::Error::from_str(&format!("{INDEX} of a saved folder: {error}"))
}
