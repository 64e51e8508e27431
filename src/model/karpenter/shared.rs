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

/// A map that never changes, of labels, annotations or resources. Identical maps are shared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pairs(Option<ArcIntern<Joined>>);

/// A map as one string, so that it can be looked up with no allocation.
#[derive(Debug, PartialEq, Eq)]
struct Joined {
    /// Each key and value, followed by [`END`].
    text: Box<str>,
    ends: Box<[[u32; 2]]>,
}

/// No label can have it, and an annotation's is replaced.
const END: char = '\0';

impl Pairs {
    pub fn get(&self, key: &str) -> Option<&str> {
        let joined = self.0.as_deref()?;
        let is_key = |own: &Range<usize>| joined.text.as_bytes()[own.clone()] == *key.as_bytes();
        let (_, value) = joined.ranges().find(|(own, _)| is_key(own))?;
        Some(&joined.text[value])
    }

    /// In the order of their keys.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        (self.0.iter()).flat_map(|it| {
            it.ranges()
                .map(|(key, value)| (&it.text[key], &it.text[value]))
        })
    }
}

/// A map as it was read, before it is interned.
#[derive(Default)]
pub(super) struct Entries<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl Entries<'_> {
    /// Takes out the entries that match.
    pub fn extract(&mut self, matches: impl Fn(&str, &str) -> bool) -> Self {
        let found = self.0.extract_if(.., |(key, value)| matches(key, value));
        Self(found.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'a> FromIterator<(&'a str, &'a str)> for Entries<'a> {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(entries: I) -> Self {
        let entries = entries.into_iter();
        Self(
            entries
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        )
    }
}

impl From<Entries<'_>> for Pairs {
    fn from(Entries(mut entries): Entries<'_>) -> Self {
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        let parts = || entries.iter().flat_map(|(key, value)| [key, value]);
        let mut text = String::with_capacity(parts().map(|it| it.len() + 1).sum());
        for part in parts() {
            text += part;
            text.push(END);
        }
        Self((!text.is_empty()).then(|| ArcIntern::from_ref(text.as_str())))
    }
}

impl Joined {
    fn ranges(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let mut next = 0;
        self.ends.iter().map(move |ends| {
            let [key, value] = ends.map(|it| it as usize);
            (std::mem::replace(&mut next, value + 1)..key, key + 1..value)
        })
    }
}

impl From<&str> for Joined {
    fn from(text: &str) -> Self {
        let ends = (0..)
            .zip(text.bytes())
            .filter(|(_, byte)| char::from(*byte) == END);
        let ends = Vec::from_iter(ends.map(|(at, _)| at));
        Self {
            text: text.into(),
            ends: ends.as_chunks().0.into(),
        }
    }
}

impl Borrow<str> for Joined {
    fn borrow(&self) -> &str {
        &self.text
    }
}

impl Hash for Joined {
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
            read(r#"{"a/b": "", "a/c": "\"\u0000é", "cpu": "2", "pods": "58"}"#),
        );
        let found = ["a/b", "a/c", "cpu", "pods", "a", "2"].map(|key| first.get(key));
        let expected = ["", "\"\u{fffd}é", "2", "58"].map(Some);
        assert_eq!(found[..], [&expected[..], &[None, None]].concat());
        assert!((first.iter().map(|it| it.0)).eq(["a/b", "a/c", "cpu", "pods"]));
        assert!(std::ptr::eq(
            first.get("cpu").unwrap(),
            second.get("cpu").unwrap()
        ));
    }
}
