//! The hub's clone, and the pins in it.

use std::fs;

use fleetwright_lab::git::HttpServer;

use super::*;

const ARN: &str = "arn:aws:eks:eu-west-1:111122223333:cluster/prod-1";

/// Where a test's cache goes: beside the repository, to be removed with it.
fn cache_of(repo: &Repo) -> std::path::PathBuf {
    repo.workdir().with_file_name("cache")
}

fn cached(repo: &Repo, url: &str) -> Source {
    open(origin(url, None), Some(&cache_of(repo)))
}

fn pinned(source: &Source, name: &str) -> Option<String> {
    source.pinned(name).unwrap().as_ref().map(fleet)
}

fn pin_latest(source: &Source, name: &str) {
    source.pin(name, &source.snapshot().unwrap()).unwrap();
}

fn rewrite_history(repo: &Repo) {
    repo.write("fleet.yaml", "forced");
    repo.git(&["commit", "--all", "--amend", "--message", "Forced"]);
    repo.git(&["push", "--force", "origin", "HEAD"]);
}

#[test]
fn a_pin_outlives_a_force_push_a_restart_and_the_origin() {
    for remote in [false, true] {
        let repo = repo();
        let server = HttpServer::http(&repo, None).unwrap();
        let url = if remote { server.url() } else { repo.url() };
        let source = cached(&repo, &url);
        let first = source.snapshot().unwrap();
        source.pin(ARN, &first).unwrap();
        rewrite_history(&repo);
        pin_latest(&source, "dev");
        drop(source);
        fs::remove_dir_all(repo.origin()).unwrap();

        let source = cached(&repo, &url);
        assert!(source.snapshot().is_err());
        assert_eq!(pinned(&source, ARN).unwrap(), "one");
        assert_eq!(pinned(&source, "dev").unwrap(), "forced");
        assert!(source.pinned(ARN).unwrap().unwrap().same_as(&first));
    }
}

#[test]
fn the_clone_keeps_history() {
    for remote in [false, true] {
        let repo = repo();
        let server = HttpServer::http(&repo, None).unwrap();
        let source = cached(&repo, &if remote { server.url() } else { repo.url() });
        for message in ["Second", "Third"] {
            repo.commit(message);
            source.snapshot().unwrap();
        }
        let clone = format!("--git-dir={}", cache_of(&repo).display());
        assert_eq!(repo.git(&[&clone, "rev-list", "--count", "--all"]), "3");
        repo.git(&[&clone, "fsck", "--strict"]);
    }
}

#[test]
fn git_gc_leaves_the_clone_and_its_pins_usable() {
    let repo = repo();
    pin_latest(&cached(&repo, &repo.url()), ARN);
    rewrite_history(&repo);
    cached(&repo, &repo.url()).snapshot().unwrap();
    repo.git(&["-C", "../cache", "gc", "--prune=now"]);
    let source = cached(&repo, &repo.url());
    assert_eq!(source.pins().unwrap(), [ARN]);
    assert_eq!(pinned(&source, ARN).unwrap(), "one");
    pin_latest(&source, ARN);
    source.unpin(ARN).unwrap();
    assert_eq!(pinned(&source, ARN), None);
    assert!(!cache_of(&repo).with_extension("old").exists());
}

#[test]
fn any_text_can_name_a_pin() {
    let repo = repo();
    let (long, longer) = ("n".repeat(200), "n".repeat(500));
    let mut names = vec!["", "a", "A", "a/b", "..", "x.lock", "%41", "+/=", "é *\n"];
    names.extend([ARN, &long, &longer]);
    names.sort_unstable();
    for source in [
        cached(&repo, &repo.url()),
        open(origin(&repo.url(), None), None),
    ] {
        names.iter().for_each(|name| pin_latest(&source, name));
        assert_eq!(source.pins().unwrap(), names);
        for name in &names {
            assert_eq!(pinned(&source, name).unwrap(), "one");
            source.unpin(name).unwrap();
            source.unpin(name).unwrap();
            assert_eq!(pinned(&source, name), None);
        }
    }
    assert_eq!(repo.git(&["ls-remote", "origin", "refs/fleetwright/*"]), "");
}

#[test]
fn pinning_what_is_pinned_writes_nothing() {
    let repo = repo();
    let source = cached(&repo, &repo.url());
    pin_latest(&source, "dev");
    // With the lock taken, any write of the ref fails.
    let lock = cache_of(&repo).join("refs/fleetwright/pins/dev.lock");
    fs::write(lock, "").unwrap();
    pin_latest(&source, "dev");
    repo.write("fleet.yaml", "two").commit("Second");
    assert_fails(source.pin("dev", &source.snapshot().unwrap()), "lock");

    // That is what `kill -9` leaves, and a restart clears it.
    let source = cached(&repo, &repo.url());
    pin_latest(&source, "dev");
    assert_eq!(pinned(&source, "dev").unwrap(), "two");
}

