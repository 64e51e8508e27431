//! One simulated cluster's objects, and the recent changes to them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::watch;

use super::schema::Catalogue;
use super::selector::Facts;

/// A watch that is further behind than this is told to list again.
const MOST_CHANGES: usize = 200;

/// Kept as text, since that is small and most are only ever sent.
pub struct Stored {
    pub json: String,
    pub facts: Facts,
}

impl Stored {
    pub fn new(object: &Value) -> Arc<Self> {
        let (json, facts) = (object.to_string(), Facts::of(object));
        Arc::new(Self { json, facts })
    }

    pub fn value(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }
}

pub struct Change {
    pub version: u64,
    pub before: Option<Arc<Stored>>,
    /// For a deletion, the object as it last was.
    pub after: Arc<Stored>,
    pub is_deletion: bool,
}

/// The objects of one kind.
#[derive(Default)]
pub struct Shelf {
    objects: BTreeMap<String, Arc<Stored>>,
    pub changes: VecDeque<Change>,
    /// `changes` has all that came after this version.
    pub complete_since: u64,
    pub changed: watch::Sender<()>,
}

pub struct Store {
    pub version: u64,
    shelves: BTreeMap<String, Shelf>,
}

impl Store {
    const FIRST_VERSION: u64 = 100;

    pub fn new(catalogue: &Catalogue) -> Self {
        let mut store = Self {
            version: Self::FIRST_VERSION,
            shelves: BTreeMap::new(),
        };
        store.shelf("customresourcedefinitions").objects = catalogue.crds.clone();
        store
    }

    pub fn shelf(&mut self, plural: &str) -> &mut Shelf {
        self.shelves.entry(plural.into()).or_insert_with(|| Shelf {
            complete_since: Self::FIRST_VERSION,
            ..Shelf::default()
        })
    }

    /// By key.
    pub fn all(&self, plural: &str) -> impl Iterator<Item = (&String, &Arc<Stored>)> + use<'_> {
        self.shelves
            .get(plural)
            .into_iter()
            .flat_map(|shelf| &shelf.objects)
    }

    pub fn get(&self, plural: &str, key: &str) -> Option<&Arc<Stored>> {
        self.shelves.get(plural)?.objects.get(key)
    }

    pub fn put(&mut self, plural: &str, object: Value) -> Arc<Stored> {
        self.change(plural, object, false)
    }

    pub fn remove(&mut self, plural: &str, object: Value) -> Arc<Stored> {
        self.change(plural, object, true)
    }

    fn change(&mut self, plural: &str, mut object: Value, is_deletion: bool) -> Arc<Stored> {
        self.version += 1;
        let version = self.version;
        object["metadata"]["resourceVersion"] = version.to_string().into();
        let (shelf, after) = (self.shelf(plural), Stored::new(&object));
        let before = match is_deletion {
            true => shelf.objects.remove(&key_of(&object)),
            false => shelf.objects.insert(key_of(&object), Arc::clone(&after)),
        };
        shelf.changes.push_back(Change {
            version,
            before,
            after: Arc::clone(&after),
            is_deletion,
        });
        if shelf.changes.len() > MOST_CHANGES {
            shelf.complete_since = shelf.changes.pop_front().map_or(0, |oldest| oldest.version);
        }
        shelf.changed.send_replace(());
        after
    }
}

pub fn key(namespace: Option<&str>, name: &str) -> String {
    namespace.map_or(name.into(), |namespace| format!("{namespace}/{name}"))
}

pub fn key_of(object: &Value) -> String {
    let metadata = &object["metadata"];
    key(
        metadata["namespace"].as_str(),
        metadata["name"].as_str().unwrap_or_default(),
    )
}
