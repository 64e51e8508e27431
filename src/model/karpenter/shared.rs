//! Text that is kept once, however many objects have it. A hundred thousand nodes have only a few
//! thousand labels between them.

use std::borrow::Cow;
use std::fmt;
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
#[derive(Debug, PartialEq, Eq, Hash)]
struct Joined {
    text: Box<str>,
    /// Where each key and its value end.
    ends: Box<[[u32; 2]]>,
}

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

    pub fn only(&self, is_kept: impl Fn(&str) -> bool) -> Self {
        Self::of_sorted(&Vec::from_iter(self.iter().filter(|(key, _)| is_kept(key))))
    }

    fn of_sorted<S: Deref<Target = str>>(entries: &[(S, S)]) -> Self {
        let lengths = entries.iter().map(|(key, value)| key.len() + value.len());
        let mut text = String::with_capacity(lengths.sum());
        let mut append = |part: &str| {
            text += part;
            text.len() as u32
        };
        let ends = entries
            .iter()
            .map(|(key, value)| [append(key), append(value)]);
        let (ends, text) = (ends.collect(), text.into());
        Self((!entries.is_empty()).then(|| ArcIntern::new(Joined { text, ends })))
    }
}

/// A map as it was read, before it is interned.
#[derive(Default, Hash)]
pub(super) struct Entries<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl Entries<'_> {
    /// Takes out the entries that match.
    pub fn extract(&mut self, matches: impl Fn(&str, &str) -> bool) -> Self {
        let mut found = Vec::with_capacity(self.0.len());
        found.extend(self.0.extract_if(.., |(key, value)| matches(key, value)));
        Self(found)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<Entries<'_>> for Pairs {
    fn from(Entries(mut entries): Entries<'_>) -> Self {
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        Self::of_sorted(&entries)
    }
}

impl Joined {
    fn ranges(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let mut next = 0;
        self.ends.iter().map(move |ends| {
            let [key, value] = ends.map(|it| it as usize);
            (std::mem::replace(&mut next, value)..key, key..value)
        })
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
#[derive(Default, Hash)]
pub(super) struct Scalar<'a>(pub Cow<'a, str>);

impl From<Scalar<'_>> for String {
    fn from(scalar: Scalar<'_>) -> Self {
        scalar.0.into()
    }
}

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

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self, E> {
        Ok(Self(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self(text.to_owned().into()))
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
        let expected = ["", "\"\0é", "2", "58"].map(Some);
        assert_eq!(found[..], [&expected[..], &[None, None]].concat());
        assert!((first.iter().map(|it| it.0)).eq(["a/b", "a/c", "cpu", "pods"]));
        assert!(std::ptr::eq(
            first.get("cpu").unwrap(),
            second.get("cpu").unwrap()
        ));
        assert_ne!(read(r#"{"a": "bc"}"#), read(r#"{"ab": "c"}"#));
    }
}
