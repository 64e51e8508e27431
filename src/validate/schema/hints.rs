//! Guesses what was meant by a field or a value that the schema does not know.

use serde_json::Value;

use super::store;
use crate::karpenter::{Crd, FieldPath, Schema, Step};
use crate::suggest;
use crate::words::list;

/// Stands for any item in a path through a schema.
const ITEM: &str = "[]";

pub struct Hints<'a> {
    crd: &'a Crd,
    version: &'a str,
    root: &'a Schema,
}

impl<'a> Hints<'a> {
    pub fn new(crd: &'a Crd, version: &'a str, root: &'a Schema) -> Self {
        Self { crd, version, root }
    }

    pub fn for_field(&self, parent: &FieldPath, name: &str) -> Option<String> {
        if self.newest(&parent.key(name)).is_some() {
            return Some(too_old("field"));
        }
        let siblings = descend(self.root, parent)?.properties.keys();
        suggest::did_you_mean(name, siblings.clone().map(String::as_str))
            .or_else(|| Some(format!("did you mean `{}`?", self.elsewhere(parent, name)?)))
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

    /// The nearest field of this name, or else of a name much like it.
    fn elsewhere(&self, parent: &FieldPath, name: &str) -> Option<String> {
        let mut fields = Vec::new();
        collect_fields(self.root.properties.get("spec")?, &["spec"], &mut fields);
        let names = fields.iter().filter_map(|path| path.last().copied());
        let meant = (names.clone().find(|known| *known == name))
            .or_else(|| suggest::closest(name, names))?;
        let here = parent.steps().iter().map(|step| match step {
            Step::Key(key) => key,
            Step::Index(_) | Step::Entry(_) => ITEM,
        });
        // The steps down from the last place that both paths share, after those up to it.
        let distance = |path: &&Vec<&str>| {
            let shared = (here.clone().zip(*path))
                .take_while(|(a, b)| a == *b)
                .count();
            parent.steps().len() + path.len() - 2 * shared
        };
        let named = fields.iter().filter(|path| path.last() == Some(&meant));
        Some(named.min_by_key(distance)?.join(".").replace(".[]", ITEM))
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

fn collect_fields<'a>(schema: &'a Schema, path: &[&'a str], found: &mut Vec<Vec<&'a str>>) {
    for (name, field) in &schema.properties {
        let path = [path, &[name]].concat();
        collect_fields(field, &path, found);
        found.push(path);
    }
    if let Some(items) = &schema.items {
        collect_fields(items, &[path, &[ITEM]].concat(), found);
    }
}
