//! From a tree to a typed model, through serde, with every error at the node that caused it.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{self, DeserializeOwned, DeserializeSeed, IgnoredAny, IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};

use super::{Data, Diagnostic, Location, Node};
use crate::model::suggest;

/// Nothing is coerced: a number is not a string. A list or map with nothing under its key is empty.
pub fn from_node<T: DeserializeOwned>(node: &Node) -> Result<T, Diagnostic> {
    T::deserialize(node).map_err(|error| error.or_at(node.location()))
}

/// A part of a typed model that remembers where it was written.
#[derive(Clone, Debug)]
pub struct Located<T> {
    value: T,
    node: Node,
}

impl<T> Located<T> {
    pub fn node(&self) -> &Node {
        &self.node
    }

    pub fn location(&self) -> &Location {
        self.node.location()
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        self.node.error(message)
    }

    pub fn into_inner(self) -> T {
        self.value
    }
}

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: JsonSchema> JsonSchema for Located<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// Serde passes only plain data from a deserializer to a type. So [`Located`] asks for a newtype
/// of this name, and finds its node in [`HANDOVER`] when it is called back.
const LOCATED: &str = "$located";

thread_local! {
    static HANDOVER: Cell<Option<Node>> = const { Cell::new(None) };
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Located<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(LOCATED, LocatedVisitor(PhantomData))
    }
}

struct LocatedVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for LocatedVisitor<T> {
    type Value = Located<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value with a place")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Located<T>, D::Error> {
        let node = HANDOVER.take();
        let node = node.ok_or_else(|| de::Error::custom("only a tree has places"))?;
        let value = T::deserialize(inner)?;
        Ok(Located { value, node })
    }
}

/// A part of a model that stays a tree.
impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Located::<IgnoredAny>::deserialize(deserializer).map(|located| located.node)
    }
}

impl de::Error for Diagnostic {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message.to_string())
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        Self::new(format!("unknown key `{field}`")).with_help(suggest::one_of(field, expected))
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        Self::new(format!("unknown value `{variant}`"))
            .with_help(suggest::one_of(variant, expected))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(format!("`{field}` is missing"))
    }
}

/// A list's items, or a map's keys and values in turn. Errors get their place here, because a type
/// may still refuse a value after the deserializer has returned it.
struct Children<I>(I);

impl<'de, I: Iterator<Item = &'de Node>> de::SeqAccess<'de> for Children<I> {
    type Error = Diagnostic;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Diagnostic> {
        let read = |node: &'de Node| seed.deserialize(node).map_err(|e| e.or_at(node.location()));
        self.0.next().map(read).transpose()
    }
}

impl<'de, I: Iterator<Item = &'de Node>> de::MapAccess<'de> for Children<I> {
    type Error = Diagnostic;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Diagnostic> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<S::Value, Diagnostic> {
        let value = de::SeqAccess::next_element_seed(self, seed)?;
        value.ok_or_else(|| Diagnostic::new("a key has no value"))
    }
}

type Visited<'de, V> = Result<<V as Visitor<'de>>::Value, Diagnostic>;

impl<'de> Deserializer<'de> for &'de Node {
    type Error = Diagnostic;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        match self.data() {
            Data::Null => visitor.visit_unit(),
            Data::Bool(value) => visitor.visit_bool(*value),
            Data::Number(number) => number.deserialize_any(visitor).map_err(de::Error::custom),
            Data::String(text) => visitor.visit_borrowed_str(text),
            Data::List(_) => self.deserialize_seq(visitor),
            Data::Map(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        visitor.visit_borrowed_str(self.string()?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        match self.data() {
            Data::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        let items = if self.is_null() { &[] } else { self.list()? };
        visitor.visit_seq(Children(items.iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        let fields = (!self.is_null()).then(|| self.map()).transpose()?;
        let mut fields: Vec<_> = fields.into_iter().flat_map(|map| map.values()).collect();
        // Of several faults, report the first in the file.
        fields.sort_by_key(|field| field.key.location());
        let pairs = fields
            .into_iter()
            .flat_map(|field| [&field.key, &field.value]);
        visitor.visit_map(Children(pairs))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _fields: &'static [&'static str],
        visitor: V,
    ) -> Visited<'de, V> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Visited<'de, V> {
        let wanted = || self.expected(&format!("one of {}", variants.join(", ")));
        let variant = self.as_str().ok_or_else(wanted)?;
        visitor.visit_enum(variant.into_deserializer())
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Visited<'de, V> {
        if name == LOCATED {
            HANDOVER.set(Some(self.clone()));
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct tuple
        tuple_struct identifier
    }
}
