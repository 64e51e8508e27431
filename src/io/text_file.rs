//! Reads a small text file of the operator's, such as one that holds a token.

use std::path::Path;
use std::{fs, io};

/// UTF-8 or, after a byte order mark, UTF-16, which is what PowerShell's `>` writes.
pub fn read(path: &Path) -> io::Result<String> {
    match encoding_rs::UTF_8.decode(&fs::read(path)?) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(io::Error::new(
            io::ErrorKind::InvalidData,
            "it is not UTF-8 text",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_is_no_part_of_the_text_and_invalid_bytes_are_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read_back = |bytes: &[u8]| {
            fs::write(file.path(), bytes).unwrap();
            read(file.path()).map_err(|error| error.to_string())
        };
        for bytes in [
            &b"ab"[..],
            b"\xEF\xBB\xBFab",
            b"\xFF\xFEa\0b\0",
            b"\xFE\xFF\0a\0b",
        ] {
            assert_eq!(read_back(bytes).unwrap(), "ab");
        }
        assert_eq!(read_back(b"a\xE9").unwrap_err(), "it is not UTF-8 text");
    }
}
