//! An object as Git would have to render it for its hand edits to be no drift.

use serde_json::{Map, Value, json};

use crate::model::intervention::Interventions;
use crate::model::karpenter::{FieldPath, LiveObject, Schema, Step};

/// Git's object with the live value at each of these paths, and with as few of the server's
/// defaults spelt out as that allows.
pub fn edited(in_git: &Value, live: &LiveObject, paths: &[&FieldPath], schema: &Schema) -> Value {
    let live = json!({
        "metadata": {"labels": live.metadata.labels, "annotations": live.metadata.annotations},
        "spec": Interventions::on(live).beneath(live),
    });
    // The paths lead through what the server filled in, so that comes first and goes again after.
    let spec_schema = schema.field("spec");
    let mut object = in_git.clone();
    if let Some((spec, schema)) = object.get_mut("spec").zip(spec_schema) {
        schema.apply_defaults(spec);
    }
    for path in paths {
        object = taken(Some(object), Some(&live), path.steps()).unwrap_or_default();
    }
    if let Some(spec) = object.get_mut("spec") {
        *spec = without_defaults(in_git.get("spec"), spec, spec_schema).unwrap_or(json!({}));
    }
    object
}

/// Ours, with the live value at the end of these steps. `None` is absent.
fn taken(ours: Option<Value>, live: Option<&Value>, steps: &[Step]) -> Option<Value> {
    let Some((step, below)) = steps.split_first() else {
        return live.cloned();
    };
    // Empty and absent differ, so what was emptied goes if it has gone from the cluster.
    let stays = |is_empty: bool| !is_empty || live.is_some();
    match (step, ours) {
        (Step::Key(key), ours) => {
            let mut fields = match ours {
                Some(Value::Object(fields)) => fields,
                _ => Map::new(),
            };
            let value = taken(
                fields.remove(key),
                live.and_then(|live| live.get(key)),
                below,
            );
            fields.extend(value.map(|value| (key.clone(), value)));
            stays(fields.is_empty()).then(|| fields.into())
        }
        (Step::Entry(key), ours) => {
            let has_key = |entry: &&Value| entry["key"] == **key;
            let kept = items(ours.as_ref()).iter().filter(|entry| !has_key(entry));
            let entries: Vec<_> = kept
                .chain(items(live).iter().filter(has_key))
                .cloned()
                .collect();
            stays(entries.is_empty()).then(|| entries.into())
        }
        (Step::Index(index), Some(Value::Array(mut ours))) if ours.len() == items(live).len() => {
            if let Some(item) = ours.get_mut(*index) {
                *item =
                    taken(Some(item.take()), items(live).get(*index), below).unwrap_or_default();
            }
            Some(ours.into())
        }
        (Step::Index(_), _) => live.cloned(),
    }
}

/// What to write in Git, which now has `in_git`, for a server to store `stored`.
fn without_defaults(
    in_git: Option<&Value>,
    stored: &Value,
    schema: Option<&Schema>,
) -> Option<Value> {
    let mut implied = in_git
        .or(schema.and_then(|it| it.default.as_ref()))
        .cloned();
    if let Some((value, schema)) = implied.as_mut().zip(schema) {
        schema.apply_defaults(value);
    }
    if implied.as_ref() == Some(stored) {
        return in_git.cloned();
    }
    let Value::Object(fields) = stored else {
        return Some(stored.clone());
    };
    let field = |(key, value): (&String, &Value)| {
        let (in_git, schema) = (
            in_git.and_then(|it| it.get(key)),
            schema.and_then(|it| it.field(key)),
        );
        Some((key.clone(), without_defaults(in_git, value, schema)?))
    };
    Some(Value::Object(fields.iter().filter_map(field).collect()))
}

pub fn items(list: Option<&Value>) -> &[Value] {
    list.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}
