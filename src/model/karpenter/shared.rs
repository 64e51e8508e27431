//! Text that is kept once, however many objects have it. A hundred thousand nodes have only a few
//! thousand labels between them.

use std::borrow::{Borrow, Cow};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, Range};

use internment::ArcIntern;
use schemars::JsonSchema;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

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

impl From<String> for Text {
    fn from(text: String) -> Self {
        text.as_str().into()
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

/// A map that never changes, of labels, annotations or resources. The keys of one domain mostly
/// have the same values on many nodes, so they are kept together. Identical maps are shared too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pairs(ArcIntern<Vec<ArcIntern<Group>>>);

/// Entries whose keys have the same domain.
#[derive(Debug, PartialEq, Eq)]
struct Group {
    /// Each key and value, followed by [`END`]. One can thus be looked up with no allocation.
    text: Box<str>,
    ends: Box<[[u32; 2]]>,
    /// Where its keys have their `/`.
    slash: Option<usize>,
}

/// No label can have it, and an annotation's is replaced.
const END: char = '\0';

impl Pairs {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find_map(|group| group.get(key))
    }

    /// In the order of their keys.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().flat_map(|group| group.iter())
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|(key, _)| key)
    }
}

/// A map as it was read, before it is interned.
#[derive(Default)]
pub(super) struct Entries<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl Entries<'_> {
    /// Returns whether any entry was removed.
    pub fn remove(&mut self, is_unwanted: impl Fn(&str, &str) -> bool) -> bool {
        let unwanted = self
            .0
            .extract_if(.., |(key, value)| is_unwanted(key, value));
        unwanted.count() > 0
    }
}

impl From<Entries<'_>> for Pairs {
    fn from(Entries(mut entries): Entries<'_>) -> Self {
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        let mut text = String::with_capacity(1024);
        let groups = entries.chunk_by(|a, b| domain(&a.0) == domain(&b.0));
        let groups = groups.map(|entries| {
            text.clear();
            for part in entries.iter().flat_map(|(key, value)| [key, value]) {
                text += part;
                text.push(END);
            }
            ArcIntern::from_ref(text.as_str())
        });
        Self(ArcIntern::from_ref(Vec::from_iter(groups).as_slice()))
    }
}

impl Group {
    fn get(&self, key: &str) -> Option<&str> {
        let (text, key) = (self.text.as_bytes(), key.as_bytes());
        if self.slash.is_some_and(|at| key.get(at) != Some(&b'/')) {
            return None;
        }
        let mut entries = self.ranges();
        let (_, value) = entries.find(|(own, _)| text[own.clone()] == *key)?;
        Some(&self.text[value])
    }

    fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        (self.ranges()).map(|(key, value)| (&self.text[key], &self.text[value]))
    }

    fn ranges(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let mut next = 0;
        self.ends.iter().map(move |ends| {
            let [key, value] = ends.map(|it| it as usize);
            (std::mem::replace(&mut next, value + 1)..key, key + 1..value)
        })
    }
}

/// `None` for a key with no `/`.
fn domain(key: &str) -> Option<&str> {
    Some(&key[..key.bytes().position(|byte| byte == b'/')?])
}

impl From<&str> for Group {
    fn from(text: &str) -> Self {
        let ends = (0..)
            .zip(text.bytes())
            .filter(|(_, byte)| char::from(*byte) == END);
        let ends = Vec::from_iter(ends.map(|(at, _)| at));
        Self {
            text: text.into(),
            ends: ends.as_chunks().0.into(),
            slash: ends
                .first()
                .and_then(|end| domain(&text[..*end as usize]))
                .map(str::len),
        }
    }
}

impl Borrow<str> for Group {
    fn borrow(&self) -> &str {
        &self.text
    }
}

impl Hash for Group {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl<'de> Deserialize<'de> for Pairs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Entries::deserialize(deserializer).map(Self::from)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Entries<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Entries::<'de>::default())
    }
}

impl<'de> Visitor<'de> for Entries<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let mut entries = Vec::with_capacity(32);
        while let Some((Scalar(key), Scalar(value))) = map.next_entry()? {
            entries.push((key, value));
        }
        Ok(Self(entries))
    }
}

/// A key or value as text. A quantity may be a number.
#[derive(Default)]
struct Scalar<'a>(Cow<'a, str>);

impl<'de> Deserialize<'de> for Scalar<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Scalar<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a number")
    }

    /// JSON has [`END`] only as an escape, and text with one is not borrowed.
    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self, E> {
        Ok(Self(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self(text.replace(END, "\u{fffd}").into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self, E> {
        Ok(Self(number.to_string().into()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Self, E> {
        Ok(Self(number.to_string().into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Self, E> {
        Ok(Self(number.to_string().into()))
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(Self::default())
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
            read(r#"{"pods": 58, "a/b": "", "cpu": "2", "a/c": "\"\u0000\u00e9"}"#),
            read(r#"{"cpu": "2", "pods": "58"}"#),
        );
        let found = ["a/b", "a/c", "cpu", "pods", "a", "2"].map(|key| first.get(key));
        let expected = ["", "\"\u{fffd}é", "2", "58"].map(Some);
        assert_eq!(found[..], [&expected[..], &[None, None]].concat());
        assert!(first.keys().eq(["a/b", "a/c", "cpu", "pods"]));
        assert!(std::ptr::eq(
            first.get("cpu").unwrap(),
            second.get("cpu").unwrap()
        ));
    }
}
