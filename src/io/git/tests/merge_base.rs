//! Which commit `plan --base` compares with.

use fleetwright_lab::git::HttpServer;

use super::*;

/// `topic`, which is checked out, left `main` where `fleet.yaml` said `fork`. Both have moved on.
fn diverged() -> Repo {
    let repo = repo();
    repo.write("fleet.yaml", "fork").commit("Fork");
    repo.git(&["branch", "topic"]);
    repo.write("fleet.yaml", "main").commit("Move main on");
    repo.git(&["switch", "topic"]);
    for text in ["one", "two"] {
        repo.write("pool", text).commit("Change the pool");
    }
    repo
}

/// What `fleet.yaml` says at the merge base, and whether the base has moved on from there.
fn merge_base(origin: Origin, base: &str) -> Result<(String, bool), SourceError> {
    let source = open(origin, None);
    source.deepen()?;
    let found = source.merge_base(source.snapshot()?.revision(), base)?;
    Ok((fleet(&found.snapshot), found.is_behind_base))
}

#[test]
fn every_kind_of_source_finds_where_the_branch_left_its_base() {
    let repo = diverged();
    repo.git(&["push", "origin", "topic:refs/pull/1/head"]);
    repo.write("fleet.yaml", "uncommitted");
    let server = HttpServer::http(&repo, None).unwrap();
    let tip = repo.git(&["rev-parse", "main"]);
    for (origin, base) in [
        (Origin::Folder(repo.workdir().into()), "origin/main"),
        (origin(&repo.url(), Some("topic")), "main"),
        (origin(&server.url(), Some("topic")), "main"),
        (origin(&server.url(), Some("refs/pull/1/head")), &tip),
    ] {
        assert_eq!(merge_base(origin, base).unwrap(), ("fork".into(), true));
    }
    let own_commit = merge_base(Origin::Folder(repo.workdir().into()), "HEAD");
    assert_eq!(own_commit.unwrap(), ("fork".into(), false));
}

#[test]
fn a_merge_of_the_base_is_compared_with_the_base_even_at_depth_1() {
    let repo = diverged();
    let expected = ("main".to_owned(), false);
    repo.git(&["merge", "--no-commit", "main"]);
    let unfinished = merge_base(Origin::Folder(repo.workdir().into()), "main");
    assert_eq!(unfinished.unwrap(), expected);

    repo.commit("Merge main");
    let checkout = Origin::Folder(shallow_clone(&repo, "topic"));
    assert_eq!(merge_base(checkout, "origin/main").unwrap(), expected);
}

#[test]
fn without_a_merge_base_nothing_is_compared() {
    let repo = diverged();
    let shallow = Origin::Folder(shallow_clone(&repo, "topic"));
    assert_fails(merge_base(shallow, "origin/main"), "git fetch --unshallow");

    repo.git(&["switch", "--orphan", "apart"]);
    repo.write("fleet.yaml", "apart").commit("Start again");
    let apart = Origin::Folder(repo.workdir().into());
    assert_fails(merge_base(apart, "main"), "no commit in common");

    let plain = tempfile::tempdir().unwrap();
    let plain = Origin::Folder(plain.path().into());
    assert_fails(merge_base(plain, "main"), "needs a Git commit");
}
