//! A tree of values in which every key and value knows where it was written.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde_json::Number;

use super::{Diagnostic, Fields, Location};

/// A value and its place. Immutable and cheap to clone, so trees share their subtrees.
/// Two nodes are equal if their values and all their places are.
#[derive(Clone, Debug)]
pub struct Node(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    data: Data,
    location: Location,
    spelling: Option<Box<str>>,
    // Summed up as the tree is built, so that neither limits nor look-ups have to walk it.
    size: u32,
    count: u32,
    depth: u16,
    has_dollar: bool,
    has_spelling: bool,
    digest: u64,
}

impl Inner {
    /// Roughly the bytes that it has allocated, without its children.
    fn memory(&self) -> usize {
        const ALLOCATION: usize = 24;
        let data = match &self.data {
            Data::String(text) => ALLOCATION + text.len(),
            Data::List(items) => items.capacity() * size_of::<Node>(),
            Data::Map(fields) => fields.len() * (size_of::<Field>() + ALLOCATION),
            Data::Null | Data::Bool(_) | Data::Number(_) => 0,
        };
        ALLOCATION + size_of::<Self>() + data + self.spelling.as_deref().map_or(0, str::len)
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.location.budget().release(self.memory());
    }
}

/// What a node holds: the types of JSON.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Data {
    Null,
    Bool(bool),
    Number(Number),
    String(Arc<str>),
    List(Vec<Node>),
    Map(Fields),
}

/// One field of a map. The key is a node for the sake of its place and spelling.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub key: Node,
    pub value: Node,
}

impl Field {
    /// The place that best stands for the field: a block's own place is that of its first child.
    pub fn location(&self) -> &Location {
        match self.value.data() {
            Data::Null | Data::List(_) | Data::Map(_) => self.key.location(),
            _ => self.value.location(),
        }
    }

    pub fn with_value(&self, value: Node) -> Self {
        let key = self.key.clone();
        Self { key, value }
    }
}

impl Data {
    /// JSON has one type of number, so a whole float is an integer. `None` if it is not finite.
    pub fn from_f64(float: f64) -> Option<Self> {
        let whole = float.fract() == 0.0 && float.abs() < i64::MAX as f64;
        let number = whole.then(|| Number::from(float as i64));
        number.or_else(|| Number::from_f64(float)).map(Self::Number)
    }
}

impl Node {
    /// What each value adds to [`size`](Self::size), besides its text.
    pub const OVERHEAD: usize = 16;

    pub fn new(data: Data, location: Location) -> Self {
        Self::spelt(data, location, None)
    }

    pub(super) fn spelt(mut data: Data, location: Location, spelling: Option<&str>) -> Self {
        if let Data::Map(fields) = &mut data {
            fields.shrink_to_fit();
        }
        let add = |(size, depth): (usize, usize), child: &Node| {
            (
                size.saturating_add(child.size()),
                depth.max(child.depth() + 1),
            )
        };
        let (size, depth) = match &data {
            Data::String(text) => (text.len(), 0),
            Data::List(items) => items.iter().fold((0, 1), add),
            Data::Map(fields) => {
                (fields.values().flat_map(|f| [&f.key, &f.value])).fold((0, 1), add)
            }
            Data::Null | Data::Bool(_) | Data::Number(_) => (0, 0),
        };
        let count = match &data {
            Data::List(items) => items.iter().map(Node::count).sum(),
            Data::Map(fields) => fields.values().map(|it| 1 + it.value.count()).sum(),
            _ => 0_usize,
        };
        let any_child = |has: fn(&Node) -> bool| match &data {
            Data::List(items) => items.iter().any(has),
            Data::Map(fields) => fields.values().any(|it| has(&it.key) || has(&it.value)),
            _ => false,
        };
        let has_dollar = match &data {
            Data::String(text) => text.contains('$'),
            _ => any_child(Node::has_dollar),
        };
        let has_spelling = spelling.is_some() || any_child(Node::has_spelling);
        let mut hasher = DefaultHasher::new();
        (&data, &location).hash(&mut hasher);
        let inner = Inner {
            data,
            location,
            spelling: spelling.map(Box::from),
            size: u32::try_from(size.saturating_add(Self::OVERHEAD)).unwrap_or(u32::MAX),
            count: u32::try_from(count + 1).unwrap_or(u32::MAX),
            depth: u16::try_from(depth).unwrap_or(u16::MAX),
            has_dollar,
            has_spelling,
            digest: hasher.finish(),
        };
        inner.location.budget().add(inner.memory());
        Self(Arc::new(inner))
    }

