//! Takes out of a family's manifests what means nothing: server defaults, and differences of order.

use serde_json::Value;

use super::selection::Family;
use crate::model::karpenter::Schema;

pub fn tidy(family: &mut Family) {
    let held = family.held.iter_mut();
    drop_defaults(held.map(|it| (&mut it.manifest, it.schema)).collect());
    for list in ["requirements", "startupTaints", "taints"] {
        for parent in ["/spec", "/spec/template/spec"] {
            let pointer = format!("{parent}/{list}");
            let held = family.held.iter_mut();
            align(held.filter_map(|it| it.manifest.pointer_mut(&pointer)?.as_array_mut()));
        }
    }
}

/// A field goes only if it is the default in every cluster. Otherwise it reads better as a value,
/// and clusters with different CRDs still get the same thing.
fn drop_defaults(mut objects: Vec<(&mut Value, &Schema)>) {
    let maps = objects.iter().filter_map(|(object, _)| object.as_object());
    let mut keys = Vec::from_iter(maps.flat_map(|fields| fields.keys().cloned()));
    keys.sort();
    keys.dedup();
    for key in &keys {
        let is_default = |(object, schema): &(&mut Value, &Schema)| {
            let default = schema.properties.get(key).and_then(|field| {
                let mut default = field.default.clone()?;
                field.apply_defaults(&mut default);
                Some(default)
            });
            !schema.constraints.required.contains(key) && object.get(key) == default.as_ref()
        };
        if objects.iter().all(is_default) {
            for fields in objects.iter_mut().filter_map(|(it, _)| it.as_object_mut()) {
                fields.remove(key);
            }
        } else {
            let below = (objects.iter_mut())
                .filter_map(|(object, schema)| object.get_mut(key).zip(schema.field(key)));
            drop_defaults(below.collect());
        }
    }
}

/// Gives entries, and their `values`, the order in which they were first seen.
fn align<'a>(lists: impl Iterator<Item = &'a mut Vec<Value>>) {
    let (mut keys, mut spellings) = (Vec::new(), Vec::new());
    for list in lists {
        for entry in list.iter_mut() {
            if !keys.contains(&entry["key"]) {
                keys.push(entry["key"].clone());
            }
            if let Some(Value::Array(values)) = entry.get_mut("values") {
                let mut sorted = values.clone();
                sorted.sort_by_cached_key(Value::to_string);
                match spellings.iter().find(|(set, _)| *set == sorted) {
                    Some((_, first)) => values.clone_from(first),
                    None => spellings.push((sorted, values.clone())),
                }
            }
        }
        list.sort_by_cached_key(|entry| {
            let rank = keys.iter().position(|key| *key == entry["key"]);
            (rank, entry.to_string())
        });
    }
}
