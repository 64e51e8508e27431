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
    let (text, complete) = match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => utf8(rest),
    };
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    // Files that were joined keep the byte order mark of each.
    let start = start_of(text.replace("\n---\n\u{feff}", "\n---\n"));
    reader.budget.check().map_err(|error| error.or_at(&start))?;
    let text = start.file_text();

    let forbidden = |c: &char| c.is_control() && !matches!(c, '\n' | '\t' | '\u{85}');
    let (offset, message) = match text.char_indices().find(|(_, c)| forbidden(c)) {
        Some((offset, c)) => (
            offset,
            format!("YAML cannot hold the character U+{:04X}", c as u32),
        ),
        None if complete => return Ok(start),
        None => (text.len(), "what follows here is not valid text".into()),
    };
    Err(Diagnostic::at(&start.at_offset(offset), message).with_help("save the file as UTF-8"))
}

/// The text up to the first invalid byte, and whether that is all of it.
fn utf8(bytes: &[u8]) -> (String, bool) {
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    (valid.into(), valid.len() == bytes.len())
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> (String, bool) {
    let (pairs, _) = bytes.as_chunks();
    let chars = char::decode_utf16(pairs.iter().copied().map(unit));
    let text: String = chars.map_while(Result::ok).collect();
    let complete = text.encode_utf16().count() * 2 == bytes.len();
    (text, complete)
}
