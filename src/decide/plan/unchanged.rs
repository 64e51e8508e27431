//! Whether an object is exactly as Git has it. Nearly every object of a fleet is, so this compares
//! the manifest in place, where a full comparison makes several copies of it.

use serde_json::Value;

use super::marks::Applied;
use crate::model::karpenter::{LiveObject, Schema, StringMap};
use crate::repo::render::Manifest;
use crate::repo::yaml::{Shape, View};

/// If not, a full comparison may still find no difference.
pub fn is_unchanged(manifest: &Manifest, live: &LiveObject, schema: &Schema) -> bool {
    let is_within = |ours: &StringMap, all: &StringMap| {
        ours.iter().all(|(key, value)| all.get(key) == Some(value))
    };
    let spec = manifest.spec_view().zip(schema.field("spec"));
    spec.is_some_and(|(spec, schema)| is_stored_as(spec, &live.spec, Some(schema)))
        && is_within(&manifest.labels, &live.metadata.labels)
        && is_within(&manifest.annotations, &live.metadata.annotations)
        && Applied::is_exactly(live, manifest)
        && !live.is_deleting()
}

/// Whether [`Schema::apply_defaults`] would make the one into the other.
fn is_stored_as(given: View<'_>, stored: &Value, schema: Option<&Schema>) -> bool {
    match (given.shape(), stored) {
        (Shape::Map(mut length), Value::Object(stored)) => {
            let properties = schema.iter().flat_map(|it| &it.properties);
            let defaults =
                properties.filter_map(|(name, it)| Some((name, it, it.default.as_ref()?)));
            let mut absent =
                defaults.filter(|(name, ..)| given.fields().all(|(own, _)| own != *name));
            let has_defaults = absent.all(|(name, schema, default)| {
                let mut default = default.clone();
                schema.apply_defaults(&mut default);
                length += 1;
                stored.get(name) == Some(&default)
            });
            has_defaults
                && length == stored.len()
                && given.fields().all(|(name, field)| {
                    let schema = schema.and_then(|it| it.field(name));
                    (stored.get(name)).is_some_and(|it| is_stored_as(field, it, schema))
                })
        }
        (Shape::List(length), Value::Array(stored)) => {
            let schema = schema.and_then(|it| it.items.as_deref());
            length == stored.len()
                && (given.items().zip(stored)).all(|(a, b)| is_stored_as(a, b, schema))
        }
        (Shape::String(given), Value::String(stored)) => given == stored,
        (Shape::Number(given), Value::Number(stored)) => given == stored,
        (Shape::Bool(given), Value::Bool(stored)) => given == *stored,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    /// Few keys and values, so that two are often alike.
    fn values() -> impl Strategy<Value = Value> {
        let leaf = prop::sample::select(vec![json!(1), json!("1"), json!(true), json!({})]);
        leaf.prop_recursive(3, 12, 3, |inner| {
            let map = prop::collection::btree_map("[a-c]", inner.clone(), 0..4);
            prop_oneof![
                3 => map.prop_map(|it| json!(it)),
                1 => prop::collection::vec(inner, 0..3).prop_map(Value::from),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::tests::seeded::cases(2000))]

        #[test]
        fn seeded_values_match_only_what_the_defaults_make_of_them(given in values(), other in values()) {
            let inner = json!({"properties": {"a": {"default": 1}}, "items": {"properties": {"b": {"default": "1"}}}});
            let schema = json!({"properties": {"a": inner, "b": {"default": {}, "properties": {"c": {"default": true}}}}, "additionalProperties": inner});
            let schema = Schema::deserialize(schema).unwrap();
            let stored = |value: &Value| {
                let mut value = value.clone();
                schema.apply_defaults(&mut value);
                value
            };
            let node = crate::repo::yaml::load("a", given.to_string().as_bytes()).unwrap().remove(0);
            for candidate in [stored(&given), stored(&other), given.clone(), other] {
                prop_assert_eq!(is_stored_as(node.view(), &candidate, Some(&schema)), candidate == stored(&given));
            }
        }
    }
}
