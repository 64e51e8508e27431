//! Unpacks a packaged chart, in memory.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;
use tar::{Archive, EntryType};

use super::package::{Allowance, Contents};
use crate::model::snapshot::RepoPath;
use crate::repo::yaml::Diagnostic;

/// The files below the archive's one top folder.
pub fn unpack(
    path: &RepoPath,
    bytes: &[u8],
    allowance: &mut Allowance,
) -> Result<Contents, Diagnostic> {
    let refused = |cause: &str| Diagnostic::new(format!("cannot unpack `{path}`: {cause}"));
    let damaged = |error: io::Error| refused(&format!("it is damaged or too large: {error}"));
    // Bounds the headers too, which the allowance never sees.
    let stream = MultiGzDecoder::new(bytes).take(allowance.bytes_left() as u64);
    let mut files = Contents::new();
    for entry in Archive::new(stream).entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        allowance.spend(entry.size().try_into().unwrap_or(usize::MAX))?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
        match entry.header().entry_type() {
            EntryType::Regular => {}
            EntryType::Directory | EntryType::XGlobalHeader => continue,
            _ => return Err(refused(&format!("`{name}` is not a plain file"))),
        }
        let inner = name
            .split_once('/')
            .filter(|(top, _)| !matches!(*top, "" | ".."));
        let inner = inner.and_then(|(_, inner)| RepoPath::default().join(inner).ok());
        let inner = inner.ok_or_else(|| refused(&format!("`{name}` is outside the chart")))?;
        let mut content = Vec::new();
        entry.read_to_end(&mut content).map_err(damaged)?;
        if content.len() as u64 != entry.size() {
            return Err(damaged(io::ErrorKind::UnexpectedEof.into()));
        }
        files.insert(inner.as_str().into(), content.into());
    }
    Ok(files)
}
