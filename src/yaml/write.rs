//! Writes YAML that kubectl reads back unchanged.

use serde::{Serialize, Serializer};
use serde_json::Value;

/// One document, with no `---`. Strings that YAML would take for something else are quoted.
pub fn to_string(value: &impl Serialize) -> Result<String, serde_saphyr::SerializeError> {
    // A long line stays one line, so that it can be searched for and compared.
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    serde_saphyr::to_string_with_options(value, options)
}

/// The same, laid out as people write manifests: what names a thing first, and short lists on
/// one line.
pub fn to_manifest(value: &Value) -> Result<String, serde_saphyr::SerializeError> {
    to_string(&Familiar(value))
}

struct Familiar<'a>(&'a Value);

impl Serialize for Familiar<'_> {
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
