//! One object as Git wants it.

use std::hash::BuildHasher;
use std::ops::Deref;
use std::sync::Arc;

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Value, json};

use crate::model::karpenter::{FieldPath, LiveObject, ObjectId, Provider, Step, StringMap};
use crate::model::suggest;
use crate::repo::fleet::MARK_PREFIX;
use crate::repo::yaml::{self, Data, Delta, Diagnostic, Fields, Location, Node, Shape, View};

const TOP_LEVEL: [&str; 4] = ["apiVersion", "kind", "metadata", "spec"];
const METADATA: [&str; 3] = ["name", "labels", "annotations"];

/// What the server adds to `metadata`. None of our kinds has a namespace.
const SERVER_METADATA: [&str; 7] = [
    "creationTimestamp",
    "generation",
    "managedFields",
    "namespace",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// A rendered object, with no marks of ours and no server defaults.
#[derive(Clone, Debug)]
pub struct Manifest {
    head: Arc<Head>,
    tree: Delta,
}

/// All of a manifest but its `spec`.
#[derive(Debug, PartialEq, Eq)]
pub struct Head {
    pub id: ObjectId,
    pub api_version: String,
    pub labels: StringMap,
    pub annotations: StringMap,
}

impl Deref for Manifest {
    type Target = Head;

    fn deref(&self) -> &Head {
        &self.head
    }
}

/// Manifests are equal if they say the same, wherever they were written.
impl PartialEq for Manifest {
    fn eq(&self, other: &Self) -> bool {
        self.head == other.head && self.spec_view() == other.spec_view()
    }
}

impl Eq for Manifest {}

/// `apiVersion`, `kind`, `metadata` and `spec`.
impl Serialize for Manifest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut metadata = json!({"name": self.id.name});
        for (key, map) in [("labels", &self.labels), ("annotations", &self.annotations)] {
            if !map.is_empty() {
                metadata[key] = json!(map);
            }
        }
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("apiVersion", &self.api_version)?;
        object.serialize_entry("kind", &self.id.kind.kind)?;
        object.serialize_entry("metadata", &metadata)?;
        if let Some(spec) = &self.spec_view() {
            object.serialize_entry("spec", spec)?;
        }
        object.end()
    }
}

impl Manifest {
    /// Drops what `kubectl get` leaves in a document, and refuses all else that we would not send.
    pub(super) fn new(id: ObjectId, document: &Node) -> Result<Self, Diagnostic> {
        let document = without_nulls(document).unwrap_or_else(|| document.clone());
        let mut fields = known_fields(&document, &TOP_LEVEL, |name, _| name == "status")?;
        if let Some(metadata) = fields.get_mut("metadata") {
            metadata.value = clean_metadata(&metadata.value)?;
        }
        let tree = document.with_fields(fields);
        tree.get("spec").map(Node::map).transpose()?;
        let head = Head {
            id,
            api_version: tree.get("apiVersion").map_or(Ok(""), Node::string)?.into(),
            labels: strings(&tree, "labels")?,
            annotations: strings(&tree, "annotations")?,
        };
        Ok(Self {
            head: head.into(),
            tree: tree.into(),
        })
    }

    /// The same manifest, kept as its differences from another cluster's.
    pub(super) fn relative_to(self, base: &Self) -> Self {
        Self {
            tree: Delta::between(&base.tree(), &self.tree()),
            head: match self.head == base.head {
                true => Arc::clone(&base.head),
                false => self.head,
            },
        }
    }

    /// A live object with another spec, for validation. Errors name `origin` as its file.
    pub fn of_live(live: &LiveObject, spec: &Value, origin: &str) -> Result<Self, Diagnostic> {
        let object = json!({"apiVersion": live.api_version, "kind": live.kind, "metadata": {"name": live.metadata.name}, "spec": spec});
        Self::parse(live.id(), &object, origin)
    }

    /// The reverse of [`Self::to_json`].
    pub fn parse(id: ObjectId, object: &Value, origin: &str) -> Result<Self, Diagnostic> {
        let documents = yaml::load(origin, format!("{object:#}").as_bytes())?;
        let document = documents
            .first()
            .ok_or_else(|| Diagnostic::new(format!("{origin} is empty")));
        Self::new(id, document?)
    }

    /// As if it had been rendered from a file `test.yaml`.
    #[cfg(test)]
    pub fn from_json(object: Value) -> Self {
        let text = |key: &str| object[key].as_str().unwrap();
        let kind =
            crate::model::karpenter::GroupKind::of_manifest(text("apiVersion"), text("kind"));
        let documents =
            crate::repo::yaml::load("test.yaml", format!("{object:#}").as_bytes()).unwrap();
        let id = super::header::identify(kind, &documents[0]).unwrap();
        Self::new(id, &documents[0]).unwrap()
    }

    /// A hash of all its values and their places, which takes no walk of the tree. Manifests with
    /// the same one are equal. Others may be equal too.
    pub fn fingerprint(&self, hasher: &impl BuildHasher) -> u64 {
        hasher.hash_one(&self.tree)
    }

    /// Null if absent. It is not kept: clusters share most of a tree, and could share none of this.
    pub fn spec(&self) -> Value {
        self.spec_view().map_or(Value::Null, View::to_json)
    }

