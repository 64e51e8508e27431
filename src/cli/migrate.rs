//! `migrate`: files of v1beta1 to v1. It needs no fleet and no cluster.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use tempfile::NamedTempFile;

use super::args::{Format, Shared};
use super::{Error, output};
use crate::model::humanize::count;
use crate::repo::migrate::{Choices, Migrated, Migration, Note, migrate};
use crate::report::Verdict;

const STDIN: &str = "-";

#[derive(Debug, Args)]
pub struct MigrateArgs {
    /// Files, folders, or - for stdin [default: --fleet]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Change the files, rather than print them
    // No variable: FLEETWRIGHT_WRITE is the hub's, and must not rewrite files.
    #[arg(long)]
    write: bool,
    /// The images for Ubuntu classes that name none, one for each architecture
    #[arg(long, env = "FLEETWRIGHT_UBUNTU_AMI", value_name = "ID,…", value_delimiter = ',', value_parser = image_id)]
    ubuntu_ami: Vec<String>,
}

fn image_id(text: &str) -> Result<String, &'static str> {
    let digits = text.strip_prefix("ami-").filter(|rest| !rest.is_empty());
    (digits.filter(|digits| digits.chars().all(|c| c.is_ascii_alphanumeric())))
        .map(|_| text.into())
        .ok_or("expected an id like ami-0123456789abcdef0")
}

pub fn run(shared: &Shared, args: &MigrateArgs) -> Result<Verdict, Error> {
    let usage = |message: &str| Err(Error::Usage(message.into()));
    if shared.repository.repo.is_some() && args.paths.is_empty() {
        return usage("`migrate` works on files: clone the repository, and name its folder");
    }
    if args.write && args.paths.iter().any(|path| path == STDIN) {
        return usage("--write cannot change stdin");
    }
    let default = [shared.repository.fleet.clone().unwrap_or(".".into())];
    let paths = Some(&args.paths[..]).filter(|paths| !paths.is_empty());
    let files = read(paths.unwrap_or(&default))?;
    let choices = Choices {
        ubuntu_images: args.ubuntu_ami.clone(),
    };
    let migration = migrate(&files, &choices).map_err(io::Error::other);
    let migration = migration.map_err(Error::io("write the result as YAML"))?;
    if args.write {
        write(&migration.files)?;
    }
    if shared.output == Format::Json {
        output::json(&migration)?;
    } else {
        // As a filter, it must pass on what needs no change.
        if let ([(path, bytes)], []) = (&files[..], &migration.files[..])
            && path == STDIN
        {
            output::text(&String::from_utf8_lossy(bytes))?;
        }
        print(&migration, args.write)?;
    }
    Ok(match migration.notes.iter().any(|note| note.undecided) {
        true => Verdict::Found,
        false => Verdict::Clean,
    })
}

fn read(paths: &[PathBuf]) -> Result<Vec<(String, Vec<u8>)>, Error> {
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

/// All are written aside before any is replaced: a `kubelet` must not leave its pool and fail to
/// reach its class.
fn write(files: &[Migrated]) -> Result<(), Error> {
    let failed = |path: &str| Error::io(format!("write `{path}`"));
    let stage = |Migrated { path, text }: &Migrated| {
        let real = fs::canonicalize(path)?;
        let mut aside = NamedTempFile::new_in(real.parent().unwrap_or(&real))?;
        aside.write_all(text.as_bytes())?;
        fs::set_permissions(&aside, real.metadata()?.permissions())?;
        Ok((aside.into_temp_path(), real))
    };
    let staged = files
        .iter()
        .map(|file| stage(file).map_err(failed(&file.path)));
    for (file, (aside, real)) in files.iter().zip(staged.collect::<Result<Vec<_>, _>>()?) {
        (aside.persist(real).map_err(io::Error::from)).map_err(failed(&file.path))?;
    }
    Ok(())
}

fn print(Migration { files, notes }: &Migration, written: bool) -> Result<(), Error> {
    for Migrated { path, text } in files {
        output::text(&match (written, files.len()) {
            (true, _) => format!("wrote {path}\n"),
            (false, 1) => text.clone(),
            (false, _) => {
                let end = if text.ends_with('\n') { "" } else { "\n" };
                format!(
                    "---\n# {path}\n{}{end}",
                    text.trim_start_matches('\u{feff}')
                )
            }
        })?;
    }
    notes.iter().for_each(|note| output::note(&describe(note)));
    let undecided = notes.iter().filter(|note| note.undecided).count();
    let done = match (files.len(), written) {
        (0, _) => "No file changes".into(),
        (some, true) => format!("Changed {}", count(some, "file")),
        (some, false) => format!("--write would change {}", count(some, "file")),
    };
    output::note(&match undecided {
        0 => format!("{done}."),
        some => format!("{done}. Left undecided: {some}."),
    });
    Ok(())
}

fn describe(note: &Note) -> String {
    let label = if note.undecided { "undecided" } else { "note" };
    let line = note.line.map(|line| format!(":{line}")).unwrap_or_default();
    let object = note.object.as_ref().map(|object| format!(" {object}:"));
    let (file, object) = (&note.file, object.unwrap_or_default());
    format!("{label}: {file}{line}:{object} {}", note.message).replace(char::is_control, " ")
}
