//! Changes files in a checkout, so that a command that is stopped leaves none half written.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::Error;

fn failed(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    Error::io(format!("{verb} `{}`", path.display()))
}

/// The user's own files. All are written aside before any is replaced, since they belong together.
pub fn replace_all(files: &[(PathBuf, &[u8])]) -> Result<(), Error> {
    let stage = |path: &Path, bytes| {
        let real = fs::canonicalize(path)?;
        let mut aside = NamedTempFile::new_in(real.parent().unwrap_or(&real))?;
        aside.write_all(bytes)?;
        fs::set_permissions(&aside, real.metadata()?.permissions())?;
        Ok((aside.into_temp_path(), real))
    };
    let staged = files
        .iter()
        .map(|(path, bytes)| stage(path, bytes).map_err(failed("write", path)));
    for (aside, real) in staged.collect::<Result<Vec<_>, _>>()? {
        aside
            .persist(&real)
            .map_err(io::Error::from)
            .map_err(failed("write", &real))?;
    }
    Ok(())
}

/// A folder that a `pull` fills, and that need not exist yet.
pub struct SavedFolder {
    path: PathBuf,
    /// Pulls of different clusters take turns with the index, where the file system has locks.
    _turn: io::Result<File>,
}

impl SavedFolder {
    /// A repository can hold a symlink to anywhere, so none may lie on the way.
    pub fn open(root: &Path, folder: &str) -> Result<Self, Error> {
        let _turn = File::open(root).and_then(|root| root.lock().map(|()| root));
        let mut path = root.to_owned();
        for name in Path::new(folder) {
            path.push(name);
            if path.is_symlink() {
                let message = format!("`{}` is a symlink, so nothing was written", path.display());
                return Err(Error::Usage(message));
            }
        }
        Ok(Self { path, _turn })
    }

    /// Give the index last, so that it names only files that exist, wherever we are stopped.
    pub fn store<'a>(
        &self,
        files: impl Iterator<Item = (&'a str, &'a [u8])>,
        is_unused: impl Fn(&str) -> bool,
    ) -> Result<(), Error> {
        fs::create_dir_all(&self.path).map_err(failed("create", &self.path))?;
        for (name, bytes) in files {
            let path = self.path.join(name);
            self.replace(&path, bytes).map_err(failed("write", &path))?;
        }
        self.remove(is_unused).map_err(failed("tidy", &self.path))
    }

    /// Renaming is atomic, and replaces a symlink rather than its target.
    fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let is_file = fs::symlink_metadata(path).is_ok_and(|found| found.is_file());
        if is_file && fs::read(path)? == bytes {
            return Ok(());
        }
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(&self.path)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    }

    fn remove(&self, is_unused: impl Fn(&str) -> bool) -> io::Result<()> {
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            if entry.file_name().to_str().is_some_and(&is_unused) && entry.file_type()?.is_file() {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }
}
