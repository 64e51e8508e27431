//! From a file's bytes to its text.

use super::{Diagnostic, Location, Reader};

const MAX_FILE_MIB: usize = 4;

/// Decodes UTF-8 or, after a byte order mark, UTF-16, and ends every line in `\n`.
/// Returns the start of the file, which holds the text.
pub fn decode(reader: &Reader, name: &str, bytes: &[u8]) -> Result<Location, Diagnostic> {
    let start_of = |text| Location::start_of(name, text, reader.origin.clone(), &reader.budget);
    if bytes.len() > MAX_FILE_MIB << 20 {
        let start = start_of(String::new());
        let message = format!("this file is larger than the limit of {MAX_FILE_MIB} MiB");
        return Err(Diagnostic::at(&start, message).with_help("split it into several files"));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    // Files that were joined keep the byte order mark of each.
    let start = start_of(text.replace("\n---\n\u{feff}", "\n---\n"));
    reader.budget.check().map_err(|error| error.or_at(&start))?;
    let text = start.file_text();

    let is_invalid = |c: char| is_malformed && c == char::REPLACEMENT_CHARACTER;
    let is_forbidden = |c: char| c.is_control() && !matches!(c, '\n' | '\t' | '\u{85}');
    let fault = (text.char_indices()).find(|&(_, c)| is_invalid(c) || is_forbidden(c));
    let Some((offset, c)) = fault else {
        return Ok(start);
    };
    let message = match is_invalid(c) {
        true => "what follows here is not valid text".into(),
        false => format!("YAML cannot hold the character U+{:04X}", c as u32),
    };
    Err(Diagnostic::at(&start.at_offset(offset), message).with_help("save the file as UTF-8"))
}
