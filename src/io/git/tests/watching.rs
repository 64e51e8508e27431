//! Which changes are heard at once.

use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use super::*;

fn listen(source: &Source) -> (Watcher, Receiver<()>) {
    let (heard, changes) = channel();
    let watcher = source.watch(move || heard.send(()).unwrap_or(()));
    (watcher.unwrap().unwrap(), changes)
}

/// Makes a change under a watcher of its own, so that no earlier event can be taken for it.
#[track_caller]
fn assert_heard<T>(source: &Source, change: impl FnOnce() -> T) {
    let (_watcher, changes) = listen(source);
    change();
    changes.recv_timeout(Duration::from_secs(60)).unwrap();
}

#[test]
fn a_push_a_checkout_and_packed_refs_are_heard() {
    let repo = repo();
    let bare = open(origin(&repo.url(), None), None);
    assert_heard(&bare, || repo.commit("Second"));
    repo.git(&["push", "origin", "main:gone"]);
    repo.git(&["-C", "../origin.git", "pack-refs", "--all"]);
    assert_heard(&bare, || repo.git(&["push", "origin", ":gone"]));

    repo.git(&["branch", "other"]);
    let checkout = open(origin(repo.workdir().to_str().unwrap(), None), None);
    assert_heard(&checkout, || repo.git(&["switch", "other"]));
}

#[test]
fn a_linked_work_tree_is_heard_through_both_its_git_folders() {
    let repo = repo();
    repo.git(&["worktree", "add", "../linked"]);
    let linked = repo.workdir().with_file_name("linked");
    let source = open(origin(linked.to_str().unwrap(), None), None);
    let commit = ["-C", "../linked", "commit", "--allow-empty", "-m", "Linked"];
    assert_heard(&source, || repo.git(&commit));
    assert_heard(&source, || repo.git(&["-C", "../linked", "switch", "-d"]));
    let subject = source.snapshot().unwrap().revision().subject.clone();
    assert_eq!(subject.unwrap(), "Linked");
}

#[test]
fn a_folders_edits_and_commits_are_heard() {
    let repo = repo();
    repo.write("f/deep/pool", "one");
    for folder in [repo.workdir().join("f"), repo.workdir().into()] {
        let source = open(Origin::Folder(folder), None);
        assert_heard(&source, || repo.write("f/deep/pool", "two"));
        assert_heard(&source, || repo.commit("Only the revision changes"));
    }
}

#[test]
fn our_own_reads_and_our_cache_are_not_changes() {
    let repo = repo();
    let cache = repo.workdir().join(".data/git");
    let source = open(Origin::Folder(repo.workdir().into()), Some(&cache));
    let (_watcher, changes) = listen(&source);
    let files = source.snapshot().unwrap();
    assert_eq!(list(&files, "").unwrap(), "fleet.yaml");
    assert_eq!(fleet(&files), "one");
    source.pin("dev", &files).unwrap();
    assert_eq!(source.snapshot().unwrap().revision().id.len(), 40);
    // Silence can only be waited out. A slow machine makes this pass, never fail.
    assert!(changes.recv_timeout(Duration::from_millis(200)).is_err());
}

#[test]
fn a_remote_has_no_watcher() {
    let source = open(origin("https://git.test/a", None), None);
    assert!(source.watch(|| {}).unwrap().is_none());
}
