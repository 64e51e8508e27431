//! Text that is kept once, however many objects have it. A hundred thousand nodes have only a few
//! thousand labels between them.

use std::fmt;
use std::ops::Deref;

use internment::ArcIntern;
use schemars::JsonSchema;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::StringMap;

#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[schemars(with = "String")]
pub struct Text(ArcIntern<String>);

impl Text {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(ArcIntern::from_ref(text))
    }
}

impl PartialEq<&str> for Text {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// A map that never changes, of labels, annotations or resources. An entry costs one pointer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pairs(Box<[ArcIntern<Pair>]>);

/// A key and its value.
type Pair = (Box<str>, Box<str>);

impl Pairs {
    pub fn get(&self, key: &str) -> Option<&str> {
        let index = self.0.binary_search_by_key(&key, |pair| &pair.0).ok()?;
        Some(&self.0[index].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|pair| (&*pair.0, &*pair.1))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|(key, _)| key)
    }

    pub fn retain(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.0 = self
            .0
            .iter()
            .filter(|pair| is_kept(&pair.0))
            .cloned()
            .collect();
    }
}

impl<'de> Deserialize<'de> for Pairs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Pairs {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let mut pairs = Vec::new();
        while let Some((key, value)) = map.next_entry()? {
            // A quantity may be a number.
            let value = match value {
                Value::String(text) => text,
                other => other.to_string(),
            };
            pairs.push(ArcIntern::<Pair>::new((key, value.into())));
        }
        pairs.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(Self(pairs.into()))
    }
}

/// Either form of a map of strings.
pub trait Lookup {
    fn lookup(&self, key: &str) -> Option<&str>;
}

impl Lookup for Pairs {
    fn lookup(&self, key: &str) -> Option<&str> {
        self.get(key)
    }
}

impl Lookup for StringMap {
    fn lookup(&self, key: &str) -> Option<&str> {
        self.get(key).map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_are_found_in_whatever_order_they_came_and_are_kept_once() {
        let read = |json| serde_json::from_str::<Pairs>(json).unwrap();
        let (first, second) = (
            read(r#"{"pods": 58, "a/b": "", "cpu": "2"}"#),
            read(r#"{"cpu": "2"}"#),
        );
        let found = ["a/b", "cpu", "pods", "a"].map(|key| first.get(key));
        assert_eq!(found, [Some(""), Some("2"), Some("58"), None]);
        assert!(std::ptr::eq(
            first.get("cpu").unwrap(),
            second.get("cpu").unwrap()
        ));
    }
}