    pub fn spec_view(&self) -> Option<View<'_>> {
        self.view().get("spec")
    }

    pub fn to_json(&self) -> Value {
        json!(self)
    }

    /// The whole object, with the place and spelling of every key and value.
    pub fn view(&self) -> View<'_> {
        self.tree.view()
    }

    /// Builds [`Self::view`] into a tree, which is slower.
    pub fn tree(&self) -> Node {
        self.view().to_node()
    }

    /// The fields under `spec` whose text is a block that kustomize reads with no final line break.
    pub fn unterminated_blocks(&self) -> Vec<FieldPath> {
        let mut found = Vec::new();
        if let Some(spec) = self.spec_view() {
            find_unterminated(spec, &mut vec!["spec"], &mut found);
        }
        found
    }

    /// The line of the manifest or patch that set this field, or else its nearest ancestor.
    pub fn locate(&self, path: &FieldPath) -> Location {
        let tree = self.tree();
        let (mut node, mut location) = (&tree, tree.location());
        for step in path.steps() {
            let items = node.as_list().unwrap_or_default();
            let item = match step {
                Step::Key(_) => None,
                Step::Index(index) => items.get(*index),
                Step::Entry(key) => items
                    .iter()
                    .find(|item| item.get("key").and_then(Node::as_str) == Some(key)),
            };
            (node, location) = match (step, item) {
                (_, Some(item)) => (item, item.location()),
                (Step::Key(key), _) if let Some(field) = node.field(key) => {
                    (&field.value, field.location())
                }
                _ => break,
            };
        }
        location.clone()
    }
}

fn find_unterminated<'a>(value: View<'a>, keys: &mut Vec<&'a str>, found: &mut Vec<FieldPath>) {
    if matches!(value.shape(), Shape::String(_)) && value.location().is_unterminated() {
        found.push(FieldPath::of(keys));
    }
    for (name, child) in value.fields() {
        keys.push(name);
        find_unterminated(child, keys, found);
        keys.pop();
    }
}

/// The labels or annotations of a document.
pub(super) fn strings(document: &Node, key: &str) -> Result<StringMap, Diagnostic> {
    let map = document
        .get("metadata")
        .and_then(|metadata| metadata.get(key));
    let fields = map.map(Node::map).transpose()?.into_iter().flatten();
    let fields = fields.filter(|(_, field)| !field.value.is_null());
    fields
        .map(|(name, field)| {
            let value = field.value.string().map_err(|mut error| {
                error.help.get_or_insert_with(|| {
                    "an expression keeps its type: wrap it in `string()`".into()
                });
                error
            })?;
            Ok((name.to_string(), value.into()))
        })
        .collect()
}

fn known_fields(
    map: &Node,
    known: &[&str],
    is_leftover: fn(&str, &Node) -> bool,
) -> Result<Fields, Diagnostic> {
    let mut fields = map.map()?.clone();
    fields.retain(|name, field| !is_leftover(name, &field.value));
    let Some((name, field)) = fields.iter().find(|(name, _)| !known.contains(&&***name)) else {
        return Ok(fields);
    };
    let help = suggest::did_you_mean(name, known.iter().copied()).unwrap_or_else(|| {
        format!(
            "only {} are delivered here: check its indentation, or remove it",
            known.join(", ")
        )
    });
    Err(field
        .key
        .error(format!("unknown key `{name}`"))
        .with_help(help))
}

fn clean_metadata(metadata: &Node) -> Result<Node, Diagnostic> {
    let mut fields = known_fields(metadata, &METADATA, |name, value| {
        SERVER_METADATA.contains(&name)
            || (name == "finalizers" && are_karpenters_finalizers(value))
    })?;
    for field in fields.values_mut() {
        if let Some(map) = field.value.as_map()
            && map.keys().any(|key| is_mark(key))
        {
            let mut kept = map.clone();
            kept.retain(|key, _| !is_mark(key));
            field.value = field.value.with_data(Data::Map(kept));
        }
    }
    Ok(metadata.with_fields(fields))
}

fn are_karpenters_finalizers(finalizers: &Node) -> bool {
    let is_termination = |item: &Node| {
        item.as_str()
            .is_some_and(|name| provider_key(name) == Some("termination"))
    };
    finalizers
        .as_list()
        .is_some_and(|items| items.iter().all(is_termination))
}

/// Labels and annotations that a tool stamps on the live object. A stale hash from Git would make
/// Karpenter replace every node.
pub fn is_mark(key: &str) -> bool {
    key.starts_with(MARK_PREFIX)
        || key == "kubectl.kubernetes.io/last-applied-configuration"
        || provider_key(key)
            .is_some_and(|name| name.ends_with("-hash") || name.ends_with("-hash-version"))
}

/// The name in a key under the domain of Karpenter or one of its providers.
fn provider_key(key: &str) -> Option<&str> {
    let (domain, name) = key.split_once('/')?;
    (domain.contains("karpenter") || Provider::of_group(domain).is_managed).then_some(name)
}

/// The API server drops null fields. `None` if there are none, so that the tree stays shared.
fn without_nulls(node: &Node) -> Option<Node> {
    let data = match node.data() {
        Data::List(items) => {
            let mut copy = None;
            for (index, item) in items.iter().enumerate() {
                if let Some(item) = without_nulls(item) {
                    copy.get_or_insert_with(|| items.clone())[index] = item;
                }
            }
            Data::List(copy?)
        }
        Data::Map(fields) => {
            let mut copy = None;
            for (name, field) in fields {
                if field.value.is_null() {
                    copy.get_or_insert_with(|| fields.clone()).remove(name);
                } else if let Some(value) = without_nulls(&field.value) {
                    copy.get_or_insert_with(|| fields.clone())
                        .insert(name.clone(), field.with_value(value));
                }
            }
            Data::Map(copy?)
        }
        _ => return None,
    };
    Some(node.with_data(data))
}
