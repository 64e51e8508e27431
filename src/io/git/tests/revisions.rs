//! Which commit is read, by every way of reaching a repository.

use fleetwright_lab::git::HttpServer;

use super::*;

/// Runs `check` with a way to open a revision: in place, copied, fetched shallow and fetched whole.
fn every_way(setup: impl Fn(&Repo), check: impl Fn(&Repo, &dyn Fn(Option<&str>) -> Source)) {
    for (remote, cached) in [(false, false), (false, true), (true, false), (true, true)] {
        let repo = Repo::new();
        setup(&repo);
        let server = HttpServer::http(&repo, None).unwrap();
        let url = if remote { server.url() } else { repo.url() };
        let caches = tempfile::tempdir().unwrap();
        check(&repo, &|rev| {
            let cache = caches.path().join(fastrand::u64(..).to_string());
            open(origin(&url, rev), cached.then_some(&cache))
        });
    }
}

fn branches_and_tags(repo: &Repo) {
    for name in ["oldest", "light", "annotated", "main"] {
        repo.write("fleet.yaml", name).commit(name);
    }
    repo.git(&["tag", "light", "main~2"]);
    repo.git(&["tag", "-a", "-m", "A release", "v1", "main~1"]);
    repo.git(&["tag", "both", "main~2"]);
    repo.git(&["tag", "a-tree", "main^{tree}"]);
    repo.git(&["switch", "-c", "release/2"]);
    repo.write("fleet.yaml", "release").commit("Release");
    repo.git(&["push", "--tags", "origin", "main:refs/heads/both"]);
}

#[test]
fn a_revision_is_the_default_branch_a_branch_a_tag_or_a_commit() {
    every_way(branches_and_tags, |repo, at| {
        let id = repo.git(&["rev-parse", "main~3"]);
        // A branch cannot pose as a commit.
        repo.git(&["push", "origin", &format!("main:refs/heads/{id}")]);
        let tip = repo.git(&["rev-parse", "light"]);
        for (rev, expected) in [
            (None, "main"),
            (Some("release/2"), "release"),
            (Some("light"), "light"),
            (Some("v1"), "annotated"),
            (Some("refs/heads/both"), "main"),
            (Some("refs/tags/both"), "light"),
            (Some(&id), "oldest"),
            (Some(&id[..7]), "oldest"),
            (Some(&tip), "light"),
        ] {
            assert_eq!(fleet(&at(rev).snapshot().unwrap()), expected, "{rev:?}");
        }
        let tagged = at(Some("v1")).snapshot().unwrap();
        assert_eq!(tagged.revision().id, repo.git(&["rev-parse", "main~1"]));
    });
}

#[test]
fn a_revision_that_names_no_one_commit_is_explained() {
    every_way(branches_and_tags, |_, at| {
        for (rev, words) in [
            ("mian", "no branch or tag `mian`; did you mean `main`?"),
            ("origin/main", "did you mean `main`?"),
            ("trunk", "its branches are both, main"),
            ("both", "`both` is both a branch and a tag"),
            ("a-tree", "`refs/tags/a-tree` does not point at a commit"),
            ("0123456789", "no branch, tag or commit `0123456789`"),
            (&"a".repeat(40), "no branch, tag or commit `aaaa"),
        ] {
            assert_fails(at(Some(rev)).snapshot(), words);
        }
    });
}

#[test]
fn a_branch_is_followed_through_a_force_push_until_it_is_deleted() {
    every_way(branches_and_tags, |repo, at| {
        let source = at(Some("release/2"));
        let first = source.snapshot().unwrap();
        assert!(source.snapshot().unwrap().same_as(&first));

        repo.write("fleet.yaml", "next").commit("Next");
        assert_eq!(fleet(&source.snapshot().unwrap()), "next");
        repo.git(&["reset", "--hard", "main~3"]);
        let id = repo.write("fleet.yaml", "forced").commit("Forced");
        let forced = source.snapshot().unwrap();
        assert_eq!((&forced.revision().id, &*fleet(&forced)), (&id, "forced"));
        assert!(!forced.same_as(&first));

        repo.git(&["push", "origin", "--delete", "release/2"]);
        assert_fails(source.snapshot(), "no branch or tag `release/2`");
        drop(source);
        assert_eq!(fleet(&first), "release");
    });
}

#[test]
fn an_empty_repository_and_a_missing_default_branch_are_told_apart() {
    every_way(
        |_| {},
        |repo, at| {
            let source = at(None);
            assert_fails(source.snapshot(), "it has no commits yet");
            repo.git(&["switch", "-c", "trunk"]);
            repo.commit("First");
            assert_fails(source.snapshot(), "--rev; its branches are trunk");
        },
    );
}

#[test]
fn a_branch_whose_name_is_not_text_does_no_harm() {
    let setup = |repo: &Repo| {
        let id = repo.write("fleet.yaml", "one").commit("First");
        let line = [id.as_bytes(), b" refs/heads/caf\xe9\n"].concat();
        std::fs::write(repo.origin().join("packed-refs"), line).unwrap();
    };
    every_way(setup, |_, at| {
        assert_eq!(fleet(&at(None).snapshot().unwrap()), "one");
    });
}

#[test]
fn a_local_path_gives_what_is_committed_there() {
    let repo = repo();
    repo.write("fleet.yaml", "not committed").write("sub/x", "");
    let at = |path: &Path| fetch(path.to_str().unwrap(), GitOptions::default());
    assert_eq!(at(repo.workdir()).unwrap(), "one");
    assert_eq!(at(repo.origin()).unwrap(), "one");
    assert_fails(at(&repo.workdir().join("sub")), "not the top of a Git");
    assert_fails(at(&repo.workdir().join("gone")), "no such path");
}
