//! Writes YAML that kubectl reads back unchanged.

use serde::Serialize;

/// One document, with no `---`. Strings that YAML would take for something else are quoted.
pub fn to_string(value: &impl Serialize) -> Result<String, serde_saphyr::SerializeError> {
    // A long line stays one line, so that it can be searched for and compared.
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    serde_saphyr::to_string_with_options(value, options)
}
