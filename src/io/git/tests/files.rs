//! The rules for files, which are the same in a commit and on disk.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::*;
use crate::model::snapshot::path::{MAX_DEPTH, MAX_FILE_BYTES};

/// Commits the work tree, and reads it both as that commit and as a folder.
fn both_ways(repo: &Repo) -> [Snapshot; 2] {
    repo.commit("Files");
    let commit = open(origin(&repo.url(), None), None).snapshot().unwrap();
    [commit, folder(repo.workdir())]
}

#[test]
fn a_listing_is_ordered_and_leaves_out_dot_names() {
    let names = ["p/b", "p/a/z", "p/a.yaml", "p/.off/x", "p/.x", "e/.keep"];
    let repo = Repo::new();
    for name in names {
        repo.write(name, name);
    }
    let [commit, folder] = both_ways(&repo);
    for files in [commit, folder, Snapshot::of(names.map(|n| (n, n)))] {
        assert_eq!(list(&files, "").unwrap(), "p/a.yaml p/a/z p/b");
        assert_eq!(list(&files, "p/b").unwrap(), "p/b");
        assert_eq!(list(&files, "p/.off").unwrap(), "p/.off/x");
        assert_eq!(list(&files, "e").unwrap(), "");
        assert_eq!(list(&files, "q"), Err(FileError::NotFound(path("q"))));
        assert_eq!(text(&files, "p/.x").unwrap(), "p/.x");
        assert_eq!(text(&files, "p"), Err(FileError::IsFolder(path("p"))));
        assert_eq!(
            text(&files, "p/b/c"),
            Err(FileError::NotFound(path("p/b/c")))
        );
    }
}

#[test]
fn symlinks_inside_the_repository_are_followed() {
    let repo = Repo::new();
    repo.write("lib/deep/pool", "pool").write("lib/up", "up");
    repo.symlink("p/folder", "../lib/deep")
        .symlink("p/again", "folder")
        .symlink("p/file", "folder/pool")
        // The `..` starts from where the link before it leads.
        .symlink("p/up", "folder/../up");
    for files in both_ways(&repo) {
        let listed = list(&files, "p").unwrap();
        assert_eq!(listed, "p/again/pool p/file p/folder/pool p/up");
        assert_eq!(text(&files, "p/again/pool").unwrap(), "pool");
        assert_eq!(text(&files, "p/up").unwrap(), "up");
    }
}

#[test]
fn a_bad_entry_fails_its_own_folder_and_no_other() {
    let repo = repo();
    let beside = repo.workdir().with_file_name("beside");
    std::fs::write(&beside, "not ours").unwrap();
    repo.write("good/pool", "pool")
        .symlink("up/x", "../../beside")
        .symlink("absolute/x", &beside)
        .symlink("broken/x", "gone")
        .symlink("loop/x", "y")
        .symlink("loop/y", "x")
        .symlink("cycle/x", ".")
        .symlink("git/x", "../.git/config")
        .write(OsStr::from_bytes(b"name/caf\xe9.yaml"), "");
    // A submodule that is not checked out is an empty folder on disk.
    std::fs::create_dir_all(repo.workdir().join("module/x")).unwrap();
    let gitlink = format!("160000,{},module/x", repo.git(&["rev-parse", "HEAD"]));
    repo.git(&["update-index", "--add", "--cacheinfo", &gitlink]);
    for files in both_ways(&repo) {
        for (folder, words) in [
            (
                "up",
                "`up/x` is a symlink to `../../beside`, which is outside",
            ),
            ("absolute", "beside`, which is outside the repository"),
            (
                "broken",
                "`broken/x` is a symlink to `gone`, which does not",
            ),
            ("loop", "the symlinks at `loop/x` form a loop"),
            ("git", "`git/x` leads into `.git`"),
            ("module", "`module/x` is a Git submodule"),
        ] {
            assert_fails(list(&files, folder), words);
            assert_fails(text(&files, &format!("{folder}/x")), words);
        }
        assert_fails(list(&files, "cycle"), "`cycle/x` form a loop");
        assert_fails(
            list(&files, "name"),
            r"`name` holds the name `caf\xe9.yaml`",
        );
        assert_fails(text(&files, "module/x/pool"), "submodule");
        assert_fails(text(&files, ".GIT/config"), "never read");
        assert_fails(list(&files, ".git"), "never read");
        assert_eq!(list(&files, "good").unwrap(), "good/pool");
    }
}

#[test]
fn size_and_depth_are_limited() {
    let repo = Repo::new();
    let limit = MAX_FILE_BYTES as usize;
    repo.write("fits", vec![0; limit])
        .write("large", vec![0; limit + 1])
        .write(format!("{}pool", "d/".repeat(MAX_DEPTH + 2)), "");
    for files in both_ways(&repo) {
        assert_eq!(files.read(&path("fits")).unwrap().len(), limit);
        assert_fails(text(&files, "large"), "`large` is larger than 8 MiB");
        assert_fails(list(&files, "d"), "more than 64 deep");
        assert!(list(&files, "d/d").unwrap().ends_with("/pool"));
    }
}

#[test]
fn symlinks_cannot_multiply_a_few_folders_into_billions() {
    let repo = Repo::new();
    for level in 0..9 {
        for link in 0..10 {
            repo.symlink(format!("{level}/{link}"), format!("../{}", level + 1));
        }
    }
    repo.write("9/.keep", "");
    let [commit, _] = both_ways(&repo);
    assert_fails(list(&commit, "0"), "more than 50000 files and folders");
}

#[test]
fn one_file_under_many_names_cannot_fill_the_memory() {
    let repo = Repo::new();
    repo.write("file", vec![0; MAX_FILE_BYTES as usize]);
    repo.symlink("again", ".");
    let files = folder(repo.workdir());
    let read = |turn| files.read(&path(&format!("{}file", "again/".repeat(turn))));
    assert!((0..8).all(|turn| read(turn).is_ok()));
    assert_fails(read(8).map(drop), "past 64 MiB");
}

#[test]
fn a_git_lfs_pointer_is_not_content() {
    let repo = Repo::new();
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n";
    repo.write("boot.sh", pointer);
    repo.write("about.md", format!("A pointer reads:\n{pointer}"));
    for files in both_ways(&repo) {
        let read = |name| files.read(&path(name)).map(drop);
        assert_fails(read("boot.sh"), "`boot.sh` is a Git LFS pointer");
        assert_eq!(read("about.md"), Ok(()));
    }
}

#[test]
fn the_path_is_the_base_and_cannot_leave_the_repository() {
    let repo = repo();
    let within = |path: &str| {
        let origin = Origin::Git {
            url: repo.url(),
            rev: None,
            path: Some(path.into()),
        };
        Source::open(origin, GitOptions::default(), None)?.snapshot()
    };
    assert_eq!(within("./a/b/").unwrap().base(), &path("a/b"));
    assert_fails(within("a/../.."), "`a/../..` is outside the repository");
}