    /// Another value in this one's place.
    pub fn with_data(&self, data: Data) -> Self {
        Self::new(data, self.location().clone())
    }

    /// The same for a map. If it has these fields already, it stays shared.
    pub fn with_fields(&self, fields: Fields) -> Self {
        match self.as_map() == Some(&fields) {
            true => self.clone(),
            false => self.with_data(Data::Map(fields)),
        }
    }

    pub fn data(&self) -> &Data {
        &self.0.data
    }

    pub fn location(&self) -> &Location {
        &self.0.location
    }

    /// How an unquoted scalar was written, where YAML read it as something other than that text:
    /// `1.30`, `012`, `on`. Also where it holds a `${VAR}`, which may yet make it something else.
    pub fn spelling(&self) -> Option<&str> {
        self.0.spelling.as_deref()
    }

    /// Whether it, or any key or value below it, has a [`spelling`](Self::spelling).
    pub(super) fn has_spelling(&self) -> bool {
        self.0.has_spelling
    }

    /// Roughly the bytes that it takes with every alias written out.
    pub fn size(&self) -> usize {
        self.0.size as usize
    }

    /// How many keys and values it has, with every alias written out.
    pub fn count(&self) -> usize {
        self.0.count as usize
    }

    /// Whether the two are one allocation.
    pub fn is_shared_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// How many lists and maps deep it goes.
    pub fn depth(&self) -> usize {
        self.0.depth.into()
    }

    /// Whether any of its keys and strings has a `$`. Most trees have none, and so no expression.
    pub fn has_dollar(&self) -> bool {
        self.0.has_dollar
    }

    pub fn is_null(&self) -> bool {
        matches!(self.data(), Data::Null)
    }

    pub fn as_str(&self) -> Option<&str> {
        match self.data() {
            Data::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_list(&self) -> Option<&[Node]> {
        match self.data() {
            Data::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn as_map(&self) -> Option<&Fields> {
        match self.data() {
            Data::Map(fields) => Some(fields),
            _ => None,
        }
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.as_map()?.get(name)
    }

    /// A field's value, unless it is absent or null, which Kubernetes takes to mean the same.
    pub fn get(&self, name: &str) -> Option<&Node> {
        let value = &self.field(name)?.value;
        (!value.is_null()).then_some(value)
    }

    /// The string, or an error that says how to make it one.
    pub fn string(&self) -> Result<&str, Diagnostic> {
        self.as_str().ok_or_else(|| {
            let quoted = self.spelling().filter(|text| !text.is_empty());
            let help = quoted.map(|text| format!("quote it: \"{text}\""));
            self.expected("a string").with_help_if(help)
        })
    }

    pub fn list(&self) -> Result<&[Node], Diagnostic> {
        self.as_list().ok_or_else(|| self.expected("a list"))
    }

    pub fn map(&self) -> Result<&Fields, Diagnostic> {
        self.as_map().ok_or_else(|| self.expected("a map"))
    }

    /// An error at this node.
    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::at(self.location(), message)
    }

    /// An error for a node of the wrong type.
    pub fn expected(&self, wanted: &str) -> Diagnostic {
        let found = match self.data() {
            Data::Null => "nothing".into(),
            Data::Bool(value) => format!("the boolean {value}"),
            Data::Number(value) => format!("the number {value}"),
            Data::String(_) => "a string".into(),
            Data::List(_) => "a list".into(),
            Data::Map(_) => "a map".into(),
        };
        self.error(format!("expected {wanted}, found {found}"))
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || (self.0.digest, self.location(), self.data())
                == (other.0.digest, other.location(), other.data())
    }
}

impl Eq for Node {}

impl Hash for Node {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.digest);
    }
}
