//! `migrate`: files of v1beta1 to v1. It needs no fleet and no cluster.

use std::io;
use std::path::PathBuf;

use clap::Args;

use super::args::{Format, Shared};
use super::manifest_files::{STDIN, read};
use super::{Error, file_writer, output};
use crate::model::humanize::count;
use crate::repo::migrate::{Choices, Migrated, Migration, Note, migrate};
use crate::report::Verdict;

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
        let files = migration
            .files
            .iter()
            .map(|it| (PathBuf::from(&it.path), it.text.as_bytes()));
        file_writer::replace_all(&Vec::from_iter(files))?;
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
