//! Tests on real repositories, folders and servers.

mod cache;
mod files;
mod folders;
mod history;
mod http;
mod merge_base;
mod revisions;
mod ssh;
mod watching;

use std::path::{Path, PathBuf};

use fleetwright_lab::git::Repo;

use super::*;
use crate::model::snapshot::{FileError, RepoPath, Revision, Snapshot};

/// A repository with one commit, in which `fleet.yaml` says `one`.
fn repo() -> Repo {
    let repo = Repo::new();
    repo.write("fleet.yaml", "one").commit("First");
    repo
}

/// A checkout of depth 1, as CI makes it.
fn shallow_clone(repo: &Repo, branch: &str) -> PathBuf {
    let folder = repo.workdir().with_file_name(format!("shallow-{branch}"));
    let (url, path) = (repo.url(), folder.to_str().unwrap());
    repo.git(&[
        "clone",
        "--depth=1",
        "--no-single-branch",
        "-b",
        branch,
        &url,
        path,
    ]);
    folder
}

fn origin(url: &str, rev: Option<&str>) -> Origin {
    Origin::Git {
        url: url.into(),
        rev: rev.map(String::from),
        path: None,
    }
}

fn open(origin: Origin, cache: Option<&Path>) -> Source {
    Source::open(origin, GitOptions::default(), cache).unwrap()
}

fn folder(path: &Path) -> Snapshot {
    open(Origin::Folder(path.into()), None).snapshot().unwrap()
}

/// What `fleet.yaml` says at `url`, or why it cannot be fetched.
fn fetch(url: &str, options: GitOptions) -> Result<String, String> {
    let snapshot = Source::open(origin(url, None), options, None).and_then(|s| s.snapshot());
    snapshot.map(|s| fleet(&s)).map_err(|e| e.to_string())
}

fn path(text: &str) -> RepoPath {
    RepoPath::default().join(text).unwrap()
}

fn text(snapshot: &Snapshot, file: &str) -> Result<String, FileError> {
    let content = snapshot.read(&path(file))?;
    Ok(String::from_utf8_lossy(&content).into())
}

fn fleet(snapshot: &Snapshot) -> String {
    text(snapshot, "fleet.yaml").unwrap()
}

/// The files under `folder`, with spaces between.
fn list(snapshot: &Snapshot, folder: &str) -> Result<String, FileError> {
    let files = snapshot.files_under(&path(folder))?;
    Ok(Vec::from_iter(files.iter().map(RepoPath::as_str)).join(" "))
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T, impl ToString>, words: &str) {
    let message = result.map_err(|error| error.to_string()).unwrap_err();
    assert!(message.contains(words), "no `{words}` in: {message}");
}
