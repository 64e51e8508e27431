//! What is particular to a folder.

use std::fs;
use std::os::unix::fs::symlink;

use super::*;

#[test]
fn outside_git_the_folder_is_the_root_and_the_first_read_wins() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("fleet.yaml"), "one").unwrap();
    let files = folder(dir.path());
    assert_eq!(files.revision().short(), "folder");
    assert_eq!(files.base(), &path(""));
    let answers = |files: &Snapshot| (fleet(files), list(files, ""), text(files, "new"));
    let before = answers(&files);

    fs::write(dir.path().join("fleet.yaml"), "two").unwrap();
    fs::write(dir.path().join("new"), "").unwrap();
    assert_eq!(answers(&files), before);
    assert_eq!(fleet(&folder(dir.path())), "two");
    assert!(!files.same_as(&files));
}

#[test]
fn in_a_work_tree_only_changes_under_the_folder_make_it_dirty() {
    let repo = repo();
    repo.write("f[1]/pool", "pool").write(".gitignore", "built");
    let id = repo.commit("Pool");
    let read = |name| folder(&repo.workdir().join(name));
    repo.write("fleet.yaml", "edited").write("f1/pool", "");
    let clean = read("f[1]");
    assert_eq!(clean.revision().id, id);
    assert_eq!(clean.revision().subject.as_deref(), Some("Pool"));
    let above = clean.base().join("../fleet.yaml").unwrap();
    assert_eq!(&*clean.read(&above).unwrap(), b"edited");

    let dirty = format!("{}-dirty", &id[..7]);
    repo.write("f[1]/new/pool", "");
    assert_eq!(read("f[1]").revision().short(), dirty);
    repo.remove("f[1]/new").write("f[1]/pool", "edited");
    assert_eq!(read("f[1]").revision().short(), dirty);
    repo.write("built/pool", "");
    assert_eq!(read("built").revision().short(), dirty);
}

#[test]
fn a_work_tree_with_no_commit_is_read_as_a_folder() {
    let repo = Repo::new();
    let files = folder(repo.write("fleet.yaml", "one").workdir());
    assert_eq!((&*files.revision().id, &*fleet(&files)), ("folder", "one"));
}

#[test]
fn a_configmap_mount_is_read_through_its_links() {
    let dir = tempfile::tempdir().unwrap();
    let at = |name: &str| dir.path().join(name);
    symlink("..data/fleet.yaml", at("fleet.yaml")).unwrap();
    symlink("..data/pools", at("pools")).unwrap();
    for version in ["..2030_01", "..2030_02"] {
        fs::create_dir_all(at(version).join("pools")).unwrap();
        fs::write(at(version).join("fleet.yaml"), version).unwrap();
        fs::write(at(version).join("pools/a"), "").unwrap();
        symlink(version, at("..data_tmp")).unwrap();
        fs::rename(at("..data_tmp"), at("..data")).unwrap();
        let files = folder(dir.path());
        assert_eq!(list(&files, "").unwrap(), "fleet.yaml pools/a");
        assert_eq!(fleet(&files), version);
    }
}

#[test]
fn an_absolute_link_that_stays_inside_is_followed() {
    let repo = repo();
    repo.symlink("a/b/link", repo.workdir().join("fleet.yaml"));
    assert_eq!(text(&folder(repo.workdir()), "a/b/link").unwrap(), "one");
}

#[test]
fn a_pipe_is_an_error_and_is_not_waited_on() {
    let dir = tempfile::tempdir().unwrap();
    let mut mkfifo = std::process::Command::new("mkfifo");
    assert!(mkfifo.arg(dir.path().join("p")).status().unwrap().success());
    let (files, special) = (folder(dir.path()), Err(FileError::Special(path("p"))));
    assert_eq!(text(&files, "p"), special);
    assert_eq!(list(&files, ""), special);
}

#[test]
fn a_folder_that_is_missing_or_is_a_file_is_named() {
    let repo = repo();
    for name in ["gone", "fleet.yaml"] {
        let folder = repo.workdir().join(name);
        let words = format!("cannot read the folder {}", folder.display());
        assert_fails(open(Origin::Folder(folder), None).snapshot(), &words);
    }
}

