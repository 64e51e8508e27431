//! Who last set a field, as far as the server recorded it.

use serde_json::Value;

use crate::model::karpenter::{FieldPath, LiveObject, ManagedFields, Step};

/// The latest writer among those that own the field. A removed field leaves no trace.
pub fn last_writer<'a>(live: &'a LiveObject, path: &FieldPath) -> Option<&'a ManagedFields> {
    let entries = live.metadata.managed_fields.iter();
    entries
        .filter(|entry| owns(&entry.fields_v1, path.steps()))
        .max_by_key(|entry| (entry.time, depth(&entry.fields_v1, path.steps())))
}

/// Times are in whole seconds. Within one, naming the field beats holding only its parent.
fn depth(fields: &Value, steps: &[Step]) -> usize {
    let Some((Step::Key(key), below)) = steps.split_first() else {
        return 0;
    };
    let child = fields.get(format!("f:{key}"));
    child.map_or(0, |fields| 1 + depth(fields, below))
}

fn owns(fields: &Value, steps: &[Step]) -> bool {
    // An empty set is a scalar, or an atomic list or map, which is owned as a whole.
    if fields.as_object().is_some_and(serde_json::Map::is_empty) {
        return true;
    }
    match steps.split_first() {
        Some((Step::Key(key), below)) => {
            (fields.get(format!("f:{key}"))).is_some_and(|fields| owns(fields, below))
        }
        Some((Step::Index(_) | Step::Entry(_), _)) | None => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn within_one_second_the_writer_that_names_a_field_beats_one_that_held_its_emptied_parent() {
        let entry = |manager, annotations| {
            let fields = json!({"f:metadata": {"f:annotations": annotations}});
            json!({"manager": manager, "time": "2030-01-07T12:00:00Z", "fieldsV1": fields})
        };
        let mut entries = [
            entry("ours", json!({"f:mark": {}})),
            entry("kubectl", json!({})),
        ];
        for _ in 0..2 {
            let live = json!({
                "apiVersion": "karpenter.sh/v1",
                "kind": "NodePool",
                "metadata": {"name": "web", "managedFields": entries},
            });
            let live = serde_json::from_str(&live.to_string()).unwrap();
            let path = FieldPath::of(&["metadata", "annotations", "mark"]);
            assert_eq!(last_writer(&live, &path).unwrap().manager, "ours");
            entries.reverse();
        }
    }
}
