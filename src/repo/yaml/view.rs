//! Reads a tree with changes laid over it, without building the result. A hub compares every
//! manifest on each pass, and building its tree would cost more than the comparison.

use serde::{Serialize, Serializer};
use serde_json::{Number, Value};

use super::{Data, Fields, Location, Node};

/// By position among the tree's keys and values, depth first.
pub(super) type Changes = [(usize, Change)];

#[derive(Clone, Debug, Hash)]
pub(super) enum Change {
    /// Another scalar in the same place.
    Value(Data),
    Whole(Node),
}

/// One value, and all that is below it.
#[derive(Clone, Copy)]
pub struct View<'a> {
    base: &'a Node,
    /// A scalar that takes the place of the base's value.
    replacement: Option<&'a Data>,
    below: Cursor<'a>,
}

/// A value without its children. A list or a map holds only its length.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape<'a> {
    Null,
    Bool(bool),
    Number(&'a Number),
    String(&'a str),
    List(usize),
    Map(usize),
}

/// The next position, and the changes from there on.
#[derive(Clone, Copy, Default)]
struct Cursor<'a> {
    position: usize,
    changes: &'a Changes,
}

impl<'a> Cursor<'a> {
    /// Moves past `base`, which is the value at this position.
    fn read(&mut self, base: &'a Node) -> View<'a> {
        let (start, end) = (self.position, self.position + base.count());
        let count = self.changes.partition_point(|(at, _)| *at < end);
        let (within, after) = self.changes.split_at(count);
        (self.position, self.changes) = (end, after);
        match within {
            [(at, Change::Whole(node))] if *at == start => node.view(),
            [(at, Change::Value(data))] if *at == start => View {
                replacement: Some(data),
                ..base.view()
            },
            changes => View {
                below: Self {
                    position: start + 1,
                    changes,
                },
                ..base.view()
            },
        }
    }
}

impl<'a> View<'a> {
    pub(super) fn new(base: &'a Node, changes: &'a Changes) -> Self {
        let position = 0;
        Cursor { position, changes }.read(base)
    }

    /// Its data, without the changes to its children.
    fn data(self) -> &'a Data {
        self.replacement.unwrap_or(self.base.data())
    }

    fn base_fields(self) -> Option<&'a Fields> {
        self.base.as_map().filter(|_| self.replacement.is_none())
    }

    /// `None` if it or anything below it has been changed.
    fn unchanged(self) -> Option<&'a Node> {
        (self.replacement.is_none() && self.below.changes.is_empty()).then_some(self.base)
    }

    pub fn shape(self) -> Shape<'a> {
        match self.data() {
            Data::Null => Shape::Null,
            Data::Bool(value) => Shape::Bool(*value),
            Data::Number(value) => Shape::Number(value),
            Data::String(text) => Shape::String(text),
            Data::List(items) => Shape::List(items.len()),
            Data::Map(fields) => Shape::Map(fields.len()),
        }
    }

    pub fn location(self) -> &'a Location {
        self.base.location()
    }

    /// See [`Node::spelling`].
    pub fn spelling(self) -> Option<&'a str> {
        self.unchanged()?.spelling()
    }

    /// False only if neither it nor any key or value below it has a spelling, as in most trees.
    pub fn may_have_spelling(self) -> bool {
        let adds_one = |(_, change): &(usize, Change)| matches!(change, Change::Whole(it) if it.has_spelling());
        self.base.has_spelling() || self.below.changes.iter().any(adds_one)
    }

    /// Empty unless it is a list.
    pub fn items(mut self) -> impl Iterator<Item = Self> {
        let items = self.base.as_list().filter(|_| self.replacement.is_none());
        (items.unwrap_or_default().iter()).map(move |item| self.below.read(item))
    }

    /// In the order of their names. Empty unless it is a map.
    pub fn fields(mut self) -> impl Iterator<Item = (&'a str, Self)> {
        let fields = self.base_fields().into_iter().flatten();
        fields.map(move |(name, field)| {
            // The key has a position too.
            self.below.position += 1;
            (&**name, self.below.read(&field.value))
        })
    }

    /// The keys of [`Self::fields`], with their places and spellings.
    pub fn keys(self) -> impl Iterator<Item = Self> {
        let fields = self.base_fields().into_iter().flat_map(Fields::values);
        fields.map(|field| field.key.view())
    }

    /// See [`Node::get`].
    pub fn get(self, name: &str) -> Option<Self> {
        let (_, value) = self.fields().find(|(own, _)| *own == name)?;
        (value.shape() != Shape::Null).then_some(value)
    }

    /// Shares every unchanged subtree with the base.
    pub fn to_node(self) -> Node {
        if let Some(node) = self.unchanged() {
            return node.clone();
        }
        let mut data = self.data().clone();
        match &mut data {
            Data::List(items) => *items = self.items().map(Self::to_node).collect(),
            Data::Map(fields) => (fields.values_mut().zip(self.fields()))
                .for_each(|(field, (_, value))| field.value = value.to_node()),
            _ => {}
        }
        self.base.with_data(data)
    }

    pub fn to_json(self) -> Value {
        match self.shape() {
            Shape::Null => Value::Null,
            Shape::Bool(value) => Value::Bool(value),
            Shape::Number(value) => Value::Number(value.clone()),
            Shape::String(text) => Value::from(text),
            Shape::List(_) => self.items().map(Self::to_json).collect(),
            Shape::Map(_) => {
                // `collect` would sort a list of them first.
                let mut map = serde_json::Map::new();
                map.extend(self.fields().map(|(name, it)| (name.into(), it.to_json())));
                Value::Object(map)
            }
        }
    }
}

/// Views are equal if their values are, wherever those were written.
impl PartialEq for View<'_> {
    fn eq(&self, other: &Self) -> bool {
        let nodes = self.unchanged().zip(other.unchanged());
        nodes.is_some_and(|(ours, theirs)| ours.is_shared_with(theirs))
            || match self.shape() {
                shape if shape != other.shape() => false,
                Shape::List(_) => self.items().eq(other.items()),
                Shape::Map(_) => self.fields().eq(other.fields()),
                _ => true,
            }
    }
}

/// As its JSON would be.
impl Serialize for View<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.shape() {
            Shape::Null => serializer.serialize_unit(),
            Shape::Bool(value) => serializer.serialize_bool(value),
            Shape::Number(value) => value.serialize(serializer),
            Shape::String(text) => serializer.serialize_str(text),
            Shape::List(_) => serializer.collect_seq(self.items()),
            Shape::Map(_) => serializer.collect_map(self.fields()),
        }
    }
}

impl Node {
    pub fn view(&self) -> View<'_> {
        View {
            base: self,
            replacement: None,
            below: Cursor::default(),
        }
    }

    pub fn to_json(&self) -> Value {
        self.view().to_json()
    }
}

impl Serialize for Node {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.view().serialize(serializer)
    }
}
