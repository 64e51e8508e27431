//! What a create, a patch or a delete does in a simulated cluster.

use serde_json::{Value, json};

use super::schema::conform;
use super::store::{Store, key_of};
use super::{Failure, now};

/// Each method gives the object as it then is.
pub struct Write<'a> {
    pub store: &'a mut Store,
    pub plural: &'a str,
    /// Null for a built-in kind.
    pub schema: &'a Value,
    pub manager: &'a str,
    pub is_status: bool,
    pub is_strict: bool,
    pub is_dry_run: bool,
}

impl Write<'_> {
    pub fn create(self, mut object: Value) -> Result<String, Failure> {
        if !object["metadata"]["name"].is_string() {
            return Err((422, "metadata.name: Required value".into()));
        }
        if self.store.get(self.plural, &key_of(&object)).is_some() {
            return Err((409, format!("{} already exists", key_of(&object))));
        }
        if !self.schema.is_null() {
            object["status"].take();
        }
        self.conform(&mut object, 400)?;
        let known = json!({"uid": format!("{:032x}", fastrand::u128(..)), "generation": 1, "creationTimestamp": now()});
        json_patch::merge(&mut object["metadata"], &known);
        self.attribute(&Value::Null, &mut object);
        Ok(self.keep(object))
    }

    pub fn patch(self, before: &Value, patch: Value) -> Result<String, Failure> {
        let mut after = before.clone();
        let rejected = |error: &dyn ToString| (422, error.to_string());
        if patch.is_array() {
            let steps: json_patch::Patch =
                serde_json::from_value(patch).map_err(|it| rejected(&it))?;
            json_patch::patch(&mut after, &steps).map_err(|it| rejected(&it))?;
        } else {
            json_patch::merge(&mut after, &patch);
        }
        if after["metadata"]["resourceVersion"] != before["metadata"]["resourceVersion"] {
            return Err((409, "the object has been modified".into()));
        }
        let status = if self.is_status {
            &std::mem::replace(&mut after, before.clone())
        } else {
            before
        };
        after["status"] = status["status"].clone();
        self.conform(&mut after, 422)?;
        if after == *before {
            return Ok(after.to_string());
        }
        if after["spec"] != before["spec"] {
            advance(&mut after);
        }
        self.attribute(before, &mut after);
        Ok(self.keep(after))
    }

    pub fn delete(self, mut object: Value, options: &Value) -> Result<String, Failure> {
        let mut conditions = options["preconditions"].as_object().into_iter().flatten();
        if conditions.any(|(key, expected)| object["metadata"][key] != *expected) {
            return Err((409, "a precondition failed".into()));
        }
        if object["metadata"]["deletionTimestamp"].is_null() {
            object["metadata"]["deletionTimestamp"] = now().into();
            advance(&mut object);
        }
        Ok(self.keep(object))
    }

    /// An object that is being deleted goes with its last finalizer.
    fn keep(self, object: Value) -> String {
        let metadata = &object["metadata"];
        let goes = metadata["deletionTimestamp"].is_string() && metadata["finalizers"][0].is_null();
        match (self.is_dry_run, goes) {
            (true, _) => object.to_string(),
            (false, true) => self.store.remove(self.plural, object).json.clone(),
            (false, false) => self.store.put(self.plural, object).json.clone(),
        }
    }

    fn conform(&self, object: &mut Value, code: u16) -> Result<(), Failure> {
        let mut unknown = Vec::new();
        conform(object, self.schema, "", &mut unknown);
        match unknown.first().filter(|_| self.is_strict) {
            Some(path) => Err((
                code,
                format!("strict decoding error: unknown field \"{path}\""),
            )),
            None => Ok(()),
        }
    }

    /// Gives the fields that changed to this manager, and takes them from any other.
    fn attribute(&self, before: &Value, after: &mut Value) {
        let entries = after["metadata"]["managedFields"].take();
        let mut entries: Vec<Value> = serde_json::from_value(entries).unwrap_or_default();
        let mut gained = json!({});
        for part in ["spec", "status"] {
            if let Some(fields) = changed(&before[part], &after[part]) {
                gained[format!("f:{part}")] = fields;
            }
        }
        for entry in &mut entries {
            keep_unchanged(&mut entry["fieldsV1"], before, after);
        }
        let subresource = json!(self.is_status.then_some("status"));
        let own = (entries.iter())
            .position(|it| it["manager"] == self.manager && it["subresource"] == subresource);
        if gained != json!({}) {
            let mut entry = own.map_or_else(|| json!({}), |own| entries.remove(own));
            let news = json!({"manager": self.manager, "operation": "Update", "subresource": subresource, "time": now(), "fieldsV1": gained});
            json_patch::merge(&mut entry, &news);
            entries.push(entry);
        }
        entries.retain(|entry| entry["fieldsV1"] != json!({}));
        after["metadata"]["managedFields"] = entries.into();
    }
}

fn advance(object: &mut Value) {
    let generation = &mut object["metadata"]["generation"];
    *generation = (generation.as_u64().unwrap_or_default() + 1).into();
}

/// In the form of `fieldsV1`. A list is one field.
fn changed(before: &Value, after: &Value) -> Option<Value> {
    let fields = after.as_object().into_iter().flatten();
    let fields =
        fields.filter_map(|(key, value)| Some((format!("f:{key}"), changed(&before[key], value)?)));
    let fields = serde_json::Map::from_iter(fields);
    // Nobody owns a field that has been removed.
    let only_lost = fields.is_empty() && before.is_object() && after.is_object();
    (before != after && !after.is_null() && !only_lost).then_some(Value::Object(fields))
}

fn keep_unchanged(fields: &mut Value, before: &Value, after: &Value) {
    let Value::Object(fields) = fields else {
        return;
    };
    fields.retain(|key, below| {
        let name = key.trim_start_matches("f:");
        keep_unchanged(below, &before[name], &after[name]);
        *below != json!({}) || before[name] == after[name]
    });
}
