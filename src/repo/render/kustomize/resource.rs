//! The documents that a build has gathered, and the names that each has had.

use std::fmt;
use std::sync::Arc;

use super::scalar::{self, Quoting};
use crate::model::karpenter::{GroupKind, StringMap};
use crate::repo::render::check_limits;
use crate::repo::render::trail::{How, Trail};
use crate::repo::yaml::{Data, Diagnostic, Field, Location, Node};

const MAX_RESOURCES: usize = 10_000;
const LOCAL_CONFIG: &str = "config.kubernetes.io/local-config";

#[derive(Default)]
pub struct Resources {
    pub list: Vec<Resource>,
    pub notes: Vec<Diagnostic>,
    /// How many bases and components went into them.
    pub included: usize,
    /// Whether a chart or a remote resource was skipped, so that objects of other kinds are missing.
    pub is_partial: bool,
}

#[derive(Clone)]
pub struct Resource {
    pub tree: Node,
    pub id: Id,
    /// Oldest first. A patch can go on using an earlier name.
    pub earlier_ids: Vec<Id>,
    pub quoting: Quoting,
    /// Kustomize may hold something else here. That matters only if a replacement reads it.
    pub inexact: bool,
    trail: Trail,
}

/// Kustomize does not know that our kinds have no namespace.
#[derive(Clone, Debug)]
pub struct Id {
    api_version: Arc<str>,
    pub kind: Arc<str>,
    pub name: Arc<str>,
    pub namespace: Arc<str>,
}

impl Id {
    pub fn of(tree: &Node) -> Result<Self, Diagnostic> {
        tree.map()?;
        let text = |path: &[&str]| get(tree, path).map(scalar::text).unwrap_or_default();
        let required = |path: &[&str]| match text(path) {
            text if text.is_empty() => Err(tree.error(format!("`{}` is missing", path.join(".")))),
            text => Ok(text),
        };
        Ok(Self {
            api_version: text(&["apiVersion"]),
            kind: required(&["kind"])?,
            name: required(&["metadata", "name"])?,
            namespace: text(&["metadata", "namespace"]),
        })
    }

    pub fn group_and_version(&self) -> (&str, &str) {
        (self.api_version.split_once('/')).unwrap_or(("", &self.api_version))
    }

    pub fn group_kind(&self) -> GroupKind {
        GroupKind::of_manifest(&self.api_version, &self.kind)
    }

    pub fn effective_namespace(&self) -> &str {
        match &*self.namespace {
            "" => "default",
            namespace => namespace,
        }
    }

    /// One of Kubernetes' own kinds, of which kustomize knows more than we do.
    pub fn is_built_in(&self) -> bool {
        let (group, _) = self.group_and_version();
        !group.contains('.') || group.ends_with(".k8s.io")
    }
}

impl PartialEq for Id {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.kind, &self.api_version)
            == (&other.name, &other.kind, &other.api_version)
            && self.effective_namespace() == other.effective_namespace()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

impl Resource {
    pub fn new(tree: &Node, how: How, entry: &Location) -> Result<Self, Diagnostic> {
        Ok(Self {
            id: Id::of(tree)?,
            tree: tree.clone(),
            earlier_ids: Vec::new(),
            quoting: Quoting::default(),
            inexact: false,
            trail: Trail::default().then(how, entry, tree),
        })
    }

    pub fn ids(&self) -> impl Iterator<Item = &Id> {
        self.earlier_ids.iter().chain([&self.id])
    }

    pub fn remember_id(&mut self) {
        self.earlier_ids.push(self.id.clone());
    }

    /// Takes the outcome of a step. A step that fails on a kind that is not delivered stops nothing:
    /// kustomize merges the lists of Kubernetes' own kinds by key, so it may have succeeded there.
    pub fn change(
        &mut self,
        outcome: Result<Node, Diagnostic>,
        how: How,
        entry: &Location,
    ) -> Result<(), Diagnostic> {
        let checked = outcome.and_then(|tree| {
            check_limits(&tree)?;
            Ok((Id::of(&tree)?, tree))
        });
        match checked {
            Ok((id, tree)) => {
                self.trail = self.trail.then(how, entry, &tree);
                (self.id, self.tree) = (id, tree);
            }
            Err(_) if self.id.group_kind().role().is_none() => self.inexact = true,
            Err(error) => {
                let phrase = format!("changing {}", self.id);
                return Err(error
                    .or_at(entry)
                    .with_related(phrase, self.tree.location()));
            }
        }
        Ok(())
    }