#[test]
fn a_checkout_of_another_user_is_refused_with_the_fix() {
    let repo = repo();
    // Only root can give a folder away. For anyone else, `/usr` is another user's work tree.
    if std::os::unix::fs::chown(repo.workdir(), Some(54321), None).is_err() {
        repo.git(&["config", "core.worktree", "/usr"]);
    }
    let source = open(Origin::Folder(repo.workdir().into()), None);
    let fix = format!("--add safe.directory '{}'", repo.workdir().display());
    assert_fails(source.snapshot(), &fix);
}

#[test]
fn a_checkout_that_git_cannot_read_never_passes_for_a_plain_folder() {
    let newer_format = "[core]\nrepositoryformatversion = 1\n[extensions]\nunheardof = true\n";
    for (removed, written) in [
        (".git/HEAD", None),
        (".git/refs/heads/main", None),
        (".git/objects", None),
        (".git/index", Some("damaged")),
        (".git/config", Some(newer_format)),
        (".git", Some("gitdir: /nowhere/worktrees/fleet\n")),
    ] {
        let repo = repo();
        repo.remove(removed);
        written.map(|text| repo.write(removed, text));
        let source = open(Origin::Folder(repo.workdir().into()), None);
        assert_fails(source.snapshot(), "cannot read the Git checkout");
    }
}

#[test]
fn uncommitted_files_are_those_that_were_read_and_differ_from_the_commit() {
    let repo = Repo::new();
    for file in [
        "f/pools/same",
        "f/pools/edited",
        "f/pools/deleted",
        "shared",
        "linked",
    ] {
        repo.write(file, "one");
    }
    repo.symlink("f/pools/link", "../../linked");
    repo.write(".gitignore", "ignored").commit("First");
    let uncommitted = |folder: &Path| {
        let source = open(Origin::Folder(folder.into()), None);
        let snapshot = source.snapshot().unwrap();
        let pools = snapshot.files_under(&path("f/pools")).unwrap_or_default();
        for file in pools.into_iter().chain(["shared", "absent"].map(path)) {
            snapshot.read(&file).ok();
        }
        let files = source.uncommitted(&snapshot).unwrap()?;
        Some(Vec::from_iter(files.iter().map(RepoPath::as_str)).join(" "))
    };
    let fleet = repo.workdir().join("f");
    repo.write("f/notes", "never read");
    assert_eq!(uncommitted(&fleet).as_deref(), Some(""));

    for file in [
        "f/pools/edited",
        "f/pools/new",
        "f/pools/ignored",
        "shared",
        "linked",
    ] {
        repo.write(file, "two");
    }
    repo.remove("f/pools/deleted").git(&["add", "f/pools/new"]);
    let all = "f/pools/deleted f/pools/edited f/pools/ignored f/pools/link f/pools/new shared";
    assert_eq!(uncommitted(&fleet).as_deref(), Some(all));

    let unborn = Repo::new();
    let folder = unborn.write("shared", "one").workdir();
    assert_eq!(uncommitted(folder).as_deref(), Some("shared"));
    assert_eq!(uncommitted(tempfile::tempdir().unwrap().path()), None);
}

#[test]
fn converted_line_endings_are_no_edit_but_one_hidden_from_git_status_is() {
    let repo = Repo::new();
    let files = ["assumed", "converted", "skipped"];
    for file in files {
        repo.write(file, "one\n");
    }
    repo.commit("First");
    repo.git(&["config", "core.autocrlf", "true"]);
    repo.remove("converted").git(&["checkout", "converted"]);
    repo.git(&["update-index", "--assume-unchanged", "assumed"]);
    repo.git(&["update-index", "--skip-worktree", "skipped"]);
    repo.write("assumed", "two\n").write("skipped", "two\n");

    let source = open(Origin::Folder(repo.workdir().into()), None);
    let snapshot = source.snapshot().unwrap();
    let read = files.map(|file| text(&snapshot, file).unwrap());
    assert_eq!(read, ["two\n", "one\r\n", "two\n"]);
    let edited = ["assumed", "skipped"].map(path).into();
    assert_eq!(source.uncommitted(&snapshot).unwrap(), Some(edited));
}
