//! Results go to stdout, and everything else to stderr.

use std::io::{self, Write};

use anstyle::AnsiColor;
use serde::Serialize;

use super::Error;
use super::args::ReportFormat;
use crate::report::{Report, Section, Verdict};

/// Prints a report, and gives its verdict.
pub fn report<T: Section>(clusters: Vec<T>, format: ReportFormat) -> Result<Verdict, Error> {
    let report = Report { clusters };
    match format {
        ReportFormat::Table => {
            let text = T::page(&report.clusters).to_terminal();
            finish(anstream::stdout().write_all(text.as_bytes()))
        }
        ReportFormat::Markdown => text(&T::page(&report.clusters).to_markdown()),
        ReportFormat::Json => json(&report),
    }?;
    Ok(report.verdict())
}

pub fn json(document: &impl Serialize) -> Result<(), Error> {
    let printed = serde_json::to_string_pretty(document).map_err(io::Error::from);
    text(&(printed.map_err(Error::io("print the result"))? + "\n"))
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
