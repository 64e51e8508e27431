//! Takes apart the names of zones and instance types.

/// Splits after the first run of digits.
pub fn split_after_number(text: &str) -> Option<(&str, &str)> {
    let start = text.find(|c: char| c.is_ascii_digit())?;
    let length = text[start..].find(|c: char| !c.is_ascii_digit())?;
    Some(text.split_at(start + length))
}

pub fn is_word(text: &str) -> bool {
    !text.is_empty() && (text.chars()).all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
}

pub fn split_while(text: &str, belongs: impl Fn(&char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !belongs(&c)).unwrap_or(text.len()))
}
