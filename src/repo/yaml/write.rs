//! Writes YAML that kubectl reads back unchanged.

use serde::ser::Error;
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::SerializeError;

use super::hints::NO_BREAK_SPACE;
use super::load;

/// One document, with no `---`. Strings that YAML would take for something else are quoted.
pub fn to_string(value: &impl Serialize) -> Result<String, SerializeError> {
    let text = write(value)?;
    match text.contains(NO_BREAK_SPACE) && load("", text.as_bytes()).is_err() {
        true => escape_no_break_spaces(value, &text),
        false => Ok(text),
    }
}

fn write(value: &impl Serialize) -> Result<String, SerializeError> {
    // A long line stays one line, so that it can be searched for and compared.
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    serde_saphyr::to_string_with_options(value, options)
}

/// We refuse an unquoted one where it passes for a space. The library cannot be told to quote a key,
/// so a control character that `text` lacks stands in for it.
fn escape_no_break_spaces(value: &impl Serialize, text: &str) -> Result<String, SerializeError> {
    let mut escapes = (0x10..=0x19).map(|code| (code, format!("\\x{code:x}")));
    let unused = escapes.find(|(_, escape)| !text.contains(escape));
    let (code, escape) =
        unused.ok_or_else(|| SerializeError::custom("too many control characters"))?;
    let json = serde_json::to_string(value).map_err(SerializeError::custom)?;
    let json = json.replace(NO_BREAK_SPACE, &format!("\\u{code:04x}"));
    let value = serde_json::from_str(&json).map_err(SerializeError::custom)?;
    Ok(write(&ManifestOrder(&value))?.replace(&escape, "\\u00a0"))
}

/// The same, laid out as people write manifests: what names a thing first, and short lists on
/// one line.
pub fn to_manifest(value: &Value) -> Result<String, SerializeError> {
    to_string(&ManifestOrder(value))
}

struct ManifestOrder<'a>(&'a Value);

impl Serialize for ManifestOrder<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        const FIRST: [&str; 7] = [
            "apiVersion",
            "kind",
            "name",
            "key",
            "path",
            "clusters",
            "operator",
        ];
        const WIDEST_LIST: usize = 60;
        let is_word = |item: &Value| {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
            item.as_str().is_some_and(|text| text.chars().all(is_plain))
        };
        match self.0 {
            Value::Object(fields) => {
                let mut fields = Vec::from_iter(fields);
                let rank = |key: &str| FIRST.iter().position(|first| *first == key);
                fields.sort_by_key(|(key, _)| rank(key).unwrap_or(FIRST.len()));
                serializer.collect_map(fields.into_iter().map(|(key, value)| (key, Self(value))))
            }
            Value::Array(items)
                if items.iter().all(is_word) && self.0.to_string().len() <= WIDEST_LIST =>
            {
                serde_saphyr::FlowSeq(items).serialize(serializer)
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(Self)),
            scalar => scalar.serialize(serializer),
        }
    }
}
