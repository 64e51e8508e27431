//! An entry of a policy's `valueFiles`.

use std::fmt;

use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::repo::yaml::{Located, Node};

/// A file of values for a chart.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Located<Entry>")]
pub struct ValueFile {
    /// A string.
    pub path: Node,
    pub optional: bool,
}

/// A file of values for a chart: its path, or a map that holds it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ValueFile", extend("type" = ["string", "object"]))]
pub struct LongForm {
    /// The file, from the folder of `fleet.yaml`. May hold expressions.
    path: Located<String>,
    /// Whether the file may be absent.
    #[serde(default)]
    optional: bool,
}

enum Entry {
    Path,
    Long(LongForm),
}

impl From<Located<Entry>> for ValueFile {
    fn from(entry: Located<Entry>) -> Self {
        let (path, optional) = match &*entry {
            Entry::Path => (entry.node().clone(), false),
            Entry::Long(long) => (long.path.node().clone(), long.optional),
        };
        Self { path, optional }
    }
}

/// An untagged enum would lose the places, and the name of a misspelt key.
impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EntryVisitor)
    }
}

struct EntryVisitor;

impl<'de> Visitor<'de> for EntryVisitor {
    type Value = Entry;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a path, or a map with `path`")
    }

    fn visit_str<E: Error>(self, _: &str) -> Result<Entry, E> {
        Ok(Entry::Path)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Entry, A::Error> {
        LongForm::deserialize(MapAccessDeserializer::new(map)).map(Entry::Long)
    }
}
