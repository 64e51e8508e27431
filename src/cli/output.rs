//! Results go to stdout, and everything else to stderr.

use std::io::{self, IsTerminal, Write};

use anstyle::AnsiColor;
use serde::Serialize;

use super::Error;
use super::args::Format;
use crate::repo::yaml;
use crate::report::{Page, Printout, Section, Verdict};

/// Prints a report, and gives its verdict.
pub fn report<T: Section>(clusters: Vec<T>, format: Format) -> Result<Verdict, Error> {
    printout(format.report(clusters), format)
}

/// Prints the document for programs, or its page for people.
pub fn document(
    document: &impl Serialize,
    page: impl Fn() -> Page,
    format: Format,
) -> Result<(), Error> {
    let stdout = format.print(document, page);
    printout(stdout.map(|it| Printout::new(it, Verdict::Clean)), format).map(drop)
}

pub fn printout(printout: Result<Printout, String>, format: Format) -> Result<Verdict, Error> {
    let printout = printout.map_err(Error::Usage)?;
    // These can quote a cluster.
    let printable = |text: &String| text.replace(char::is_control, " ");
    printout
        .errors
        .iter()
        .map(printable)
        .for_each(|it| error(&it));
    printout
        .notes
        .iter()
        .map(printable)
        .for_each(|it| note(&it));
    match format {
        Format::Table | Format::Github => {
            finish(anstream::stdout().write_all(printout.stdout.as_bytes()))
        }
        _ => text(&printout.stdout),
    }?;
    Ok(printout.verdict())
}

pub fn to_yaml(document: &impl Serialize) -> Result<String, Error> {
    let printed = yaml::to_string(document).map_err(io::Error::other);
    printed.map_err(Error::io("print the result"))
}

pub fn json(document: &impl Serialize) -> Result<(), Error> {
    self::document(document, Page::default, Format::Json)
}

pub fn csv(made: csv::Result<Vec<u8>>) -> Result<(), Error> {
    let bytes = made
        .map_err(io::Error::from)
        .map_err(Error::io("print the result"))?;
    finish(io::stdout().write_all(&bytes))
}

/// Byte for byte.
pub fn text(text: &str) -> Result<(), Error> {
    finish(io::stdout().write_all(text.as_bytes()))
}

fn finish(written: io::Result<()>) -> Result<(), Error> {
    match written {
        // The reader has what it wanted, as with `| head`.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.map_err(Error::io("print the result")),
    }
}

pub fn error(report: &str) {
    let red = AnsiColor::Red.on_default().bold();
    note(&format!("{red}error:{red:#} {report}"));
}

pub fn note(text: &str) {
    // There is nowhere left to say that stderr is closed.
    let _ = writeln!(anstream::stderr(), "{text}");
}

pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Anything but a yes is a no.
pub async fn ask(question: &str) -> bool {
    let _ = write!(io::stderr(), "{question} [y/N] ");
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next()).await;
    matches!(answer, Ok(Some(Ok(line))) if ["y", "yes"].contains(&line.trim().to_lowercase().as_str()))
}
