//! A scratch repository, driven through the `git` program.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

/// A work tree on branch `main`, and the bare origin that it pushes to. Removed when dropped.
///
/// It is a test's fixture, so its methods panic, with Git's own message, when they fail.
#[derive(Debug)]
pub struct Repo {
    workdir: PathBuf,
    origin: PathBuf,
    _scratch: TempDir,
}

impl Repo {
    /// A repository with no commits.
    #[track_caller]
    #[expect(clippy::new_without_default, reason = "it makes files and may panic")]
    pub fn new() -> Self {
        must(Self::create())
    }

    fn create() -> Result<Self> {
        let scratch = tempfile::Builder::new().prefix("repo-").tempdir()?;
        let root = scratch.path().canonicalize()?;
        let (workdir, origin) = (root.join("work"), root.join("origin.git"));
        run(&root, &["init", "-b", "main", "--bare", "origin.git"])?;
        run(&root, &["init", "-b", "main", "work"])?;
        run(&workdir, &["remote", "add", "origin", "../origin.git"])?;
        Ok(Self {
            workdir,
            origin,
            _scratch: scratch,
        })
    }

    /// Writes a file in the work tree, making its folders.
    #[track_caller]
    pub fn write(&self, path: impl AsRef<Path>, text: impl AsRef<[u8]>) -> &Self {
        let file = self.workdir.join(path);
        let folder = file.parent().map_or(Ok(()), fs::create_dir_all);
        let written = folder.and_then(|()| fs::write(&file, text));
        must(written.with_context(|| format!("writing {}", file.display())));
        self
    }

    /// Makes a symlink in the work tree, making its folders.
    #[track_caller]
    pub fn symlink(&self, path: impl AsRef<Path>, target: impl AsRef<Path>) -> &Self {
        let link = self.workdir.join(path);
        let folder = link.parent().map_or(Ok(()), fs::create_dir_all);
        let linked = folder.and_then(|()| std::os::unix::fs::symlink(target, &link));
        must(linked.with_context(|| format!("linking {}", link.display())));
        self
    }

    /// Removes a file or a whole folder from the work tree.
    #[track_caller]
    pub fn remove(&self, path: impl AsRef<Path>) -> &Self {
        let path = self.workdir.join(path);
        let removed = if path.is_dir() {
            fs::remove_dir_all(&path)
        } else {
            fs::remove_file(&path)
        };
        must(removed.with_context(|| format!("removing {}", path.display())));
        self
    }

    /// Commits the whole work tree, force-pushes the current branch, and returns the commit's id.
    #[track_caller]
    pub fn commit(&self, message: &str) -> String {
        self.commit_with(git(), message)
    }

    /// The same, with the committer's time given in seconds since 1970.
    #[track_caller]
    pub fn commit_at(&self, message: &str, time: i64) -> String {
        let mut git = git();
        git.env("GIT_COMMITTER_DATE", format!("@{time} +0000"));
        self.commit_with(git, message)
    }

    #[track_caller]
    fn commit_with(&self, git: Command, message: &str) -> String {
        self.git(&["add", "--all"]);
        let args = ["commit", "--allow-empty", "--message", message];
        must(run_with(git, &self.workdir, &args));
        self.git(&["push", "--force", "origin", "HEAD"]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// Runs `git` in the work tree, and returns what it printed, trimmed.
    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        must(run(&self.workdir, args))
    }

    /// The origin, as a `file://` URL.
    pub fn url(&self) -> String {
        format!("file://{}", self.origin.display())
    }

    /// The bare origin's folder.
    pub fn origin(&self) -> &Path {
        &self.origin
    }

    /// The work tree's folder.
    pub fn workdir(&self) -> &Path {
        &self.workdir
    }
}

/// `git`, deaf to the user's configuration and to the variables that a Git hook would inherit.
pub(super) fn git() -> Command {
    let mut git = Command::new("git");
    git.env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .env("GIT_CONFIG_NOSYSTEM", "1");
    for role in ["AUTHOR", "COMMITTER"] {
        git.env(format!("GIT_{role}_NAME"), "Fleetwright lab")
            .env(format!("GIT_{role}_EMAIL"), "lab@fleetwright.invalid");
    }
    git
}

fn run(folder: &Path, args: &[&str]) -> Result<String> {
    run_with(git(), folder, args)
}

fn run_with(mut git: Command, folder: &Path, args: &[&str]) -> Result<String> {
    let output = git.current_dir(folder).args(args).output();
    let output = output.context("running `git`: is it installed?")?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "git {}: {stderr}", args.join(" "));
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

#[track_caller]
#[expect(clippy::panic, reason = "a fixture that fails should fail its test")]
fn must<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error:#}"),
    }
}
