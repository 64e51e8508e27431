//! Guesses what was meant by a field or a value that the schema does not know.

use serde_json::Value;

use super::store;
use crate::model::humanize::list;
use crate::model::karpenter::{Crd, FieldPath, GroupKind, PoolSpec, Role, Schema, Step};
use crate::model::suggest;

/// Stands for any item in a path through a schema.
const ITEM: &str = "[]";

pub struct Hints<'a> {
    pub crd: &'a Crd,
    pub version: &'a str,
    pub root: &'a Schema,
    pub object: &'a Value,
}

/// A field that a schema declares.
struct Field<'a> {
    parent: Vec<&'a str>,
    name: &'a str,
    schema: &'a Schema,
}

impl Hints<'_> {
    pub fn for_field(&self, parent: &FieldPath, name: &str) -> Option<String> {
        if self.newest(&parent.key(name)).is_some() {
            return Some(too_old("field"));
        }
        let siblings = descend(self.root, parent)?.properties.keys();
        let here = parent.steps().iter().map(|step| match step {
            Step::Key(key) => key,
            Step::Index(_) | Step::Entry(_) => ITEM,
        });
        let here: Vec<_> = here.collect();
        suggest::did_you_mean(name, siblings.clone().map(String::as_str))
            .or_else(|| self.elsewhere(&here, name))
            .or_else(|| self.in_other_kind(&here, name))
            .or_else(|| {
                let known = list(siblings.map(|name| format!("`{name}`")), 24);
                (!known.is_empty()).then(|| format!("the fields here are {known}"))
            })
    }

    pub fn for_choice(&self, path: &FieldPath, value: &Value, choices: &[Value]) -> Option<String> {
        let newest = self.newest(path);
        if newest.is_some_and(|schema| schema.constraints.choices.contains(value)) {
            return Some(too_old("value"));
        }
        suggest::did_you_mean(value.as_str()?, choices.iter().filter_map(Value::as_str))
    }

    /// The same place in the newest release that we know.
    fn newest(&self, path: &FieldPath) -> Option<&'static Schema> {
        let crd = store::built_in().get(self.crd.kind())?;
        descend(crd.schema(self.version)?, path)
    }

    /// The nearest field of this name, or of a name much like it, that could have been meant.
    fn elsewhere(&self, here: &[&str], name: &str) -> Option<String> {
        let all = spec_fields(self.root);
        let is_plausible = |field: &&Field| {
            let shared = field.shared_steps(here);
            if shared == field.parent.len() {
                // It is indented too far.
                true
            } else if field.is_distinctive() {
                // What is written in one list's item says nothing about another part.
                !here[shared..].contains(&ITEM)
            } else {
                // It is not indented far enough, by one level, and can mean only one thing.
                let below = field.parent[shared..].iter().filter(|step| **step != ITEM);
                let namesakes = (all.iter())
                    .filter(|other| other.name == field.name && other.parent.starts_with(here));
                let is_set = field.path().get(self.object).is_some();
                shared == here.len() && below.count() == 1 && namesakes.count() == 1 && !is_set
            }
        };
        let fields = all.iter().filter(is_plausible);
        let meant = suggest::closest(name, fields.clone().map(|field| field.name))?;
        let distance =
            |field: &&Field| here.len() + field.parent.len() - 2 * field.shared_steps(here);
        let nearest = fields
            .filter(|field| field.name == meant)
            .min_by_key(distance)?;
        Some(format!("did you mean `{}`?", nearest.display()))
    }

    /// A pool's field that belongs in its class, or a class's that belongs in a pool.
    fn in_other_kind(&self, here: &[&str], name: &str) -> Option<String> {
        let (kind, owner) = match self.crd.kind().role()? {
            _ if here.contains(&ITEM) => return None,
            Role::Pool => (PoolSpec(&self.object["spec"]).class()?.kind, "class"),
            Role::Class => (GroupKind::pool(), "pool"),
            Role::Overlay => return None,
        };
        let (_, root) = store::built_in().get(&kind)?.versions().next()?;
        let fields = spec_fields(root).into_iter();
        let field = fields
            .filter(|field| {
                field.name == name && (field.is_distinctive() || field.parent == ["spec"])
            })
            .min_by_key(|field| field.parent.len())?;
        let path = field.display();
        Some(format!(
            "it belongs in the {owner}: move it to the {kind}'s `{path}`"
        ))
    }
}

impl Field<'_> {
    /// A single word such as `name` or `operator` occurs in unrelated places. A compound name does
    /// not, and nor does a whole section.
    fn is_distinctive(&self) -> bool {
        let is_section = !self.schema.properties.is_empty()
            || self.schema.additional_properties.is_some()
            || (self.schema.items.as_ref()).is_some_and(|item| !item.properties.is_empty());
        is_section || self.name.contains(char::is_uppercase)
    }

    fn shared_steps(&self, other: &[&str]) -> usize {
        let pairs = self.parent.iter().zip(other);
        pairs.take_while(|(ours, theirs)| ours == theirs).count()
    }

    fn path(&self) -> FieldPath {
        FieldPath::of(&self.parent).key(self.name)
    }

    fn display(&self) -> String {
        format!("{}.{}", self.parent.join("."), self.name).replace(".[]", ITEM)
    }
}

fn too_old(what: &str) -> String {
    format!(
        "this cluster's Karpenter is too old for this {what}: upgrade it, or leave the {what} out there"
    )
}

fn descend<'a>(root: &'a Schema, path: &FieldPath) -> Option<&'a Schema> {
    path.steps()
        .iter()
        .try_fold(root, |schema, step| match step {
            Step::Key(key) => schema.field(key),
            Step::Index(_) | Step::Entry(_) => schema.items.as_deref(),
        })
}

fn spec_fields(root: &Schema) -> Vec<Field<'_>> {
    let mut fields = Vec::new();
    if let Some(spec) = root.properties.get("spec") {
        collect_fields(spec, &["spec"], &mut fields);
    }
    fields
}

fn collect_fields<'a>(holder: &'a Schema, path: &[&'a str], found: &mut Vec<Field<'a>>) {
    for (name, schema) in &holder.properties {
        collect_fields(schema, &[path, &[name]].concat(), found);
        found.push(Field {
            parent: path.to_vec(),
            name,
            schema,
        });
    }
    if let Some(items) = &holder.items {
        collect_fields(items, &[path, &[ITEM]].concat(), found);
    }
}
