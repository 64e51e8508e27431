//! `init`: a first fleet repository.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use super::args::{InitArgs, Shared};
use super::{Error, output};
use crate::repo::fleet::names::is_label_value;
use crate::repo::fleet::starter;
use crate::report::Verdict;

const NEXT_STEPS: &str = "
The fleet is in `mode: observe`, so nothing is written to any cluster. Next:
  1. List your clusters in fleet.yaml, and put your manifests under policies/.
  2. `fleetwright render` shows each cluster's objects.
  3. `fleetwright drift` and `fleetwright status` show how the clusters stand.
";

pub fn run(shared: &Shared, args: &InitArgs) -> Result<Verdict, Error> {
    let dir = folder(shared, args);
    let files = starter(&fleet_name(args, dir)?, &contexts(shared));
    let written = write_new(dir, &files)?.into_iter();
    let written: String = written.map(|path| format!("wrote {path}\n")).collect();
    output::text(&(written + NEXT_STEPS))?;
    Ok(Verdict::Clean)
}

pub fn folder<'a>(shared: &'a Shared, args: &'a InitArgs) -> &'a Path {
    let dir = args.dir.as_ref().or(shared.repository.fleet.as_ref());
    dir.map_or(Path::new(""), PathBuf::as_path)
}

pub fn refuse_existing<'a>(
    dir: &Path,
    paths: impl IntoIterator<Item = &'a str>,
) -> Result<(), Error> {
    let mut paths = paths.into_iter().map(|path| dir.join(path));
    let existing = paths.find(|path| path.symlink_metadata().is_ok());
    existing.map_or(Ok(()), |path| Err(Error::Exists(path)))
}

/// Writes nothing if any of the files exists. Gives their paths.
pub fn write_new(dir: &Path, files: &[(impl AsRef<str>, String)]) -> Result<Vec<String>, Error> {
    let paths = || files.iter().map(|(path, _)| path.as_ref());
    refuse_existing(dir, paths())?;
    // fleet.yaml comes first in the list and is written last, so that a failure leaves no fleet.
    for (path, text) in files.iter().rev() {
        let path = dir.join(path.as_ref());
        create(&path, text).map_err(Error::io(format!("write `{}`", path.display())))?;
    }
    Ok(paths()
        .map(|path| dir.join(path).display().to_string())
        .collect())
}

fn create(path: &Path, text: &str) -> std::io::Result<()> {
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent)?;
    }
    File::create_new(path)?.write_all(text.as_bytes())
}

pub fn fleet_name(args: &InitArgs, dir: &Path) -> Result<String, Error> {
    let usable = |name: &String| !name.is_empty() && is_label_value(name);
    match &args.name {
        Some(name) if usable(name) => Ok(name.clone()),
        Some(name) => Err(Error::Usage(format!(
            "`{name}` cannot name a fleet, since it becomes a label: use at most 63 letters, digits, \
             `-`, `_` and `.`, starting and ending with a letter or digit"
        ))),
        None => {
            let dir = std::path::absolute(Path::new(".").join(dir)).unwrap_or_default();
            let folder = dir
                .file_name()
                .map(|name| name.to_string_lossy().into_owned());
            Ok(folder.filter(usable).unwrap_or_else(|| "my-fleet".into()))
        }
    }
}

/// Those that `--cluster` names, or else the kubeconfig's. Having none is fine at this stage.
fn contexts(shared: &Shared) -> Vec<String> {
    if !shared.clusters.cluster.is_empty() {
        return shared.clusters.cluster.clone();
    }
    let kubeconfigs = shared.connector().load();
    let noted = kubeconfigs
        .inspect_err(|error| output::note(&format!("note: no clusters listed: {error}")));
    noted.map(|all| all.contexts()).unwrap_or_default()
}
