//! Reads the files and folders of manifests that a command is given.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::Error;

pub const STDIN: &str = "-";

/// Each file's name and content.
pub fn read(paths: &[PathBuf]) -> Result<Vec<(String, Vec<u8>)>, Error> {
    let (mut files, mut seen) = (Vec::new(), BTreeSet::new());
    let mut pending = Vec::from_iter(paths.iter().rev().cloned());
    while let Some(path) = pending.pop() {
        let failed = Error::io(format!("read `{}`", path.display()));
        let mut visit = || {
            let mut bytes = Vec::new();
            if path == Path::new(STDIN) {
                io::stdin().read_to_end(&mut bytes)?;
            } else if !seen.insert(path.canonicalize()?) {
                return Ok(());
            } else if path.is_dir() {
                pending.extend(children(&path)?.into_iter().rev());
                return Ok(());
            } else {
                bytes = fs::read(&path)?;
            }
            let name = path.strip_prefix(".").unwrap_or(&path).to_str();
            let name = name.ok_or_else(|| io::Error::other("its name is not UTF-8"))?;
            files.push((name.into(), bytes));
            Ok(())
        };
        visit().map_err(failed)?;
    }
    Ok(files)
}

/// Its folders and manifests, without what is hidden. Links could lead anywhere, and are left.
fn children(folder: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let mut children = BTreeSet::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, kind) = (entry.path(), entry.file_type()?);
        let is_manifest =
            (path.extension()).is_some_and(|it| it == "yaml" || it == "yml" || it == "json");
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if !is_hidden && (kind.is_dir() || (kind.is_file() && is_manifest)) {
            children.insert(path);
        }
    }
    Ok(children)
}