#[test]
fn a_pinned_folder_gives_the_same_answers_after_a_restart() {
    let repo = repo();
    repo.write("f/pools/a", "a").write("f/unread", "");
    let origin = Origin::Folder(repo.workdir().join("f"));
    let source = open(origin.clone(), Some(&cache_of(&repo)));
    let files = source.snapshot().unwrap();
    source.pin("early", &files).unwrap();
    let answers = |files: &Snapshot| {
        let read = ["fleet.yaml", "f/pools/a", "f/absent"].map(|file| text(files, file));
        let whence = (files.revision().clone(), files.base().clone());
        (read, list(files, "f/pools"), whence)
    };
    let before = answers(&files);
    source.pin(ARN, &files).unwrap();
    repo.remove("f").remove("fleet.yaml");

    let source = open(origin, Some(&cache_of(&repo)));
    let saved = source.pinned(ARN).unwrap().unwrap();
    assert_eq!(answers(&saved), before);
    source.pin("early", &saved).unwrap();
    let [early, late] = ["early", ARN].map(|name| source.pinned(name).unwrap().unwrap());
    assert_eq!(answers(&early), before);
    assert!(early.same_as(&late));
    let unread = Err(FileError::NotSaved(path("f/unread")));
    assert_eq!(text(&saved, "f/unread"), unread);
}

#[test]
fn a_cache_of_another_repository_is_moved_aside_with_its_pins() {
    let (repo, other) = (repo(), Repo::new());
    other.write("fleet.yaml", "other").commit("Other");
    pin_latest(&cached(&repo, &repo.url()), "dev");

    let source = cached(&repo, &other.url());
    assert_eq!(fleet(&source.snapshot().unwrap()), "other");
    assert_eq!(pinned(&source, "dev"), None);
    let aside = cache_of(&repo).with_extension("old");
    assert!(aside.join("refs/fleetwright/pins/dev").exists());
}

#[test]
fn pins_return_when_the_same_repository_has_a_new_url() {
    let repo = repo();
    pin_latest(&cached(&repo, &repo.url()), "dev");
    repo.write("fleet.yaml", "two").commit("Second");
    let server = HttpServer::http(&repo, None).unwrap();
    let source = cached(&repo, &server.url());
    source.snapshot().unwrap();
    assert_eq!(pinned(&source, "dev").unwrap(), "one");
}

#[test]
fn a_folder_that_is_not_ours_is_left_alone() {
    let repo = repo();
    let options = GitOptions::default();
    let opened = Source::open(origin(&repo.url(), None), options, Some(repo.origin()));
    assert_fails(opened.map(drop), "files that Fleetwright did not put there");
    assert_eq!(fetch(&repo.url(), GitOptions::default()).unwrap(), "one");
}

#[test]
fn a_damaged_cache_is_made_again_and_keeps_its_pins() {
    let damages: [fn(&Path); 5] = [
        |cache| fs::remove_file(cache.join("HEAD")).unwrap(),
        |cache| fs::write(cache.join("config"), "[garbled").unwrap(),
        |cache| fs::write(cache.join("refs/fleetwright/tip"), "garbled").unwrap(),
        |cache| fs::remove_dir_all(cache.join("objects/pack")).unwrap(),
        |cache| fs::remove_dir_all(cache.join("objects")).unwrap(),
    ];
    for (number, damage) in damages.iter().enumerate() {
        for (remote, restart) in [(false, false), (false, true), (true, false), (true, true)] {
            println!("damage {number}, remote {remote}, restart {restart}");
            let repo = repo();
            let server = HttpServer::http(&repo, None).unwrap();
            let url = if remote { server.url() } else { repo.url() };
            let mut source = cached(&repo, &url);
            pin_latest(&source, "dev");
            repo.write("fleet.yaml", "two").commit("Second");
            if restart {
                drop(source);
                damage(&cache_of(&repo));
                source = cached(&repo, &url);
            } else {
                damage(&cache_of(&repo));
            }
            assert_eq!(fleet(&source.snapshot().unwrap()), "two");
            drop(source);
            assert_eq!(pinned(&cached(&repo, &url), "dev").unwrap(), "one");
        }
    }
}

#[test]
fn a_pin_that_only_the_cache_has_survives_damage_elsewhere() {
    let repo = repo();
    pin_latest(&cached(&repo, &repo.url()), "dev");
    rewrite_history(&repo);
    fs::remove_file(cache_of(&repo).join("HEAD")).unwrap();
    assert_eq!(pinned(&cached(&repo, &repo.url()), "dev").unwrap(), "one");
}

#[test]
fn a_cache_deleted_while_in_use_is_made_again() {
    let repo = repo();
    let source = cached(&repo, &repo.url());
    pin_latest(&source, "dev");
    fs::remove_dir_all(cache_of(&repo)).unwrap();
    pin_latest(&source, "dev");
    drop(source);
    assert_eq!(pinned(&cached(&repo, &repo.url()), "dev").unwrap(), "one");
}

#[test]
fn a_file_found_damaged_is_fetched_again_at_the_next_poll() {
    let repo = repo();
    cached(&repo, &repo.url()).snapshot().unwrap();
    // Swaps the clone's pack for loose objects, all but the file's.
    let objects = cache_of(&repo).join("objects");
    fs::remove_dir_all(objects.join("pack")).unwrap();
    fs::create_dir(objects.join("pack")).unwrap();
    for object in ["HEAD", "HEAD^{tree}"] {
        let id = repo.git(&["rev-parse", object]);
        let file = Path::new(&id[..2]).join(&id[2..]);
        fs::create_dir_all(objects.join(&id[..2])).unwrap();
        fs::copy(
            repo.origin().join("objects").join(&file),
            objects.join(file),
        )
        .unwrap();
    }
    let source = cached(&repo, &repo.url());
    let damaged = source.snapshot().unwrap();
    assert_fails(text(&damaged, "fleet.yaml"), "cannot read `fleet.yaml`");
    let fixed = source.snapshot().unwrap();
    assert!(!fixed.same_as(&damaged));
    assert_eq!(fleet(&fixed), "one");
}
