//! Earlier commits, and which of two is the newer.

use fleetwright_lab::git::HttpServer;
use jiff::Timestamp;

use super::*;

const NOON: i64 = 1_800_000_000;
const UNKNOWN: &str = "1234567890123456789012345678901234567890";

fn time(seconds: i64) -> Option<Timestamp> {
    Timestamp::from_second(NOON + seconds).ok()
}

/// A commit in which `fleet.yaml` says `text`, made so many seconds after noon.
fn commit(repo: &Repo, text: &str, seconds: i64) -> String {
    repo.write("fleet.yaml", text)
        .commit_at(text, NOON + seconds)
}

fn opened(origin: Origin, cache: Option<&Path>) -> (Source, Revision) {
    let source = open(origin, cache);
    let revision = source.snapshot().unwrap().revision().clone();
    (source, revision)
}

#[test]
fn every_kind_of_source_reads_an_earlier_commit() {
    let repo = Repo::new();
    let (first, second) = (commit(&repo, "one", 0), commit(&repo, "two", 5));
    let server = HttpServer::http(&repo, None).unwrap();
    let caches = [(); 3].map(|()| tempfile::tempdir().unwrap());
    for (origin, cache) in [
        (origin(&repo.url(), None), None),
        (origin(&repo.url(), None), Some(caches[0].path())),
        (origin(&server.url(), None), Some(caches[1].path())),
        (Origin::Folder(repo.workdir().into()), None),
        (
            Origin::Folder(repo.workdir().into()),
            Some(caches[2].path()),
        ),
    ] {
        let (source, ours) = opened(origin, cache);
        server.take_requests();
        assert_eq!(ours.time, time(5));
        let earlier = source.at(&first[..7]).unwrap().unwrap();
        assert_eq!((&*fleet(&earlier), &earlier.revision().id), ("one", &first));
        source.pin("good", &earlier).unwrap();
        assert_eq!(fleet(&source.pinned("good").unwrap().unwrap()), "one");
        for absent in [UNKNOWN, "folder", "main", "", &format!("{first}-dirty")] {
            assert!(source.at(absent).unwrap().is_none(), "{absent}");
        }
        let relation = |theirs: &str, ours: &str| source.relation(theirs, ours).unwrap();
        assert_eq!(
            relation(&first, &second),
            Relation::Ancestor { distance: 1 }
        );
        assert_eq!(relation(&second, &first), Relation::Descendant);
        assert_eq!(relation(UNKNOWN, &second), Relation::Unrelated);
        assert_eq!(source.is_ancestor(&first, &second).unwrap(), Some(true));
        assert_eq!(source.is_ancestor(&second, &second).unwrap(), Some(true));
        assert_eq!(source.is_ancestor(&second, &first).unwrap(), Some(false));
        assert_eq!(source.is_ancestor(UNKNOWN, &first).unwrap(), Some(false));
        assert_eq!(source.is_ancestor(&first, UNKNOWN).unwrap(), None);
        source.deepen().unwrap();
        assert_eq!(server.take_requests(), []);
    }
}

#[test]
fn an_earlier_commit_of_a_folder_starts_at_that_folder() {
    let repo = Repo::new();
    let first = repo.write("infra/fleet.yaml", "one").commit("First");
    let source = open(Origin::Folder(repo.workdir().join("infra")), None);
    assert_eq!(source.at(&first).unwrap().unwrap().base(), &path("infra"));
}

#[test]
fn a_folder_outside_git_has_no_time_and_no_history() {
    let plain = tempfile::tempdir().unwrap();
    let (source, ours) = opened(Origin::Folder(plain.path().into()), None);
    assert_eq!(ours.time, None);
    assert!(source.at(UNKNOWN).unwrap().is_none());
    assert!(!source.is_newer(UNKNOWN, time(0), &ours).unwrap());
}

#[test]
fn a_shallow_clone_says_what_it_cannot_tell_until_it_is_deepened() {
    let repo = Repo::new();
    let [first, _, second] = ["one", "between", "two"].map(|text| commit(&repo, text, 0));
    let server = HttpServer::http(&repo, None).unwrap();
    let (source, _) = opened(origin(&server.url(), None), None);
    assert!(source.at(&first).unwrap().is_none());
    assert_eq!(source.is_ancestor(&first, &second).unwrap(), None);

    source.deepen().unwrap();
    assert_eq!(fleet(&source.at(&first).unwrap().unwrap()), "one");
    assert_eq!(source.is_ancestor(&first, &second).unwrap(), Some(true));
    server.take_requests();
    source.deepen().unwrap();
    assert_eq!(server.take_requests(), []);
}

