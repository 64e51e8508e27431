//! From a file's bytes to its text.

use super::{Diagnostic, Location};

const MAX_FILE_MIB: usize = 4;

/// Decodes UTF-8 or, after a byte order mark, UTF-16, and ends every line in `\n`.
/// Returns the start of the file, which holds the text.
pub fn decode(name: &str, bytes: &[u8]) -> Result<Location, Diagnostic> {
    if bytes.len() > MAX_FILE_MIB << 20 {
        let start = Location::start_of(name, String::new());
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
    let start = Location::start_of(name, text.replace("\n---\n\u{feff}", "\n---\n"));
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

/// The start of each line of a text file.
pub fn lines(name: &str, bytes: &[u8]) -> Result<Vec<Location>, Diagnostic> {
    let start = decode(name, bytes)?;
    let numbers = 1..=start.file_text().lines().count();
    Ok(numbers.map(|line| start.at(line, 1)).collect())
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