    /// Its `labels` or `annotations`.
    pub fn strings(&self, key: &str) -> StringMap {
        let fields = get(&self.tree, &["metadata", key]).and_then(Node::as_map);
        let fields = fields.into_iter().flatten();
        fields
            .map(|(name, field)| (name.to_string(), scalar::text(&field.value).to_string()))
            .collect()
    }

    /// Whether it is there only for other resources to read.
    pub fn is_local(&self) -> bool {
        let mark = get(&self.tree, &["metadata", "annotations", LOCAL_CONFIG]);
        mark.is_some_and(|value| &*scalar::text(value) != "false")
    }

    pub fn finish(self) -> (Node, Trail) {
        (with_strings(&self.tree, "annotations"), self.trail)
    }
}

impl Resources {
    /// Whether an object that is not here may be in what was skipped.
    pub fn may_lack(&self, id: &Id) -> bool {
        self.is_partial && id.group_kind().role().is_none()
    }

    pub fn add(&mut self, resource: Resource) -> Result<(), Diagnostic> {
        if let Some(first) = self.list.iter().find(|other| other.id == resource.id) {
            let error = Diagnostic::new(format!("{} is included twice", resource.id));
            return Err(error.with_related("first defined", first.tree.location()));
        }
        if self.list.len() >= MAX_RESOURCES {
            return Err(Diagnostic::new(format!(
                "this kustomization has more objects than the limit of {MAX_RESOURCES}"
            )));
        }
        resource.tree.location().budget().check()?;
        self.list.push(resource);
        Ok(())
    }
}

/// The documents as kustomize reads them: lists opened, and empty ones gone. A JSON patch is a
/// list itself, and is read as kubectl would.
pub fn unpack(documents: &[Node]) -> Result<Vec<Node>, Diagnostic> {
    let mut unpacked = Vec::new();
    for document in documents {
        let kind = document.get("kind").and_then(Node::as_str);
        let items =
            (document.field("items")).filter(|_| kind.is_some_and(|it| it.ends_with("List")));
        match (items, document.as_map()) {
            (Some(items), _) if items.value.is_null() => {}
            (Some(items), _) => unpacked.extend(unpack(items.value.list()?)?),
            (None, Some(fields)) if fields.is_empty() => {}
            (None, Some(_)) => unpacked.push(scalar::reread(document)),
            (None, None) => unpacked.push(document.clone()),
        }
    }
    Ok(unpacked)
}

pub fn get<'a>(tree: &'a Node, path: &[&str]) -> Option<&'a Node> {
    path.iter().try_fold(tree, |node, key| node.get(key))
}

/// Sets or removes a field. The maps on the way are made if need be.
pub fn put(tree: &Node, path: &[&str], value: Option<Node>) -> Node {
    let Some((&name, rest)) = path.split_first() else {
        return value.unwrap_or_else(|| tree.clone());
    };
    let mut fields = tree.as_map().cloned().unwrap_or_default();
    let old = fields.remove(name);
    let value = match (&old, value) {
        (_, value) if rest.is_empty() => value,
        (Some(old), value) => Some(put(&old.value, rest, value)),
        (None, value) => value.map(|it| put(&it.with_data(Data::Null), rest, Some(it))),
    };
    if let Some(value) = value {
        let kept = old.filter(|old| old.value.location() == value.location());
        let key = kept.map_or_else(|| value.with_data(Data::String(name.into())), |old| old.key);
        fields.insert(name.into(), Field { key, value });
    }
    tree.with_data(Data::Map(fields))
}

/// With its `labels` or `annotations` turned to text, nulls too, or removed if there are none.
pub fn with_strings(tree: &Node, key: &str) -> Node {
    let Some(field) = tree
        .get("metadata")
        .and_then(|metadata| metadata.field(key))
    else {
        return tree.clone();
    };
    let is_text = |field: &Field| field.value.as_str().is_some();
    let strings = match field.value.data() {
        Data::Null => None,
        Data::Map(fields) if fields.is_empty() => None,
        Data::Map(fields) if !fields.values().all(is_text) => {
            let mut fields = fields.clone();
            for Field { value, .. } in fields.values_mut() {
                *value = value.with_data(Data::String(scalar::text(value)));
            }
            Some(field.value.with_data(Data::Map(fields)))
        }
        _ => return tree.clone(),
    };
    put(tree, &["metadata", key], strings)
}