#[test]
fn ancestry_beats_the_clock_and_the_clock_settles_the_rest() {
    let repo = Repo::new();
    let parent = commit(&repo, "parent", 100);
    let sibling = |seconds| {
        let id = commit(&repo, &format!("sibling at {seconds}"), seconds);
        repo.git(&["reset", "--hard", &parent]);
        id
    };
    let [earlier, tied, later] = [-1, 0, 1].map(sibling);
    let (own, child) = (commit(&repo, "ours", 0), commit(&repo, "child", -100));
    let (source, ours) = opened(origin(&repo.url(), Some(&own)), None);
    for (theirs, marked, newer) in [
        (&*parent, time(100), false),
        (&format!("{own}-dirty"), time(9), false),
        (&child, time(-100), true),
        (&format!("{child}-dirty"), None, true),
        (&earlier, time(9), false),
        (&tied, time(0), false),
        (&later, None, true),
        (UNKNOWN, time(-1), false),
        (UNKNOWN, time(0), true),
        (UNKNOWN, time(1), true),
        (UNKNOWN, None, false),
        ("folder", time(9), false),
    ] {
        let found = source.is_newer(theirs, marked, &ours).unwrap();
        assert_eq!(found, newer, "{theirs} at {marked:?}");
    }
}

#[test]
fn history_is_fetched_only_where_the_times_do_not_settle_it() {
    let repo = Repo::new();
    let [older, parent, own, child] =
        ["zero", "one", "two", "three"].map(|text| commit(&repo, text, 0));
    repo.git(&["push", "origin", &format!("{own}:refs/tags/ours")]);
    let server = HttpServer::http(&repo, None).unwrap();
    for (theirs, marked, newer, fetches) in [
        (&parent, time(-1), false, false),
        (&child, time(1), true, false),
        (&parent, time(0), false, false),
        (&older, time(0), false, true),
        (&child, time(0), true, true),
        (&child, None, true, true),
    ] {
        let (source, ours) = opened(origin(&server.url(), Some("ours")), None);
        server.take_requests();
        assert_eq!(source.is_newer(theirs, marked, &ours).unwrap(), newer);
        assert_eq!(!server.take_requests().is_empty(), fetches);
    }

    let (source, ours) = opened(origin(&server.url(), Some("ours")), None);
    server.set_token("changed");
    assert_fails(source.is_newer(&child, time(0), &ours), "asks for a token");
}

#[test]
fn a_shallow_checkout_that_cannot_tell_which_commit_is_newer_is_an_error() {
    let repo = Repo::new();
    let [parent, _] = ["one", "two"].map(|text| commit(&repo, text, 0));
    let checkout = shallow_clone(&repo, "main");
    let child = commit(&repo, "three", 0);
    let local = origin(checkout.to_str().unwrap(), None);
    for origin in [Origin::Folder(checkout), local] {
        let (source, ours) = opened(origin, None);
        assert!(!source.is_newer(&parent, time(0), &ours).unwrap());
        assert!(source.is_newer(&child, time(1), &ours).unwrap());
        for marked in [time(0), None] {
            assert_fails(source.is_newer(&child, marked, &ours), "--unshallow");
        }
    }
}

#[test]
fn a_hubs_copy_of_a_shallow_checkout_still_knows_its_ancestors() {
    let repo = Repo::new();
    commit(&repo, "zero", 0);
    let first = commit(&repo, "one", 1);
    let checkout = shallow_clone(&repo, "main");
    let [_, third] = ["two", "three"].map(|text| commit(&repo, text, 2));
    let (path, cache) = (checkout.to_str().unwrap(), tempfile::tempdir().unwrap());
    repo.git(&["-C", path, "pull", "--ff-only"]);
    let (source, _) = opened(origin(path, None), Some(cache.path()));
    assert_eq!(source.is_ancestor(&first, &third).unwrap(), Some(true));
}

#[test]
fn history_that_cannot_be_read_is_an_error_and_not_left_to_the_clock() {
    let repo = Repo::new();
    let own = commit(&repo, "ours", 0);
    let [between, newer] = ["between", "newer"].map(|text| commit(&repo, text, -5));
    repo.git(&["checkout", &own]);
    let (source, ours) = opened(Origin::Folder(repo.workdir().into()), None);
    assert!(source.is_newer(&newer, time(-5), &ours).unwrap());
    for id in [&between, &newer] {
        let object = format!(".git/objects/{}/{}", &id[..2], &id[2..]);
        repo.remove(&object).write(&object, "damaged");
        let answer = source.is_newer(&newer, time(-5), &ours);
        assert_fails(answer, "cannot read the repository");
    }
    repo.write(".git/config", "[");
    let answer = source.is_newer(&newer, time(-5), &ours);
    assert_fails(answer, "cannot read the Git checkout");
}
